"""The gradient's run path, which can sum any pad.

The nest describes the forward pad, so dx is its source and dy its target. Each cell of dx is the
sum, in memory order, of its readers: the cells of dy that the pad copied from it.
"""

from padengine_cpu._native.fold import fold, has_sole_reader, next_reader
from padengine_cpu._native.gradient import floats
from padengine_cpu._native.layouts import Nest
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.objects import Array, Tuple
from padengine_cpu._native.machine.ops import divide, unpack
from padengine_cpu._records import Address, Job, Path

NO_READER = -1


@native
def first_readers(nest: Nest, level: int, number: int) -> int:
    """Return the offset in dy of the first row that adds to a subarray of dx, or `NO_READER`.

    A subarray is all of the axes below `level`. The axes from there up note subarray `number`'s
    `index` and its first `reader`.
    """
    offset = 0
    for outer in range(level, nest.rank):
        axis = nest.axes[outer]
        axis.index = number
        if outer < nest.rank - 1:
            number, axis.index = divide(number, axis.size)
        axis.reader = next_reader(axis, axis.index, 0)
        if axis.reader >= axis.length:
            return NO_READER
        offset += axis.reader * axis.target_stride
    return offset


@inlined
def _next_readers(nest: Nest, offset: int) -> int:
    """Return the offset in dy of the next row that adds to the same row of dx as `offset` does."""
    for level in range(1, nest.rank):
        axis = nest.axes[level]
        reader = next_reader(axis, axis.index, axis.reader + 1)
        is_spent = reader >= axis.length
        reader = next_reader(axis, axis.index, 0) if is_spent else reader
        offset += (reader - axis.reader) * axis.target_stride
        axis.reader = reader
        if not is_spent:
            return offset
    return NO_READER


@inlined
def is_read_once(nest: Nest, level: int) -> bool:
    """Whether no border reads the subarray that `first_readers` was last given."""
    for outer in range(level, nest.rank):
        axis = nest.axes[outer]
        if not has_sole_reader(axis, axis.index):
            return False
    return True


@inlined
def _add_row(lane: int, nest: Nest, sums: Address, row: Address, low: int, high: int) -> None:
    """Add each run of one row of dy to the sums of source items `low` to `high`."""
    axis, lanes, column = nest.axes[0], divide(nest.item, floats.stored_bytes(lane))[0], 0
    while column < axis.length:
        run = fold(axis, column)
        count = min(run.cells, axis.length - column)
        if run.direction == 0:
            skip, stop = 0, count if low <= run.first < high else 0
        elif run.direction == 1:
            skip, stop = max(low - run.first, 0), min(high - run.first, count)
        else:
            skip, stop = max(run.first - high + 1, 0), min(run.first - low + 1, count)
        if skip < stop:
            first = sums + (run.first + skip * run.direction - low) * lanes * floats.sum_bytes(lane)
            terms = row + (column + skip) * nest.item
            floats.add_run(lane, first, terms, run.direction, stop - skip, lanes)
        column += count


@native
def sum_items(job: Job, nest: Nest, shift: int, first: int, stop: int) -> None:
    """Write items `first` to `stop` of dx, each `shift` bytes from its place."""
    axis, lane, sums = nest.axes[0], job.lane_type, nest + job.sums_at
    lanes = divide(nest.item, floats.stored_bytes(lane))[0]
    most = divide(floats.SUM_LANES, lanes)[0]
    row, column = divide(first, axis.size)
    nest.paths |= Path.RUNS.value
    while first < stop:
        row_stop = min(axis.size, column + stop - first)
        first_offset = first_readers(nest, 1, row)
        is_lone = first_offset != NO_READER and is_read_once(nest, 1)
        while column < row_stop:
            target = nest.source + shift + first * nest.item
            if is_lone and has_sole_reader(axis, column):
                end = min(row_stop, axis.sole_high)
                terms = nest.target + first_offset + (column - axis.start) * nest.item
                floats.pass_on(lane, target, terms, (end - column) * lanes)
                nest.upcoming = terms + (end - column) * nest.item
            else:
                end = min(row_stop, column + most)
                if is_lone and column < axis.sole_low:
                    end = min(end, axis.sole_low)
                floats.clear(lane, sums, (end - column) * lanes)
                offset = first_offset
                while offset != NO_READER:  # The last step leaves each `reader` as it began.
                    _add_row(lane, nest, sums, nest.target + offset, column, end)
                    offset = NO_READER if is_lone else _next_readers(nest, offset)
                floats.finish(lane, target, sums, (end - column) * lanes)
            first, column = first + end - column, end
        row, column = row + 1, 0


@native
def add_bytes(job: Job, nest: Nest, shift: int, first: int, stop: int) -> None:
    """The kernel `Add`: sum bytes `first` to `stop` of two dense gradients."""
    lane, sums = job.lane_type, nest + job.sums_at
    a, b = unpack(Tuple(job.operands).items, 2)
    while first < stop:
        count = min((stop - first) // floats.stored_bytes(lane), floats.SUM_LANES)
        floats.clear(lane, sums, count)
        floats.add_run(lane, sums, Array(a).data + first, 1, count, 1)
        floats.add_run(lane, sums, Array(b).data + first, 1, count, 1)
        floats.finish(lane, job.target + shift + first, sums, count)
        first += count * floats.stored_bytes(lane)
    nest.upcoming = Array(a).data + stop
