"""The index map of one axis, forwards and backwards."""

from padengine_cpu._bytes import word
from padengine_cpu._layout import (
    AXES,
    AXIS_WORDS,
    CONSTANT,
    EDGE,
    LENGTH,
    QUIET_HIGH,
    QUIET_LOW,
    REFLECT,
    SIZE,
    START,
    SYMMETRIC,
    WRAP,
)
from padengine_cpu._machine import inlined, native

ENDLESS = 2**62


@inlined
def axis_at(table: int, index: int) -> int:
    """The address of an axis's words."""
    return table + 8 * (AXES + index * AXIS_WORDS)


@inlined
def period(size: int, mode: int) -> int:
    """How many positions apart a mirrored or wrapped axis repeats."""
    return size if mode == WRAP else 2 * size - 2 * (mode == REFLECT)


@inlined
def fold(position: int, size: int, mode: int) -> tuple[int, int, int]:
    """The source index at `position` (-1 for the fill), its step, and how far that step holds."""
    if 0 <= position < size:
        return position, 1, size - position
    if mode == CONSTANT:
        return -1, 0, -position if position < 0 else ENDLESS
    if mode == EDGE or size == 1:
        return (0, 0, -position) if position < 0 else (size - 1, 0, ENDLESS)
    cycle = period(size, mode)
    phase = position + cycle if position < 0 else position
    if not 0 <= phase < cycle:
        phase %= cycle
    if phase < size:
        return phase, 1, size - phase
    return cycle - phase - (mode == SYMMETRIC), -1, cycle - phase


@inlined
def is_quiet(axis: int, index: int) -> bool:
    """Whether only its own copy in the output reads source `index`."""
    return word(axis, QUIET_LOW) <= index < word(axis, QUIET_HIGH)


@native
def readers(axis: int, index: int, mode: int) -> tuple[int, int, int, int]:
    """The outputs that read `index`: how many, the first two, and the step to the next two."""
    size, length, start = word(axis, SIZE), word(axis, LENGTH), word(axis, START)
    if is_quiet(axis, index):
        return 1, index - start, 0, 0
    if mode == EDGE or size == 1:
        first = 0 if index == 0 else max(index - start, 0)
        stop = length if index == size - 1 else min(index - start + 1, length)
        return max(stop - first, 0), first, first + 1, 2
    step = period(size, mode)
    direct = (index - start) % step
    mirrored = direct if mode == WRAP else (-index - (mode == SYMMETRIC) - start) % step
    first, second = min(direct, mirrored), max(direct, mirrored)
    if first == second:
        second, step = first + step, 2 * step
    count = (length - first + step - 1) // step + (length - second + step - 1) // step
    return count, first, second, step
