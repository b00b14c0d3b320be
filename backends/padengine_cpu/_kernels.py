"""The registered kernels: each turns a plan into a table once, and then only launches it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine.backend import MODES, Axis, Backend, Elements, Plan, lane_of
from padengine_cpu import _layout as at
from padengine_cpu._backward import SUM_LANES, gradient_cells
from padengine_cpu._compile import Compiled, compiled_kernel
from padengine_cpu._elementwise import add_cells, lookup_cells
from padengine_cpu._forward import pad_cells
from padengine_cpu._recipes import sum_recipe, tile_fill, tile_recipe
from padengine_cpu._tuning import Tuning
from padengine_cpu._workers import share

Array = NDArray[Any]


class _Launch:
    """A compiled kernel with its table, and the arrays that the table points to."""

    def __init__(
        self,
        kernel: Compiled,
        cells: int,
        width: int,
        bytes_read: int,
        words: Mapping[int, int | Array] = {},
        axes: Sequence[Sequence[int]] = (),
    ) -> None:
        self.kernel, self.cells, self.width, self.words = kernel, cells, width, words
        self.is_small = cells * width < 2 * Tuning.bytes_per_thread
        header = [0] * at.AXES
        header[at.CELLS], header[at.WIDTH], header[at.RANK] = cells, width, len(axes)
        is_large = cells * width + bytes_read >= Tuning.streamed_traffic
        if is_large and width <= at.LARGEST_STREAMED_BATCH:
            header[at.BATCH] = max(Tuning.streamed_batch // width, 1)
        for place, value in words.items():
            header[place] = id(value) if isinstance(value, np.ndarray) else value
        self.table = np.array([*header, *(value for axis in axes for value in axis)], np.int64)
        self.table_id = id(self.table)

    def run(self, a: Array, b: Array, out: Array) -> None:
        share(self.kernel, (self.table, a, b, out), self.cells, self.width)


def pad(backend: Backend, plan: Plan, x: Array, out: Array) -> None:
    """The `Pad` kernel."""
    launch = plan.derived(_pad_launch)
    if launch.is_small:  # Even counting the threads would show in the time of a small pad.
        launch.kernel(launch.table_id, source := id(x), source, id(out), 0, 0)
    else:
        launch.run(x, x, out)


def pad_grad(backend: Backend, plan: Plan, dy: Array, dx: Array) -> None:
    """The `PadGrad` kernel."""
    plan.derived(_gradient_launch).run(dy, dy, dx)


def add(backend: Backend, elements: Elements, a: Array, b: Array, out: Array) -> None:
    """The `Add` kernel."""
    lane = lane_of(elements.dtype)
    kernel = compiled_kernel(add_cells, lane.name)
    _Launch(kernel, out.nbytes // lane.itemsize, lane.itemsize, 2 * out.nbytes).run(a, b, out)


def lookup(backend: Backend, elements: Elements, x: Array, table: Array, out: Array) -> None:
    """The `Lookup` kernel."""
    _Launch(compiled_kernel(lookup_cells), out.size, out.itemsize, x.nbytes).run(x, table, out)


def _pad_launch(plan: Plan) -> _Launch:
    axes, width = plan.split_items(Tuning.largest_item, plan.pattern_period)
    highest = sum(max((axis.size - 1) * axis.stride, 0) for axis in axes)
    words: dict[int, int | Array] = {
        at.MODE: MODES.index(plan.mode),
        at.OFFSET: plan.offset,
        at.SOURCE_END: plan.offset + highest + width,
        at.PATTERN: np.frombuffer(plan.pattern, np.uint8),
        at.PERIOD: plan.pattern_period,
    }
    if (
        width * axes[-1].length <= Tuning.longest_tiled_row
        and plan.nbytes >= Tuning.smallest_tiled_output
        and all(axis.size for axis in axes)
        and (outer := _outer_rank([axis.length for axis in axes], width, Tuning.largest_tile))
        and not any(axis.fill_stride for axis in axes[:outer])
    ):
        axes, inner = axes[:outer], axes[outer:]
        fill = plan.pattern
        if any(axis.fill_stride for axis in inner):
            fill = tile_fill(inner, width, fill, plan.pattern_period)
            words.update({at.PATTERN: np.frombuffer(fill, np.uint8), at.PERIOD: len(fill)})
        words[at.RECIPE] = tile_recipe(inner, plan.mode, width, fill, axes[-1].stride)
        width *= math.prod(axis.length for axis in inner)
    bytes_read = min(plan.source_nbytes, plan.nbytes)
    rows = [(*axis, 0, 0) for axis in axes]
    return _Launch(compiled_kernel(pad_cells), plan.nbytes // width, width, bytes_read, words, rows)


def _gradient_launch(plan: Plan) -> _Launch:
    lane = lane_of(plan.dtype)
    widest = min(Tuning.largest_item, SUM_LANES * lane.itemsize)
    axes, width = plan.split_items(widest, lane.itemsize)
    words: dict[int, int | Array] = {
        at.MODE: MODES.index(plan.mode),
        at.ITEM_LANES: width // lane.itemsize,
    }
    lengths = [axis.length for axis in axes]
    rows = [
        (*axis[:3], width * math.prod(lengths[index + 1 :]), 0, *_quiet_range(axis, plan.mode))
        for index, axis in enumerate(axes)
    ]
    extents = [max(axis.size, axis.length) for axis in axes]
    outer = _outer_rank(extents, width, Tuning.largest_listed_block)
    if (
        outer
        and width * extents[-1] <= Tuning.longest_listed_row
        and math.prod(axis.size for axis in axes[:outer]) >= Tuning.fewest_listed_blocks
    ):
        words[at.OUTER_RANK] = outer
        words[at.RECIPE] = sum_recipe(axes[outer:], plan.mode, width, lane.itemsize)
        width *= math.prod(axis.size for axis in axes[outer:])
    kernel = compiled_kernel(gradient_cells, lane.name)
    return _Launch(kernel, plan.source_nbytes // width, width, plan.nbytes, words, rows)


def _outer_rank(extents: list[int], item: int, largest: int) -> int:
    """How many axes (one at least) lie outside the biggest block that fits, or 0 if none does."""
    fitting = (n for n in range(1, len(extents)) if item * math.prod(extents[n:]) <= largest)
    return next(fitting, 0)


def _quiet_range(axis: Axis, mode: str) -> tuple[int, int]:
    """Source indices that no border reads. For a window that crops, none are promised."""
    before, after = -axis.start, axis.length + axis.start - axis.size
    if before < 0 or after < 0:
        return 0, 0
    if mode == "wrap":
        return after, axis.size - before
    if mode == "edge":
        return min(before, 1), axis.size - min(after, 1)
    if mode == "reflect":
        return before + min(before, 1), axis.size - after - min(after, 1)
    return before, axis.size - after
