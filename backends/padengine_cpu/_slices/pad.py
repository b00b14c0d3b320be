"""The first stage of the pad: NumPy copies, which need no compiler.

A box costs tens of microseconds in Python, so small pieces are written many at a time.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from padengine.backend import Border, Call, Conversion, Padding, Span, Target, fold
from padengine_cpu._slices.boxes import has_one_fill, move, values_of, write_box

Array = NDArray[Any]
_SMALL_SLOT, _LARGEST_GROUP = 128 * 1024, 2**20  # in bytes of a converted stack
_MOST_INDEXED_CELLS = 8192  # of a slot: past that, an index for each cell costs more than a box
_FEWEST_INDEXED = 8  # slots for each array
_INDICES_AT_ONCE = 2**16


def pad(call: Call, source: Any, out: Array) -> None:
    """The kernel `Pad`."""
    out = _as_bits(out)
    if call.pieces is None:
        write_box(call, call.box, _as_bits(source), out)
    elif call.conversion and out.ndim > len(call.box) and out.nbytes < _SMALL_SLOT * len(out):
        _convert_small_slots(call, call.conversion, call.pieces, source, out)
    else:
        _pad_pieces(call, call.pieces, source, out)


def _as_bits(array: Array) -> Array:
    """A view that is copied byte for byte. Records and subclasses of `ndarray` may not be."""
    return array.view(f"V{array.itemsize}", np.ndarray) if array.dtype.names else np.asarray(array)


def _pad_pieces(call: Call, pieces: Array, source: Any, out: Array) -> None:
    count, rank = pieces.shape
    sources = source if type(source) is tuple else (source,) * count
    if call.source_dtype.names or type(sources[0]) is not np.ndarray:
        sources = tuple(map(_as_bits, sources))
    starts, lengths = pieces["start"], pieces["length"]
    is_padded = ((starts < 0) | (starts + lengths > pieces["size"])).any(axis=1)
    if out.ndim > rank and not call.conversion and is_padded.any():
        if has_one_fill(call):
            _fill_stack(pieces, sources, out, values_of(call.fills[0][0], out))
            return
        if _suits_indices(pieces, sources, out):
            _gather_stack(call, pieces, sources, out)
            return
    reads = _slices_of(pieces["crop"] + starts, lengths)
    places = _slices_of(pieces["place"], lengths)
    for number, (array, read, place) in enumerate(zip(sources, reads, places, strict=True)):
        target = (out[number] if out.ndim > rank else out)[place]
        if not is_padded[number]:
            move(call, target, array[read])
        elif target.size:
            box = tuple(Span(*fields) for *fields, _ in pieces[number].tolist())
            write_box(call, box, array, target)


def _convert_small_slots(
    call: Call, conversion: Conversion, pieces: Array, source: Any, out: Array
) -> None:
    """Pad a group of slots with zeros as the fill, convert them at once, then write the fills."""
    count = max(_LARGEST_GROUP // out[0].nbytes, 1)
    raw = np.empty((min(count, len(out)), *out.shape[1:]), conversion.source_dtype)
    zeros = replace(Border.zeros(raw.dtype, len(call.box)), modes=call.modes)
    moving = Call(Padding(call.box, zeros), call.source_strides, Target.row_major(raw.shape))
    for group in (slice(first, first + count) for first in range(0, len(out), count)):
        slots, own = out[group], source[group] if type(source) is tuple else source
        _pad_pieces(moving, pieces[group], own, _as_bits(raw[: len(slots)]))
        conversion.write(raw[: len(slots)], slots.view(conversion.dtype))
        _write_fills(call, pieces[group], slots)


def _write_fills(call: Call, pieces: Array, stack: Array) -> None:
    for axis, spans in enumerate(pieces.T):
        if "constant" not in call.modes[axis]:
            continue
        cells = spans["start"][:, None] + np.arange(stack.shape[1 + axis])
        borders = cells < 0, cells >= spans["size"][:, None]
        for mode, fill, border in zip(call.modes[axis], call.fills[axis], borders, strict=True):
            if mode == "constant" and border.any():
                values = values_of(fill, stack)
                values = values.squeeze(axis) if values.ndim else values
                np.moveaxis(stack, 1 + axis, 1)[border] = values


def _fill_stack(pieces: Array, sources: tuple[Array, ...], out: Array, fill: Array) -> None:
    """Fill everything and then place the data, so that each piece costs one assignment."""
    start = pieces["start"]
    first = np.maximum(start, 0)
    cells = np.maximum(np.minimum(pieces["size"], start + pieces["length"]) - first, 0)
    out[...] = fill
    reads, writes = _slices_of(pieces["crop"] + first, cells), _slices_of(first - start, cells)
    for slot, array, read, write in zip(out, sources, reads, writes, strict=True):
        slot[write] = array[read]


def _suits_indices(pieces: Array, sources: tuple[Array, ...], out: Array) -> bool:
    """Whether the pieces are many small windows of a few arrays, with strides in whole items."""
    arrays, sizes = {id(array): array for array in sources}.values(), pieces["size"]
    if out[0].size > _MOST_INDEXED_CELLS or len(arrays) * _FEWEST_INDEXED > len(out):
        return False
    is_regular = all(
        array.flags.aligned and not any(stride % array.itemsize for stride in array.strides)
        for array in arrays
    )
    return bool(is_regular and sizes.all() and (sizes == sizes[0]).all())


def _gather_stack(call: Call, pieces: Array, sources: tuple[Array, ...], out: Array) -> None:
    """Take each cell by its place in its array's memory."""
    cells = [_cells_read(spans, call.modes[axis]) for axis, spans in enumerate(pieces.T)]
    # The index grows from the last axis out. One of a single cell adds least work at the start.
    axes = sorted(range(len(cells)), key=lambda axis: (out.shape[1 + axis] > 1, -axis))
    owners, count = np.fromiter(map(id, sources), np.uint64), _INDICES_AT_ONCE // out[0].size
    for owner, array in {id(array): array for array in sources}.items():
        items, first = _memory_of(array)
        numbers = np.flatnonzero(owners == owner)
        for group in (numbers[at : at + count] for at in range(0, len(numbers), count)):
            places = np.full((len(group), 1), first)
            for axis in axes:
                steps = cells[axis][group] * (array.strides[axis] // array.itemsize)
                places = (steps[:, :, None] + places[:, None]).reshape(len(group), -1)
            out[group] = items.take(places, mode="clip").reshape(-1, *out.shape[1:])
    _write_fills(call, pieces, out)


def _cells_read(spans: Array, modes: tuple[str, str]) -> Array:
    """For each piece, the cell that each output reads along one axis. A fill reads the first."""
    _, size, _, length, _ = spans[0].tolist()
    positions = spans["start"][:, None] + np.arange(length)
    if positions.min() < 0 or positions.max() >= size:
        folded = {mode: fold(positions, size, mode) for mode in set(modes)}
        positions = np.maximum(np.where(positions < 0, folded[modes[0]], folded[modes[1]]), 0)
    return spans["crop"][:, None] + positions  # type: ignore[no-any-return]


def _memory_of(array: Array) -> tuple[Array, int]:
    """All the items from the array's lowest address to its highest, and which is its first."""
    reach = np.array(array.strides) // array.itemsize * (np.array(array.shape) - 1)
    lowest = np.flip(array, tuple(np.flatnonzero(reach < 0).tolist()))
    items = as_strided(lowest, (int(abs(reach).sum()) + 1,), (array.itemsize,), writeable=False)
    return items, -int(reach.clip(max=0).sum())


def _slices_of(firsts: Array, counts: Array) -> Any:
    """For each row, a slice on each axis."""
    axes = zip(firsts.T.tolist(), (firsts + counts).T.tolist(), strict=True)
    return zip(*(map(slice, lows, highs) for lows, highs in axes), strict=True)
