"""Ragged batches."""

import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain
from operator import attrgetter, iadd
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._planning.box import pad_box
from padengine._planning.call import PIECE, Call, Target
from padengine._planning.fills import as_fill
from padengine._planning.layout import Shape
from padengine._planning.modes import check_mode
from padengine._planning.paddings import PerAxis, aligned, grown, int_per_axis, share_before
from padengine._planning.values import plain_array

_dtype, _ndim, _shape = attrgetter("dtype"), attrgetter("ndim"), attrgetter("shape")
_LISTS_AT_ONCE = 64  # Their integers are read twice, and should stay in the cache meanwhile.


class _Members(NamedTuple):
    """A batch's arrays, or one array that holds them end to end."""

    source: NDArray[Any] | tuple[NDArray[Any], ...]
    first: NDArray[Any]
    shapes: NDArray[np.int64]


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
    if type(arrays) is not list and not isinstance(arrays, Iterable):
        raise ArgumentTypeError(f"{op}: 'arrays' is {arrays!r}; it must be a sequence of arrays")
    given = list(arrays)
    if not given:
        raise ArgumentError(f"{op}: 'arrays' is empty; it needs at least one array")
    source, first, shapes = _token_lists(given) or _arrays(op, given)
    lengths = [(int(axis[axis.argmin()]), int(axis[axis.argmax()])) for axis in shapes.T]
    least, target = tuple(map(min, lengths)), grown(op, tuple(map(max, lengths)), size, multiple)
    if mode != "constant" and 0 in least:
        for index in np.flatnonzero(~shapes.all(axis=1)):
            shape = tuple(shapes[index].tolist())
            pad_box(f"{op}: 'arrays[{index}]'", shape, aligned(op, shape, target, align), mode)
    # The smallest lengths show which axes any array pads: a colour may not vary along those.
    box = pad_box(op, least, aligned(op, least, target, align), "constant")
    fill = as_fill(op, constant_value, first.dtype, box, mode)
    stack, pieces = Target.stack(len(shapes), target), np.zeros(shapes.shape, PIECE)
    call = Call(box, mode, fill, first.dtype, first.strides, stack, pieces)
    pieces["size"], pieces["length"] = shapes, target
    if type(source) is not tuple:
        pieces["crop"] = shapes.cumsum(axis=0) - shapes
    if align != "start":
        pieces["start"] = -share_before(op, pieces["length"] - shapes, align)
    return gather_array(call, source), shapes


def _token_lists(given: list[Any]) -> _Members | None:
    """Lists of Python integers, which NumPy would take three times as long to read."""
    for tokens in given:
        if type(tokens) is not list or not tokens or type(tokens[0]) is not int:
            return None
    shapes = np.fromiter(map(len, given), np.int64, len(given))[:, None]
    flat, done = np.empty(shapes.sum(), np.int64), 0
    with suppress(struct.error):
        for first in range(0, len(given), _LISTS_AT_ONCE):
            tokens = reduce(iadd, given[first : first + _LISTS_AT_ONCE], [])
            struct.Struct(f"{len(tokens)}q").pack_into(flat.data, done * flat.itemsize, *tokens)
            done += len(tokens)
        return _Members(flat, flat, shapes)
    return None


def _arrays(op: str, given: list[Any]) -> _Members:
    """Each check is a pass that stays in C. Only a failure is looked at member by member."""
    first, count = plain_array(op, "arrays[0]", given[0]), len(given)
    rank, dtype = first.ndim, first.dtype
    try:
        arrays = tuple(map(np.asarray, given))
    except ValueError:
        arrays = ()
    if list(map(_ndim, arrays)).count(rank) + list(map(_dtype, arrays)).count(dtype) < 2 * count:
        for index, member in enumerate(given):
            array = plain_array(op, f"arrays[{index}]", member)
            if array.ndim != rank or array.dtype != dtype:
                raise ArgumentError(
                    f"{op}: 'arrays[{index}]' has rank {array.ndim} and dtype {array.dtype}; "
                    f"all must match the first, with rank {rank} and dtype {dtype}"
                )
    lengths = map(len, arrays) if rank == 1 else chain.from_iterable(map(_shape, arrays))
    return _Members(
        arrays, first, np.fromiter(lengths, np.int64, count * rank).reshape(count, rank)
    )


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
    target: Shape = int_per_axis(op, "size", size, np.size(size))
    if lengths.ndim != 2 or lengths.dtype.kind not in "iu" or lengths.shape[1] < len(target):
        raise ArgumentError(
            f"{op}: 'shapes' must be integers with one row per array and at least {len(target)} "
            f"columns, but has shape {lengths.shape} and dtype {lengths.dtype}"
        )
    lengths = lengths[:, : len(target)]
    for extreme in (lengths.min(axis=0, initial=0), lengths.max(axis=0, initial=0)):
        grown(op, tuple(extreme.tolist()), target, None)
    mask = np.ones(len(lengths), np.bool_)
    for axis, (held, length) in enumerate(zip(lengths.astype(np.int64).T, target, strict=True)):
        first, cells = share_before(op, length - held, align)[:, None], np.arange(length)
        inside = (cells >= first) & (cells < first + held[:, None])
        mask = mask[..., None] & inside.reshape(len(lengths), *[1] * axis, length)
    return mask
