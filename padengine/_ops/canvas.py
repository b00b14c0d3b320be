"""Putting patches into an array that may be larger than memory, a block at a time.

All the places are known from the start. So a block is opened for the first patch that touches it,
and written after the last. Inside a block, the tiled axes come last.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from functools import reduce
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np

from padengine._arguments.fits import PROFILES, Starts, on_every_axis
from padengine._arguments.values import chunk_of
from padengine._call.border import Border, Padding
from padengine._call.box import whole_box
from padengine._call.call import MOST_BYTES, PIECE, Call, Target, Work, copy_call, physical_memory
from padengine._call.casts import assign, in_ieee_mode, is_float, is_number
from padengine._call.layout import Array, Region, Shape, c_order, order_of, region_at
from padengine._call.sums import Blend
from padengine._errors import ArgumentTypeError
from padengine._ops.gather import cast_to, deliver, gather_array
from padengine._runtime.backends import active_device
from padengine._runtime.launch import launch
from padengine._runtime.pool import empty_array

Bounds = tuple[Starts, Starts] | None
_BLOCK_BYTES = 16 * 2**20  # the most working memory for one block of an array that is in memory
_PATCHES_AT_ONCE = 1024  # Each block that they touch looks at them all.
_FEWEST_LAUNCHED = 32  # With fewer patches, a Python loop is faster than planning a launch.


class Block(NamedTuple):
    """An open part of the output. `state` is what the canvas keeps for it."""

    first: Starts
    region: Region
    cells: Array
    state: Any


class Canvas:
    """Takes, in order, the patches of `lengths` that begin at `places` on `axes` of `out`.

    Each cell comes from one patch: the last, unless `bounds` say which. Those are each patch's
    first cell in `out` and the one past its last, and they cover all of it.
    """

    def __init__(
        self, op: str, out: Any, axes: Shape, places: Starts, lengths: Shape, bounds: Bounds = None
    ) -> None:
        self._op, self._out, self._axes, self._lengths = op, out, axes, lengths
        self._dtype, state_bytes = self._needs()
        self._order = (*(axis for axis in range(len(out.shape)) if axis not in axes), *axes)
        self._size = np.array([out.shape[axis] for axis in axes])
        self._places = places.clip(np.negative(lengths), self._size)
        self._is_covered = bounds is not None
        self._bounds = bounds or (self._places, self._places + lengths)
        # It works in `out` itself if that has the right cells, and else in buffers.
        self._is_direct = isinstance(out, np.ndarray) and out.dtype == self._dtype
        self._chunk = np.array([chunk_of(out)[axis] for axis in axes])
        self._step = self._block_lengths(state_bytes)
        low, high = self._places.clip(0), np.minimum(self._places + lengths, self._size)
        low, high = low // self._step, -(-high // self._step) * (low < high)
        ends = zip(low.tolist(), high.tolist(), strict=True)
        self._keys = [tuple(product(*map(range, *own))) for own in ends]  # each patch's blocks
        self._visitors: dict[Shape, list[int]] = defaultdict(list)
        for number, keys in enumerate(self._keys):
            for key in keys:
                self._visitors[key].append(number)
        self._open: dict[Shape, Block] = {}
        self._done = 0

    def add(self, name: str, stack: Array) -> None:
        """Take the next patches, which an error calls `name`."""
        cast_bytes = stack[:1].size * self._dtype.itemsize * (stack.dtype != self._dtype)
        count = min(_PATCHES_AT_ONCE, 1 + _BLOCK_BYTES // max(cast_bytes, 1))
        for at in range(0, len(stack), count):
            part = cast_to(self._op, name, stack[at : at + count], self._dtype)
            in_ieee_mode(self._add, part.transpose(0, *(axis + 1 for axis in self._order)))

    def close(self) -> None:
        """Write the blocks that still wait for patches."""
        for key in list(self._open):
            self._write(key)

    def _needs(self) -> tuple[np.dtype[Any], int]:
        """The dtype to work in, and the bytes that `_begin` takes for a cell of the tiled axes."""
        return self._out.dtype, 0

    def _begin(self, places: Starts, lengths: Shape) -> tuple[Any, Array | None]:
        """The state of a block with patches at `places`, and a mask of the cells to set to zero.

        If the mask is all true, what `out` held is never read.
        """
        return None, np.ones((), bool) if self._is_covered and not self._is_direct else None

    def _paint(self, block: Block, stack: Array, numbers: slice) -> None:
        """Put the patches of `numbers` into a block. Some may lie outside it."""
        axes = tuple(range(block.cells.ndim))[-len(self._axes) :]
        ends = (own[numbers] - block.first for own in (self._places, *self._bounds))
        copy_patches(stack, block.cells, axes, *ends)

    def _block_lengths(self, state_bytes: int) -> Starts:
        """A block is the whole chunks that hold a patch. In memory it is as large as may be."""
        step = -(-np.array(self._lengths) // self._chunk) * self._chunk
        if isinstance(self._out, np.ndarray):
            others = self._out.size // max(math.prod(self._size.tolist()), 1)
            nbytes = state_bytes + (not self._is_direct) * others * self._dtype.itemsize
            for axis in reversed(range(len(step))):
                room = _BLOCK_BYTES * step[axis] // (nbytes * step.prod()) if nbytes else MOST_BYTES
                step[axis] = max(min(room, self._size[axis]), step[axis])
        return step  # type: ignore[no-any-return]

    def _add(self, stack: Array) -> None:
        first, stop = self._done, self._done + len(stack)
        for key in dict.fromkeys(chain.from_iterable(self._keys[first:stop])):
            visitors = self._visitors[key]
            begin, end = bisect_left(visitors, first), bisect_left(visitors, stop)
            if key not in self._open:
                self._open[key] = self._opened(key, is_new=not begin)
            low, high = visitors[begin], visitors[end - 1] + 1
            self._paint(self._open[key], stack[low - first : high - first], slice(low, high))
            if end == len(visitors):
                self._write(key)
        self._done = stop

    def _opened(self, key: Shape, is_new: bool) -> Block:
        places, chunk = self._places[self._visitors[key]], self._chunk
        low = np.maximum(places.min(axis=0) // chunk * chunk, self._step * key)
        high = -(-(places.max(axis=0) + self._lengths) // chunk) * chunk
        high = np.minimum(high, np.minimum(self._step * key + self._step, self._size))
        own = dict(zip(self._axes, map(slice, low.tolist(), high.tolist()), strict=True))
        region = tuple(own.get(axis, slice(0, size)) for axis, size in enumerate(self._out.shape))
        state, is_zeroed = self._begin(places - low, tuple((high - low).tolist()))
        is_zeroed = is_zeroed if is_new else None
        is_all_zeroed = is_zeroed is not None and is_zeroed.all()
        if self._is_direct:
            cells = self._out[region]
        else:
            cells = empty_array(tuple(s.stop - s.start for s in region), self._dtype)
            if not is_all_zeroed:
                assign(cells, np.asarray(self._out[region]))
        cells = cells.transpose(self._order)
        if is_all_zeroed and is_number(self._dtype) and active_device().is_host:
            zeros = np.broadcast_to(np.zeros((), self._dtype), cells.shape)
            deliver(self._op, copy_call(zeros, order_of(cells)), zeros, cells)
        elif is_zeroed is not None:
            np.copyto(cells, np.zeros((), self._dtype), where=is_zeroed)
        # Patches in no order could keep every block open. Partial sums are as good in `out`, unless
        # that would round them.
        is_exact = self._out.dtype.itemsize == self._dtype.itemsize
        if is_exact and len(self._open) * cells.nbytes > physical_memory() // 4:
            self._write(next(iter(self._open)))
        return Block(low, region, cells, state)

    def _write(self, key: Shape) -> None:
        _, region, cells, _ = self._open.pop(key)
        if not self._is_direct:
            cells = cells.transpose(np.argsort(self._order))
            self._out[region] = cast_to(self._op, "the blend", cells, self._out.dtype)


def copy_patches(
    stack: Array, out: Any, axes: Shape, places: Starts, low: Starts, high: Starts
) -> None:
    """Copy each patch, which lies at its place on `axes`, to the cells from `low` up to `high`."""
    rank, sizes = len(out.shape), [0 if axis in axes else n for axis, n in enumerate(out.shape)]
    places, low, high = (on_every_axis(own, axes, rank) for own in (places, low, high))
    high += sizes
    may_launch = len(stack) >= _FEWEST_LAUNCHED and _tile_a_grid(low, (high - low).max(axis=0))
    low = low.clip(0)
    counts = np.minimum(high, out.shape) - low
    pieces = np.zeros((len(stack), 1 + rank), PIECE)
    pieces["crop"] = np.c_[: len(stack), low - places]
    pieces["size"] = pieces["length"] = np.c_[np.ones(len(stack), int), counts]
    pieces["place"][:, 1:] = low
    pieces = pieces[(counts > 0).all(axis=1)]
    if may_launch and len(pieces) and isinstance(out, np.ndarray) and active_device().is_host:
        whole = out[None]
        target = Target(whole.shape, order_of(whole), whole.strides)
        padding = Padding(whole_box(stack.shape), Border.zeros(out.dtype, stack.ndim))
        gather_array(Call(padding, stack.strides, target, pieces), stack, whole)
        return
    fields = (pieces[name].tolist() for name in ("crop", "place", "length"))
    for crop, place, length in zip(*fields, strict=True):
        out[region_at(place, length)[1:]] = stack[region_at(crop, length)][0]


def _tile_a_grid(starts: Starts, middle: Starts) -> bool:
    """Whether boxes of `middle` at `starts` lie on distinct places of a grid: none overlap."""
    places, rests = np.divmod(starts - starts[0], middle.clip(1))
    places = places[np.lexsort(places.T)]
    return not rests.any() and bool((places[1:] != places[:-1]).any(axis=1).all())


class BlendingCanvas(Canvas):
    """Each cell becomes the mean of its patches, by `weights`: a name, or an array of `lengths`.

    The total weight of a cell is known before any patch comes. So each patch adds its final share,
    and nothing is divided at the end.
    """

    def __init__(
        self, op: str, out: Any, axes: Shape, places: Starts, lengths: Shape, weights: str | Array
    ) -> None:
        real, self._vectors = np.finfo(sum_dtype(op, out.dtype)).dtype, None
        if isinstance(weights, str):
            vectors = in_ieee_mode(_profiles, weights, lengths, real)
            # On a grid the totals too are a product of a vector for each axis, and need no memory.
            self._vectors = vectors if _is_a_grid(places) else None
            self._weights = vectors[-1] if self._vectors else in_ieee_mode(_product, vectors)
        else:
            self._weights = in_ieee_mode(lambda: (weights / (weights.max() or 1)).astype(real, "C"))
        super().__init__(op, out, axes, places, lengths)

    def _needs(self) -> tuple[np.dtype[Any], int]:
        return sum_dtype(self._op, self._out.dtype), 0 if self._vectors else self._weights.itemsize

    def _begin(self, places: Starts, lengths: Shape) -> tuple[Any, Array | None]:
        """The state lists the fields of each `Blend` that a patch takes, after its places."""
        weights, one = self._weights, np.ones((1,) * len(lengths), self._weights.dtype)
        if vectors := self._vectors:
            firsts = (np.unique(column)[:, None] for column in places.T)
            totals = list(map(_totals, vectors, firsts, [(length,) for length in lengths]))
            rows = [_product([*own[:-1], one.ravel()]) for own in (vectors, totals)]
            last = [own[-1] * one for own in (vectors, totals)]
            is_covered = np.ones((), bool) if all(map(np.all, totals)) else _product(totals) > 0
            return [(*rows, *last)], is_covered
        total = _totals(weights, places, lengths)
        blends, is_covered = [(one, one, weights, total)], total > 0
        if not (weights.all() or is_covered.all()):
            # Where all of a cell's weights are 0, its patches count alike.
            spare = (weights == 0).astype(weights.dtype)
            count = _totals(spare, places, lengths)
            blends.append((one, one, spare, np.where(is_covered, np.inf, count)))
            is_covered |= count > 0
        return blends, is_covered

    def _paint(self, block: Block, stack: Array, numbers: slice) -> None:
        for fields in block.state:
            _blend(Blend(self._places[numbers] - block.first, *fields), stack, block.cells)


def _blend(blend: Blend, stack: Array, cells: Array) -> None:
    """By the host backend's kernel if it has one, else by NumPy."""
    device = active_device()
    if device.is_host and "StitchBlend" in device.kernels and cells.dtype.char in "fd":
        target = Target(cells.shape, c_order(cells.ndim), cells.strides)
        launch(device, Work("StitchBlend", blend, cells.dtype, target), (stack,), cells)
    else:
        blend.write(stack, cells)


