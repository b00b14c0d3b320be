"""`pad` inside `torch.compile`, which traces NumPy code and cannot follow ours."""

import sys
from collections.abc import Callable
from math import isfinite
from typing import Any

from padengine._arguments.widths import plain_pairs


def is_traced() -> bool:
    """Whether `torch.compile` is reading this code. It never imports torch."""
    return "torch._dynamo" in sys.modules and sys.modules["torch.compiler"].is_dynamo_compiling()


def traced_pad(
    pad: Callable[..., Any], array: Any, widths: Any, mode: Any, out: Any, options: dict[str, Any]
) -> Any:
    """As the compiler treats `numpy.pad`: a constant pad joins the graph, and any other ends it."""
    import torch

    value = options.get("constant_values", 0)
    is_constant = mode == "constant" and len(options) == ("constant_values" in options)
    pairs = plain_pairs(widths, array.ndim) if hasattr(array, "ndim") else None
    if pairs and is_constant and out is None and type(value) in (bool, int, float):
        x = torch.as_tensor(array)
        # torch refuses a number that is out of range, where NumPy casts it.
        is_float = x.is_floating_point() or x.is_complex()
        limits = (
            torch.finfo(x.dtype)
            if is_float
            else torch.iinfo(torch.uint8 if x.dtype is torch.bool else x.dtype)
        )
        is_held = max(limits.min, -(2**53)) <= value <= min(limits.max, 2**53)
        if is_held or (is_float and not isfinite(value)):
            listed = [width for pair in pairs[::-1] for width in pair]
            return torch.constant_pad_nd(x, listed, value).numpy()
    return torch.compiler.disable(pad)(array, widths, mode, out=out, **options)
