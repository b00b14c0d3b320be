"""Ragged batches."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import array_plan, gather_array
from padengine._planning.box import Box, pad_box
from padengine._planning.layout import Shape, c_order, dense_strides
from padengine._planning.modes import check_mode
from padengine._planning.paddings import PerAxis, aligned, grown, int_per_axis
from padengine._planning.plan import PLAN_CACHE_SIZE
from padengine._planning.values import as_fill
from padengine._runtime.backends import active_device
from padengine.numpy._window import plain_array


def pad_batch(
    arrays: Iterable[ArrayLike],
    *,
    mode: str = "constant",
    constant_value: Any = None,
    size: PerAxis = None,
    multiple: PerAxis = None,
    align: str = "start",
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Pad arrays of one rank and dtype straight into a stack; return it and their shapes.

    Each axis grows to the longest array, or to `size`, then up to `multiple`, as in
    `paddings_for`. The shapes are an int64 array with one row per input.

    >>> batch, shapes = pad_batch([[1, 2, 3], [4]], constant_value=-1)
    >>> batch.tolist(), shapes.tolist()
    ([[1, 2, 3], [4, -1, -1]], [[3], [1]])
    """
    op = "pad_batch"
    check_mode(op, mode)
    if not isinstance(arrays, Iterable):
        raise ArgumentTypeError(f"{op}: 'arrays' is {arrays!r}; it must be a sequence of arrays")
    sources = [plain_array(op, f"arrays[{index}]", array) for index, array in enumerate(arrays)]
    if not sources:
        raise ArgumentError(f"{op}: 'arrays' is empty; it needs at least one array")
    rank, dtype = sources[0].ndim, sources[0].dtype
    for index, source in enumerate(sources):
        if source.ndim != rank or source.dtype != dtype:
            raise ArgumentError(
                f"{op}: 'arrays[{index}]' has rank {source.ndim} and dtype {source.dtype}; "
                f"all must match the first, with rank {rank} and dtype {dtype}"
            )
    shapes = np.array([source.shape for source in sources], np.int64)
    target = grown(op, tuple(shapes.max(axis=0).tolist()), size, multiple)
    # The smallest lengths show which axes any array pads: a colour may not vary along those.
    least = tuple(shapes.min(axis=0).tolist())
    widest = aligned(op, least, target, align)
    fill = as_fill(op, constant_value, dtype, pad_box(op, least, widest, "constant"), mode)
    order, plans = c_order(rank), []
    for index, source in enumerate(sources):
        if mode != "constant" and not source.size:
            pairs = aligned(op, source.shape, target, align)
            pad_box(f"{op}: 'arrays[{index}]'", source.shape, pairs, mode)  # Names the culprit.
        plans.append(array_plan(source, _box(source.shape, target, align, mode), mode, fill, order))
    shape = (len(sources), *target)
    strides = dense_strides(shape, dtype.itemsize, c_order(rank + 1))
    batch = active_device().new_array(shape, dtype, strides, math.prod(shape) * dtype.itemsize)
    for source, plan, slot in zip(sources, plans, batch, strict=True):
        gather_array(source, plan, slot)
    return batch, shapes


@lru_cache(PLAN_CACHE_SIZE)
def _box(shape: Shape, target: Shape, align: str, mode: str) -> Box:
    return pad_box("pad_batch", shape, aligned("pad_batch", shape, target, align), mode)


def batch_mask(
    shapes: ArrayLike, size: Sequence[int], *, align: str = "start"
) -> NDArray[np.bool_]:
    """True where `pad_batch` put data. `size` is `batch.shape[1:]`, or its first axes alone.

    >>> batch, shapes = pad_batch([np.ones((2, 80)), np.ones((1, 80))])
    >>> batch_mask(shapes, batch.shape[1:2]).tolist()
    [[True, True], [True, False]]
    """
    op = "batch_mask"
    lengths = np.asarray(shapes)
    target = int_per_axis(op, "size", size, np.size(size))
    if lengths.ndim != 2 or lengths.dtype.kind not in "iu" or lengths.shape[1] < len(target):
        raise ArgumentError(
            f"{op}: 'shapes' must be integers with one row per array and at least {len(target)} "
            f"columns, but has shape {lengths.shape} and dtype {lengths.dtype}"
        )
    rows = [tuple(row) for row in lengths[:, : len(target)].tolist()]
    places = [aligned(op, row, grown(op, row, target, None), align) for row in rows]
    mask = np.zeros((len(rows), *target), np.bool_)
    for index, (row, pairs) in enumerate(zip(rows, places, strict=True)):
        cells = (slice(before, before + n) for n, (before, _) in zip(row, pairs, strict=True))
        mask[index, ...][tuple(cells)] = True
    return mask
