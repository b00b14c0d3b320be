"""Many windows of one array, in one launch."""

from __future__ import annotations  # or `help` would spell out each alias

import math
from collections.abc import Sequence
from typing import Any, Never, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather_array, read_copy
from padengine._planning.box import Pairs, Span, lengths_of, whole_box, window_box
from padengine._planning.call import PIECE, Padding, Target, call_of, retargeted
from padengine._planning.conversion import given_keywords, read_conversion
from padengine._planning.layout import Outline, Shape, c_order
from padengine._planning.modes import Modes, start_after, start_before
from padengine._planning.paddings import as_axes, int_per_axis
from padengine._planning.regions import narrowed
from padengine._planning.sides import (
    ModeLike,
    among_zeros,
    as_fills,
    as_modes,
    check_colours,
    converting,
    once_converted,
    reached_by,
    settled,
)
from padengine._planning.spellings import refuse_keywords
from padengine._planning.values import plain_values
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import dense
from padengine._tensors.tensor import Tensor
from padengine.numpy._out import Scalar, check_out, deliver, gather
from padengine.numpy._window import readable

_OP = "windows"
_LARGEST_CACHED = 16 * 2**20  # In a smaller source, the order of the windows does not matter.
Starts = NDArray[np.int64]
Flips = NDArray[np.bool_] | None


@overload
def windows(
    array: NDArray[Scalar],
    starts: ArrayLike,
    shape: Sequence[int] | int,
    mode: ModeLike = ...,
    constant_value: Any = ...,
    *,
    out: NDArray[Any] | None = ...,
    axes: Sequence[int] | int | None = ...,
    flips: ArrayLike | None = ...,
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
    axes: Sequence[int] | int | None = ...,
    flips: ArrayLike | None = ...,
    dtype: DTypeLike | None = ...,
    mean: ArrayLike | None = ...,
    std: ArrayLike | None = ...,
    table: ArrayLike | None = ...,
) -> NDArray[Any]: ...
@overload
def windows(
    array: ArrayLike,
    starts: ArrayLike,
    shape: Sequence[int] | int,
    mode: ModeLike = ...,
    constant_value: Any = ...,
    *,
    out: Tensor,
    axes: Sequence[int] | int | None = ...,
    flips: ArrayLike | None = ...,
    dtype: DTypeLike | None = ...,
    mean: ArrayLike | None = ...,
    std: ArrayLike | None = ...,
    table: ArrayLike | None = ...,
) -> Tensor: ...
def windows(
    array: ArrayLike,
    starts: ArrayLike,
    shape: Sequence[int] | int,
    mode: ModeLike = "constant",
    constant_value: Any = None,
    *,
    out: NDArray[Any] | Tensor | None = None,
    axes: Sequence[int] | int | None = None,
    flips: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    table: ArrayLike | None = None,
    **unknown: Never,
) -> Any:
    """A `window` of `shape` at each row of `starts`, stacked: `(len(starts), *shape)`.

    `array` may be a memmap, or lazy: a Zarr, h5py or Dask array. Only the boxes are read.
    `starts` and `shape` apply to `axes`, and the other axes are taken whole; `mode` still covers
    every axis. `flips` holds booleans in the shape of `starts`: each window is reversed along its
    marked axes. The other arguments are those of `window`.

    >>> windows(np.array([1, 2, 3]), [[-1], [2]], [2], "wrap")
    array([[3, 1],
           [3, 1]])
    >>> windows(np.uint8([10, 20, 30]), [[1], [1]], [3], flips=[[False], [True]], std=10)
    array([[2., 3., 0.],
           [0., 3., 2.]], dtype=float32)
    """
    if unknown:
        refuse_keywords(_OP, unknown)
    source = readable(_OP, array)
    rank = len(source.shape)
    modes, named = as_modes(_OP, mode, rank), as_axes(_OP, axes, rank)
    corners = as_starts(_OP, starts, len(named))
    lengths = int_per_axis(_OP, "shape", shape, len(named), least=0)
    marks = None if flips is None else _as_flips(flips, corners)
    if axes is not None:
        corners, own = on_every_axis(corners, named, rank), dict(zip(named, lengths, strict=True))
        lengths = tuple(own.get(axis, size) for axis, size in enumerate(source.shape))
        marks = None if marks is None else on_every_axis(marks, named, rank)
    conversion = read_conversion(_OP, source, given_keywords(_OP, dtype, mean, std, table))
    result_dtype = once_converted(source, conversion).dtype
    hull = _hull(corners, lengths)
    reached = reached_by(window_box(_OP, source.shape, hull))
    fills = as_fills(_OP, constant_value, result_dtype, rank, modes)
    sides = settled(_OP, reached, modes, fills, result_dtype)
    box = window_box(_OP, source.shape, hull, sides.modes)
    spans = tuple(Span(0, n, -any(ends), n) for n, ends in zip(lengths, reached, strict=True))
    check_colours(_OP, sides.fills, spans)
    padding = converting(_OP, Padding(spans, *sides), conversion)._replace(box=box)
    stack = Outline((len(corners), *lengths), result_dtype)
    if type(source) is not np.ndarray and _is_one_read(padding, stack.shape):
        source = gather(_OP, *narrowed(source, padding), None)
        corners, padding = corners - corners.min(axis=0), among_zeros(box, result_dtype)
    if type(source) is not np.ndarray or (marks is not None and _is_lopsided(padding, marks)):
        return _one_by_one(source, corners, marks, padding, stack, out)
    return _in_one_launch(source, corners, marks, padding, stack, out)


