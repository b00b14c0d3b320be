"""Host arrays on a GPU: one upload of what a call reads, and one launch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._compat.kernels import is_built_in
from padengine._ops.uploads import WORD, packing
from padengine._planning.box import Box, Span
from padengine._planning.call import PIECE, Call, Padding, Target, call_of, retargeted
from padengine._planning.layout import (
    Order,
    Outline,
    Region,
    c_order,
    dense_outline,
    is_dense,
    order_of,
)
from padengine._planning.modes import period, start_after, start_before
from padengine._planning.regions import converted, narrowed, padding_of_parts, reading
from padengine._runtime.buffers import Buffer, dense, upload
from padengine._runtime.devices import Device
from padengine._runtime.launch import launch

Array = NDArray[Any]
_MOST_UPLOADED = 16  # times the result's cells: past that, only the cells that are read go up
_LARGEST_TABLE = 32 * 2**20  # Making a larger one takes longer than converting on the host.


class _Upload(NamedTuple):
    """What to upload, and the call that gives the result from that."""

    array: Array
    call: Call


def can_run(device: Device, call: Call) -> bool:
    """Whether `device` has a kernel for `call`.

    A GPU converts by table lookup, so only sources of 8 or 16 bits.
    """
    if call.conversion and not device.is_host:
        width, colours = call.source_dtype.itemsize, math.prod(call.conversion.shape)
        if width > 2 or colours * 256**width * call.dtype.itemsize > _LARGEST_TABLE:
            return False
    return call._kernel_name in device.kernels


def packs(device: Device, call: Call) -> bool:
    """Whether `call` is a stack whose arrays can go up as one buffer, for a kernel of our own."""
    is_stack = len(call.shape) > len(call.box) and call.nbytes
    if device.is_host or call.pieces is None or not is_stack:
        return False
    if can_run(device, call):
        name, uploaded = call._kernel_name, call.source_dtype
    else:  # The host converts.
        name, uploaded = "PadRegions", call.dtype
    fits = max(call.nbytes, math.prod(call.shape) * uploaded.itemsize) <= _room(device, call)
    fills_slots = bool((call.pieces["length"] == call.shape[1:]).all())
    return fits and fills_slots and is_built_in(device.kernels.get(name))


def suits_one_trip(device: Device, call: Call, source: Any) -> bool:
    """Whether uploading one array, of little more than is needed, can serve `call`."""
    if call.pieces is None:
        return True
    is_stack = len(call.shape) > len(call.box) and type(source) is not tuple
    largest = device.backend.info.max_bytes
    if not is_stack or call.conversion or call.nbytes > largest:
        return False
    return bool(0 < source.nbytes <= min(_MOST_UPLOADED * call.nbytes, largest))


def one_trip(device: Device, call: Call, source: Any, order: Order) -> Any:
    """Run a call that `packs` or `suits_one_trip`, into a new `Buffer` that lies in `order`."""
    if not call.nbytes:
        return launch(device, call, source, None, (source,))
    uploaded, moved = sent_up(device, call, source, order)
    try:
        return launch(device, moved, uploaded.native, None, (source,))
    finally:
        uploaded.release()


def sent_up(device: Device, call: Call, source: Any, order: Order) -> tuple[Buffer, Call]:
    """Upload what `call` reads.

    Return the buffer, which the caller must release, and the call rewritten to read it.
    """
    device.check_fits(call.nbytes)
    if packs(device, call) or _is_read_as_it_lies(device, call, source):
        array, moved = _packed(device, call, source, order)
    else:
        array, moved = _dense(device, call, source)
    return upload(device, array, order_of(array)), moved


def without_spill(call: Call) -> Call:
    """A kernel may write 15 bytes past the end, except for a piece. So a user's buffer is a piece.

    If the result is a multiple of 16 bytes, nothing spills, so it needs no piece.
    """
    pieces = _as_pieces([call.box]) if call.nbytes % 16 else None
    return retargeted(call, Target(call.shape, c_order(len(call.box))), pieces)


def pieces_of(call: Call, source: Any) -> Iterator[tuple[Array, Padding, Region]]:
    """Each piece's source and padding, and its region of the target or of its slot."""
    listed = [[(*span, 0) for span in call.box]] if call.pieces is None else call.pieces.tolist()
    for number, axes in enumerate(listed if call.nbytes else ()):
        padding = call._padding._replace(box=tuple(Span(*fields) for *fields, _ in axes))
        region = tuple(slice(place, place + length) for *_, length, place in axes)
        yield source[number] if type(source) is tuple else source, padding, region


