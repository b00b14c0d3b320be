"""`numpy.pad` of a Dask array, lazily. `dask.array.pad` gets wide mirrors and wraps wrong."""

from collections.abc import Callable
from typing import Any

import numpy as np

from padengine._planning.box import Pairs


def by_whole_axes(
    pad: Callable[..., Any], x: Any, pairs: Pairs, mode: Any, options: dict[str, Any]
) -> Any:
    """Any mode, by `pad` on chunks that span the axis to be padded. Like NumPy, axis by axis."""
    padded = [axis for axis, pair in enumerate(pairs) if any(pair)]
    if callable(mode):  # It sees the borders of the later axes too, so it needs the whole array.
        return _padded_chunks(pad, x.rechunk(-1), pairs, mode, options)
    # A tiny stand-in raises now what the tasks would raise later.
    pad(np.zeros(np.minimum(x.shape, 1), x.dtype), np.minimum(pairs, 1), mode, **options)
    for axis in padded:
        widths = tuple(pair if other == axis else (0, 0) for other, pair in enumerate(pairs))
        others = "auto" if x.size and not x.dtype.hasobject else None
        x = x.rechunk({other: -1 if other == axis else others for other in range(x.ndim)})
        x = _padded_chunks(pad, x, widths, mode, options)
    return x if padded else x.copy()


def _padded_chunks(
    pad: Callable[..., Any], x: Any, pairs: Pairs, mode: Any, options: dict[str, Any]
) -> Any:
    chunks = [tuple(n + sum(pair) for n in own) for own, pair in zip(x.chunks, pairs, strict=True)]
    return x.map_blocks(_pad_chunk, pad, (pairs, mode, options), chunks=chunks, meta=x._meta)


def _pad_chunk(chunk: Any, pad: Callable[..., Any], arguments: Any) -> Any:
    pairs, mode, options = arguments
    result = pad(chunk, pairs, mode, **options)
    if isinstance(chunk, np.ma.MaskedArray):
        is_copied = mode in ("reflect", "symmetric", "edge", "wrap")
        mask = pad(np.ma.getmaskarray(chunk), pairs, mode if is_copied else "constant")
        return np.ma.MaskedArray(result, mask, fill_value=chunk.fill_value)
    return result
