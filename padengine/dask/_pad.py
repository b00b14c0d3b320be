"""Building the graph of a pad."""

from __future__ import annotations  # or `help` would spell out each alias

import math
from collections.abc import Iterator
from itertools import accumulate, product
from typing import Any, Never, cast

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize
from dask.utils import parse_bytes

from padengine._arguments.lazy import as_lazy, check_lazy
from padengine._arguments.sides import ModeLike, read_border
from padengine._arguments.spellings import refuse_keywords
from padengine._arguments.values import as_array, check_nothing_is_lost
from padengine._arguments.widths import as_pairs
from padengine._call.border import Padding, padded
from padengine._call.box import Pairs
from padengine._call.pieces import border_over
from padengine._errors import ArgumentTypeError, BackendError, OutOfMemoryError
from padengine._runtime.backends import backend_names
from padengine._tensors.tensor import Tensor
from padengine.dask._chunk import Window
from padengine.dask._cuts import Cut, cuts

# A graph of this many tasks already takes over 10 GB.
MOST_CHUNKS = 2**25
_CELLS_IN_A_NEW_CHUNK = 2**22
_MOST_IN_A_SIDE = 100


def pad(
    x: Any,
    paddings: Any,
    mode: ModeLike = "constant",
    constant_value: Any = None,
    *,
    backend: str | None = None,
    **unknown: Never,
) -> da.Array:
    """Pad a Dask array lazily, and return a Dask array.

    - `x`: a Dask array of plain or masked NumPy chunks, whose sizes are known. A mask is padded
      along with the data. A Zarr array is also taken, and stays unread until you compute; a NumPy
      array is copied.
    - `paddings`: an int, one (before, after) pair, a pair per axis or `{axis: int or pair}`.
      Negative widths crop.
    - `mode`: `constant`, `reflect`, `symmetric`, `edge` or `wrap`, at any width. As in
      `padengine.pad`, it may differ by axis and side.
    - `constant_value`: the fill, zero by default. It is a scalar, an array that broadcasts over the
      unpadded axes, or `{axis: value or (before, after)}`.
    - `backend`: the name of the backend that the tasks use. By default each uses the active one
      where it runs.

    The data keeps its chunks, and the borders become new chunks. No new chunk is larger than the
    largest of `x`, unless a side would then need over a hundred.

    >>> import dask.array as da
    >>> padded = pad(da.arange(4, chunks=2), (1, 5), "reflect")
    >>> padded.chunks, padded.compute().tolist()
    (((1, 2, 2, 2, 2, 1),), [1, 0, 1, 2, 3, 2, 1, 0, 1, 2])
    """
    if unknown:
        refuse_keywords("pad", unknown)
    default = x.quantization.zero_point if isinstance(x, Tensor) and x.quantization else None
    x = _operand(x)
    border = read_border("pad", x, mode, constant_value, None, default)
    pairs = as_pairs("pad", paddings, x.ndim)
    return _graph(x, pairs, padded("pad", x.shape, pairs, border), backend)


def _graph(x: da.Array, pairs: Pairs, padding: Padding, backend: str | None) -> da.Array:
    box, border = padding
    if backend is not None and backend not in backend_names():
        raise BackendError(
            f"pad: there is no backend {backend!r}; choose from {', '.join(backend_names())}"
        )
    if not any(map(any, pairs)):
        return x.copy()  # type: ignore[no-any-return]
    limits = _chunk_limits(x, pairs)
    axes = list(map(cuts, x.chunks, pairs, limits, border.modes))
    chunks = tuple(tuple(cut.reading.span.length for cut in axis) for axis in axes)
    source, dtype = x.name, x.dtype
    name = f"pad-{tokenize(source, pairs, border.modes, border.fills, backend)}"
    if not all(span.length for span in box):
        return da.empty(tuple(map(sum, chunks)), chunks=chunks, dtype=dtype, name=name)  # type: ignore[no-any-return]

    edges = [[0, *accumulate(lengths)] for lengths in chunks]
    same = [[i for i, cut in enumerate(axis) if cut.is_unchanged] for axis in axes]
    read = [[axis[i].chunks[0] for i in indices] for axis, indices in zip(axes, same, strict=True)]
    # An unchanged chunk is an alias of its input's key. Most of a large graph is such aliases, so
    # they are made in bulk.
    layer: dict[Any, Any] = dict(zip(product([name], *same), product([source], *read), strict=True))
    for index in _changed(axes, same):
        key = (name, *index)
        chunk = [axis[i] for axis, i in zip(axes, index, strict=True)]
        region = tuple(slice(*edge[i : i + 2]) for edge, i in zip(edges, index, strict=True))
        window = Window(tuple(c.reading for c in chunk), border_over(border, region), backend)
        inputs = (cut.chunks for cut in chunk)
        layer[key] = Task(key, window, *[TaskRef((source, *at)) for at in product(*inputs)])
    graph = HighLevelGraph.from_collections(name, layer, dependencies=[cast(Any, x)])
    return da.Array(graph, name, chunks, meta=x._meta)