def _as_pieces(boxes: list[Box]) -> NDArray[np.void]:
    return np.array([[(*span, 0) for span in box] for box in boxes], PIECE)


def _room(device: Device, call: Call) -> int:
    """The size of the largest buffer, less the gaps that aligning each array may leave."""
    return device.backend.info.max_bytes - WORD * (1 if call.pieces is None else len(call.pieces))


def _is_read_as_it_lies(device: Device, call: Call, source: Any) -> bool:
    """Whether `call` converts a flipped or stepped view, which the host would be slow to copy."""
    if not (call.conversion and can_run(device, call)) or is_dense(source, order_of(source)):
        return False
    return is_built_in(device.kernels[call._kernel_name])


def _dense(device: Device, call: Call, array: Array) -> _Upload:
    """The part of one array that `call` reads."""
    is_converted = bool(call.conversion) and not can_run(device, call)
    if call.pieces is None:
        array = (converted if is_converted else narrowed)(array, call._padding).array
    part = dense_outline(array.shape, array.dtype, order_of(array))
    return _Upload(array, call.derived(_Uploaded(part, is_converted)))


@dataclass(frozen=True, slots=True)
class _Uploaded:
    """For `Call.derived`: rewrites a call to read the uploaded copy, whose layout is `part`."""

    part: Outline
    is_converted: bool

    def __call__(self, call: Call) -> Call:
        padding = call._padding
        if call.pieces is None:
            padding = padding_of_parts([*map(reading, call.box, call.modes)], call.fills)
        padding = padding._replace(conversion=None if self.is_converted else call.conversion)
        source = self.part._replace(dtype=call.dtype)
        return call_of(padding, source, Target(call.shape, call.order), call.pieces)


def _packed(device: Device, call: Call, source: Any, order: Order) -> _Upload:
    """The arrays of all the pieces as one run of bytes."""
    pieces = _as_pieces([call.box]) if call.pieces is None else call.pieces
    arrays = source if type(source) is tuple else (source,)
    conversion = call.conversion if can_run(device, call) else None
    nbytes = sum(array.nbytes for array in {id(array): array for array in arrays}.values())
    most = _MOST_UPLOADED * math.prod(call.shape) * call.source_dtype.itemsize
    if conversion is not call.conversion or nbytes > min(most, _room(device, call)):
        read = narrowed if conversion is call.conversion else converted
        parts = [read(array, padding) for array, padding, _ in pieces_of(call, source)]
        arrays = tuple(part.array for part in parts)
        pieces = _as_pieces([_on_own_sides(part.padding, call) for part in parts])
    packed = packing(arrays, device.backend.info.max_bytes)
    if len(packed.parts) == 1:
        data = packed.parts[0].data
    else:
        data = device.new_array(dense((packed.nbytes,), np.dtype(np.uint8), (0,)))
        for offset, part in packed.parts:
            data[offset : offset + len(part)] = part
    padding = call._padding._replace(conversion=conversion)
    outline = Outline((), call.dtype, call.source_strides)
    moved = call_of(padding, outline, Target(call.shape, order), pieces)
    moved.views = packed.views
    return _Upload(data, moved)


def _on_own_sides(part: Padding, call: Call) -> Box:
    """The box of a narrowed piece, for the modes of `call`.

    `narrowed` may put one side's mode on both sides, but all pieces share the modes of `call`. So
    move the start by whole periods, into the border that has that mode.
    """
    box = []
    for span, own, modes in zip(part.box, part.modes, call.modes, strict=True):
        _, size, start, length = span
        if own != modes and span.is_padded and period(size, own[0]):
            if own[1] == modes[1]:
                start = start_after(start, size, own[0])
            else:
                start = start_before(start, length, size, own[0])
        box.append(span._replace(start=start))
    return tuple(box)
