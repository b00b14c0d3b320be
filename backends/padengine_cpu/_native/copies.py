"""Copies of any length and stride. None reads or writes a byte outside its items."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from padengine_cpu._native.host import memcpy
from padengine_cpu._native.machine import (
    CACHE_LINE,
    inlined,
    load,
    move,
    native,
    prefetch,
    prefetch_for_writing,
)
from padengine_cpu._native.vectors import LINE, reverse, spread
from padengine_cpu._records import Address
from padengine_cpu._tuning import Thresholds

_FEWEST_COLUMNS = 8
_TRANSPOSED_COLUMNS = 16
_ROWS_AHEAD = 4


class Grid(NamedTuple):
    """Where items lie: the first, and the bytes from one row and one column to the next."""

    address: Address
    row: int
    column: int


@inlined
def distance_ahead(limits: Thresholds, stride: int, width: int) -> int:
    """How far ahead to prefetch, in rows of `width` bytes that lie `stride` apart."""
    is_in_order = 0 <= stride <= 2 * width or 2 * width >= limits.copy_ahead
    return limits.copy_ahead if is_in_order else _ROWS_AHEAD * stride


@inlined
def copy_long(
    target: Address, source: Address, nbytes: int, write_ahead: int, read_ahead: int
) -> None:
    """Copy a cache line's worth or more, with aligned stores in ascending order.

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


@native
def _long_items(
    limits: Thresholds, target: Grid, source: Grid, rows: int, columns: int, width: int
) -> None:
    write_ahead = distance_ahead(limits, target.column, width)
    read_ahead = distance_ahead(limits, source.column, width)
    for row in range(rows):
        write, read = target.address + row * target.row, source.address + row * source.row
        for _ in range(columns):
            if width >= limits.shortest_memcpy:
                memcpy(write, read, width)
            else:
                copy_long(write, read, width, write_ahead, read_ahead)
            write, read = write + target.column, read + source.column


def _exactly(size: int) -> Callable[[int, int, int], None]:
    def copy_item(target: Address, source: Address, _: int) -> None:
        move(target, source, size)

    return inlined(copy_item)


def _up_to_twice(size: int) -> Callable[[int, int, int], None]:
    def copy_item(target: Address, source: Address, nbytes: int) -> None:
        move(target, source, size)
        move(target + nbytes - size, source + nbytes - size, size)

    return inlined(copy_item)


def _each_item(copy_item: Callable[[int, int, int], None]) -> Callable[..., None]:
    def loop(target: Grid, source: Grid, rows: int, columns: int, width: int) -> None:
        for row in range(rows):
            write, read = target.address + row * target.row, source.address + row * source.row
            for _ in range(columns):
                copy_item(write, read, width)
                write, read = write + target.column, read + source.column

    return inlined(loop)


_items_1, _items_2, _items_4, _items_8 = (_each_item(_exactly(n)) for n in (1, 2, 4, 8))
_items_3, _items_to_8, _items_to_16, _items_to_32, _items_to_64 = (
    _each_item(_up_to_twice(n)) for n in (2, 4, 8, 16, 32)
)


@native
def _copy_items(
    limits: Thresholds, target: Grid, source: Grid, rows: int, columns: int, width: int
) -> None:
    if width > 64:
        _long_items(limits, target, source, rows, columns, width)
    elif width > 32:
        _items_to_64(target, source, rows, columns, width)
    elif width > 16:
        _items_to_32(target, source, rows, columns, width)
    elif width > 8:
        _items_to_16(target, source, rows, columns, width)
    elif width == 8:
        _items_8(target, source, rows, columns, width)
    elif width > 4:
        _items_to_8(target, source, rows, columns, width)
    elif width == 4:
        _items_4(target, source, rows, columns, width)
    elif width == 3:
        _items_3(target, source, rows, columns, width)
    elif width == 2:
        _items_2(target, source, rows, columns, width)
    elif width == 1:
        _items_1(target, source, rows, columns, width)


