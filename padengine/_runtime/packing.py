"""Many arrays as one run of bytes, for one upload. Memory that they share is there once."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from padengine._call.call import Views
from padengine._call.layout import dense_bytes, dense_strides, order_of
from padengine._runtime.buffers import dense
from padengine._runtime.devices import Device
from padengine._runtime.results import new_array

Array = NDArray[Any]
WORD = 4  # Each part starts at a multiple of this many bytes.
_MOST_SPREAD = 4  # Memory over this many times the size of its views is not worth sending whole.


class _Packing(NamedTuple):
    """Runs of bytes with their offsets, `nbytes` in all, and where each array lies in those."""

    parts: list[tuple[int, NDArray[np.uint8]]]
    nbytes: int
    views: Views


class _Extent(NamedTuple):
    """The addresses that an array spans, and that of its first cell."""

    low: int
    high: int
    first: int
    number: int


def packed(arrays: Sequence[Array], device: Device) -> tuple[Array, Views]:
    """The bytes to upload for arrays of one rank and dtype, and where each array lies in those.

    Views keep their strides, unless the total would then not fit a buffer of `device`.
    """
    unique = {id(array): array for array in arrays}
    parts, nbytes, views = _packing(list(unique.values()), _MOST_SPREAD)
    if nbytes > device.backend.info.max_bytes:
        parts, nbytes, views = _packing(list(unique.values()), 1)
    numbers = {key: number for number, key in enumerate(unique)}
    rows = [numbers[id(array)] for array in arrays]
    views = Views(views.offsets[rows], views.strides[rows])
    if len(parts) == 1:
        return parts[0][1], views
    data = new_array(dense((nbytes,), np.dtype(np.uint8)), device.name)
    for offset, part in parts:
        data[offset : offset + len(part)] = part
    return data, views


def _packing(arrays: list[Array], spread: int) -> _Packing:
    offsets, strides = [0] * len(arrays), [array.strides for array in arrays]
    parts, nbytes = [], 0

    def place(data: NDArray[np.uint8]) -> int:
        nonlocal nbytes
        offset = nbytes + -nbytes % WORD
        parts.append((offset, data))
        nbytes = offset + len(data)
        return offset

    for group in sorted(_overlapping(arrays), key=lambda group: group[0].number):
        members = [arrays[extent.number] for extent in group]
        low, high = group[0].low, max(extent.high for extent in group)
        is_close = high - low <= spread * sum(array.nbytes for array in members)
        if is_close and not any(map(_has_odd_cells, members)):
            offset = place(_memory(low, high, members))
            for extent in group:
                offsets[extent.number] = offset + extent.first - low
            continue
        for extent, array in zip(group, members, strict=True):
            order = order_of(array)
            offsets[extent.number] = place(dense_bytes(array, order))
            strides[extent.number] = dense_strides(array.shape, array.itemsize, order)
    return _Packing(parts, nbytes, Views(np.array(offsets, np.int64), np.array(strides, np.int64)))


def _overlapping(arrays: list[Array]) -> Iterator[list[_Extent]]:
    """The arrays that have cells, in groups whose extents overlap."""
    group: list[_Extent] = []
    high = 0
    for extent in sorted(_extent(array, at) for at, array in enumerate(arrays) if array.size):
        if group and extent.low >= high:
            yield group
            group = []
        group.append(extent)
        high = max(high, extent.high)
    if group:
        yield group


def _extent(array: Array, number: int) -> _Extent:
    return _Extent(*byte_bounds(array), array.ctypes.data, number)


def _has_odd_cells(array: Array) -> bool:
    """Whether it has 16-bit cells at odd addresses. Kernels read them with aligned loads."""
    return array.itemsize == 2 and any(n % 2 for n in (array.ctypes.data, *array.strides))


def _memory(low: int, high: int, owners: list[Array]) -> NDArray[np.uint8]:
    interface = {"data": (low, True), "shape": (high - low,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owners=owners))
