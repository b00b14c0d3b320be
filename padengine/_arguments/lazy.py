"""Arrays that are read on demand, such as Zarr's, and reading just the cells that a box needs."""

import math
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.values import check_paddable, plain_array, plain_values
from padengine._call.border import Padding
from padengine._call.layout import Shape, raw_items
from padengine._call.pieces import parts_of
from padengine._errors import ArgumentError


class _Unpacked:
    """A netCDF4 variable with the dtype of the cells that it gives, which may be scaled."""

    chunks = None

    def __init__(self, variable: Any) -> None:
        self.shape, self.ndim, self._variable = variable.shape, variable.ndim, variable
        self.dtype = np.asarray(variable[(slice(0),) * len(self.shape)]).dtype

    def __getitem__(self, region: Any) -> Any:
        return self._variable[region]


def as_lazy(array: Any) -> Any:
    """`array`, if `numpy.asarray` might read all of it from a disk or compute it. Else `None`."""
    if hasattr(array, "chunking") and hasattr(array, "set_auto_mask"):
        return _Unpacked(array)
    return array if hasattr(array, "chunks") and hasattr(array, "dtype") else None


def check_lazy(op: str, name: str, array: Any) -> None:
    """`check_paddable`, for an array that has not been read."""
    check_paddable(op, name, array.shape, array.dtype)
    check_sizes_known(op, name, array)


def check_sizes_known(op: str, name: str, array: Any) -> None:
    """Refuse a Dask array that does not know its shape."""
    for axis, size in enumerate(array.shape):
        if math.isnan(size):
            raise ArgumentError(
                f"{op}: the chunk sizes of '{name}' on axis {axis} are unknown; "
                f"call {name}.compute_chunk_sizes() first"
            )


def readable(op: str, name: str, array: Any) -> Any:
    """`array` as a plain NumPy array, unless it is lazy: then it stays unread."""
    if type(array) is not np.ndarray and (lazy := as_lazy(array)) is not None:
        check_lazy(op, name, lazy)
        return lazy
    return plain_array(op, name, array)


def narrowed(array: Any, padding: Padding) -> tuple[NDArray[Any], Padding]:
    """Just the cells of `array` that `padding` reads, and the padding that gives its result from
    those. `array` is anything that slices, and the cells may be a view of it.
    """
    axes = list(map(parts_of, padding.box, padding.border.modes))
    parts = [axis.parts for axis in axes]
    cells = joined((array[region] for region in product(*parts)), parts, array.dtype)
    return cells, Padding(tuple(axis.span for axis in axes), padding.border)


def joined(
    chunks: Iterable[Any], parts: Sequence[Sequence[slice]], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """One array from a row-major grid of `chunks`, which are as long as `parts` on each axis."""
    if all(len(slices) == 1 for slices in parts):
        (chunk,) = chunks
        return _plain(chunk, dtype)
    places = list(map(_end_to_end, parts))
    result = np.empty([axis[-1].stop if axis else 0 for axis in places], dtype)
    for chunk, place in zip(chunks, product(*places), strict=True):
        raw_items(result)[place] = raw_items(_plain(chunk, dtype))
    return result


def _plain(chunk: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.asarray(plain_values("reading a box", "array", chunk), dtype)


def _end_to_end(slices: Sequence[slice]) -> list[slice]:
    places, at = [], 0
    for cells in slices:
        places.append(slice(at, at := at + cells.stop - cells.start))
    return places


def chunk_of(array: Any) -> Shape:
    """The shape of the least part of a lazy array that is quick to read or write."""
    chunks = getattr(array, "shards", None) or getattr(array, "chunks", None)
    if not isinstance(chunks, tuple):
        return (1,) * len(array.shape)
    return tuple(int(np.max(lengths, initial=1)) for lengths in chunks)  # Dask lists them all.
