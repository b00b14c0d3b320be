"""One box of the first stage, as NumPy slice copies.

What an output can only get from the source is copied first. Then the axes get their borders in
turn, from the output itself, so that later axes own the corners.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine.backend import Call, Fill, Span, rule
from padengine_cpu._slices.runs import border_runs, inside

Array = NDArray[Any]
_ALL = slice(None)
_LARGEST_TEMPORARY = 256 * 1024
_Copy = tuple[slice, Any]  # along one axis: the target's cells, and their source cells or a fill


def write_box(call: Call, box: tuple[Span, ...], source: Array, out: Array) -> None:
    """Write `box` of `source`, with the sides and the conversion of `call`."""
    if has_one_fill(call):
        _frame(call, box, source, out)
    elif all(map(_is_narrow, box)):
        _pad_narrow(call, box, source, out)
    else:
        _pad_sides(call, box, source, out)


def move(call: Call, target: Array, cells: Array) -> None:
    """`target[...] = cells`, converted if `call` converts. One cell may fill a whole border."""
    if not call.conversion:
        _assign(target, cells)
    elif target.size:
        cells = cells if cells.shape == target.shape else np.broadcast_to(cells, target.shape)
        call.conversion.write(cells.view(call.source_dtype), target.view(call.dtype))


def has_one_fill(call: Call) -> bool:
    """Whether every side is the same constant."""
    rank, fill = len(call.box), call.fills[0][0]
    return call.modes.count(("constant", "constant")) == call.fills.count((fill, fill)) == rank


def values_of(fill: Fill, like: Array) -> Array:
    """`fill` as an array with the dtype of `like`."""
    return np.ndarray(fill.shape, like.dtype, fill.data)


def _frame(call: Call, box: tuple[Span, ...], source: Array, out: Array) -> None:
    """Pad with one constant on every side. Listing its copies would take longer than the pad."""
    kept: tuple[slice, ...] = ()
    read, fill = [], values_of(call.fills[0][0], out)
    for span in box:
        cells = inside(span)
        if cells.start:
            out[(*kept, slice(cells.start))] = fill
        if cells.stop < span.length:
            out[(*kept, slice(cells.stop, None))] = fill
        kept += (slice(cells.start, cells.stop),)
        first = span.crop + span.start + cells.start
        read.append(slice(first, first + len(cells)))
    move(call, out[kept], source[tuple(read)])


def _is_narrow(span: Span) -> bool:
    """Whether the span has all of its source, and borders that are narrower than that."""
    _, size, start, length = span
    return 0 <= -start < size and 0 <= start + length - size < size


def _pad_narrow(call: Call, box: tuple[Span, ...], source: Array, out: Array) -> None:
    """The commonest pad in the other modes, which needs no list of its copies."""
    region = [slice(-start, size - start) for _, size, start, _ in box]
    move(call, out[tuple(region)], source[tuple([slice(c, c + size) for c, size, _, _ in box])])
    for axis, span in enumerate(box):
        middle = region[axis]
        for side, (low, high) in enumerate(((0, middle.start), (middle.stop, span.length))):
            if low == high:
                continue
            if (mode := call.modes[axis][side]) == "constant":
                region[axis] = slice(low, high)
                out[tuple(region)] = values_of(call.fills[axis][side], out)
                continue
            for run in border_runs(span, rule(span.size, mode), low, high):
                region[axis] = run.read(middle.start)
                values = out[tuple(region)]
                region[axis] = run.outputs
                _assign(out[tuple(region)], values)
        region[axis] = _ALL


def _pad_sides(call: Call, box: tuple[Span, ...], source: Array, out: Array) -> None:
    gathered: list[list[_Copy]] = []
    borders: list[list[_Copy]] = []
    for span, modes, fills in zip(box, call.modes, call.fills, strict=True):
        cells, from_source = inside(span), []
        from_output: list[_Copy] = []
        if cells:
            first = span.crop + span.start + cells.start
            read = slice(first, first + len(cells))
            from_source.append((slice(cells.start, cells.stop), read))
        # An output that holds every source cell can give them to its own borders.
        is_whole = len(cells) == span.size
        from_cells, shift = (from_output, cells.start) if is_whole else (from_source, span.crop)
        for side, (low, high) in enumerate(((0, cells.start), (cells.stop, span.length))):
            if low < high and modes[side] == "constant":
                from_output.append((slice(low, high), values_of(fills[side], out)))
            elif low < high:
                # One period of the border comes run by run, and then doubles.
                border = rule(span.size, modes[side])
                done = min(border.period or high, high - low)
                for run in border_runs(span, border, low, low + done):
                    from_cells.append((run.outputs, run.read(shift)))
                from_output += _doublings(low, done, high)
        gathered.append(from_source)
        borders.append(from_output)
    for copies in product(*gathered):
        targets, sources = zip(*copies, strict=True)
        move(call, out[targets], source[sources])
    # An axis's borders need not cover those of later axes, which are written afterwards.
    later = [copies[0][0] if len(copies) == 1 else _ALL for copies in gathered]
    for axis, copies_on_axis in enumerate(borders):
        before, after = (_ALL,) * axis, later[axis + 1 :]
        for target, origin in copies_on_axis:
            values = out[(*before, origin, *after)] if type(origin) is slice else origin
            _assign(out[(*before, target, *after)], values)


def _assign(target: Array, values: Array) -> None:
    """`target[...] = values`, in parts: NumPy first copies values that lie among the targets."""
    is_small = target.nbytes <= _LARGEST_TEMPORARY or target.size == 1
    if is_small or not np.may_share_memory(target, values):
        target[...] = values
        return
    axis = int(np.argmax((np.abs(target.strides) + 1) * (np.array(target.shape) > 1)))
    values = np.broadcast_to(values, target.shape).swapaxes(0, axis)
    target = target.swapaxes(0, axis)
    step = max(len(target) * _LARGEST_TEMPORARY // target.nbytes, 1)
    for first in range(0, len(target), step):
        _assign(target[first : first + step], values[first : first + step])


def _doublings(low: int, done: int, high: int) -> Iterator[_Copy]:
    """The copies that repeat `done` cells from `low` on, up to `high`."""
    while low + done < high:
        count = min(done, high - low - done)
        yield slice(low + done, low + done + count), slice(low, low + count)
        done += count
