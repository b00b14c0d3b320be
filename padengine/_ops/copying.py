"""Putting patches together without blending them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.starts import Starts, on_every_axis
from padengine._call.border import Border, Padding
from padengine._call.box import whole_box
from padengine._call.call import PIECE, Call, Target
from padengine._call.layout import Region, Shape, order_of
from padengine._ops.canvas import Block, Canvas
from padengine._ops.gather import gather_array
from padengine._runtime.backends import active_device

Array = NDArray[Any]
_FEWEST_LAUNCHED = 32  # With fewer patches, a Python loop is faster than planning a launch.


class CopyingCanvas(Canvas):
    """Each cell comes from one patch: the last, unless `bounds` say which.

    `bounds` are each patch's first cell in `out`, and the one past its last. They cover all of it.
    """

    def __init__(self, *arguments: Any, bounds: tuple[Starts, Starts] | None = None) -> None:
        super().__init__(*arguments)
        self._is_covered = bounds is not None
        self._bounds = bounds or (self._places, self._places + self._lengths)

    def _cell_bytes(self) -> int:
        return 0

    def _begin(self, places: Starts, lengths: Shape) -> tuple[Any, Array | None]:
        return None, np.ones((), bool) if self._is_covered and not self._is_direct else None

    def _paint(self, block: Block, stack: Array, numbers: slice) -> None:
        axes = tuple(range(block.cells.ndim))[-len(self._axes) :]
        ends = (own[numbers] - block.first for own in (self._places, *self._bounds))
        copy_patches(stack, block.cells, axes, *ends)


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
    for crop, place, length in zip(
        *(pieces[f].tolist() for f in ("crop", "place", "length")), strict=True
    ):
        out[_cells(place, length)[1:]] = stack[_cells(crop, length)][0]


def _cells(firsts: list[int], counts: list[int]) -> Region:
    return tuple([slice(at, at + count) for at, count in zip(firsts, counts, strict=True)])


def _tile_a_grid(starts: Starts, middle: Starts) -> bool:
    """Whether boxes of `middle` at `starts` lie on distinct places of a grid: none overlap."""
    places, rests = np.divmod(starts - starts[0], middle.clip(1))
    places = places[np.lexsort(places.T)]
    return not rests.any() and bool((places[1:] != places[:-1]).any(axis=1).all())
