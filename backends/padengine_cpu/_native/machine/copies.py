"""Copies of any length and stride. None reads or writes a byte outside its items."""

from functools import cache
from typing import Any

from padengine_cpu._native.layouts import Grid, grid_from
from padengine_cpu._native.machine import host
from padengine_cpu._native.machine.jit import compile_once, inlined, native, switch
from padengine_cpu._native.machine.ops import move, prefetch, prefetch_for_writing
from padengine_cpu._native.machine.vectors import LINE, reverse, spread, transpose
from padengine_cpu._records import CACHE_LINE, Address, Job

_FEWEST_COLUMNS = 8
_TRANSPOSED_COLUMNS = 16
_NARROW_SQUARE = 16  # the bytes in a row of a square whose items are under 4 bytes wide
_ROWS_AHEAD, _ITEMS_AHEAD = 4, 64
# A repeated item is copied from this many bytes of its own repeats, which stay in the cache.
_LONGEST_PATTERN = 4096


@inlined
def is_transposed(source: Grid, rows: int) -> bool:
    """Whether to read `source` a few columns at a time, so that its lines stay in the cache."""
    return rows > 1 and abs(source.column) > max(abs(source.row), CACHE_LINE - 1)


@inlined
def distance_ahead(job: Job, stride: int, width: int) -> int:
    """How far ahead to prefetch, in rows of `width` bytes that lie `stride` apart."""
    ahead = job.limits.copy_ahead
    return ahead if 0 <= stride <= 2 * width or 2 * width >= ahead else _ROWS_AHEAD * stride


@inlined
def copy_long(
    target: Address, source: Address, nbytes: int, write_ahead: int, read_ahead: int
) -> None:
    """Copy a `LINE` or more, with aligned stores in ascending order.

    Wider stores would straddle cache lines, and LLVM may swap the halves of one. The number of
    turns does not depend on the alignment, which changes from row to row and would mispredict.
    """
    move(target, source, LINE)
    done = LINE - (target & LINE - 1)
    stop = done + (nbytes - LINE & -CACHE_LINE)
    while done < stop:
        prefetch_for_writing(target + done + write_ahead)
        prefetch(source + done + read_ahead)
        move(target + done, source + done, LINE)
        move(target + done + LINE, source + done + LINE, LINE)
        done += CACHE_LINE
    if nbytes - LINE & LINE:
        move(target + done, source + done, LINE)
        done += LINE
    done = min(done, nbytes - LINE)
    move(target + done, source + done, LINE)
    move(target + nbytes - LINE, source + nbytes - LINE, LINE)


@cache
def _short_items(size: int, is_exact: bool) -> Any:
    """A loop for items of exactly `size` bytes, or else of up to twice that."""

    @inlined
    def copy_item(target: Address, source: Address, width: int) -> None:
        move(target, source, size)
        if not is_exact:
            move(target + width - size, source + width - size, size)

    def loop(width: int, target: Grid, source: Grid, rows: int, columns: int) -> None:
        across, along = target.column, source.column
        # Prefetching unmapped memory is slow, so a short row of distant items looks less far ahead.
        is_reached = abs(along) <= CACHE_LINE or columns > 2 * _ITEMS_AHEAD
        ahead = _ITEMS_AHEAD * along if is_reached else CACHE_LINE
        for row in range(rows):
            write, read = target.address + row * target.row, source.address + row * source.row
            for _ in range(columns >> 2):
                prefetch(read + ahead)
                copy_item(write, read, width)
                copy_item(write + across, read + along, width)
                copy_item(write + 2 * across, read + 2 * along, width)
                copy_item(write + 3 * across, read + 3 * along, width)
                write, read = write + 4 * across, read + 4 * along
            for _ in range(columns & 3):
                copy_item(write, read, width)
                write, read = write + across, read + along

    return compile_once(loop)


_SIZES = (1, 2, 4, 8, 16)  # of the items that have loops of their own
_UP_TO = {n: _short_items(1 << (n - 1).bit_length() - 1, False) for n in range(3, CACHE_LINE + 1)}
_copy_short_items = switch(_UP_TO | {size: _short_items(size, True) for size in _SIZES})


@native
def _copy_items(job: Job, target: Grid, source: Grid, rows: int, columns: int, width: int) -> None:
    if _copy_short_items(width, target, source, rows, columns) or width <= 0:
        return
    write_ahead = distance_ahead(job, target.column, width)
    read_ahead = distance_ahead(job, source.column, width)
    for row in range(rows):
        write, read = target.address + row * target.row, source.address + row * source.row
        for _ in range(columns):
            if width >= job.shortest_memcpy:
                host.memcpy(write, read, width)
            else:
                copy_long(write, read, width, write_ahead, read_ahead)
            write, read = write + target.column, read + source.column


