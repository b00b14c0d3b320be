"""What is watching a tensor's ops, and so which route its pad takes, on every supported torch."""

import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch import _C, Tensor
from torch.autograd import forward_ad, profiler
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.nn import functional
from torch.overrides import has_torch_function_unary

from padengine.torch._memory import SUMMED_DTYPES

torchs_pad = functional.pad
is_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]
_PLAIN = (Tensor, torch.nn.Parameter)
_TRACERS_OWN = ("FakeTensor", "FunctionalTensor")
_AUTOCAST_DTYPES = (torch.float16, torch.bfloat16)
_COMPILER_PROVES_CLAIMS = torch.__version__ >= "2.8"
_COMPILER_KNOWS_BATCHES = torch.__version__ >= "2.7"


def is_unobserved(x: Any) -> bool:
    """Whether `x` is a plain CPU tensor, and no derivative, tracer or mode follows its ops."""
    return (
        not is_dynamo_compiling()
        and type(x) is Tensor
        and not has_torch_function_unary(x)
        and not (x.requires_grad and torch.is_grad_enabled())
        and forward_ad._current_level < 0
        and not (_C._are_functorch_transforms_active() or _C._len_torch_dispatch_stack())
        and not (_C._is_tracing() or profiler._is_profiler_enabled)
        and not (_C._is_any_autocast_enabled() and x.dtype in _AUTOCAST_DTYPES)
        and x.is_cpu
        and not x.is_neg()
    )


def needs_own_ops(x: Tensor) -> bool:
    """Whether the engine cannot reach `x`, or a program is being saved that must run without it."""
    if is_subclass(x) and type(x).__torch_dispatch__ is not Tensor.__torch_dispatch__:
        return True
    # Inside `vmap` or the like, an older compiler cannot say which transform is running.
    if not _COMPILER_KNOWS_BATCHES and is_compiling() and _C._are_functorch_transforms_active():
        return True
    return not (x.is_cpu or x.is_meta) or is_saving() or is_functional()


def is_better_left_to_torch(x: Tensor, mode: str) -> bool:
    """Whether the engine would be no faster than torch's own pad, or would give another result."""
    is_cast = mode in ("reflect", "replicate") and x.dtype in _AUTOCAST_DTYPES
    return (
        is_compiling()  # The compiler fuses its own pad with the ops beside it.
        or is_subclass(x)
        or (mode == "circular" and changes_the_layout(x))
        or (is_cast and torch.is_autocast_enabled("cpu"))
        or (x.requires_grad and x.dtype not in SUMMED_DTYPES)
    )


def by_original(x: Any, pad: Any, mode: Any, value: Any = None) -> Any:
    """torch's own pad, even once a program has put ours in its place."""
    swapped = functional.pad
    if swapped is torchs_pad or type(x) in _PLAIN or is_compiling():
        return torchs_pad(x, pad, mode, value)
    # A subclass may compare the function that it is given with `F.pad` as it is now, or as it was
    # on import. Both hold only if torch's own is in place during the call.
    functional.pad = torchs_pad
    try:
        return torchs_pad(x, pad, mode, value)
    finally:
        functional.pad = swapped


def is_subclass(x: Tensor) -> bool:
    """Whether `x` is of a class that may give ops another meaning."""
    return type(x) not in _PLAIN and type(x).__name__ not in _TRACERS_OWN


def changes_the_layout(x: Tensor) -> bool:
    """Whether we stand in for `F.pad`, whose circular pad would make `x` row-major."""
    return functional.pad is not torchs_pad and x.ndim > 3 and not x.is_contiguous()


def is_functional() -> bool:
    """Whether `torch.func.functionalize` is running, which has no rule for our operators."""
    return not is_compiling() and any(
        level.key() == _C._functorch.TransformType.Functionalize
        for level in _C._functorch.get_interpreter_stack() or ()
    )


def is_saving() -> bool:
    """Whether a program is being exported or traced, to run without padengine."""
    # torch 2.6 lacks `is_exporting`, and some compilers answer it with yes whenever they trace it.
    return (is_compiling() and is_called_from("torch.export.")) or is_tracing()


def is_called_from(package: str) -> bool:
    """Whether a function of `package` is among the callers."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_stack(None))
    return any(str(module).startswith(package) for module in modules)


# This is `torch.compiler.assume_constant_result`, without its import of the whole compiler.
is_called_from._dynamo_marked_constant = True  # type: ignore[attr-defined]


def is_certain(claim: Any) -> bool:
    """Whether a claim about sizes and widths holds for every input of a traced program."""
    if isinstance(claim, Tensor):
        return False
    if is_dynamo_compiling() and not _COMPILER_PROVES_CLAIMS:
        return claim is True
    from torch.fx.experimental.symbolic_shapes import statically_known_true  # It loads sympy.

    return statically_known_true(claim)
