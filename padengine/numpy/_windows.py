"""Many windows of one array, in one launch."""

from __future__ import annotations  # or `help` would spell out each alias

import math
from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._planning.box import Pairs, Span, lengths_of, whole_box, window_box
from padengine._planning.call import PIECE, Call, Padding, Target
from padengine._planning.layout import Shape, c_order
from padengine._planning.modes import period
from padengine._planning.paddings import int_per_axis
from padengine._planning.regions import narrowed
from padengine._planning.sides import (
    ModeLike,
    Sides,
    as_fills,
    as_modes,
    check_colours,
    reached_by,
    settled,
)
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import dense
from padengine.numpy._out import Scalar, aimed_at, check_out, gather
from padengine.numpy._window import readable

_OP = "windows"
_LARGEST_CACHED = 16 * 2**20  # In a smaller source, the order of the windows does not matter.
Starts = NDArray[np.int64]


@overload
def windows(
    array: NDArray[Scalar],
    starts: ArrayLike,
    shape: Sequence[int] | int,
    mode: ModeLike = ...,
    constant_value: Any = ...,
    *,
    out: NDArray[Any] | None = ...,
) -> NDArray[Scalar]: ...
@overload
def windows(
    array: ArrayLike,
    starts: ArrayLike,
    shape: Sequence[int] | int,
    mode: ModeLike = ...,
    constant_value: Any = ...,
    *,
    out: NDArray[Any] | None = ...,
) -> NDArray[Any]: ...
def windows(
    array: ArrayLike,
    starts: ArrayLike,
    shape: Sequence[int] | int,
    mode: ModeLike = "constant",
    constant_value: Any = None,
    *,
    out: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """A `window` of `shape` at each row of `starts`, stacked: `(len(starts), *shape)`.

    `array` may be a memmap, or lazy: a Zarr, h5py or Dask array. Only the boxes are read.

    >>> windows(np.array([1, 2, 3]), [[-1], [2]], [2], "wrap")
    array([[3, 1],
           [3, 1]])
    """
    source = readable(_OP, array)
    rank = len(source.shape)
    modes, corners = as_modes(_OP, mode, rank), as_starts(_OP, starts, rank)
    lengths = int_per_axis(_OP, "shape", shape, rank, least=0)
    hull = _hull(corners, lengths)
    reached = reached_by(window_box(_OP, source.shape, hull))
    fills = as_fills(_OP, constant_value, source.dtype, rank, modes)
    sides = settled(_OP, reached, modes, fills, source.dtype)
    box = window_box(_OP, source.shape, hull, sides.modes)
    spans = (Span(0, n, -any(ends), n) for n, ends in zip(lengths, reached, strict=True))
    check_colours(_OP, sides.fills, tuple(spans))
    stack = Target.stack(len(corners), lengths)
    if type(source) is not np.ndarray:
        if not _is_one_read(lengths_of(box), stack, sides):
            return _one_by_one(source, corners, stack, sides, out)
        source = gather(_OP, *narrowed(source, Padding(box, *sides)), None)
        corners = corners - corners.min(axis=0)
    pieces = np.zeros(corners.shape, PIECE)
    request = (whole_box(source.shape), *sides, source.dtype, source.strides)
    call = Call(*request, stack, pieces)
    call = aimed_at(_OP, call, source, out)
    if not call.nbytes:
        return gather_array(call, source, out)
    is_scattered = rank > 1 and source.nbytes > _LARGEST_CACHED and active_device().is_host
    if not (is_scattered and (out is None or out.flags.c_contiguous)):
        _describe(pieces, corners, source.shape, lengths, sides)
        return gather_array(call, source, out)
    # Windows that share rows go in turn, while those rows' pages are still at hand.
    turns = np.lexsort((*corners.T[:0:-1], corners[:, 0] // lengths[0]))
    _describe(pieces, corners[turns], source.shape, lengths, sides)
    pieces["place"][:, 0] = turns * lengths[0]
    joined = Target((len(corners) * lengths[0], *lengths[1:]), c_order(rank))
    out = active_device().new_array(call) if out is None else out
    gather_array(Call(*request, joined, pieces), source, np.asarray(out).reshape(joined.shape))
    return out


def as_starts(op: str, starts: Any, rank: int) -> Starts:
    """`starts` as int64, with a row for each window and a column for each axis."""
    try:
        given = np.asarray(starts)
    except ValueError as error:
        raise ArgumentError(f"{op}: 'starts' is not rectangular: {error}") from None
    if given.ndim == 1 and (rank == 1 or not given.size):
        given = given.reshape(-1, rank)
    if given.ndim != 2 or given.shape[1] != rank:
        raise ArgumentError(
            f"{op}: 'starts' has shape {given.shape}; it must be (count, {rank}), "
            "with a column for each axis"
        )
    is_too_far = given.dtype == np.uint64 and given.max(initial=0) >= 2**63
    if given.size and (given.dtype.kind not in "iu" or is_too_far):
        raise ArgumentTypeError(
            f"{op}: 'starts' has dtype {given.dtype}; it must hold integers that int64 can hold"
        )
    return given.astype(np.int64, copy=False)


def _hull(starts: Starts, lengths: Shape) -> Pairs:
    """The (start, length) on each axis of the least window that holds them all."""
    if not len(starts):
        return ((0, 0),) * len(lengths)
    ends = [(int(axis[axis.argmin()]), int(axis[axis.argmax()])) for axis in starts.T]
    return tuple(
        (low, high - low + length if length else 0)
        for (low, high), length in zip(ends, lengths, strict=True)
    )


def _describe(pieces: Any, starts: Starts, shape: Shape, lengths: Shape, sides: Sides) -> None:
    """Give each piece what `simplest` gives a span: a plain crop, or a start near the source."""
    pairs = sides.modes
    for axis, (size, length, (before, after)) in enumerate(zip(shape, lengths, pairs, strict=True)):
        spans, start = pieces[:, axis], starts[:, axis]
        low, high = int(start[start.argmin()]), int(start[start.argmax()])
        spans["length"] = length
        if low >= 0 and high <= size - length:
            spans["crop"], spans["size"] = start, length
            continue
        if low < -length:
            near = -length - (-length - start) % (period(size, before) or 1)
            start = np.where(start < -length, near, start)
        if high > size:
            start = np.where(
                start > size, size + (start - size) % (period(size, after) or 1), start
            )
        spans["size"], spans["start"] = size, start


def _is_one_read(hull: Shape, stack: Target, sides: Sides) -> bool:
    """Close windows share their chunks, so reading their hull at once is far quicker."""
    colour = sides.fills[0][0].shape
    fits = all(count in (1, length) for count, length in zip(colour, hull, strict=False))
    return fits and 0 < math.prod(hull) <= math.prod(stack.shape)


def _one_by_one(source: Any, starts: Starts, stack: Target, sides: Sides, out: Any) -> NDArray[Any]:
    if out is None:
        out = active_device().new_array(dense(stack.shape, source.dtype, c_order(len(stack.shape))))
    check_out(_OP, out, np.empty(0, source.dtype), stack.shape)
    for slot, start in zip(out, starts.tolist(), strict=True):
        window = tuple(zip(start, slot.shape, strict=True))
        box = window_box(_OP, source.shape, window, sides.modes)
        gather(_OP, *narrowed(source, Padding(box, *sides)), slot)
    return out  # type: ignore[no-any-return]
