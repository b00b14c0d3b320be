"""The run path, which can write any pad. Each row is a few runs: copied, reversed or repeated.

Rows with evenly spaced sources form a band, and each run is written for the whole band at once.
"""

from padengine_cpu._native.convert.lanes import LANES
from padengine_cpu._native.convert.tiles import convert_grid
from padengine_cpu._native.fold import Run, fold, rule_at
from padengine_cpu._native.layouts import AXIS_BYTES, Axis, Grid, Nest
from padengine_cpu._native.machine.copies import copy_grid
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.ops import divide, move
from padengine_cpu._native.nest import Stretch, locate, side_fill
from padengine_cpu._records import CACHE_LINE, CONVERT, Job, Path

_FEWEST_TRANSPOSED_ROWS = 16


@inlined
def _sharing_a_line(axis: Axis) -> int:
    """How many of the axis's cells lie in one cache line of the source."""
    return min(axis.size, divide(CACHE_LINE, abs(axis.stride))[0]) if axis.stride else 1


@native
def _choose_row_axis(nest: Nest) -> None:
    """Take as rows the axis whose cells share the most cache lines of the source."""
    best = 0
    for level in range(1, nest.rank):
        if _sharing_a_line(nest.axes[level]) > _sharing_a_line(nest.axes[best]):
            best = level
    if best > 1:
        rows, chosen, spare = nest.axes[1], nest.axes[best], nest.axes[nest.rank]
        move(spare, rows, AXIS_BYTES)
        move(rows, chosen, AXIS_BYTES)
        move(chosen, spare, AXIS_BYTES)
        nest.dense_levels = min(nest.dense_levels, 1)


@inlined
def choose_band(job: Job, nest: Nest) -> None:
    """Set how many rows a band has at most."""
    # A conversion is quickest a plane at a time, even if each plane reads the same lines again.
    band_bytes, sparse = job.limits.band, CACHE_LINE if job.kernel == CONVERT else 2 * nest.item
    if nest.rank > 2 and not nest.steps and abs(nest.axes[0].stride) >= sparse:
        _choose_row_axis(nest)
    columns, rows = nest.axes[0], nest.axes[1]
    nest.band_rows, row_bytes = rows.length, columns.length * nest.item
    if rows.length * row_bytes > band_bytes:
        nest.band_rows = divide(max(band_bytes, 0), row_bytes)[0] + 1
    if 0 < abs(rows.stride) < min(abs(columns.stride), CACHE_LINE):
        # The rows share the source's cache lines.
        sharing = max(CACHE_LINE // abs(rows.stride), _FEWEST_TRANSPOSED_ROWS)
        nest.band_rows = max(nest.band_rows, sharing)


@native
def fill_items(job: Job, nest: Nest, target: Grid, fill: Grid, rows: int, columns: int) -> None:
    """Write a fill, which may be narrower than an item."""
    item, cycle = nest.item, nest.fill_period
    if item == cycle:
        copy_grid(job, target, fill, rows, columns, item)
    elif target.column == item and fill.column == 0:
        repeats = divide(columns * item, cycle)[0]
        copy_grid(job, Grid(target.address, target.row, cycle), fill, rows, repeats, cycle)
    else:
        for row in range(rows):
            items = Grid(target.address + row * target.row, target.column, cycle)
            values = Grid(fill.address + row * fill.row, fill.column, 0)
            copy_grid(job, items, values, columns, divide(item, cycle)[0], cycle)


@inlined
def _whole_periods(axis: Axis, first: int, column: int) -> int:
    """How many of the columns from `first` to `column` are whole periods of `column`'s border."""
    position = axis.start + column
    if 0 <= position < axis.size:
        return 0
    written = column - first if position < 0 else min(column - first, position - axis.size)
    cycle = rule_at(axis, position).period
    return written - divide(written, cycle)[1] if 0 < cycle <= written else 0


@inlined
def _repeats_the_middle(axis: Axis, run: Run, count: int, column: int, low: int, high: int) -> bool:
    """Whether this is a border too narrow for a vector, whose cells the middle has converted."""
    own = run.first - axis.start
    last = own + (count - 1) * run.direction
    is_written = low <= min(own, last) and max(own, last) < high
    return own != column and count < LANES and is_written


@inlined
def _write_runs(
    job: Job, nest: Nest, band: Stretch, shift: int, rows: int, low: int, high: int, turn: int
) -> None:
    """Write part of columns `low` to `high`: in turn 0 from the middle on, then the first border.

    By then the middle has brought the first border's lines into the cache.
    """
    axis, outer = nest.axes[0], nest.axes[1]
    middle = min(max(-axis.start, low), high)
    first, stop = (low, middle) if turn else (middle, high)
    column, source_row = first, band.direction * outer.stride
    while column < stop:
        run = fold(axis, column)
        count = min(run.cells, stop - column)
        write = nest.target + shift + band.target + column * axis.target_stride
        target = Grid(write, outer.target_stride, axis.target_stride)
        colour = Grid(band.colour + column * axis.fill_stride, outer.fill_stride, axis.fill_stride)
        back = _whole_periods(axis, first, column)
        if back:
            count = min(back, stop - column)
            if axis.start + column < 0:
                count = min(count, -axis.start - column)
            written = Grid(write - back * target.column, target.row, target.column)
            copy_grid(job, target, written, rows, count, nest.item)
        elif run.first < 0 or band.filler >= 0:
            if band.filler >= 0 and not job.border.has_side_fills:
                count = stop - column
            is_ours = run.first < 0 and axis.number > band.filler
            fill = side_fill(axis, column) if is_ours else band.fill
            fills = Grid(fill + colour.address, colour.row, colour.column)
            fill_items(job, nest, target, fills, rows, count)
        elif job.kernel == CONVERT and _repeats_the_middle(axis, run, count, column, low, high):
            own = write + (run.first - axis.start - column) * target.column
            written = Grid(own, target.row, run.direction * target.column)
            copy_grid(job, target, written, rows, count, nest.item)
        else:
            read = nest.source + band.source + run.first * axis.stride
            source = Grid(read, source_row, run.direction * axis.stride)
            if job.kernel == CONVERT:
                convert_grid(job, nest, target, source, colour, rows, count)
            else:
                copy_grid(job, target, source, rows, count, nest.item)
            if run.direction == 1:
                nest.upcoming = read + (rows - 1) * source_row + count * axis.stride
        column += count


@native
def write_items(job: Job, nest: Nest, shift: int, first: int, stop: int) -> None:
    """Write items `first` to `stop`, each `shift` bytes from its place in the target."""
    length = nest.axes[0].length
    row, column = divide(first, length) if first else (0, 0)
    nest.paths |= Path.RUNS.value
    while first < stop:
        band = locate(nest, 1, nest.rank, row)
        rows, end = 1, min(length, column + stop - first)
        if end - column == length:
            rows = min(band.cells, nest.band_rows)
            if rows * length > stop - first:
                rows = divide(stop - first, length)[0]
        for turn in range(2):
            _write_runs(job, nest, band, shift, rows, column, end, turn)
        first, row, column = first + rows * (end - column), row + rows, 0
