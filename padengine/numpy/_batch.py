"""Ragged batches."""

from __future__ import annotations  # or `help` would spell out each alias

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Never

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from padengine._arguments.fits import Fit, PerAxis, cells_before
from padengine._arguments.sides import ModeLike, border_of
from padengine._arguments.spellings import refuse_keywords
from padengine._arguments.values import fixed_dtype, loaded, plain_values
from padengine._arguments.widths import as_integer, int_per_axis
from padengine._call.call import check_addressable, check_host_fits
from padengine._call.casts import is_number
from padengine._call.conversion import LossError
from padengine._call.layout import Shape
from padengine._errors import ArgumentError, check_type
from padengine._ops.batch import members_of, stacked, token_lists, write_mask
from padengine._runtime.backends import short_way
from padengine._runtime.pool import empty_array, returned


def pad_batch(
    arrays: Iterable[ArrayLike],
    *,
    mode: ModeLike = "constant",
    constant_value: Any = None,
    size: PerAxis = None,
    max_size: PerAxis = None,
    multiple: PerAxis = None,
    align: str = "start",
    overflow: str = "error",
    dtype: DTypeLike | None = None,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    table: ArrayLike | None = None,
    out: Any = None,
    **unknown: Never,
) -> tuple[Any, NDArray[np.int64]]:
    """Pad arrays or lists of one rank and dtype straight into a stack; return it and their shapes.

    Each axis grows to `size`, or to the longest array but no further than `max_size`; and then up
    to `multiple`. `overflow` decides about longer arrays. These and `align` are as in
    `padengine.paddings_for`. An empty list fits any batch. The shapes are an int64 array with a row
    for each input, after any crop.

    `mode`, `constant_value`, `dtype`, `mean`, `std` and `table` are as in `padengine.pad`, and
    `out` as in `pad`.

    >>> batch, shapes = pad_batch([[1, 2, 3], [4]], constant_value=-1)
    >>> batch.tolist(), shapes.tolist()
    ([[1, 2, 3], [4, -1, -1]], [[3], [1]])
    >>> frames = [np.full((4, width, 3), 200, np.uint8) for width in (5, 6)]
    >>> views = [frame.transpose(2, 0, 1) for frame in frames]
    >>> batch, _ = pad_batch(views, size={1: 8, 2: 8}, mean=[[[0]], [[100]], [[150]]], std=50)
    >>> batch.shape, batch[0, :, 0, 0].tolist()
    ((2, 3, 8, 8), [4.0, 2.0, 1.0])
    """
    if unknown:
        refuse_keywords("pad_batch", unknown)
    op, fit = "pad_batch", (size, multiple, max_size, align, overflow)
    reading = border_of, op, mode, constant_value, dtype, mean, std, table
    if (result := short_way().pad_batch(arrays, fit, reading, out, None)) is not NotImplemented:
        return result  # type: ignore[no-any-return]
    check_type(op, "arrays", arrays, Iterable, "a sequence of arrays")
    if not (given := loaded(list(arrays), op, "arrays", 1)):
        raise ArgumentError(f"{op}: 'arrays' is empty; it needs at least one array")
    is_cast = mean is None and std is None and table is None
    cast = fixed_dtype(op, dtype) if is_cast and dtype is not None else None
    if cast is None:
        members = token_lists(given) or members_of(op, given, None, constant_value)
        return stacked(op, members, Fit(*fit), reading, out)
    dtypes = {member.dtype if type(member) is np.ndarray else None for member in given}
    are_alike = len(dtypes) == 1 and None not in dtypes and is_number(given[0].dtype)
    if is_number(cast) and ((tokens := token_lists(given)) or are_alike):
        with suppress(LossError):  # Casting each member first, below, names the one at fault.
            return stacked(op, tokens or members_of(op, given, None), Fit(*fit), reading, out)
    return stacked(op, members_of(op, given, cast), Fit(*fit), reading, out)


def batch_mask(
    shapes: ArrayLike, size: Sequence[int], *, align: str = "start"
) -> NDArray[np.bool_]:
    """True where `pad_batch` put data. `size` is `batch.shape[1:]`, or its first axes alone.

    >>> batch, shapes = pad_batch([np.ones((2, 80)), np.ones((1, 80))])
    >>> batch_mask(shapes, batch.shape[1:2]).tolist()
    [[True, True], [True, False]]
    """
    lengths, target = _read_shapes("batch_mask", shapes, size)
    for axis, longest in enumerate(lengths.max(axis=0, initial=0).tolist()):
        as_integer("batch_mask", target[axis], f"'size' on axis {axis}", least=longest)
    check_host_fits((len(lengths), *target), 1)
    mask = empty_array((len(lengths), *target), np.dtype(bool))
    write_mask("batch_mask", lengths, align, mask)
    return mask


def batch_offsets(
    shapes: ArrayLike, size: Sequence[int], *, align: str = "start"
) -> NDArray[np.int64]:
    """Where each member's first cell lies in its slot: add that to its boxes and keypoints.

    The arguments are those of `batch_mask`. Given a shape from before a crop, it is negative there.

    >>> batch_offsets([(2, 6), (4, 10)], (4, 8), align="center").tolist()
    [[1, 1], [0, -1]]
    """
    lengths, target = _read_shapes("batch_offsets", shapes, size)
    return returned(cells_before("batch_offsets", np.array(target, np.int64) - lengths, align))  # type: ignore[no-any-return]


def _read_shapes(op: str, shapes: Any, size: Any) -> tuple[NDArray[np.int64], Shape]:
    """The columns of `shapes` for the axes of `size`, and `size`."""
    lengths = plain_values(op, "shapes", shapes)
    target = int_per_axis(op, "size", size, np.size(size), least=0)
    if lengths.ndim != 2 or lengths.dtype.kind not in "iu" or lengths.shape[1] < len(target):
        raise ArgumentError(
            f"{op}: 'shapes' must be integers with one row per array and at least {len(target)} "
            f"columns, but has shape {lengths.shape} and dtype {lengths.dtype}"
        )
    check_addressable((max(target, default=0),), 1)
    lengths = lengths[:, : len(target)].astype(np.int64)
    if (least := lengths.min(initial=0)) < 0:
        raise ArgumentError(f"{op}: 'shapes' holds {least}; a length must be 0 or more")
    return lengths, target
