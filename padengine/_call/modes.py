"""The modes, as maps from a position on the endlessly padded axis to a source index."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padengine._errors import ArgumentError

T = TypeVar("T")


class Rule(NamedTuple):
    """Which cell a position outside an axis of `size` cells reads.

    With `phase = position % period`, it is `phase if phase < size else mirror - phase`.
    A `period` of 0 repeats one cell: `mirror` after the axis, and `min(mirror, 0)` before it.
    Cell -1 is the fill.
    """

    period: int
    mirror: int


class ModeRow(NamedTuple):
    """A `Rule` for every size: each of its numbers is `scale * size + shift`."""

    period_scale: int
    period_shift: int
    mirror_scale: int
    mirror_shift: int


# The one table of modes. No kernel knows a mode by its name.
MODE_TABLE = {
    "constant": ModeRow(0, 0, 0, -1),
    "reflect": ModeRow(2, -2, 2, -2),
    "symmetric": ModeRow(2, 0, 2, -1),
    "edge": ModeRow(0, 0, 1, -1),
    "wrap": ModeRow(1, 0, 0, 0),
}
MODES = tuple(MODE_TABLE)
Modes = tuple[tuple[str, str], ...]  # the names before and after each axis


def on_every_side(value: T, rank: int) -> tuple[tuple[T, T], ...]:
    """One mode or fill, before and after each axis."""
    return ((value, value),) * rank


def _row_of(mode: str) -> ModeRow:
    try:
        return MODE_TABLE[mode]
    except KeyError:
        raise ArgumentError(f"there is no mode {mode!r}") from None


def period(size: int, mode: str) -> int:
    """How many positions apart the padded axis repeats, or 0 if it never does.

    >>> period(3, "reflect")
    4
    """
    row = _row_of(mode)
    return max(row.period_scale * size + row.period_shift, 1) if row.period_scale and size else 0


def rule(size: int, mode: str) -> Rule:
    """All that a kernel needs to know of `mode`, on an axis of `size` cells.

    >>> rule(3, "symmetric"), rule(3, "constant")
    (Rule(period=6, mirror=5), Rule(period=0, mirror=-1))
    """
    row = _row_of(mode)
    if row.period_scale and size <= 1:
        return Rule(0, size - 1)
    return Rule(
        row.period_scale * size + row.period_shift, row.mirror_scale * size + row.mirror_shift
    )


def fold(positions: ArrayLike, size: int, mode: str) -> NDArray[Any]:
    """The source index that each position reads, or -1 where it takes the fill.

    >>> fold([-2, -1, 0, 1, 2, 3, 4], 3, "reflect").tolist()
    [2, 1, 0, 1, 2, 1, 0]
    """
    at, (cycle, mirror) = np.asarray(positions, np.int64), rule(size, mode)
    if not cycle:
        return np.where(at < 0, min(mirror, 0), np.where(at < size, at, mirror))
    phase = at % cycle
    return np.where(phase < size, phase, mirror - phase)


def nearest_start(start: int, length: int, size: int, mode: str) -> int:
    """A start that reads the same indices and is small enough for a kernel's integers.

    >>> nearest_start(10**30 + 1, 2, 5, "wrap")
    1
    """
    cycle = period(size, mode)
    if not cycle:
        return min(max(start, -length), size)
    phase = start % cycle
    before = cycle - phase
    return -before if phase >= size or (phase and before < length and start < 0) else phase


def start_before(start: Any, length: int, size: int, mode: str) -> Any:
    """`start`, or an array of them, moved by whole periods to end just before the axis."""
    return -length - (-length - start) % (period(size, mode) or 1)


def start_after(start: Any, size: int, mode: str) -> Any:
    """`start`, or an array of them, moved by whole periods to lie just after the axis."""
    return size + (start - size) % (period(size, mode) or 1)


def reads(start: int, length: int, size: int, mode: str) -> tuple[list[range], int]:
    """The parts of an axis that a window reads, and the window's start in those parts alone.

    Joined in order, the parts form a shorter axis from which the same mode gives the same window.
    Only a `wrap` window that crosses the seam has two parts.

    >>> reads(-2, 5, 100, "wrap")
    ([range(0, 3), range(98, 100)], -2)
    """
    if length == 0:
        return [range(0)], 0
    start = nearest_start(start, length, size, mode)
    stop = start + length
    cycle, mirror = rule(size, mode)
    if not cycle:
        keep = int(mirror >= 0)  # A repeated cell must stay.
        low = min(max(start, 0), size - keep)
        return [range(low, max(min(stop, size), low + keep))], start - low
    if length >= size:
        return [range(size)], start
    if not mirror:
        first = start % size
        if first + length <= size:
            return [range(first, first + length)], 0
        return [range(first + length - size), range(first, size)], first - size
    # A mirrored window shorter than the axis turns at most once, at an end that the part keeps.
    ends = fold([start, stop - 1], size, mode).tolist()
    low = 0 if -start % cycle < length else min(ends)
    high = size if (size - 1 - start) % cycle < length else max(ends) + 1
    first = ends[0] - low
    rising = start % cycle < size
    return [range(low, high)], first if rising else mirror - cycle - first
