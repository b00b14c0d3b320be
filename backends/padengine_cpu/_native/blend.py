"""The kernel that adds a patch, times its factors, to the target. Its nest has no borders."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from padengine_cpu._native.copies import Grid, distance_ahead
from padengine_cpu._native.layouts import Nest, axis_at
from padengine_cpu._native.machine import (
    CACHE_LINE,
    divide,
    inlined,
    load,
    native,
    operation,
    pointer_to,
    prefetch_to_level_two,
    store,
)
from padengine_cpu._native.nest import locate
from padengine_cpu._records import Job, Path

_RUNS = int(Path.RUNS)
_LARGEST_PLANE_AHEAD = 65536  # Up to this size, a row prefetches the same row of the next plane.


@operation
def _blend_line(_: Any, kind: Any, cells: Any, patch: Any, factors: Any) -> Any:
    """Blend one cache line. LLVM's own loop would leave a row of 32 floats to scalar code."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        element = kind.instance_type
        floats = ir.VectorType(context.get_data_type(element), CACHE_LINE * 8 // element.bitwidth)
        places = [pointer_to(builder, address, floats) for address in args[1:]]
        old, value, factor = (builder.load(place, align=1) for place in places)
        builder.store(builder.fadd(old, builder.fmul(value, factor)), places[0], align=1)

    return types.void(kind, types.int64, types.int64, types.int64), emit


@inlined
def _blend_row(
    kind: type, width: int, cells: Grid, patch: Grid, factors: Grid, count: int, ahead: int
) -> None:
    is_dense = cells.column == patch.column == factors.column == width
    lines = count * width & -CACHE_LINE if is_dense else 0
    for at in range(0, lines, CACHE_LINE):
        prefetch_to_level_two(cells.address + at + ahead)
        _blend_line(kind, cells.address + at, patch.address + at, factors.address + at)
    prefetch_to_level_two(cells.address + (count - 1) * cells.column + ahead)
    for k in range(lines // width, count):
        cell, factor = cells.address + k * cells.column, factors.address + k * factors.column
        term = load(kind, patch.address + k * patch.column, 0) * load(kind, factor, 0)
        store(kind, cell, 0, load(kind, cell, 0) + term)


@inlined
def _row_of(grid: Grid, row: int) -> Grid:
    return Grid(grid.address + row * grid.row, grid.row, grid.column)


@native
def blend_items(job: Job, nest: Nest, first: int, stop: int) -> None:
    """Blend elements `first` to `stop`. The factors take the place of a fill."""
    inner, outer = axis_at(nest.axes, 0), axis_at(nest.axes, 1)
    nest.paths |= _RUNS
    while first < stop:
        at, count, rows = locate(nest, 0, nest.rank, first), stop - first, 1
        if at.cells == inner.length <= count:
            row = divide(divide(first, inner.length)[0], outer.length)[1]
            rows = min(outer.length - row, divide(count, inner.length)[0])
        count = min(at.cells, count)
        ahead = distance_ahead(job, outer.target_stride, count * nest.item)
        if rows * count * nest.item <= _LARGEST_PLANE_AHEAD and first + rows * count < nest.units:
            ahead = locate(nest, 0, nest.rank, first + rows * count).target - at.target
        cells = Grid(nest.target + at.target, outer.target_stride, inner.target_stride)
        patch = Grid(nest.source + at.source, outer.stride, inner.stride)
        factors = Grid(job.second + at.colour, outer.fill_stride, inner.fill_stride)
        for row in range(rows):
            to, values, shares = _row_of(cells, row), _row_of(patch, row), _row_of(factors, row)
            if nest.item == 4:
                _blend_row(np.float32, 4, to, values, shares, count, ahead)
            else:
                _blend_row(np.float64, 8, to, values, shares, count, ahead)
        first += rows * count
