"""The pad kernel. Each output row is a few runs: copied, reversed, repeated or filled."""

from padengine_cpu import _layout as at
from padengine_cpu._bytes import copy, copy_cells, data_of, word
from padengine_cpu._fold import axis_at, fold, period
from padengine_cpu._machine import inlined
from padengine_cpu._tiles import write_tiles

# An axis that repeats sooner than this is copied from the output, rather than run by run.
_SHORT_PERIOD = 64


@inlined
def _locate(table: int, row: int) -> tuple[bool, int, int]:
    """Whether an output row reads the source, and its offsets into the source and the fill."""
    is_read, source, fill = True, word(table, at.OFFSET), 0
    for index in range(word(table, at.RANK) - 2, -1, -1):
        axis = axis_at(table, index)
        coordinate = row
        if index:
            row, coordinate = divmod(row, word(axis, at.LENGTH))
        position = coordinate + word(axis, at.START)
        read = fold(position, word(axis, at.SIZE), word(table, at.MODE))[0]
        is_read &= read >= 0
        source += read * word(axis, at.STRIDE)
        fill += coordinate * word(axis, at.FILL_STRIDE)
    return is_read, source, fill


@inlined
def _fill(table: int, target: int, fill: int, step: int, count: int) -> None:
    width, cycle = word(table, at.WIDTH), word(table, at.PERIOD)
    if count == 1 and width == cycle:
        copy(target, fill, width)
        return
    repeats = 1 if width == cycle else width // cycle
    if step == 0:
        count, repeats = 1, repeats * count
    for index in range(count):
        copy_cells(target + index * width, fill + index * step, 0, repeats, cycle)


@inlined
def pad_cells(
    lane: object, table: int, x: int, _: int, target: int, target_end: int, first: int, stop: int
) -> int:
    """Write output cells `first` to `stop` at `target`. Returns where reading will go on."""
    axis = axis_at(table, word(table, at.RANK) - 1)
    size, length, start = word(axis, at.SIZE), word(axis, at.LENGTH), word(axis, at.START)
    stride, fill_stride = word(axis, at.STRIDE), word(axis, at.FILL_STRIDE)
    width, mode, recipe = word(table, at.WIDTH), word(table, at.MODE), word(table, at.RECIPE)
    recipe, cycle = data_of(recipe) if recipe else 0, period(size, mode)
    repeats_soon = mode != at.CONSTANT and mode != at.EDGE and 1 < cycle < _SHORT_PERIOD
    row, column = divmod(first, length)
    upcoming = x
    while first < stop:
        is_read, offset, fill = _locate(table, row)
        row_first, row_stop = column, min(length, column + stop - first)
        while column < row_stop:
            index, direction, count = fold(start + column, size, mode)
            count = min(count, row_stop - column) if is_read else row_stop - column
            source = x + offset + index * stride
            if index < 0 or not is_read:
                pattern = data_of(word(table, at.PATTERN)) + fill + column * fill_stride
                _fill(table, target, pattern, fill_stride, count)
            elif repeats_soon and column - row_first >= cycle and row_stop - column >= 2 * cycle:
                periods = (row_stop - column) // cycle
                copy_cells(target, target - cycle * width, 0, periods, cycle * width)
                count = periods * cycle
            elif recipe:
                source_end = x + word(table, at.SOURCE_END)
                tiles = count if direction else 1
                write_tiles(
                    recipe, width, target, target_end, source, source_end, stride, direction, tiles
                )
                if count > tiles:
                    copy_cells(target + width, target, 0, count - 1, width)
            elif count == 1 or stride * direction == width:
                copy(target, source, count * width)
            else:
                copy_cells(target, source, stride * direction, count, width)
            if is_read and direction == 1:
                upcoming = source + count * stride
            target += count * width
            column += count
        first += row_stop - row_first
        row, column = row + 1, 0
    return upcoming
