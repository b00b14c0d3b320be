"""Host arrays for a kernel that cannot read them as they are.

A device gets one upload of what a call reads. A kernel that does not convert gets cells that NumPy
has converted.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from padengine._arguments.values import narrowed
from padengine._call import layout
from padengine._call.border import Border, Padding, padding_over
from padengine._call.box import lengths_of
from padengine._call.call import PIECE, Call, Target, Views, dense, pieces_of, retargeted
from padengine._call.layout import Array, Shape, dense_bytes, is_dense, order_of, raw_items
from padengine._runtime.base import Device
from padengine._runtime.launch import download, launch, upload
from padengine._runtime.pool import new_array

_MOST_UPLOADED = 16  # times the result's cells: past that, only the cells that are read go up
_TILE_BYTES = 16 * 2**20
_LARGEST_HOST_PART = 256 * 2**20  # A part that NumPy converts first needs as much memory again.
_WORD = 4  # Each run of an upload starts at a multiple of this many bytes.


def run_in_parts(device: Device, call: Call, source: Any, out: Array) -> None:
    """Run `call` on host arrays into `out`: in one launch, unless it is too large for that."""
    for part, cells, target in _parts(device, call, source, out) if call.nbytes else ():
        if device.is_host:
            launch(device, *_narrowed(device, part, cells), target)
            continue
        order = layout.c_order(target.ndim) if part.is_stack else part.order
        result = launch_uploaded(device, part, cells, Target(part.shape, order), None)
        try:
            if is_dense(target, order):
                device.driver().download(result.native, dense_bytes(target, order))
            else:
                raw_items(target)[...] = raw_items(download(result, part.shape, part.dtype, order))
        finally:
            result.release()


def launch_uploaded(device: Device, call: Call, source: Any, target: Target, out: Any) -> Any:
    """Upload what `call` reads, and launch it into the device's buffer `out`, or a new one."""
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


def slots_at_once(device: Device, call: Call) -> int:
    """How many slots one launch can write. A call with no pieces counts as one slot."""
    most = _LARGEST_HOST_PART if device.is_host else device.backend.info.max_bytes
    cells = math.prod(call.shape[call.is_stack :])
    return most // (cells * max(call.dtype.itemsize, call.source_dtype.itemsize) + _WORD)


def _parts(device: Device, call: Call, source: Any, out: Array) -> Iterator[tuple[Call, Any, Any]]:
    """The call, source and target of each launch: all of `call`, groups of slots, or tiles."""
    count = slots_at_once(device, call)
    if call.pieces is None and count and (device.is_host or is_dense(out, call.order)):
        yield call, source, out
    elif call.pieces is not None and call.is_stack and count:
        for group in (slice(first, first + count) for first in range(0, len(out), count)):
            target = Target(out[group].shape, call.order, out.strides)
            part = Call(call._padding, call.source_strides, target, call.pieces[group])
            yield part, source[group] if type(source) is tuple else source, out[group]
    else:
        for number, (array, padding, place) in enumerate(sources_of(call, source)):
            slot, lengths = out[number] if call.is_stack else out, lengths_of(padding.box)
            piece = slot[layout.region_at(place, lengths)]
            for tile in layout.tiles(lengths, layout.slab(lengths, out.itemsize, _TILE_BYTES)):
                target = Target(piece[tile].shape, order_of(piece), piece.strides)
                yield Call(padding_over(padding, tile), array.strides, target), array, piece[tile]


def _narrowed(device: Device, call: Call, source: Any) -> tuple[Call, Any]:
    """`call` for just the cells that it reads, and those: converted, unless its kernel converts."""
    parts = [_cells(device, call, array, own) for array, own, _ in sources_of(call, source)]
    arrays, paddings = zip(*parts, strict=True)
    target = Target(call.shape, call.order, call.strides)
    if call.pieces is None:
        return Call(paddings[0], arrays[0].strides, target), arrays[0]
    pieces = np.array([[(*span, 0) for span in box] for box, _ in paddings], PIECE)
    return Call(paddings[0], arrays[0].strides, target, pieces), arrays


def _cells(device: Device, call: Call, array: Array, padding: Padding) -> tuple[Array, Padding]:
    cells, padding = narrowed(array, padding)
    if not call.conversion or device.can_run(call):
        return cells, padding
    call.conversion.write(cells, converted := np.empty(cells.shape, call.dtype))
    return converted, Padding(padding.box, call.border.derived(_unconverted))


