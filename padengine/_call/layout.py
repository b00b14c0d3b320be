"""Memory layouts. An order lists the axes from the outermost in memory to the innermost."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from padengine._errors import ArgumentError

Shape = tuple[int, ...]
Order = tuple[int, ...]
Region = tuple[slice, ...]
Array = NDArray[Any]
_ROW_MAJOR = [tuple(range(rank)) for rank in range(8)]


class Shaped(Protocol):
    """An array of any kind, or an `Outline`."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...


class Outline(NamedTuple):
    """All that planning needs to know of an array. Strides are in bytes."""

    shape: Shape
    dtype: np.dtype[Any]
    strides: Shape = ()


Strided = Array | Outline


def shapeless(x: Shaped) -> Outline:
    """Just the rank and the dtype of `x`."""
    return Outline((0,) * len(x.shape), x.dtype)


def broadcast_shape(shapes: Iterable[Shape]) -> Shape:
    """`numpy.broadcast_shapes` for shapes of one rank or none. NumPy's stops at 32 axes."""
    axes = [set(lengths) - {1} or {1} for lengths in zip(*filter(None, shapes), strict=True)]
    return tuple(length for (length,) in axes)


def c_order(rank: int) -> Order:
    """Row-major order."""
    return _ROW_MAJOR[rank] if rank < len(_ROW_MAJOR) else tuple(range(rank))


def order_of(array: Array) -> Order:
    """The order in which `array` lies in memory; row-major wherever the strides leave it open."""
    if array.flags.c_contiguous:
        return c_order(array.ndim)
    order, shape, strides = list(range(array.ndim)), array.shape, array.strides
    telling = [axis for axis in order if shape[axis] > 1 and strides[axis]]
    by_stride = sorted(telling, key=lambda axis: -abs(strides[axis]))
    for place, axis in zip(telling, by_stride, strict=True):
        order[place] = axis
    return tuple(order)


def order_by(strides: Shape) -> Order:
    """The axes from the largest stride down."""
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])))


def dense_strides(shape: Shape, itemsize: int, order: Order) -> Shape:
    """The byte strides of an array with no gaps."""
    strides = [0] * len(shape)
    for axis in reversed(order):
        strides[axis] = itemsize
        itemsize *= shape[axis]
    return tuple(strides)


def dense_outline(shape: Shape, dtype: np.dtype[Any], order: Order) -> Outline:
    """The outline of an array with no gaps."""
    return Outline(shape, dtype, dense_strides(shape, dtype.itemsize, order))


def is_dense(array: Array, order: Order) -> bool:
    """Whether `array` lies in `order` with no gaps."""
    return array.transpose(order).flags.c_contiguous


def dense_bytes(array: Array, order: Order) -> NDArray[np.uint8]:
    """The bytes of `array` in `order`: a view if it already lies so, else a copy."""
    return np.ascontiguousarray(raw_items(array).transpose(order)).reshape(-1).view(np.uint8)


def raw_items(array: Array) -> NDArray[np.void]:
    """A view whose items NumPy copies bit for bit, the gaps in a structured dtype included."""
    return array.view(f"V{array.itemsize}", np.ndarray)


def slab(shape: Shape, itemsize: int, nbytes: int) -> Shape:
    """The largest tile of about `nbytes` that is one run of bytes in a row-major array."""
    room, tile = nbytes // itemsize, []
    for length in reversed(shape):
        tile.append(max(min(length, room), 1))
        room //= max(length, 1)
    return tuple(reversed(tile))


def tiles(shape: Shape, tile: Shape) -> Iterator[Region]:
    """The tiles that cover `shape`, in row-major order."""
    axes = (
        [slice(low, min(low + step, length)) for low in range(0, length, step)]
        for length, step in zip(shape, tile, strict=True)
    )
    return product(*axes) if all(shape) else iter(())


def part_over(values: Array, region: Sequence[slice]) -> Array:
    """`values[region]`, where an axis of one cell stands for all."""
    axes = zip(region, values.shape, strict=False)
    return values[tuple([cells if length > 1 else slice(None) for cells, length in axes])]


def along(array: Any, axis: int, cells: slice) -> Any:
    """`array`, cut to `cells` on one axis."""
    return array[(slice(None),) * axis + (cells,)]


def region_at(firsts: Iterable[int], lengths: Iterable[int]) -> Region:
    """The region of `lengths` that begins at the cell `firsts`."""
    return tuple([slice(at, at + length) for at, length in zip(firsts, lengths, strict=True)])


def check_alike(what: str, given: Shaped, wanted: Shaped) -> None:
    """Refuse an array of the wrong shape or dtype. The message begins with `what`."""
    if given.shape != wanted.shape:
        raise ArgumentError(f"{what} has shape {given.shape}; it must be {wanted.shape}")
    if given.dtype != wanted.dtype:
        raise ArgumentError(f"{what} has dtype {given.dtype}; it must be {wanted.dtype}")


def extremes(values: Array) -> tuple[int, int]:
    """The least and the greatest of some integers. On a few, `min` and `max` take far longer."""
    return int(values[values.argmin()]), int(values[values.argmax()])
