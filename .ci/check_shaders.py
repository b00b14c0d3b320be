"""Gives every GPU program to a strict compiler, since PoCL and wgpu accept what others refuse.

Usage: check_shaders.py CLANG WEBGPU_PACKAGE. The programs stay in build/shaders, where the
compilers' line numbers point.
"""

import ast
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import padengine as pe
from padengine_opencl import _programs as opencl
from padengine_shaders import fold_source
from padengine_webgpu import _programs as webgpu

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "build/shaders"
CLANG_OPTIONS = (
    "-x cl -cl-std=CL1.2 -Xclang -finclude-default-header -target nvptx64-nvidia-nvcl "
    "-fsyntax-only -Wall -pedantic -Werror -Wno-unused-function -Wno-newline-eof"
)
ENTRY_POINTS = {".cl": "kernel void ", ".wgsl": "@compute"}
# A compiler that lets its planted fault through is not strict enough to trust.
PLANTED = {
    "variadic.cl": "#define ALL(...) __VA_ARGS__\nkernel void k(void) {}",
    "shifts.wgsl": "const A = 8u >> 1u >> 1u;",
    "past_a_limit.wgsl": "@compute @workgroup_size(512) fn main() {}",
}


def programs() -> Iterator[tuple[str, str]]:
    """A file name and the code of each program."""
    yield from (("opencl.cl", opencl.program_for(*build)) for build in opencl.BUILDS)
    yield from ((f"{build[0]}.wgsl", webgpu.program_for(*build)) for build in webgpu.BUILDS)
    scripts = *ROOT.glob("examples/*.py"), *ROOT.glob("bench/*.py")
    for path in sorted((*scripts, ROOT / "tests/backends/gpu/test_fold_source.py")):
        yield from embedded(path.stem, ast.parse(path.read_text("utf-8")))
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
        for block in re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.M | re.S):
            yield from embedded(path.stem, ast.parse(block))


def embedded(name: str, node: ast.AST) -> Iterator[tuple[str, str]]:
    """The strings that have an entry point, each with any call of ours that is joined to it."""
    if isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp):
        for suffix, entry_point in ENTRY_POINTS.items():
            if entry_point in ast.unparse(node):
                yield name + suffix, eval(ast.unparse(node), {"pe": pe, "fold_source": fold_source})
    else:
        for child in ast.iter_child_nodes(node):
            yield from embedded(name, child)


def complaints(codes: dict[str, str], clang: str, tint: str) -> str:
    """What the compilers refuse in these files."""
    commands = {
        ".cl": [clang, *CLANG_OPTIONS.split()],
        ".wgsl": ["node", str(ROOT / ".ci/tint.mjs"), tint],
    }
    for name, code in codes.items():
        (FOLDER / name).write_text(code, "utf-8")
    found = ""
    for suffix, command in commands.items():
        if paths := [str(FOLDER / name) for name in codes if name.endswith(suffix)]:
            done = subprocess.run([*command, *paths], capture_output=True, text=True, check=False)
            if done.returncode:
                found += f"{done.stdout}{done.stderr}{command[0]} exited with {done.returncode}.\n"
    return found


def main(clang: str, tint: str) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    codes = {f"{n}-{name}": code for n, (name, code) in enumerate(dict.fromkeys(programs()))}
    for suffix in ENTRY_POINTS:
        for path in ROOT.glob(f"shaders/**/*{suffix}"):
            if not any(path.read_text("utf-8") in code for code in codes.values()):
                sys.exit(f"No program has {path.name}. Add one to its backend's BUILDS.")
    if found := complaints(codes, clang, tint):
        sys.exit(found)
    found = complaints(PLANTED, clang, tint)
    if passed := [name for name in PLANTED if f"{name}:" not in found]:
        sys.exit(f"The compilers let {', '.join(passed)} through.")
    print(f"clang and Tint accept all {len(codes)} programs.")


if __name__ == "__main__":
    main(*sys.argv[1:])
