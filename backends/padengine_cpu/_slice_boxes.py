"""The first stage of the pad: NumPy slice copies, which need no compiler.

What an output can only get from the source is copied first. Then the axes get their borders in
turn, from the output itself, so that later axes own the corners.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine.backend import Call, Conversion, Fill, Span, Target, rule
from padengine_cpu._runs import border_runs, inside

Array = NDArray[Any]
_ALL = slice(None)
_LARGEST_TEMPORARY = 256 * 1024
_SMALL_SLOT, _LARGEST_GROUP = 256 * 1024, 2**20  # in bytes of a converted stack


class _Copy(NamedTuple):
    """Along one axis, `target` cells come from `source` cells, or from a fill."""

    target: slice
    source: Any


def pad(call: Call, source: Any, out: Array) -> None:
    """The `Pad`, `PadRegions` and `PadConvert` kernels."""
    out = _as_bits(out)
    if call.pieces is None:
        _pad_one(call, call.box, _as_bits(source), out)
    elif call.conversion and out.ndim > len(call.box) and out.nbytes < _SMALL_SLOT * len(out):
        _convert_small_slots(call, call.conversion, call.pieces, source, out)
    else:
        _pad_pieces(call, call.pieces, source, out)


def _pad_one(call: Call, box: tuple[Span, ...], source: Array, out: Array) -> None:
    (_frame if _has_one_fill(call) else _pad_box)(call, box, source, out)


def _convert(conversion: Conversion, target: Array, cells: Array) -> None:
    if target.size:  # A copy of one cell may fill a whole border.
        cells = np.broadcast_to(cells.view(conversion.source_dtype), target.shape)
        conversion.write(cells, target.view(conversion.dtype))


def _has_one_fill(call: Call) -> bool:
    """Whether every side is the same constant."""
    rank, fill = len(call.box), call.fills[0][0]
    return call.modes.count(("constant", "constant")) == call.fills.count((fill, fill)) == rank


def look_up(call: Call, inputs: tuple[Array, Array], out: Array) -> None:
    """The `Lookup` kernel."""
    x, table = inputs
    np.take(table, x.ravel("K").view(f"u{x.itemsize}"), out=out.ravel("K"), mode="wrap")


def _as_bits(array: Array) -> Array:
    """NumPy copies records field by field, and a subclass may copy in its own way."""
    if array.dtype.names or type(array) is not np.ndarray:
        return (
            array.view(f"V{array.itemsize}", np.ndarray) if array.dtype.names else np.asarray(array)
        )
    return array


def _values(fill: Any, like: Array) -> Array:
    return np.ndarray(fill.shape, like.dtype, fill.data)


def _frame(call: Call, box: tuple[Span, ...], source: Array, out: Array) -> None:
    """One constant on every side: the commonest pad, and too quick to afford the general way."""
    kept: tuple[slice, ...] = ()
    read, fill = [], _values(call.fills[0][0], out)
    for span in box:
        cells = inside(span)
        if cells.start:
            out[(*kept, slice(cells.start))] = fill
        if cells.stop < span.length:
            out[(*kept, slice(cells.stop, None))] = fill
        kept += (slice(cells.start, cells.stop),)
        first = span.crop + span.start + cells.start
        read.append(slice(first, first + len(cells)))
    if call.conversion:
        _convert(call.conversion, out[kept], source[tuple(read)])
    else:
        out[kept] = source[tuple(read)]


def _pad_box(call: Call, box: tuple[Span, ...], source: Array, out: Array) -> None:
    gathered: list[list[_Copy]] = []
    borders: list[list[_Copy]] = []
    for span, modes, fills in zip(box, call.modes, call.fills, strict=True):
        cells, from_source, from_output = inside(span), [], []
        if cells:
            first = span.crop + span.start + cells.start
            from_source.append(
                _Copy(slice(cells.start, cells.stop), slice(first, first + len(cells)))
            )
        for side, (low, high) in enumerate(((0, cells.start), (cells.stop, span.length))):
            if low < high and modes[side] == "constant":
                from_output.append(_Copy(slice(low, high), _values(fills[side], out)))
            elif low < high:
                _plan_border(span, modes[side], range(low, high), cells, from_source, from_output)
        gathered.append(from_source)
        borders.append(from_output)
    for copies in product(*gathered):
        targets, sources = zip(*copies, strict=True)
        if call.conversion:
            _convert(call.conversion, out[targets], source[sources])
        else:
            _assign(out[targets], source[sources])
    # An axis's borders need not cover those of later axes, which are written afterwards.
    later = [copies[0].target if len(copies) == 1 else _ALL for copies in gathered]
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


def _plan_border(
    span: Span,
    mode: str,
    outputs: range,
    cells: range,
    from_source: list[_Copy],
    from_output: list[_Copy],
) -> None:
    """One period comes run by run, and then doubles."""
    low, high = outputs.start, outputs.stop
    done = min(rule(span.size, mode).period or high, high - low)
    for run in border_runs(span, mode, low, low + done):
        target = slice(run.output, run.output + run.cells)
        if len(cells) == span.size:
            from_output.append(_Copy(target, run.read(cells.start)))
        else:
            from_source.append(_Copy(target, run.read(span.crop)))
    while low + done < high:
        count = min(done, high - low - done)
        from_output.append(_Copy(slice(low + done, low + done + count), slice(low, low + count)))
        done += count


def _pad_pieces(call: Call, pieces: Array, source: Any, out: Array) -> None:
    count, rank = pieces.shape
    sources = source if type(source) is tuple else (source,) * count
    if call.source_dtype.names or type(sources[0]) is not np.ndarray:
        sources = tuple(map(_as_bits, sources))
    if out.ndim > rank and _has_one_fill(call) and not call.conversion:
        _fill_stack(pieces, sources, out, _values(call.fills[0][0], out))
        return
    spans = pieces[list(Span._fields)].tolist()
    places = _slices_of(pieces["place"], pieces["length"])
    for number, (array, box, region) in enumerate(zip(sources, spans, places, strict=True)):
        target = (out[number] if out.ndim > rank else out)[region]
        if target.size:
            _pad_one(call, tuple(map(Span._make, box)), array, target)


def _convert_small_slots(
    call: Call, conversion: Conversion, pieces: Array, source: Any, out: Array
) -> None:
    """Pad a group of slots among zeros, convert them in one go, and then write their fills."""
    count = max(_LARGEST_GROUP // out[0].nbytes, 1)
    raw = np.empty((min(count, len(out)), *out.shape[1:]), conversion.source_dtype)
    target, zero = Target.stack(len(raw), raw.shape[1:]), Fill(bytes(raw.itemsize))
    moving = Call(call.box, call.modes, zero, raw.dtype, call.source_strides, target, pieces)
    for group in (slice(first, first + count) for first in range(0, len(out), count)):
        slots, own = out[group], source[group] if type(source) is tuple else source
        _pad_pieces(moving, pieces[group], own, _as_bits(raw[: len(slots)]))
        conversion.write(raw[: len(slots)], slots.view(conversion.dtype))
        for axis, spans in enumerate(pieces[group].T):
            cells = spans["start"][:, None] + np.arange(slots.shape[1 + axis])
            borders = cells < 0, cells >= spans["size"][:, None]
            for mode, fill, border in zip(call.modes[axis], call.fills[axis], borders, strict=True):
                if mode == "constant" and border.any():
                    values = _values(fill, out)
                    values = values.squeeze(axis) if values.ndim else values
                    np.moveaxis(slots, 1 + axis, 1)[border] = values


def _fill_stack(pieces: Array, sources: tuple[Array, ...], out: Array, fill: Array) -> None:
    """Fill everything and then place the data, so that each piece costs one assignment."""
    start = pieces["start"]
    first = np.maximum(start, 0)
    cells = np.maximum(np.minimum(pieces["size"], start + pieces["length"]) - first, 0)
    out[...] = fill
    reads, writes = _slices_of(pieces["crop"] + first, cells), _slices_of(first - start, cells)
    for slot, array, read, write in zip(out, sources, reads, writes, strict=True):
        slot[write] = array[read]


def _slices_of(firsts: Array, counts: Array) -> Any:
    """For each row, a slice on each axis."""
    axes = zip(firsts.T.tolist(), (firsts + counts).T.tolist(), strict=True)
    return zip(*(map(slice, lows, highs) for lows, highs in axes), strict=True)
