"""Host arrays for a kernel that cannot read them as they are.

A device gets one upload of what a call reads. A kernel that does not convert gets cells that NumPy
has converted.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.lazy import narrowed
from padengine._call.border import Border, Padding
from padengine._call.box import Box, lengths_of
from padengine._call.call import PIECE, Call, Target, Views, pieces_of
from padengine._call.layout import (
    Shape,
    c_order,
    dense_bytes,
    dense_strides,
    is_dense,
    order_of,
    raw_items,
    slab,
    tiles,
)
from padengine._call.pieces import padding_over
from padengine._runtime.buffers import download, upload
from padengine._runtime.devices import Device
from padengine._runtime.launch import launch
from padengine._runtime.packing import WORD, packed

Array = NDArray[Any]
_MOST_UPLOADED = 16  # times the result's cells: past that, only the cells that are read go up
_TILE_BYTES = 16 * 2**20
_LARGEST_HOST_PART = 256 * 2**20  # A part that NumPy converts first needs as much memory again.


def run_in_parts(device: Device, call: Call, source: Any, out: Array) -> None:
    """Run `call` on host arrays into `out`: in one launch, unless it is too large for that."""
    for part, cells, target in _parts(device, call, source, out):
        if device.is_host:
            launch(device, *_narrowed(device, part, cells), target)
            continue
        order = c_order(target.ndim) if part.is_stack else part.order
        result = launch_uploaded(device, part, cells, Target(part.shape, order))
        try:
            if is_dense(target, order):
                device.driver().download(result.native, dense_bytes(target, order))
            else:
                raw_items(target)[...] = raw_items(download(result, part.shape, part.dtype, order))
        finally:
            result.release()


def fits_one_upload(device: Device, call: Call) -> bool:
    """Whether the result of `call`, and as many cells of its source, each fit one buffer."""
    return _slots_at_once(device, call) >= (len(call.pieces) if call.pieces is not None else 1)


def launch_uploaded(
    device: Device, call: Call, source: Any, target: Target, out: Any = None
) -> Any:
    """Upload what `call` reads, and launch it into the device's buffer `out` or a new `Buffer`."""
    if not call.nbytes:
        return launch(device, call, source, out, (source,))
    device.check_fits(call.nbytes)
    send = _box_to_send if call.pieces is None else _stack_to_send
    data, moved = send(device, call, source, target)
    uploaded = upload(device, data, order_of(data), is_exact=False)
    try:
        return launch(device, moved, uploaded.native, out, (source,))
    finally:
        uploaded.release()


def sources_of(call: Call, source: Any) -> Iterator[tuple[Array, Padding, Shape]]:
    """Each piece's array and padding, and its place in the target or in its slot."""
    for number, (box, place) in enumerate(pieces_of(call) if call.nbytes else ()):
        yield source[number] if type(source) is tuple else source, Padding(box, call.border), place


def _slots_at_once(device: Device, call: Call) -> int:
    """How many slots one launch can write. A call with no pieces counts as one slot."""
    most = _LARGEST_HOST_PART if device.is_host else device.backend.info.max_bytes
    cells = math.prod(call.shape[call.is_stack :])
    return most // (cells * max(call.dtype.itemsize, call.source_dtype.itemsize) + WORD)


def _parts(
    device: Device, call: Call, source: Any, out: Array
) -> Iterator[tuple[Call, Any, Array]]:
    """The call, source and target of each launch: all of `call`, groups of slots, or tiles."""
    count = _slots_at_once(device, call) if call.nbytes else 0
    if call.pieces is None and (count if device.is_host else is_dense(out, call.order)):
        yield from [(call, source, out)] if call.nbytes else []
    elif call.pieces is not None and call.is_stack and count:
        for group in (slice(first, first + count) for first in range(0, len(out), count)):
            target = Target(out[group].shape, call.order, out.strides)
            part = Call(call._padding, call.source_strides, target, call.pieces[group])
            yield part, source[group] if type(source) is tuple else source, out[group]
    else:
        for number, (array, padding, place) in enumerate(sources_of(call, source)):
            slot, lengths = out[number] if call.is_stack else out, lengths_of(padding.box)
            piece = slot[tuple(slice(at, at + n) for at, n in zip(place, lengths, strict=True))]
            for tile in tiles(lengths, slab(lengths, out.itemsize, _TILE_BYTES)):
                target = Target(piece[tile].shape, order_of(piece), piece.strides)
                yield Call(padding_over(padding, tile), array.strides, target), array, piece[tile]


def _narrowed(device: Device, call: Call, source: Any) -> tuple[Call, Any]:
    """`call` for just the cells that it reads, and those: converted, unless its kernel converts."""
    parts = [_cells(device, call, array, own) for array, own, _ in sources_of(call, source)]
    arrays, boxes = zip(*parts, strict=True)
    padding = Padding(boxes[0], _border_for(device, call))
    target = Target(call.shape, call.order, call.strides)
    if call.pieces is None:
        return Call(padding, arrays[0].strides, target), arrays[0]
    pieces = np.array([[(*span, 0) for span in box] for box in boxes], PIECE)
    return Call(padding, arrays[0].strides, target, pieces), arrays


def _cells(device: Device, call: Call, array: Array, padding: Padding) -> tuple[Array, Box]:
    cells, (box, _) = narrowed(array, padding)
    if call.conversion and not device.can_run(call):
        call.conversion.write(cells, cells := np.empty(cells.shape, call.dtype))
    return cells, box


def _border_for(device: Device, call: Call) -> Border:
    return call.border if device.can_run(call) else call.border.derived(_unconverted)


def _unconverted(border: Border) -> Border:
    return replace(border, conversion=None)


def _box_to_send(device: Device, call: Call, array: Array, target: Target) -> tuple[Array, Call]:
    cells, box = _cells(device, call, array, call._padding)
    padding, order, offset = Padding(box, _border_for(device, call)), order_of(cells), 0
    strides = dense_strides(cells.shape, cells.itemsize, order)
    if padding.border.conversion and not is_dense(cells, order):
        # The kernel reads a flipped or stepped view faster than the host would copy it.
        cells, views = packed([cells], device)
        offset, strides = views.offsets.item(), tuple(views.strides[0].tolist())
    return cells, call.derived(Moved(padding, offset, strides, target))


@dataclass(frozen=True, slots=True)
class Moved:
    """For `Call.derived`: the call for a source at `offset` in a device's buffer, and a `target`.

    Deriving it keeps what a backend has planned for it, from one launch to the next.
    """

    padding: Padding
    offset: int
    strides: Shape
    target: Target

    def __call__(self, call: Call) -> Call:
        count = 1 if call.pieces is None else len(call.pieces)
        views = Views(np.full(count, self.offset), np.array([self.strides] * count, np.int64))
        return Call(self.padding, self.strides, self.target, call.pieces, views)


def _stack_to_send(device: Device, call: Call, source: Any, target: Target) -> tuple[Array, Call]:
    count = call.shape[0]
    arrays = source if type(source) is tuple else (source,) * count
    nbytes = sum(array.nbytes for array in {id(array): array for array in arrays}.values())
    most = _MOST_UPLOADED * math.prod(call.shape) * call.source_dtype.itemsize
    if not device.can_run(call) or nbytes > min(most, device.backend.info.max_bytes - WORD * count):
        call, arrays = _narrowed(device, call, source)
    data, views = packed(arrays, device)
    return data, Call(call._padding, call.source_strides, target, call.pieces, views)
