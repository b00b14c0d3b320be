"""`pad` of what is not a plain array: one with its own `numpy.pad`, a traced one, or Dask's.

`torch.compile` cannot follow our code, and `dask.array.pad` gets wide mirrors and wraps wrong.
"""

import sys
from collections.abc import Callable
from math import isfinite
from typing import Any

import numpy as np

from padengine._arguments import values
from padengine._arguments.conversions import Keywords
from padengine._arguments.widths import plain_pairs
from padengine._call.box import Pairs
from padengine._call.conversion import Conversion
from padengine._call.layout import along
from padengine._call.modes import MODES
from padengine._ops.gather import convert
from padengine.numpy._conventions import conversion_under

Pad = Callable[..., Any]  # `padengine.numpy.pad`, which imports this module
_REDUCTIONS = {"maximum": "max", "minimum": "min", "mean": "mean"}
_LONGEST_WHOLE_AXIS = 2**24  # in cells. A longer one is reduced chunk by chunk.


def its_own_pad(ours: Pad, array: Any, arguments: tuple[Any, ...], options: Any) -> Any:
    """The answer of `array` to `numpy.pad`.

    `__array_function__` looks `numpy.pad` up by identity. If a program set `numpy.pad = ours`, the
    array's library has registered NumPy's or ours, depending on import order.
    """
    if np.pad is ours:
        method = type(array).__array_function__
        tables = [*getattr(method, "__globals__", {}).values()]
        knows_ours = any(isinstance(table, dict | set) and ours in table for table in tables)
        for function in (ours,) if knows_ours else (values.numpy_pad, ours):
            result = method(array, function, (type(array),), (array, *arguments), dict(options))
            if result is not NotImplemented:
                return result
    return values.numpy_pad(array, *arguments, **options)


def is_traced() -> bool:
    """Whether `torch.compile` is reading this code. It never imports torch."""
    return "torch._dynamo" in sys.modules and sys.modules["torch.compiler"].is_dynamo_compiling()


def traced_pad(pad: Pad, array: Any, widths: Any, mode: Any, out: Any, options: Keywords) -> Any:
    """As the compiler treats `numpy.pad`: a constant pad joins the graph, and any other ends it."""
    import torch

    value = options.get("constant_values", 0)
    is_constant = mode == "constant" and len(options) == ("constant_values" in options)
    pairs = plain_pairs(widths, array.ndim) if hasattr(array, "ndim") else None
    if pairs and is_constant and out is None and type(value) in (bool, int, float):
        x = torch.as_tensor(array)
        # torch refuses a number that is out of range, where NumPy casts it.
        is_float = x.is_floating_point() or x.is_complex()
        dtype = torch.uint8 if x.dtype is torch.bool else x.dtype
        limits = torch.finfo(dtype) if is_float else torch.iinfo(dtype)
        is_held = max(limits.min, -(2**53)) <= value <= min(limits.max, 2**53)
        if is_held or (is_float and not isfinite(value)):
            listed = [width for pair in pairs[::-1] for width in pair]
            return torch.constant_pad_nd(x, listed, value).numpy()
    return torch.compiler.disable(pad)(array, widths, mode, out=out, **options)


def lazily_converted(x: Any, pad_width: Any, keywords: Keywords | None) -> Any:
    """The Dask array `x`, with each chunk converted when it is computed."""
    values.check_sizes_known("pad", "array", x)
    if not (conversion := keywords and conversion_under(x, pad_width, keywords)):
        return x
    varying = {axis: -1 for axis, count in enumerate(conversion.shape) if count > 1}
    meta = np.empty((0,) * x.ndim, conversion.dtype)
    return x.rechunk(varying).map_blocks(_convert_chunk, conversion, meta=meta)


def _convert_chunk(chunk: Any, conversion: Conversion) -> Any:
    return convert(values.plain_array("pad", "array", chunk), conversion)


def by_whole_axes(pad: Pad, x: Any, pairs: Pairs, mode: Any, options: Keywords) -> Any:
    """Pad a Dask array in any mode, axis by axis, by `pad` on chunks that span an axis's ends."""
    if callable(mode):  # It sees the borders of the later axes too, so it needs the whole array.
        return _padded_chunks(pad, x.rechunk(-1), pairs, mode, options)
    # A tiny stand-in raises now what the tasks would raise later.
    pad(np.zeros(np.minimum(x.shape, 1), x.dtype), np.minimum(pairs, 1), mode, **options)
    for axis, (before, after) in enumerate(pairs):
        if before or after:
            widths = tuple(pair if at == axis else (0, 0) for at, pair in enumerate(pairs))
            ends = _ends(x, axis, max(before, after), mode, options)
            others = "auto" if x.size and not x.dtype.hasobject else None
            ends = ends.rechunk({at: -1 if at == axis else others for at in range(x.ndim)})
            padded = _padded_chunks(pad, ends, widths, mode, options)
            last = slice(before + ends.shape[axis], None)
            parts = [along(padded, axis, slice(before)), x, along(padded, axis, last)]
            x = np.concatenate(parts, axis)
    return x.copy()


def _ends(x: Any, axis: int, width: int, mode: str, options: Keywords) -> Any:
    """An array that is short on `axis`, and gets the same borders as `x`."""
    size, depth = x.shape[axis], width + 1
    if mode in _REDUCTIONS or mode == "median":
        lengths = options.get("stat_length")
        depth = size if lengths is None or None in np.ravel(lengths) else int(np.max(lengths)) + 1
    if mode in _REDUCTIONS and depth == size > _LONGEST_WHOLE_AXIS:
        reduced = getattr(x, _REDUCTIONS[mode])(axis, keepdims=True)
        return (reduced.round() if x.dtype.kind in "iu" else reduced).astype(x.dtype)
    if 2 * depth >= size:
        return x
    ends = along(x, axis, slice(depth)), along(x, axis, slice(-depth, None))
    return np.concatenate(ends, axis)


def _padded_chunks(pad: Pad, x: Any, pairs: Pairs, mode: Any, options: Keywords) -> Any:
    chunks = [tuple(n + sum(pair) for n in own) for own, pair in zip(x.chunks, pairs, strict=True)]
    return x.map_blocks(_pad_chunk, pad, (pairs, mode, options), chunks=chunks, meta=x._meta)


def _pad_chunk(chunk: Any, pad: Pad, arguments: Any) -> Any:
    pairs, mode, options = arguments
    if not isinstance(chunk, np.ma.MaskedArray):
        return pad(chunk, pairs, mode, **options)
    is_copied = mode in MODES and options.get("reflect_type") != "odd"
    if not (is_copied or mode == "empty"):  # The border would be worked out from masked cells.
        values.check_nothing_is_lost("pad", "array", chunk)
    mask = pad(np.ma.getmaskarray(chunk), pairs, mode if is_copied else "constant")
    return np.ma.MaskedArray(pad(chunk, pairs, mode, **options), mask, fill_value=chunk.fill_value)