@inlined
def copy(job: Job, target: Address, source: Address, nbytes: int) -> None:
    """Copy between ranges that do not overlap."""
    _copy_items(job, Grid(target, 0, 0), Grid(source, 0, 0), 1, 1, nbytes)


def _lines(width: int) -> Any:
    """A loop that repeats or reverses items of `width` bytes, in rows of `LINE` bytes or more."""

    def loop(_: int, target: Grid, source: Grid, rows: int, count: int, ahead: int) -> None:
        last = count * width - LINE  # A row's last store overlaps the one before it.
        for row in range(rows):
            write, read = target.address + row * target.row, source.address + row * source.row
            done = -write & LINE - 1 & -width  # From here the stores are aligned, if the items are.
            if source.column:
                read += width - LINE
                reverse(write, read, width)
                while done < last:
                    prefetch_for_writing(write + done + ahead)
                    reverse(write + done, read - done, width)
                    done += LINE
                reverse(write + last, read - last, width)
            else:
                spread(write, read, width)
                while done + LINE < last:
                    prefetch_for_writing(write + done + ahead)
                    spread(write + done, read, width)
                    spread(write + done + LINE, read, width)
                    done += 2 * LINE
                spread(write + min(done, last), read, width)
                spread(write + last, read, width)

    return compile_once(loop)


def _squares(width: int) -> Any:
    """A loop that transposes items of `width` bytes, given enough of them to fill a square."""
    side = (_NARROW_SQUARE if width < 4 else LINE) // width

    def loop(_: int, target: Grid, source: Grid, rows: int, columns: int) -> None:
        for first_column in range(0, columns, side):
            column = min(first_column, columns - side)  # The last two squares may overlap.
            write, read = target.address + column * width, source.address + column * source.column
            for first_row in range(0, rows, side):
                row = min(first_row, rows - side)
                into = write + row * target.row
                transpose(into, target.row, read + row * width, source.column, side, width)

    return compile_once(loop)


_copy_lines = switch({size: _lines(size) for size in _SIZES})
_copy_squares = switch({size: _squares(size) for size in _SIZES[:-1]})


@inlined
def _repeat(job: Job, target: Grid, source: Grid, rows: int, count: int, width: int) -> None:
    """Repeat an item of any width, by copying what has been written."""
    first, done, pattern = Grid(target.address, 0, target.row), width, width
    _copy_items(job, first, Grid(source.address, 0, source.row), 1, rows, width)
    while done < count * width:
        pattern = done if done <= _LONGEST_PATTERN else pattern
        nbytes = min(pattern, count * width - done)
        _copy_items(job, Grid(target.address + done, 0, target.row), first, 1, rows, nbytes)
        done += nbytes


@native
def copy_grid(job: Job, target: Grid, source: Grid, rows: int, columns: int, width: int) -> None:
    """Copy `rows` by `columns` items of `width` bytes. A source stride of 0 repeats an item."""
    for _ in range(2):
        if columns == 1 or (source.column == width and target.column == width):
            width, columns, rows = width * columns, rows, 1  # Each row is one item.
            target = Grid(target.address, 0, target.row)
            source = Grid(source.address, 0, source.row)
    is_line, ahead = target.column == width and columns * width >= LINE, job.limits.copy_ahead
    if is_line and (source.column == 0 or source.column == -width):
        if _copy_lines(width, target, source, rows, columns, ahead):
            return None
        if source.column == 0 and width < CACHE_LINE and columns >= 2 * _FEWEST_COLUMNS:
            return _repeat(job, target, source, rows, columns, width)
    fills_a_square = min(rows, columns) * width >= (_NARROW_SQUARE if width < 4 else LINE)
    is_square = source.row == width == target.column and fills_a_square
    if is_square and _copy_squares(width, target, source, rows, columns):
        return None
    if columns < min(rows, _FEWEST_COLUMNS):  # The longer loop goes inside.
        target = Grid(target.address, target.column, target.row)
        source = Grid(source.address, source.column, source.row)
        return _copy_items(job, target, source, columns, rows, width)
    step, done = _TRANSPOSED_COLUMNS if is_transposed(source, rows) else columns, 0
    while done < columns:
        write, read = grid_from(target, 0, done), grid_from(source, 0, done)
        _copy_items(job, write, read, rows, min(step, columns - done), width)
        done += step
    return None
