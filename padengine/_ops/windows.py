"""Windows of an array: one, or many in one launch."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.fits import Starts, as_rows, as_starts, on_every_axis
from padengine._arguments.plan import plan
from padengine._arguments.sides import read_border
from padengine._arguments.values import narrowed
from padengine._arguments.widths import as_axes, int_per_axis
from padengine._call.border import Border, Padding, checked
from padengine._call.box import Box, Pairs, Span, lengths_of, whole_box, window_box
from padengine._call.call import PIECE, Call, Target, Work, copy_call, dense, retargeted
from padengine._call.layout import Array, Shape, Shaped, extremes
from padengine._call.modes import Modes, start_after, start_before
from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import array_call, check_out, deliver, gather, gather_array
from padengine._runtime.backends import active_device
from padengine._runtime.pool import new_array

_OP = "windows"
_LARGEST_CACHED = 16 * 2**20  # In a smaller source, the order of the windows does not matter.
Flips = NDArray[np.bool_] | None


def window_of(op: str, source: Any, start: Any, shape: Any, out: Any, *sides: Any) -> Any:
    """One window of an array that is `readable`. `sides` are as `read_border` takes them."""
    if type(source) is np.ndarray:
        return deliver(op, plan(_read_window, source, op, start, shape, *sides), source, out)
    return gather(op, *narrowed(source, window_padding(source, op, start, shape, *sides)), out)


def window_padding(x: Shaped, op: str, start: Any, shape: Any, *sides: Any) -> Padding:
    """The padding that gives the window of `shape` at `start`."""
    starts = int_per_axis(op, "start", start, len(x.shape))
    window = tuple(zip(starts, int_per_axis(op, "shape", shape, len(x.shape)), strict=True))
    border = read_border(op, x, *sides)
    return checked(op, window_box(op, x.shape, window, border.modes), border)


def _read_window(x: Array, *arguments: Any) -> Call:
    return array_call(window_padding(x, *arguments), x)


def stacked_windows(
    source: Any, starts: Any, shape: Any, border: Border, axes: Any, flips: Any, out: Any
) -> Any:
    """A window at each of `starts`, of an array that is `readable`."""
    rank = len(source.shape)
    named = as_axes(_OP, axes, rank)
    corners = as_starts(_OP, starts, len(named))
    lengths = int_per_axis(_OP, "shape", shape, len(named), least=0)
    marks = None if flips is None else _as_flips(flips, corners)
    if axes is not None:
        corners, own = on_every_axis(corners, named, rank), dict(zip(named, lengths, strict=True))
        lengths = tuple(own.get(axis, size) for axis, size in enumerate(source.shape))
        marks = None if marks is None else on_every_axis(marks, named, rank)
    hull = window_box(_OP, source.shape, _hull(corners, lengths), border.modes)
    # An axis counts as padded if any of the windows reaches past an end of it.
    spans = (Span(0, n, -span.is_padded, n) for n, span in zip(lengths, hull, strict=True))
    checked(_OP, tuple(spans), border)
    stack = dense((len(corners), *lengths), border.dtype)
    if type(source) is not np.ndarray and _is_one_read(hull, border, stack.shape):
        source = gather(_OP, *narrowed(source, Padding(hull, border)))
        corners, border = corners - corners.min(axis=0), Border.zeros(border.dtype, rank)
    if type(source) is not np.ndarray or (marks is not None and _is_lopsided(border, marks)):
        return _one_by_one(source, corners, marks, border, stack, out)
    return _in_one_launch(source, corners, marks, border, stack, out)


def _in_one_launch(
    array: Array, starts: Starts, flips: Flips, border: Border, stack: Work, out: Any
) -> Any:
    count, lengths = stack.shape[0], stack.shape[1:]
    pieces, padding = np.zeros(starts.shape, PIECE), Padding(whole_box(array.shape), border)
    call = Call(padding, array.strides, Target.row_major(stack.shape), pieces)
    if not call.nbytes:
        return deliver(_OP, call, array, out)
    is_scattered = array.ndim > 1 and array.nbytes > _LARGEST_CACHED and active_device().is_host
    has_rows = out is None or (type(out) is np.ndarray and out.flags.c_contiguous)
    # Sort the windows by row, so that those that read the same memory pages run together.
    if is_sorted := is_scattered and has_rows:
        turns = np.lexsort((*starts.T[:0:-1], starts[:, 0] // lengths[0]))
        starts, flips = starts[turns], None if flips is None else flips[turns]
        pieces["place"][:, 0] = turns * lengths[0]
    _describe(pieces, starts, array.shape, lengths, border.modes)
    source = array if flips is None else _flipped(array, pieces, flips)
    if not is_sorted:
        return deliver(_OP, call, source, out)
    if out is not None:
        check_out(_OP, out, call, [array])
    result = new_array(call) if out is None else out
    joined = Target.row_major((count * lengths[0], *lengths[1:]))
    gather_array(retargeted(call, joined), source, result.reshape(joined.shape))
    return result


def _as_flips(flips: Any, starts: Starts) -> Flips:
    """`flips` in the shape of `starts`, or `None` if it marks nothing."""
    given = as_rows(_OP, "flips", flips, starts.shape[1])
    if len(given) != len(starts):
        raise ArgumentError(f"{_OP}: 'flips' has shape {given.shape}; it must be {starts.shape}")
    if given.size and given.dtype.kind != "b":
        raise ArgumentTypeError(f"{_OP}: 'flips' has dtype {given.dtype}; it must hold booleans")
    return given if given.any() else None


def _marked_axes(flips: NDArray[np.bool_]) -> list[int]:
    return [axis for axis, marks in enumerate(flips.T) if np.count_nonzero(marks)]


def _is_lopsided(border: Border, flips: NDArray[np.bool_]) -> bool:
    """Whether a flip would have to swap an axis's sides, or reverse a colour or a conversion."""
    return any(
        len(set(border.modes[axis])) + len(set(border.fills[axis])) > 2
        or any(shape[axis] > 1 for shape in border._colours.values())
        for axis in _marked_axes(flips)
    )


