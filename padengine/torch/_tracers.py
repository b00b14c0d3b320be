"""Which tracer is running, and what it knows of sizes, alike on every supported torch."""

import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch.compiler import is_compiling, is_dynamo_compiling

is_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]
_COMPILER_PROVES_CLAIMS = torch.__version__ >= "2.8"
_COMPILER_KNOWS_BATCHES = torch.__version__ >= "2.7"


def is_saving() -> bool:
    """Whether a program is being exported or traced, to run without padengine."""
    return (is_compiling() and _is_exporting()) or is_tracing()


def hides_its_transform() -> bool:
    """Whether the compiler is inside `vmap` or the like, and cannot say which."""
    return (
        not _COMPILER_KNOWS_BATCHES
        and is_compiling()
        and torch._C._are_functorch_transforms_active()
    )


def _untraced(question: Callable[[], bool]) -> Callable[[], bool]:
    """`torch.compiler.assume_constant_result`, without its import of the whole compiler."""
    question._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return question


@_untraced  # Some compilers answer `is_exporting` with yes whenever they trace it.
def _is_exporting() -> bool:
    if hasattr(torch.compiler, "is_exporting"):
        return torch.compiler.is_exporting()
    return is_called_from("torch.export.")  # torch 2.6


@_untraced
def is_exporting_to_onnx() -> bool:
    """Whether `torch.onnx.export` is running. Older torch flags only its older exporter."""
    return torch.onnx.is_in_onnx_export() or is_called_from("torch.onnx.")


def is_called_from(package: str) -> bool:
    """Whether a function of `package` is among the callers."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return any(str(module).startswith(package) for module in modules)


def is_certain(claim: Any) -> bool:
    """Whether a claim about sizes and widths holds for every input of a traced program."""
    if isinstance(claim, torch.Tensor):
        return False
    if is_dynamo_compiling() and not _COMPILER_PROVES_CLAIMS:
        return claim is True
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # It loads sympy.

    return statically_known_true(claim)
