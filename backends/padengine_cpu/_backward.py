"""The gradient kernel. Each cell of dx sums the cells of dy that read it, in memory order."""

from typing import Any

import numpy as np

from padengine_cpu import _layout as at
from padengine_cpu._bytes import copy, data_of, word
from padengine_cpu._fold import axis_at, fold, is_quiet, readers
from padengine_cpu._lanes import lane_bytes, read, write, write_sum, zero
from padengine_cpu._machine import inlined, load, native, stack_memory

SUM_LANES = 1024


@inlined
def _pass_on(lane: Any, target: int, source: int, count: int) -> None:
    for index in range(count):
        write(lane, target, index, zero(lane) + read(lane, source, index))


@inlined
def _reader_row(table: int, rank: int, row: int, term: int) -> tuple[int, int]:
    """How many blocks of dy read block `row` of the first `rank` axes, and where one of them is."""
    total, offset = 1, 0
    for index in range(rank - 1, -1, -1):
        axis = axis_at(table, index)
        coordinate = row
        if index:
            row, coordinate = divmod(row, word(axis, at.SIZE))
        if is_quiet(axis, coordinate):
            offset += (coordinate - word(axis, at.START)) * word(axis, at.STRIDE)
            continue
        count, first, second, step = readers(axis, coordinate, word(table, at.MODE))
        if count == 0:
            return 0, 0
        term, digit = divmod(term, count)
        total *= count
        offset += ((second if digit & 1 else first) + (digit >> 1) * step) * word(axis, at.STRIDE)
    return total, offset


@inlined
def _add_row(lane: Any, table: int, sums: int, row: int, low: int, high: int) -> None:
    """Add each run of one row of dy to the sums of source items `low` to `high`."""
    axis = axis_at(table, word(table, at.RANK) - 1)
    size, length, start = word(axis, at.SIZE), word(axis, at.LENGTH), word(axis, at.START)
    lanes, wide, column = word(table, at.ITEM_LANES), zero(lane), 0
    while column < length:
        index, direction, count = fold(start + column, size, word(table, at.MODE))
        count = min(count, length - column)
        if direction == 0:
            skip, stop = 0, count if low <= index < high else 0
        elif direction == 1:
            skip, stop = max(low - index, 0), min(high - index, count)
        else:
            skip, stop = max(index - high + 1, 0), min(index - low + 1, count)
        terms = row + (column + skip) * lanes * lane_bytes(lane)
        first = sums + (index + skip * direction - low) * lanes * lane_bytes(wide)
        if direction == 1:
            for k in range((stop - skip) * lanes):
                write_sum(lane, first, k, read(wide, first, k) + read(lane, terms, k))
        elif direction == 0 and lanes == 1 and stop:
            total = read(wide, first, 0)
            for k in range(stop):
                total += read(lane, terms, k)
            write_sum(lane, first, 0, total)
        elif direction == -1 and lanes == 1:
            for k in range(stop - skip):
                write_sum(lane, first, -k, read(wide, first, -k) + read(lane, terms, k))
        else:
            for item in range(stop - skip):
                for k in range(lanes):
                    place = item * direction * lanes + k
                    term = read(lane, terms, item * lanes + k)
                    write_sum(lane, first, place, read(wide, first, place) + term)
        column += count


