// Compiles WGSL files with Tint, and makes each entry point's pipeline within WebGPU's default limits.
// Usage: node tint.mjs WEBGPU_PACKAGE FILE... It fails on any message, even a warning.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [library, ...paths] = process.argv.slice(2);
const { create } = await import(pathToFileURL(library));
globalThis.gpu = create(["backend=null"]); // Dawn crashes if this is collected.
const device = await (await gpu.requestAdapter()).requestDevice();
let faults = 0;

function report(place, message) {
  console.log(`${place}: ${message}`);
  faults++;
}

for (const path of paths) {
  const code = readFileSync(path, "utf8");
  device.pushErrorScope("validation"); // Otherwise Dawn prints each error a second time.
  const module = device.createShaderModule({ code });
  const isInvalid = await device.popErrorScope();
  for (const { lineNum, linePos, type, message } of (await module.getCompilationInfo()).messages) {
    report(`${path}:${lineNum}:${linePos}`, `${type}: ${message}`);
  }
  if (isInvalid) continue;
  for (const [, entryPoint] of code.matchAll(/@compute\b.*?\bfn\s+(\w+)/gs)) {
    await device
      .createComputePipelineAsync({ layout: "auto", compute: { module, entryPoint } })
      .catch((error) => report(path, error.message));
  }
}
process.exit(faults ? 1 : 0);
