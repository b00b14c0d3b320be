"""The script that runs ONNX's shape inference under limits: a model in, a model out.

It loads only onnx's extension module. Importing the package would take ten times as long.
"""

import os
import sys
from contextlib import suppress
from importlib.machinery import ExtensionFileLoader, ModuleSpec


def _main(extension: str, memory: int, seconds: int, longest_answer: int) -> None:
    loader = ExtensionFileLoader("onnx_cpp2py_export", extension)
    core = loader.create_module(ModuleSpec(loader.name, loader, origin=extension))
    loader.exec_module(core)
    model = sys.stdin.buffer.read()
    if sys.platform != "win32":
        from resource import RLIMIT_AS, RLIMIT_CORE, RLIMIT_CPU, setrlimit

        for kind, cap in {RLIMIT_CORE: 0, RLIMIT_CPU: seconds, RLIMIT_AS: memory}.items():
            with suppress(OSError, ValueError):  # A lower limit is set, or macOS refuses this one.
                setrlimit(kind, (cap, cap))
    # This first byte tells the parent that any failure from here on is the model's fault.
    os.write(sys.stdout.fileno(), b".")
    with suppress(core.shape_inference.InferenceError, core.checker.ValidationError):
        answer = core.shape_inference.infer_shapes(model, False, False, False)
        if len(answer) > longest_answer:
            os._exit(1)
        sys.stdout.buffer.write(answer)
        sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    _main(sys.argv[1], *map(int, sys.argv[2:]))
