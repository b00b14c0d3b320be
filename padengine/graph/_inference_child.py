"""The script that runs ONNX's shape inference under limits: a model in, a model out.

It loads only onnx's extension module. Importing the package would take ten times as long.
"""

import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec


def _limit(memory: int, seconds: int) -> None:
    if sys.platform != "win32":
        import resource

        caps = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: seconds, resource.RLIMIT_AS: memory}
        for kind, cap in caps.items():
            try:
                resource.setrlimit(kind, (cap, cap))
            except (OSError, ValueError):
                continue  # A lower limit is already set, or macOS refuses to limit memory.


def _main(extension: str, memory: str, seconds: str, longest_answer: str) -> None:
    loader = ExtensionFileLoader("onnx_cpp2py_export", extension)
    core = loader.create_module(ModuleSpec(loader.name, loader, origin=extension))
    loader.exec_module(core)
    infer, model, out = (
        core.shape_inference.infer_shapes,
        sys.stdin.buffer.read(),
        sys.stdout.buffer,
    )
    _limit(int(memory), int(seconds))
    out.write(b".")  # Tells the parent that any failure from here on is the model's fault.
    out.flush()
    try:
        answer = infer(model, False, False, False)
    except (core.shape_inference.InferenceError, core.checker.ValidationError):
        answer = b""
    if len(answer) > int(longest_answer):
        os._exit(1)
    out.write(answer)
    out.flush()
    os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
