"""Copies of any length. None reads or writes a byte outside its ranges."""

import numpy as np

from padengine_cpu._machine import inlined, load, move, native, store

_OBJECT_HEADER = object.__basicsize__


@inlined
def word(address: int, index: int) -> int:
    """Element `index` of a table of int64."""
    value: int = load(np.int64, address, index)
    return value


@inlined
def data_of(array_id: int) -> int:
    """The address of an array's first element, from its `id`.

    This is NumPy's `PyArray_DATA`, part of its stable ABI. It serves every dtype, rank and flag
    with one compiled kernel, and costs nothing where `ctypes.data` takes a microsecond.
    """
    return word(array_id + _OBJECT_HEADER, 0)


@inlined
def copy(target: int, source: int, nbytes: int) -> None:
    """Copy between ranges that do not overlap. The last move of each size ends flush."""
    if nbytes >= 32:
        move(target, source, 32)
        done = 32 - (target & 31)  # An aligned store never straddles two cache lines.
        while done + 128 <= nbytes:
            move(target + done, source + done, 128)
            done += 128
        while done + 32 < nbytes:
            move(target + done, source + done, 32)
            done += 32
        move(target + nbytes - 32, source + nbytes - 32, 32)
    elif nbytes >= 16:
        move(target, source, 16)
        move(target + nbytes - 16, source + nbytes - 16, 16)
    elif nbytes >= 8:
        move(target, source, 8)
        move(target + nbytes - 8, source + nbytes - 8, 8)
    elif nbytes >= 4:
        move(target, source, 4)
        move(target + nbytes - 4, source + nbytes - 4, 4)
    elif nbytes >= 2:
        move(target, source, 2)
        move(target + nbytes - 2, source + nbytes - 2, 2)
    elif nbytes == 1:
        move(target, source, 1)


@inlined
def _copy_typed(kind: type, width: int, target: int, source: int, step: int, count: int) -> None:
    # LLVM vectorises the first two loops.
    if step == 0:
        value = load(kind, source, 0)
        for index in range(count):
            store(kind, target, index, value)
    elif step == -width:
        for index in range(count):
            store(kind, target, index, load(kind, source, -index))
    else:
        for index in range(count):
            store(kind, target, index, load(kind, source + index * step, 0))


@native
def copy_cells(target: int, source: int, step: int, count: int, width: int) -> None:
    """Write `count` cells of `width` bytes side by side, reading each `step` past the last."""
    if width == 4:
        _copy_typed(np.uint32, 4, target, source, step, count)
    elif width == 1:
        _copy_typed(np.uint8, 1, target, source, step, count)
    elif width == 8:
        _copy_typed(np.uint64, 8, target, source, step, count)
    elif width == 2:
        _copy_typed(np.uint16, 2, target, source, step, count)
    elif step == 0:
        copy(target, source, width)
        done, nbytes = width, width * count
        while done < nbytes:
            copy(target + done, target, min(done, nbytes - done))
            done *= 2
    else:
        for index in range(count):
            copy(target + index * width, source + index * step, width)
