"""Many arrays as one run of bytes, for one upload. Memory that they share is there once."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._planning.call import Views
from padengine._planning.layout import dense_bytes, dense_strides, order_of

Array = NDArray[Any]
WORD = 4  # Each part starts at a multiple of this many bytes.
_MOST_SPREAD = 4  # Memory over this many times the size of its views is not worth sending whole.


class Part(NamedTuple):
    """Bytes, and where they go."""

    offset: int
    data: NDArray[np.uint8]


class Packing(NamedTuple):
    """The parts of `nbytes`, and where each array lies in those."""

    parts: list[Part]
    nbytes: int
    views: Views


class _Extent(NamedTuple):
    """The addresses that an array spans, and that of its first cell."""

    low: int
    high: int
    first: int
    number: int


def packing(arrays: Sequence[Array], most: int) -> Packing:
    """Lay out arrays of one rank and dtype for one upload.

    Views keep their strides, unless the total would pass `most` bytes: then those with gaps are
    copied densely.
    """
    unique = {id(array): array for array in arrays}
    packed = _packing(list(unique.values()), _MOST_SPREAD)
    if packed.nbytes > most:
        packed = _packing(list(unique.values()), 1)
    numbers = {key: number for number, key in enumerate(unique)}
    rows = [numbers[id(array)] for array in arrays]
    return packed._replace(views=Views(packed.views.offsets[rows], packed.views.strides[rows]))


def _packing(arrays: list[Array], spread: int) -> Packing:
    offsets, strides = [0] * len(arrays), [array.strides for array in arrays]
    parts, nbytes = [], 0

    def place(data: NDArray[np.uint8]) -> int:
        nonlocal nbytes
        parts.append(Part(nbytes + -nbytes % WORD, data))
        nbytes = parts[-1].offset + len(data)
        return parts[-1].offset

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
    return Packing(parts, nbytes, Views(np.array(offsets, np.int64), np.array(strides, np.int64)))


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
    low = high = first = array.ctypes.data
    for length, stride in zip(array.shape, array.strides, strict=True):
        low, high = low + min(stride, 0) * (length - 1), high + max(stride, 0) * (length - 1)
    return _Extent(low, high + array.itemsize, first, number)


def _has_odd_cells(array: Array) -> bool:
    """A kernel looks a 16-bit cell up with one aligned load."""
    return array.itemsize == 2 and any(n % 2 for n in (array.ctypes.data, *array.strides))


def _memory(low: int, high: int, owners: list[Array]) -> NDArray[np.uint8]:
    interface = {"data": (low, True), "shape": (high - low,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owners=owners))
