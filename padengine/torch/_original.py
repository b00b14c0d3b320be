"""Handing a call to torch's own `pad`, even once a program has put ours in its place."""

from typing import Any

import torch
from torch import _C
from torch.compiler import is_compiling
from torch.nn import functional

from padengine.torch._arrays import SUMMED_DTYPES

torchs_pad = functional.pad
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_TRACERS_OWN = ("FakeTensor", "FunctionalTensor")


def by_original(x: Any, pad: Any, mode: Any, value: Any) -> Any:
    """What `functional.pad` gave before any swap."""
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


def is_unreadable(x: Any) -> bool:
    """Whether only torch can pad `x`: a tensor that is not strided, or a tensor's stand-in."""
    if not isinstance(x, torch.Tensor):
        return hasattr(x, "__torch_function__")
    return x.layout != torch.strided or x.is_nested or x.is_quantized


def is_subclass(x: torch.Tensor) -> bool:
    """Whether `x` is of a class that may give ops another meaning."""
    return type(x) not in _PLAIN and type(x).__name__ not in _TRACERS_OWN


def changes_the_layout(x: torch.Tensor) -> bool:
    """Whether we stand in for `F.pad` and `x` may be channels-last.

    torch's circular pad returns row-major, and ours would not.
    """
    return functional.pad is not torchs_pad and x.ndim > 3 and not x.is_contiguous()


def is_better_left_to_torch(x: torch.Tensor, mode: str) -> bool:
    """Whether the engine would be no faster than torch's own pad, or would give another result."""
    if is_compiling():  # The compiler fuses its own pad with the ops beside it.
        return True
    is_cast = mode in ("reflect", "replicate") and x.dtype in (torch.float16, torch.bfloat16)
    return (
        is_subclass(x)
        or (mode == "circular" and changes_the_layout(x))
        or (is_cast and torch.is_autocast_enabled("cpu"))
        or (x.requires_grad and x.dtype not in SUMMED_DTYPES)
    )


def is_functional() -> bool:
    """Whether `torch.func.functionalize` is running, which has no rule for our operators."""
    return not is_compiling() and any(
        level.key() == _C._functorch.TransformType.Functionalize
        for level in _C._functorch.get_interpreter_stack() or ()
    )