@native
def _sum_items(lane: Any, table: int, dy: int, target: int, first: int, stop: int) -> int:
    """The run path: any range of items, of any pad. It wins on long rows and wide borders."""
    rank, lanes = word(table, at.RANK), word(table, at.ITEM_LANES)
    axis = axis_at(table, rank - 1)
    size, width = word(axis, at.SIZE), lanes * lane_bytes(lane)
    sums, upcoming = stack_memory(8192), dy
    row, column = divmod(first, size)
    while first < stop:
        total, offset = _reader_row(table, rank - 1, row, 0)
        row_stop = min(size, column + stop - first)
        first += row_stop - column
        while column < row_stop:
            if total == 1 and is_quiet(axis, column):
                end = min(row_stop, word(axis, at.QUIET_HIGH))
                source = dy + offset + (column - word(axis, at.START)) * width
                _pass_on(lane, target, source, (end - column) * lanes)
                upcoming = source + (end - column) * width
            else:
                end = min(row_stop, column + SUM_LANES // lanes)
                if total == 1 and column < word(axis, at.QUIET_LOW):
                    end = min(end, word(axis, at.QUIET_LOW))
                for k in range((end - column) * lanes):
                    write_sum(lane, sums, k, zero(lane))
                for term in range(total):
                    place = _reader_row(table, rank - 1, row, term)[1] if term else offset
                    _add_row(lane, table, sums, dy + place, column, end)
                for k in range((end - column) * lanes):
                    write(lane, target, k, read(zero(lane), sums, k))
            target += (end - column) * width
            column = end
        row, column = row + 1, 0
    return upcoming


@inlined
def _entry(address: int, index: int) -> int:
    value: int = load(np.int32, address, index)
    return value


@inlined
def _sum_block(lane: Any, recipe: int, sums: int, source: int) -> None:
    """The list path: the unrounded sums of one small block. It wins on short rows.

    After four counts come spans (target, source, lanes), single terms (target, source), pairs
    (target, source, source) and the rest (target, how many, sources).
    """
    entry, width, wide = recipe + 16, lane_bytes(lane), lane_bytes(zero(lane))
    for _ in range(_entry(recipe, 0)):
        target, terms = sums + _entry(entry, 0) * wide, source + _entry(entry, 1) * width
        if width == wide:
            copy(target, terms, _entry(entry, 2) * width)
        else:
            for k in range(_entry(entry, 2)):
                write_sum(lane, target, k, read(lane, terms, k))
        entry += 12
    for _ in range(_entry(recipe, 1)):
        write_sum(lane, sums, _entry(entry, 0), read(lane, source, _entry(entry, 1)))
        entry += 8
    for _ in range(_entry(recipe, 2)):
        total = read(lane, source, _entry(entry, 1)) + read(lane, source, _entry(entry, 2))
        write_sum(lane, sums, _entry(entry, 0), total)
        entry += 12
    for _ in range(_entry(recipe, 3)):
        total, place, end = zero(lane), _entry(entry, 0), entry + 8 + 4 * _entry(entry, 1)
        entry += 8
        while entry < end:
            total += read(lane, source, _entry(entry, 0))
            entry += 4
        write_sum(lane, sums, place, total)


@inlined
def gradient_cells(
    lane: Any, table: int, dy: int, _: int, target: int, target_end: int, first: int, stop: int
) -> int:
    """Write cells `first` to `stop` of dx at `target`. Returns where reading will go on."""
    recipe, width = word(table, at.RECIPE), word(table, at.WIDTH)
    if not recipe:
        return _sum_items(lane, table, dy, target, first, stop)
    rank, lanes = word(table, at.OUTER_RANK), width // lane_bytes(lane)
    axis = axis_at(table, rank - 1)
    stride, items = word(axis, at.STRIDE), lanes // word(table, at.ITEM_LANES)
    sums, most, upcoming = stack_memory(32768), max(SUM_LANES // lanes, 1), dy
    while first < stop:
        total, offset = _reader_row(table, rank, first, 0)
        column, count = first % word(axis, at.SIZE), 1
        if total == 1:
            if is_quiet(axis, column):
                count = min(most, stop - first, word(axis, at.QUIET_HIGH) - column)
            for block in range(count):
                place = sums + block * lanes * lane_bytes(zero(lane))
                _sum_block(lane, data_of(recipe), place, dy + offset + block * stride)
            # Adding the +0 last gives the same bits as starting from it.
            for k in range(count * lanes):
                write(lane, target, k, zero(lane) + read(zero(lane), sums, k))
            upcoming = dy + offset + count * stride
        else:
            _sum_items(lane, table, dy, target, first * items, (first + 1) * items)
        first, target = first + count, target + count * width
    return upcoming