@inlined
def copy(limits: Thresholds, target: Address, source: Address, nbytes: int) -> None:
    """Copy between ranges that do not overlap."""
    _copy_items(limits, Grid(target, 0, 0), Grid(source, 0, 0), 1, 1, nbytes)


@inlined
def _typed_lines(
    kind: type, width: int, ahead: int, target: Grid, source: Grid, rows: int, count: int
) -> None:
    """Repeat or reverse a line's worth of items at least. The last store of a row ends flush."""
    last = count * width - LINE
    for row in range(rows):
        write, read = target.address + row * target.row, source.address + row * source.row
        done = -write & LINE - 1 & -width  # From here on the stores are aligned, if the items are.
        if source.column:
            read += width - LINE
            reverse(kind, write, read)
            while done < last:
                prefetch_for_writing(write + done + ahead)
                reverse(kind, write + done, read - done)
                done += LINE
            reverse(kind, write + last, read - last)
        else:
            value = load(kind, read, 0)
            spread(write, value)
            while done + LINE < last:
                prefetch_for_writing(write + done + ahead)
                spread(write + done, value)
                spread(write + done + LINE, value)
                done += 2 * LINE
            spread(write + min(done, last), value)
            spread(write + last, value)


@inlined
def _doubled_lines(
    limits: Thresholds, target: Grid, source: Grid, rows: int, count: int, width: int
) -> None:
    """Repeat an item of any width, by copying what has been written."""
    first, done = Grid(target.address, 0, target.row), width
    _copy_items(limits, first, Grid(source.address, 0, source.row), 1, rows, width)
    while done < count * width:
        nbytes = min(done, count * width - done)
        _copy_items(limits, Grid(target.address + done, 0, target.row), first, 1, rows, nbytes)
        done += nbytes


@native
def copy_grid(
    limits: Thresholds, target: Grid, source: Grid, rows: int, columns: int, width: int
) -> None:
    """Copy `rows` by `columns` items of `width` bytes. A source stride of 0 repeats an item."""
    for _ in range(2):
        if columns == 1 or (source.column == width and target.column == width):
            width, columns, rows = width * columns, rows, 1  # Each row is one item.
            target = Grid(target.address, 0, target.row)
            source = Grid(source.address, 0, source.row)
    is_line = target.column == width and columns * width >= LINE
    if is_line and (source.column == 0 or source.column == -width):
        if width == 4:
            return _typed_lines(np.uint32, 4, limits.copy_ahead, target, source, rows, columns)
        if width == 1:
            return _typed_lines(np.uint8, 1, limits.copy_ahead, target, source, rows, columns)
        if width == 8:
            return _typed_lines(np.uint64, 8, limits.copy_ahead, target, source, rows, columns)
        if width == 2:
            return _typed_lines(np.uint16, 2, limits.copy_ahead, target, source, rows, columns)
        if source.column == 0 and width < CACHE_LINE and columns >= 2 * _FEWEST_COLUMNS:
            return _doubled_lines(limits, target, source, rows, columns, width)
    if columns < min(rows, _FEWEST_COLUMNS):  # The longer loop goes inside.
        target = Grid(target.address, target.column, target.row)
        source = Grid(source.address, source.column, source.row)
        return _copy_items(limits, target, source, columns, rows, width)
    # A transposed source is read a few columns at a time, so that its lines stay in the cache.
    is_transposed = rows > 1 and abs(source.column) > max(abs(source.row), CACHE_LINE - 1)
    step, done = _TRANSPOSED_COLUMNS if is_transposed else columns, 0
    while done < columns:
        write = Grid(target.address + done * target.column, target.row, target.column)
        read = Grid(source.address + done * source.column, source.row, source.column)
        _copy_items(limits, write, read, rows, min(step, columns - done), width)
        done += step
    return None