def _totals(weights: Array, places: Starts, lengths: Shape) -> Array:
    """The sum of `weights` at each of `places`, over an array of `lengths`."""
    one = np.ones((1,) * len(lengths), weights.dtype)
    total = empty_array(lengths, weights.dtype)
    total[...] = 0
    stack = np.broadcast_to(weights, (len(places), *weights.shape))
    # Whole rows of ones, and not a single one, let the kernel use its vector loop.
    rows = (np.ones((*one.shape[1:], own[-1]), weights.dtype) for own in (weights.shape, lengths))
    _blend(Blend(places, one, one, *rows), stack, total)
    return total


def _profiles(name: str, lengths: Shape, dtype: np.dtype[Any]) -> list[Array]:
    return [PROFILES[name]((np.arange(n) + 0.5) / n).astype(dtype) for n in lengths]


def _product(vectors: list[Array]) -> Array:
    """The outer product. It grows from the last axis out, so that NumPy's loops are long."""
    return reduce(lambda inner, outer: np.multiply.outer(outer, inner), vectors[::-1])


def _is_a_grid(places: Starts) -> bool:
    """Whether `places` hold each combination of their columns' values once."""
    count = math.prod(len(np.unique(column)) for column in places.T)
    return count == len(places) == len(set(map(tuple, places.tolist())))


def sum_dtype(op: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which patches are summed for an `out` of `dtype`."""
    if not is_float(dtype):
        raise ArgumentTypeError(f"{op}: 'out' has dtype {dtype}; to be blended it must hold floats")
    return dtype.newbyteorder("=") if dtype.itemsize >= 4 else np.dtype(np.float32)
