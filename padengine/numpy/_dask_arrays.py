"""`numpy.pad` of a Dask array, lazily. `dask.array.pad` gets wide mirrors and wraps wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np

from padengine._arguments.conversions import Keywords
from padengine._arguments.lazy import check_sizes_known
from padengine._arguments.values import check_nothing_is_lost, plain_array
from padengine._call.box import Pairs
from padengine._call.conversion import Conversion
from padengine._call.modes import MODES
from padengine._ops.arrays import convert
from padengine.numpy._conventions import conversion_under

_REDUCTIONS = {"maximum": "max", "minimum": "min", "mean": "mean"}
_LONGEST_WHOLE_AXIS = 2**24  # in cells. A longer one is reduced chunk by chunk.


def lazily_converted(x: Any, pad_width: Any, keywords: Keywords | None) -> Any:
    """`x`, with each chunk converted when it is computed."""
    check_sizes_known("pad", "array", x)
    if not (conversion := keywords and conversion_under(x, pad_width, keywords)):
        return x
    varying = {axis: -1 for axis, count in enumerate(conversion.shape) if count > 1}
    meta = np.empty((0,) * x.ndim, conversion.dtype)
    return x.rechunk(varying).map_blocks(_convert_chunk, conversion, meta=meta)


def _convert_chunk(chunk: Any, conversion: Conversion) -> Any:
    return convert(plain_array("pad", "array", chunk), conversion)


def by_whole_axes(
    pad: Callable[..., Any], x: Any, pairs: Pairs, mode: Any, options: dict[str, Any]
) -> Any:
    """Any mode, by `pad` on chunks that span the ends of an axis. Like NumPy, axis by axis."""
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
            parts = [_along(padded, axis, slice(before)), x, _along(padded, axis, last)]
            x = np.concatenate(parts, axis)
    return x.copy()


def _ends(x: Any, axis: int, width: int, mode: str, options: dict[str, Any]) -> Any:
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
    return np.concatenate(
        [_along(x, axis, slice(depth)), _along(x, axis, slice(-depth, None))], axis
    )


def _along(x: Any, axis: int, cells: slice) -> Any:
    return x[(slice(None),) * axis + (cells,)]


def _padded_chunks(
    pad: Callable[..., Any], x: Any, pairs: Pairs, mode: Any, options: dict[str, Any]
) -> Any:
    chunks = [tuple(n + sum(pair) for n in own) for own, pair in zip(x.chunks, pairs, strict=True)]
    return x.map_blocks(_pad_chunk, pad, (pairs, mode, options), chunks=chunks, meta=x._meta)


def _pad_chunk(chunk: Any, pad: Callable[..., Any], arguments: Any) -> Any:
    pairs, mode, options = arguments
    if not isinstance(chunk, np.ma.MaskedArray):
        return pad(chunk, pairs, mode, **options)
    is_copied = mode in MODES and options.get("reflect_type") != "odd"
    if not (is_copied or mode == "empty"):  # The border would be worked out from masked cells.
        check_nothing_is_lost("pad", "array", chunk)
    mask = pad(np.ma.getmaskarray(chunk), pairs, mode if is_copied else "constant")
    return np.ma.MaskedArray(pad(chunk, pairs, mode, **options), mask, fill_value=chunk.fill_value)