def _flipped(array: Array, pieces: Any, flips: NDArray[np.bool_]) -> tuple[Any, ...]:
    """A flipped view of `array` for each piece. Its spans are changed to count from that end."""
    axes, patterns = _marked_axes(flips), np.zeros(len(flips), np.int64)
    for bit, axis in enumerate(axes):
        spans, marked = pieces[:, axis], flips[:, axis]
        crop, size, start, length = (spans[name] for name in Span._fields)
        np.copyto(crop, array.shape[axis] - crop - size, where=marked)
        np.copyto(start, size - start - length, where=marked)
        patterns |= marked.astype(np.int64) << bit
    listed = patterns.tolist()
    marked_in = {n: [axis for bit, axis in enumerate(axes) if n >> bit & 1] for n in set(listed)}
    views = {pattern: np.flip(array, tuple(own)) for pattern, own in marked_in.items()}
    return tuple(map(views.__getitem__, listed))


def _hull(starts: Starts, lengths: Shape) -> Pairs:
    """The (start, length) on each axis of the least window that holds them all."""
    if not len(starts):
        return ((0, 0),) * len(lengths)
    ends = zip(map(extremes, starts.T), lengths, strict=True)
    return tuple((low, high - low + length if length else 0) for (low, high), length in ends)


def _describe(pieces: Any, starts: Starts, shape: Shape, lengths: Shape, modes: Modes) -> None:
    """Give each piece what `simplest` gives a span: a plain crop, or a start near the source."""
    for axis, (size, length, (before, after)) in enumerate(zip(shape, lengths, modes, strict=True)):
        spans, start = pieces[:, axis], starts[:, axis]
        low, high = extremes(start)
        spans["length"] = length
        if low >= 0 and high <= size - length:
            spans["crop"], spans["size"] = start, length
            continue
        if low < -length:
            start = np.where(start < -length, start_before(start, length, size, before), start)
        if high > size:
            start = np.where(start > size, start_after(start, size, after), start)
        spans["size"], spans["start"] = size, start


def _is_one_read(hull: Box, border: Border, stack: Shape) -> bool:
    """Close windows share their chunks, so reading their hull at once is far quicker."""
    if border.conversion and border.conversion.may_lose:
        return False  # The cast would refuse cells between the windows, which none of them reads.
    lengths, colours = lengths_of(hull), border._colours.values()
    fits = all(n in (1, length) for own in colours for n, length in zip(own, lengths, strict=True))
    return fits and 0 < math.prod(lengths) <= math.prod(stack)


def _one_by_one(
    source: Any, starts: Starts, flips: Flips, border: Border, stack: Work, out: Any
) -> Any:
    """A launch for each window. `out` is written last, if a cast may still fail."""
    if is_direct := isinstance(out, np.ndarray):
        check_out(_OP, out, stack, [source] if type(source) is np.ndarray else [])
        is_direct = not (border.conversion and border.conversion.may_lose)
    result = out if is_direct else new_array(stack)
    for number, start in enumerate(starts.tolist()):
        window = tuple(zip(start, stack.shape[1:], strict=True))
        padding = Padding(window_box(_OP, source.shape, window, border.modes), border)
        axes = () if flips is None else tuple(np.flatnonzero(flips[number]).tolist())
        gather(_OP, *narrowed(source, padding), np.flip(result[number], axes))
    if out is None or is_direct:
        return result
    return deliver(_OP, copy_call(result, stack.order), result, out)
