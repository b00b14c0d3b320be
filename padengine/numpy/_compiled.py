"""`pad` inside `torch.compile`, which traces NumPy code and cannot follow ours."""

import sys
from collections.abc import Callable
from typing import Any

from padengine._planning.paddings import plain_pairs


def is_traced() -> bool:
    """Whether `torch.compile`, which has been imported, is reading this code."""
    return bool(sys.modules["torch.compiler"].is_dynamo_compiling())


def traced_pad(
    pad: Callable[..., Any], array: Any, widths: Any, mode: Any, out: Any, options: dict[str, Any]
) -> Any:
    """As the compiler treats `numpy.pad`: a constant pad joins the graph, and any other ends it."""
    import torch

    value = options.get("constant_values", 0)
    is_constant = mode == "constant" and len(options) == ("constant_values" in options)
    pairs = plain_pairs(widths, array.ndim) if hasattr(array, "ndim") else None
    if pairs and is_constant and out is None and _is_exact(value):
        listed = [width for pair in pairs[::-1] for width in pair]
        return torch.constant_pad_nd(torch.as_tensor(array), listed, value).numpy()
    return torch.compiler.disable(pad)(array, widths, mode, out=out, **options)


def _is_exact(value: Any) -> bool:
    return type(value) in (bool, float) or (type(value) is int and abs(value) < 2**53)