def _in_one_launch(
    array: NDArray[Any], starts: Starts, flips: Flips, padding: Padding, stack: Outline, out: Any
) -> Any:
    count, lengths = stack.shape[0], stack.shape[1:]
    pieces, padding = np.zeros(starts.shape, PIECE), padding._replace(box=whole_box(array.shape))
    call = call_of(padding, array, Target.stack(count, lengths), pieces)
    if not call.nbytes:
        return deliver(_OP, call, array, out)
    is_scattered = array.ndim > 1 and array.nbytes > _LARGEST_CACHED and active_device().is_host
    is_sorted = is_scattered and (
        out is None or (type(out) is np.ndarray and out.flags.c_contiguous)
    )
    # Sort the windows by row, so that those that read the same memory pages run together.
    if is_sorted:
        turns = np.lexsort((*starts.T[:0:-1], starts[:, 0] // lengths[0]))
        starts, flips = starts[turns], None if flips is None else flips[turns]
        pieces["place"][:, 0] = turns * lengths[0]
    _describe(pieces, starts, array.shape, lengths, padding.modes)
    source = array if flips is None else _flipped(array, pieces, flips)
    if not is_sorted:
        return deliver(_OP, call, source, out)
    if out is not None:
        check_out(_OP, out, call, [array])
    result = active_device().new_array(call) if out is None else out
    joined = Target((count * lengths[0], *lengths[1:]), c_order(array.ndim))
    joined_call = retargeted(call, joined, pieces)
    gather_array(joined_call, source, result.reshape(joined.shape))
    return result


def _as_flips(flips: Any, starts: Starts) -> Flips:
    """`flips` in the shape of `starts`, or `None` if it marks nothing."""
    given = plain_values(_OP, "flips", flips)
    if given.ndim == 1 and (starts.shape[1] == 1 or not given.size):
        given = given.reshape(-1, starts.shape[1])
    if given.shape != starts.shape:
        raise ArgumentError(
            f"{_OP}: 'flips' has shape {given.shape}; it must be {starts.shape}, as 'starts' is"
        )
    if given.size and given.dtype.kind != "b":
        raise ArgumentTypeError(f"{_OP}: 'flips' has dtype {given.dtype}; it must hold booleans")
    return given if given.any() else None


def _colour_shapes(padding: Padding) -> list[Shape]:
    """The shapes over which the fills and the conversion vary."""
    return [padding.fills[0][0].shape, padding.conversion.shape if padding.conversion else ()]


def _marked_axes(flips: NDArray[np.bool_]) -> list[int]:
    return [axis for axis, marks in enumerate(flips.T) if np.count_nonzero(marks)]


def _is_lopsided(padding: Padding, flips: NDArray[np.bool_]) -> bool:
    """Whether a flip would have to swap an axis's sides, or reverse a colour or a conversion."""
    shapes = _colour_shapes(padding)
    return any(
        len(set(padding.modes[axis])) + len(set(padding.fills[axis])) > 2
        or any(shape[axis] > 1 for shape in shapes if shape)
        for axis in _marked_axes(flips)
    )


def _flipped(array: NDArray[Any], pieces: Any, flips: NDArray[np.bool_]) -> tuple[Any, ...]:
    """A flipped view of `array` for each piece. Its spans are changed to count from that end."""
    axes, patterns = _marked_axes(flips), np.zeros(len(flips), np.int64)
    for bit, axis in enumerate(axes):
        spans, marked = pieces[:, axis], flips[:, axis]
        crop, size, start, length = (spans[name] for name in Span._fields)
        np.copyto(crop, array.shape[axis] - crop - size, where=marked)
        np.copyto(start, size - start - length, where=marked)
        patterns |= marked.astype(np.int64) << bit
    listed = patterns.tolist()
    views = {
        pattern: np.flip(array, tuple(axis for bit, axis in enumerate(axes) if pattern >> bit & 1))
        for pattern in set(listed)
    }
    return tuple(map(views.__getitem__, listed))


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
            "with a column for each axis, or for each of 'axes' if that is given"
        )
    is_too_far = given.dtype == np.uint64 and given.max(initial=0) >= 2**63
    if given.size and (given.dtype.kind not in "iu" or is_too_far):
        raise ArgumentTypeError(
            f"{op}: 'starts' has dtype {given.dtype}; it must hold integers that int64 can hold"
        )
    return given.astype(np.int64, copy=False)


def on_every_axis(columns: NDArray[Any], axes: Shape, rank: int) -> NDArray[Any]:
    """The `columns` of `axes`, among columns of 0 for the other axes."""
    result = np.zeros((len(columns), rank), columns.dtype)
    result[:, axes] = columns
    return result


def _hull(starts: Starts, lengths: Shape) -> Pairs:
    """The (start, length) on each axis of the least window that holds them all."""
    if not len(starts):
        return ((0, 0),) * len(lengths)
    ends = [(int(axis[axis.argmin()]), int(axis[axis.argmax()])) for axis in starts.T]
    return tuple(
        (low, high - low + length if length else 0)
        for (low, high), length in zip(ends, lengths, strict=True)
    )


def _describe(pieces: Any, starts: Starts, shape: Shape, lengths: Shape, modes: Modes) -> None:
    """Give each piece what `simplest` gives a span: a plain crop, or a start near the source."""
    for axis, (size, length, (before, after)) in enumerate(zip(shape, lengths, modes, strict=True)):
        spans, start = pieces[:, axis], starts[:, axis]
        low, high = int(start[start.argmin()]), int(start[start.argmax()])
        spans["length"] = length
        if low >= 0 and high <= size - length:
            spans["crop"], spans["size"] = start, length
            continue
        if low < -length:
            start = np.where(start < -length, start_before(start, length, size, before), start)
        if high > size:
            start = np.where(start > size, start_after(start, size, after), start)
        spans["size"], spans["start"] = size, start


def _is_one_read(hull: Padding, stack: Shape) -> bool:
    """Close windows share their chunks, so reading their hull at once is far quicker."""
    if hull.conversion and hull.conversion.may_lose:
        return False  # The cast would refuse cells between the windows, which none of them reads.
    lengths = lengths_of(hull.box)
    shapes = _colour_shapes(hull)
    fits = all(
        n in (1, length) for shape in shapes for n, length in zip(shape, lengths, strict=False)
    )
    return fits and 0 < math.prod(lengths) <= math.prod(stack)


def _one_by_one(
    source: Any, starts: Starts, flips: Flips, padding: Padding, stack: Outline, out: Any
) -> Any:
    """A launch for each window. `out` is written last, if a cast may still fail."""
    is_direct = isinstance(out, np.ndarray) and not (
        padding.conversion and padding.conversion.may_lose
    )
    if out is not None and not isinstance(out, Tensor):
        check_out(_OP, out, stack, [source] if type(source) is np.ndarray else [])
    order = c_order(len(stack.shape))
    result = out if is_direct else active_device().new_array(dense(stack.shape, stack.dtype, order))
    for number, start in enumerate(starts.tolist()):
        window = tuple(zip(start, stack.shape[1:], strict=True))
        box = window_box(_OP, source.shape, window, padding.modes)
        axes = () if flips is None else tuple(np.flatnonzero(flips[number]).tolist())
        gather(_OP, *narrowed(source, padding._replace(box=box)), np.flip(result[number], axes))
    return (
        result if out is None or is_direct else deliver(_OP, read_copy(result, order), result, out)
    )
