"""Putting patches into an array that may be larger than memory, a block at a time.

All the places are known from the start. So a block is opened for the first patch that touches it,
and written after the last. Inside this module and its subclasses, the tiled axes come last.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.lazy import chunk_of
from padengine._arguments.starts import Starts
from padengine._call.call import MOST_BYTES, copy_call, physical_memory
from padengine._call.casts import assign, is_number
from padengine._call.float_mode import in_ieee_mode
from padengine._call.layout import Region, Shape, order_of
from padengine._ops.arrays import cast_to, deliver
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import dense
from padengine._runtime.results import new_array

Array = NDArray[Any]
_BLOCK_BYTES = 16 * 2**20  # of what a block of an array in memory needs besides that array
_SMALL_STACK, _JOINED_BYTES = 2**18, 2**21
_PATCHES_AT_ONCE = 1024  # Each block that they touch looks at them all.


class Joiner:
    """Copies small stacks of patches into larger ones, which share the cost of a launch."""

    def __init__(self) -> None:
        self._name, self._joined, self._count = "", np.empty(0), 0

    def add(self, name: str, stack: Array) -> list[tuple[str, Array]]:
        """The stacks that are now ready, in order, each under the name of its first part."""
        if stack.ndim < 2 or stack.dtype.hasobject or not 0 < stack.nbytes <= _SMALL_STACK:
            return [*self.rest(), (name, stack)]
        room = self._joined[self._count : self._count + len(stack)]
        ready = [] if (room.shape, room.dtype) == (stack.shape, stack.dtype) else self.rest()
        if not self._count:
            shape = _JOINED_BYTES // stack[0].nbytes, *stack.shape[1:]
            self._name, self._joined = name, new_array(dense(shape, stack.dtype))
        self._joined[self._count : self._count + len(stack)] = stack
        self._count += len(stack)
        return ready

    def rest(self) -> list[tuple[str, Array]]:
        """The stack that is not yet full, if there is one."""
        count, self._count = self._count, 0
        return [(self._name, self._joined[:count])] if count else []


class Block(NamedTuple):
    """An open part of the output. `state` is what the canvas keeps for it."""

    first: Starts
    region: Region
    cells: Array
    state: Any


class Canvas(ABC):
    """Takes, in order, the patches of `lengths` that begin at `places` on `axes` of `out`.

    It works on cells of `dtype`: in `out` itself if that has them, and else in a buffer.
    """

    def __init__(
        self, op: str, out: Any, axes: Shape, places: Starts, lengths: Shape, dtype: np.dtype[Any]
    ) -> None:
        self._op, self._out, self._axes, self._lengths, self._dtype = op, out, axes, lengths, dtype
        self._order = (*(axis for axis in range(len(out.shape)) if axis not in axes), *axes)
        self._size = np.array([out.shape[axis] for axis in axes])
        self._places = places.clip(np.negative(lengths), self._size)
        self._is_direct = isinstance(out, np.ndarray) and out.dtype == dtype
        self._chunk = np.array([chunk_of(out)[axis] for axis in axes])
        self._step = self._block_lengths()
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
        stack = cast_to(self._op, name, stack, self._dtype)
        stack = stack.transpose(0, *(axis + 1 for axis in self._order))
        for at in range(0, len(stack), _PATCHES_AT_ONCE):
            in_ieee_mode(self._add, stack[at : at + _PATCHES_AT_ONCE])

    def close(self) -> None:
        """Write the blocks that still wait for patches."""
        for key in list(self._open):
            self._write(key)

    @abstractmethod
    def _cell_bytes(self) -> int:
        """How much `_begin` allocates for each cell of the tiled axes."""

    @abstractmethod
    def _begin(self, places: Starts, lengths: Shape) -> tuple[Any, Array | None]:
        """The state of a block with patches at `places`, and a mask of the cells to set to zero.

        If the mask is all true, what `out` held is never read.
        """

    @abstractmethod
    def _paint(self, block: Block, stack: Array, numbers: slice) -> None:
        """Put the patches of `numbers` into a block. Some may lie outside it."""

    def _block_lengths(self) -> Starts:
        """Whole chunks that hold a patch. In memory a block grows on, so that there are few."""
        step = -(-np.array(self._lengths) // self._chunk) * self._chunk
        if isinstance(self._out, np.ndarray):
            others = self._out.size // max(math.prod(self._size.tolist()), 1)
            nbytes = self._cell_bytes() + (not self._is_direct) * others * self._dtype.itemsize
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
            cells = new_array(dense(tuple(s.stop - s.start for s in region), self._dtype))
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