def _changed(axes: list[list[Cut]], same: list[list[int]]) -> Iterator[tuple[int, ...]]:
    """The index of each chunk that needs a task, grouped by the first axis on which it changes."""
    for first, axis in enumerate(axes):
        changed = [i for i, cut in enumerate(axis) if not cut.is_unchanged]
        yield from product(*same[:first], changed, *(range(len(a)) for a in axes[first + 1 :]))


def _operand(x: Any) -> da.Array:
    # `as_array` would read a Zarr, HDF5 or xarray array whole, and drop a mask.
    if (kept := x if isinstance(x, np.ma.MaskedArray) else as_lazy(x)) is not x and kept:
        kept = da.from_array(kept, lock=True, asarray=False)  # netCDF4 is not thread-safe.
    array: da.Array = da.asanyarray(as_array("pad", "x", x) if kept is None else kept)
    check_lazy("pad", "x", array)
    chunk = array._meta
    if not isinstance(chunk, np.ndarray):
        raise ArgumentTypeError(
            f"pad: the chunks of 'x' are of type {type(chunk).__name__}; "
            "they must be plain or masked NumPy arrays"
        )
    check_nothing_is_lost("pad", "x", chunk)
    return array


def _chunk_limits(x: da.Array, pairs: Pairs) -> list[int]:
    """The longest chunk that a border may have on each axis. Raise if there would be too many."""
    limits = [max(lengths) for lengths in x.chunks]
    for axis, pair in enumerate(pairs):
        if not limits[axis]:  # An empty axis has no chunk to go by.
            room = _CELLS_IN_A_NEW_CHUNK // math.prod(filter(None, limits))
            limits[axis] = max(min(room, max(pair)), 1)
    _grow_for_wide_borders(limits, [max(pair) for pair in pairs], x.dtype.itemsize)
    count = math.prod(
        len(lengths) + sum(-(-max(width, 0) // limit) for width in pair)
        for lengths, pair, limit in zip(x.chunks, pairs, limits, strict=True)
    )
    if count > MOST_CHUNKS:
        raise OutOfMemoryError(
            f"pad: 'paddings' asks for {count:,} chunks of at most {tuple(limits)}; "
            f"the most allowed is {MOST_CHUNKS:,}, so rechunk 'x' into larger chunks"
        )
    return limits


def _grow_for_wide_borders(limits: list[int], widths: list[int], itemsize: int) -> None:
    """Increase `limits` in place, on each axis where a side would need over 100 chunks.

    Those axes share the growth, which stops when a chunk reaches Dask's `array.chunk-size`.
    """
    wide = [axis for axis, width in enumerate(widths) if width > _MOST_IN_A_SIDE * limits[axis]]
    cells = parse_bytes(dask.config.get("array.chunk-size")) // max(itemsize, 1)
    for done, axis in enumerate(sorted(wide, key=lambda axis: widths[axis] / limits[axis])):
        growth = (cells / math.prod(limits)) ** (1 / (len(wide) - done))
        limits[axis] = max(min(int(limits[axis] * growth), widths[axis]), limits[axis])