def _unconverted(border: Border) -> Border:
    return replace(border, conversion=None)


def _box_to_send(device: Device, call: Call, array: Array, target: Target) -> tuple[Array, Call]:
    cells, padding = _cells(device, call, array, call._padding)
    offset, strides = 0, layout.dense_strides(cells.shape, cells.itemsize, order_of(cells))
    if padding.border.conversion and not is_dense(cells, order_of(cells)):
        # The kernel reads a flipped or stepped view faster than the host would copy it.
        cells, views = _packed([cells], device)
        offset, strides = views.offsets.item(), tuple(views.strides[0].tolist())
    # A derived call keeps what the backend has planned for it, from one launch to the next.
    return cells, call.derived(relocated, padding, offset, strides, target)


def relocated(_: Call, padding: Padding, offset: int, strides: Shape, target: Target) -> Call:
    """For `Call.derived`: the call for a source at `offset` and `strides` in a device's buffer."""
    return retargeted(Call(padding, strides, target), target, offset)


def _stack_to_send(device: Device, call: Call, source: Any, target: Target) -> tuple[Array, Call]:
    count = call.shape[0]
    arrays = source if type(source) is tuple else (source,) * count
    nbytes = sum(array.nbytes for array in {id(array): array for array in arrays}.values())
    most = _MOST_UPLOADED * math.prod(call.shape) * call.source_dtype.itemsize
    room = device.backend.info.max_bytes - _WORD * count
    if not device.can_run(call) or nbytes > min(most, room):
        call, arrays = _narrowed(device, call, source)
    data, views = _packed(arrays, device)
    return data, Call(call._padding, call.source_strides, target, call.pieces, views)


def _packed(arrays: Sequence[Array], device: Device, spread: int = 4) -> tuple[Array, Views]:
    """The bytes to upload for arrays of one rank and dtype, and where each array lies in those.

    Memory that they share is there once. Views keep their strides, unless their memory is over
    `spread` times their size, or the total would then not fit a buffer of `device`.
    """
    unique = {id(array): array for array in arrays}
    places = {key: (0, array.strides) for key, array in unique.items()}
    runs, nbytes = {}, 0
    for run, members in _runs(list(unique.values()), spread):
        start = nbytes + -nbytes % _WORD
        runs[start], nbytes = run, start + len(run)
        places |= {id(array): (start + offset, strides) for array, offset, strides in members}
    if nbytes > device.backend.info.max_bytes and spread > 1:
        return _packed(arrays, device, 1)
    offsets, strides = zip(*(places[id(array)] for array in arrays), strict=True)
    views = Views(np.array(offsets, np.int64), np.array(strides, np.int64))
    if len(runs) == 1:
        return runs[0], views
    data = new_array(dense((nbytes,), np.dtype(np.uint8)), device.name)
    for start, run in runs.items():
        data[start : start + len(run)] = run
    return data, views


def _runs(arrays: list[Array], spread: int) -> Iterator[tuple[Array, list[Any]]]:
    """Runs of bytes, each with the arrays that lie in it, their offsets and their strides."""
    for numbers, low, high in sorted(_overlapping(arrays)):
        group = [arrays[number] for number in numbers]
        if high - low <= spread * sum(a.nbytes for a in group) and not any(map(_is_odd, group)):
            interface = {"data": (low, True), "shape": (high - low,), "typestr": "u1", "version": 3}
            memory = np.asarray(SimpleNamespace(__array_interface__=interface, owners=group))
            yield memory, [(array, array.ctypes.data - low, array.strides) for array in group]
            continue
        for array, order in zip(group, map(order_of, group), strict=True):
            strides = layout.dense_strides(array.shape, array.itemsize, order)
            yield dense_bytes(array, order), [(array, 0, strides)]


def _overlapping(arrays: list[Array]) -> list[tuple[list[int], int, int]]:
    """Groups of arrays whose memory overlaps: their numbers, and the addresses that they span."""
    groups: list[tuple[list[int], int, int]] = []
    for (low, high), number in sorted((byte_bounds(a), n) for n, a in enumerate(arrays) if a.size):
        numbers, first, end = groups.pop() if groups and low < groups[-1][2] else ([], low, high)
        numbers.append(number)
        groups.append((numbers, first, max(end, high)))
    return groups


def _is_odd(array: Array) -> bool:
    """Whether it has 16-bit cells at odd addresses. Kernels read them with aligned loads."""
    return array.itemsize == 2 and any(n % 2 for n in (array.ctypes.data, *array.strides))
