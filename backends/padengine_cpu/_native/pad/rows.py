"""The row path, for rows that are one long copy between narrow borders.

Each row is written once, from front to back. Its borders are a few steps. A step stores a whole
vector, so it may spill past the border, into bytes that are written next.
"""

from padengine_cpu._native.layouts import Grid, Nest, Step
from padengine_cpu._native.machine.copies import copy, copy_long, distance_ahead
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.ops import divide
from padengine_cpu._native.machine.vectors import VECTOR
from padengine_cpu._native.nest import locate
from padengine_cpu._native.pad.runs import fill_items, write_items
from padengine_cpu._native.pad.steps import held, map_items, take, write_steps
from padengine_cpu._records import Address, Job, Path

SHORTEST_MIDDLE, WIDEST_BORDER = 64, 256  # in bytes: what `copy_long` and the workspace can take


@inlined
def _middle(nest: Nest) -> tuple[int, int]:
    """The first column that lies in neither border, and the first after those."""
    columns = nest.axes[0]
    return max(-columns.start, 0), min(columns.size - columns.start, columns.length)


@inlined
def _suits_rows(job: Job, nest: Nest) -> bool:
    columns, limits, item = nest.axes[0], job.limits, nest.item
    low, high = _middle(nest)
    middle, head, tail = (high - low) * item, low * item, (columns.length - high) * item
    longest = limits.longest_copied_row
    if job.is_streamed:
        longest = min(longest, limits.shortest_direct_run - 1)
    if columns.stride != item or columns.target_stride != item or max(head, tail) > WIDEST_BORDER:
        return False
    if not max(limits.shortest_copied_row, SHORTEST_MIDDLE) <= middle <= longest:
        return False
    for level in range(1, nest.rank):
        if nest.axes[level].fill_stride or not nest.axes[level].size:
            return False
    return nest.units >= limits.fewest_copied_rows * columns.length


@native
def choose_rows(job: Job, nest: Nest) -> bool:
    """If this path is quicker, make the steps of the borders and make rows the nest's units."""
    if not _suits_rows(job, nest):
        return False
    columns, item, steps = nest.axes[0], nest.item, Step(nest + job.steps_at)
    (low, high), most, last = _middle(nest), job.most_steps // 2, columns.size * item - VECTOR
    map_items(job, nest, 1, 0, low, 1)
    tail_steps = write_steps(job, nest, steps, most, low * item, last)
    if not tail_steps:
        return False
    map_items(job, nest, 1, high, columns.length, 1)
    end = write_steps(job, nest, tail_steps, most, (columns.length - high) * item, last)
    if not end:
        return False
    nest.steps, nest.tail_steps, nest.steps_end, nest.level = steps, tail_steps, end, 1
    nest.units, nest.unit_items = divide(nest.units, columns.length)[0], columns.length
    return True


@inlined
def _write_border(target: Address, source: Address, step: Step, end: Step) -> None:
    while step < end:
        take(held(step), target, source)
        step = step[1]


@native
def _copy_rows(job: Job, nest: Nest, target: Grid, source: Grid, count: int, spilled: int) -> None:
    """Write `count` rows. Only the first `spilled` may overwrite the bytes after their ends."""
    (low, high), item, spare = _middle(nest), nest.item, nest + job.spare_at
    head, middle, tail = low * item, (high - low) * item, (nest.unit_items - high) * item
    skip = (nest.axes[0].start + low) * item
    steps, tail_steps, end = nest.steps, nest.tail_steps, nest.steps_end
    write_ahead = distance_ahead(job, target.row, middle)
    read_ahead = distance_ahead(job, source.row, middle)
    write, read = target.address, source.address
    for _ in range(spilled):
        _write_border(write, read, steps, tail_steps)
        copy_long(write + head, read + skip, middle, write_ahead, read_ahead)
        _write_border(write + head + middle, read, tail_steps, end)
        write, read = write + target.row, read + source.row
    for _ in range(count - spilled):
        _write_border(write, read, steps, tail_steps)
        copy_long(write + head, read + skip, middle, write_ahead, read_ahead)
        _write_border(spare, read, tail_steps, end)
        copy(job, write + head + middle, spare, tail)
        write, read = write + target.row, read + source.row
    nest.upcoming = read


@native
def write_rows(job: Job, nest: Nest, shift: int, first: int, stop: int) -> None:
    """Write rows `first` to `stop`, each `shift` bytes from its place in the target."""
    rows, items = nest.axes[1], nest.unit_items
    while first < stop:
        band = locate(nest, 1, nest.rank, first)
        count = min(band.cells, stop - first)
        target = Grid(nest.target + shift + band.target, rows.target_stride, nest.item)
        if band.filler < 0:
            source = Grid(nest.source + band.source, band.direction * rows.stride, nest.item)
            spilled = count - 1 if nest.dense_levels > 1 else 0
            is_followed = nest.dense_levels == nest.rank and first + count < stop
            if is_followed or nest.tail_steps == nest.steps_end:
                spilled = count
            _copy_rows(job, nest, target, source, count, spilled)
            nest.paths |= Path.ROWS.value
        elif job.border.has_side_fills or nest.axes[0].fill_stride:
            write_items(job, nest, shift, first * items, (first + count) * items)
        else:
            fill_items(job, nest, target, Grid(band.fill, 0, 0), count, items)
        first += count
