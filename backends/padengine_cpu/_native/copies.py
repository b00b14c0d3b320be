"""Copies of any length and stride. None reads or writes a byte outside its items."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from padengine_cpu._native.host import memcpy
from padengine_cpu._native.machine import CACHE_LINE, inlined, load, move, native
from padengine_cpu._native.vectors import LINE, VECTOR, reverse, spread
from padengine_cpu._records import Address

_WIDE = max(VECTOR, 32)
_FOUR_WIDE = 4 * _WIDE
_FEWEST_COLUMNS = 8
_SHORTEST_MEMCPY = 32768  # The C library knows which CPUs can write a line without reading it.
_TRANSPOSED_COLUMNS = 16


class Grid(NamedTuple):
    """Where items lie: the first, and the bytes from one row and one column to the next."""

    address: Address
    row: int
    column: int


@inlined
def _copy_long(target: Address, source: Address, nbytes: int) -> None:
    """An aligned store never straddles two cache lines, so only the first and last are not.

    The loops do not depend on the alignment, which changes from row to row and would mispredict.
    """
    if nbytes >= _SHORTEST_MEMCPY:
        memcpy(target, source, nbytes)
        return
    move(target, source, _WIDE)
    done = _WIDE - (target & _WIDE - 1)
    stop = done + (nbytes - _WIDE & -_WIDE)
    while done + _FOUR_WIDE <= stop:
        move(target + done, source + done, _FOUR_WIDE)
        done += _FOUR_WIDE
    while done < stop:
        move(target + done, source + done, _WIDE)
        done += _WIDE
    done = min(done, nbytes - _WIDE)
    move(target + done, source + done, _WIDE)
    move(target + nbytes - _WIDE, source + nbytes - _WIDE, _WIDE)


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
_long_items = _each_item(_copy_long)


@native
def _copy_items(target: Grid, source: Grid, rows: int, columns: int, width: int) -> None:
    if width > 64:
        _long_items(target, source, rows, columns, width)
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
def copy(target: Address, source: Address, nbytes: int) -> None:
    """Copy between ranges that do not overlap."""
    _copy_items(Grid(target, 0, 0), Grid(source, 0, 0), 1, 1, nbytes)


@inlined
def _typed_lines(kind: type, width: int, target: Grid, source: Grid, rows: int, count: int) -> None:
    """Repeat or reverse a line's worth of items at least."""
    step = LINE // width
    for row in range(rows):
        write, read = target.address + row * target.row, source.address + row * source.row
        value, done = load(kind, read, 0), 0
        while done < count:
            first = min(done, count - step)  # The last step ends flush.
            if source.column:
                reverse(kind, write + first * width, read - (first + step - 1) * width)
            else:
                spread(write + first * width, value)
            done += step


@inlined
def _doubled_lines(target: Grid, source: Grid, rows: int, count: int, width: int) -> None:
    """Repeat an item of any width, by copying what has been written."""
    first, done = Grid(target.address, 0, target.row), width
    _copy_items(first, Grid(source.address, 0, source.row), 1, rows, width)
    while done < count * width:
        nbytes = min(done, count * width - done)
        _copy_items(Grid(target.address + done, 0, target.row), first, 1, rows, nbytes)
        done += nbytes


@native
def copy_grid(target: Grid, source: Grid, rows: int, columns: int, width: int) -> None:
    """Copy `rows` by `columns` items of `width` bytes. A source stride of 0 repeats an item."""
    for _ in range(2):
        if columns == 1 or (source.column == width and target.column == width):
            width, columns, rows = width * columns, rows, 1  # Each row is one item.
            target = Grid(target.address, 0, target.row)
            source = Grid(source.address, 0, source.row)
    is_line = target.column == width and columns * width >= LINE
    if is_line and (source.column == 0 or source.column == -width):
        if width == 4:
            return _typed_lines(np.uint32, 4, target, source, rows, columns)
        if width == 1:
            return _typed_lines(np.uint8, 1, target, source, rows, columns)
        if width == 8:
            return _typed_lines(np.uint64, 8, target, source, rows, columns)
        if width == 2:
            return _typed_lines(np.uint16, 2, target, source, rows, columns)
        if source.column == 0 and width < CACHE_LINE and columns >= 2 * _FEWEST_COLUMNS:
            return _doubled_lines(target, source, rows, columns, width)
    if columns < min(rows, _FEWEST_COLUMNS):  # The longer loop goes inside.
        target = Grid(target.address, target.column, target.row)
        source = Grid(source.address, source.column, source.row)
        return _copy_items(target, source, columns, rows, width)
    # A transposed source is read a few columns at a time, so that its lines stay in the cache.
    is_transposed = rows > 1 and abs(source.column) > max(abs(source.row), CACHE_LINE - 1)
    step, done = _TRANSPOSED_COLUMNS if is_transposed else columns, 0
    while done < columns:
        write = Grid(target.address + done * target.column, target.row, target.column)
        read = Grid(source.address + done * source.column, source.row, source.column)
        _copy_items(write, read, rows, min(step, columns - done), width)
        done += step
    return None
