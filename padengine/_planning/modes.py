"""The five modes, as maps from a position on the endlessly padded axis to a source index."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padengine._errors import ArgumentError

# Kernels number the modes by their place here.
MODES = ("constant", "reflect", "symmetric", "edge", "wrap")
# One name for every side, or a (before, after) pair of names for each axis.
Modes = str | tuple[tuple[str, str], ...]


def check_mode(op: str, mode: object, allowed: tuple[str, ...] = MODES) -> None:
    """Refuse a mode that `op` does not take."""
    if not isinstance(mode, str) or mode not in allowed:
        raise ArgumentError(f"{op}: 'mode' is {mode!r}; it must be one of {', '.join(allowed)}")


def mode_pairs(mode: Modes, rank: int) -> tuple[tuple[str, str], ...]:
    """The mode before and after each axis."""
    return ((mode, mode),) * rank if isinstance(mode, str) else mode


def simplest_modes(pairs: Sequence[tuple[str, str]]) -> Modes:
    """`pairs`, or one name if they hold no other."""
    names = {name for pair in pairs for name in pair}
    return names.pop() if len(names) == 1 else tuple(pairs)


def period(size: int, mode: str) -> int:
    """How many positions apart the padded axis repeats, or 0 if it never does.

    >>> period(3, "reflect")
    4
    """
    if mode == "reflect":
        return max(2 * size - 2, 1)
    if mode == "symmetric":
        return 2 * size
    if mode == "wrap":
        return size
    if mode in ("constant", "edge"):
        return 0
    raise ArgumentError(f"there is no mode {mode!r}")


def fold(positions: ArrayLike, size: int, mode: str) -> NDArray[Any]:
    """The source index that each position reads, or -1 where it takes the fill.

    >>> fold([-2, -1, 0, 1, 2, 3, 4], 3, "reflect").tolist()
    [2, 1, 0, 1, 2, 1, 0]
    """
    at = np.asarray(positions, np.int64)
    if mode == "constant":
        return np.where((at >= 0) & (at < size), at, -1)
    if mode == "edge":
        return np.asarray(np.clip(at, 0, size - 1))
    cycle = period(size, mode)
    phase = at % cycle
    return np.where(phase < size, phase, cycle - phase - (mode == "symmetric"))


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
    if mode in ("constant", "edge"):
        keep = int(mode == "edge")
        low = min(max(start, 0), size - keep)
        return [range(low, max(min(stop, size), low + keep))], start - low
    if length >= size:
        return [range(size)], start
    if mode == "wrap":
        first = start % size
        if first + length <= size:
            return [range(first, first + length)], 0
        return [range(first + length - size), range(first, size)], first - size
    # A mirrored window shorter than the axis turns at most once, at an end that the part keeps.
    ends = fold([start, stop - 1], size, mode).tolist()
    cycle = period(size, mode)
    low = 0 if -start % cycle < length else min(ends)
    high = size if (size - 1 - start) % cycle < length else max(ends) + 1
    first = ends[0] - low
    rising = start % cycle < size
    return [range(low, high)], first if rising else -first - (mode == "symmetric")
