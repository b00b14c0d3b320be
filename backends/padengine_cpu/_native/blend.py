"""The kernel that adds a patch, times its factors, to the target. Its nest has no borders."""

import numpy as np

from padengine_cpu._native.copies import Grid, distance_ahead
from padengine_cpu._native.layouts import Nest, axis_at
from padengine_cpu._native.machine import (
    CACHE_LINE,
    divide,
    inlined,
    load,
    native,
    prefetch,
    store,
)
from padengine_cpu._native.nest import locate
from padengine_cpu._records import Job, Path

_RUNS = int(Path.RUNS)


@inlined
def _blend_row(kind: type, width: int, cells: Grid, patch: Grid, factors: Grid, count: int) -> None:
    if cells.column == patch.column == factors.column == width:
        for k in range(count):
            term = load(kind, patch.address, k) * load(kind, factors.address, k)
            store(kind, cells.address, k, load(kind, cells.address, k) + term)
        return
    for k in range(count):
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
    ahead = distance_ahead(job, outer.target_stride, inner.length * nest.item)
    nest.paths |= _RUNS
    while first < stop:
        at, count = locate(nest, 0, nest.rank, first), stop - first
        rows = 1
        if at.cells == inner.length <= count:
            row = divide(divide(first, inner.length)[0], outer.length)[1]
            rows = min(outer.length - row, divide(count, inner.length)[0])
        count = min(at.cells, count)
        cells = Grid(nest.target + at.target, outer.target_stride, inner.target_stride)
        patch = Grid(nest.source + at.source, outer.stride, inner.stride)
        factors = Grid(job.second + at.colour, outer.fill_stride, inner.fill_stride)
        for row in range(rows):
            own = _row_of(cells, row)
            for line in range(0, min(count * nest.item, abs(ahead)), CACHE_LINE):
                prefetch(own.address + ahead + line)
            if nest.item == 4:
                _blend_row(np.float32, 4, own, _row_of(patch, row), _row_of(factors, row), count)
            else:
                _blend_row(np.float64, 8, own, _row_of(patch, row), _row_of(factors, row), count)
        first += rows * count
