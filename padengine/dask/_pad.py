"""Building the graph of a pad: each axis is cut into chunks, and a `Window` makes each new one."""

from __future__ import annotations  # or `help` would spell out each alias

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple, Never, cast

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize
from dask.utils import parse_bytes

from padengine._arguments.sides import ModeLike, read_border
from padengine._arguments.spellings import refuse_keywords
from padengine._arguments.values import as_array, as_lazy, check_nothing_is_lost, joined, readable
from padengine._arguments.widths import as_pairs
from padengine._call.border import Border, Padding, SpanParts, border_over, padded, parts_of
from padengine._call.box import Pairs, Span
from padengine._call.call import dense_call
from padengine._call.layout import Array, c_order
from padengine._errors import ArgumentTypeError, OutOfMemoryError
from padengine._ops.gather import gather_array
from padengine._runtime.backends import check_registered, use_backend
from padengine._tensors.tensor import Tensor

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
    if backend is not None:
        check_registered(backend)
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
    kept = x if isinstance(x, np.ma.MaskedArray) else as_lazy(x)
    if kept is None:
        kept = as_array("pad", "x", x)
    elif kept is not x:  # It is a netCDF4 variable, and those are not thread-safe.
        kept = da.from_array(kept, lock=True, asarray=False)
    array: da.Array = readable("pad", "x", da.asanyarray(kept))
    if not isinstance(chunk := array._meta, np.ndarray):
        kind = type(chunk).__name__
        raise ArgumentTypeError(f"pad: the chunks of 'x' are of type {kind}, not NumPy arrays")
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


class Cut(NamedTuple):
    """One output chunk along one axis.

    `chunks` are the indices of the input chunks that it reads, and `reading` has a slice for each.
    It `is_unchanged` if it is exactly one input chunk.
    """

    chunks: tuple[int, ...]
    reading: SpanParts
    is_unchanged: bool


def cuts(
    chunks: Sequence[int], pair: tuple[int, int], limit: int, modes: tuple[str, str]
) -> list[Cut]:
    """The output chunks of an axis that has input `chunks` and is padded by `pair`.

    The data keeps its chunks. A border is cut into chunks of at most `limit` cells.
    """
    edges = [0, *accumulate(chunks)]
    crop = max(-pair[0], 0)
    size = edges[-1] - crop - max(-pair[1], 0)
    first, last = -max(pair[0], 0), size + max(pair[1], 0)
    inner = (edge - crop for edge in edges if crop < edge < crop + size)
    bounds = sorted({*range(0, first, -limit), *inner, *range(size, last, limit), first, last, 0})
    whole = {(low - crop, high - crop): i for i, (low, high) in enumerate(pairwise(edges))}
    copies = {n: SpanParts((slice(0, n),), Span(0, n, 0, n)) for n in {0, *chunks}}
    found = []
    for low, high in pairwise(bounds):
        if low >= 0 and high <= size and (low, high) in whole:
            found.append(Cut((whole[low, high],), copies[high - low], True))
            continue
        read = parts_of(Span(crop, size, low, high - low), modes)
        held = [each for part in read.parts for each in _in_chunks(edges, part)]
        indices = tuple(index for index, _ in held)
        read = read._replace(parts=tuple(cells for _, cells in held))
        is_copy = len(held) == 1 and not read.span.is_padded
        is_unchanged = is_copy and chunks[indices[0]] == high - low
        found.append(Cut(indices, read, is_unchanged))
    return found or [Cut((), copies[0], False)]


def _in_chunks(edges: list[int], part: slice) -> Iterator[tuple[int, slice]]:
    """Each input chunk that holds some of `part`, and which of its cells."""
    for index in range(bisect_right(edges, part.start) - 1, bisect_left(edges, part.stop)):
        left, right = edges[index : index + 2]
        low, high = max(part.start, left), min(part.stop, right)
        if low < high:
            yield index, slice(low - left, high - left)


@dataclass(slots=True, eq=False)
class Window:
    """A padded window of a grid of chunks. Each of `axes` has a slice for each chunk along it."""

    axes: tuple[SpanParts, ...]
    border: Border
    backend: str | None

    def __call__(self, *chunks: Any) -> Array:
        """Make the window from `chunks`, in row-major order. Each is anything that slices."""
        cut = list(map(operator.getitem, chunks, product(*(axis.parts for axis in self.axes))))
        masked = [chunk for chunk in cut if isinstance(chunk, np.ma.MaskedArray)]
        if not masked:
            return self._padded(cut, self.border)
        data = self._padded(map(np.ma.getdata, cut), self.border)
        unmasked = Border.zeros(np.ma.make_mask_descr(data.dtype), data.ndim)
        border = replace(unmasked, modes=self.border.modes)
        mask = self._padded(map(np.ma.getmaskarray, cut), border)
        return np.ma.MaskedArray(data, mask, fill_value=masked[0].fill_value)

    def _padded(self, chunks: Iterable[Any], border: Border) -> Array:
        source = joined(chunks, self.axes, border.dtype)
        padding = Padding(tuple(axis.span for axis in self.axes), border)
        call = dense_call(padding, source, c_order(source.ndim))
        with use_backend(self.backend) if self.backend else nullcontext():
            return gather_array(call, source)
