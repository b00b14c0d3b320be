"""Handing a call to torch's own `pad`, even once a program has put ours in its place."""

from typing import Any

import torch
from torch import _C
from torch.compiler import is_compiling
from torch.nn import functional
from torch.overrides import handle_torch_function, has_torch_function_unary

from padengine.torch._arrays import SUMMED_DTYPES

torchs_pad = functional.pad
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_TRACERS_OWN = ("FakeTensor", "FunctionalTensor")


def by_original(x: Any, pad: Any, mode: Any, value: Any) -> Any:
    """What `functional.pad` gave before any swap."""
    if functional.pad is torchs_pad or is_compiling() or not has_torch_function_unary(x):
        return torchs_pad(x, pad, mode, value)
    # torch would pass `functional.pad`, which is now ours, to `__torch_function__`. That knows
    # torch's own by identity.
    return handle_torch_function(torchs_pad, (x,), x, pad, mode=mode, value=value)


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
