"""The index map of one axis, forwards and backwards."""

from typing import NamedTuple

from padengine_cpu._native.machine import inlined, native
from padengine_cpu._native.records import Axis
from padengine_cpu._shared import MODE_NUMBERS

CONSTANT, REFLECT, SYMMETRIC, EDGE, WRAP = (
    MODE_NUMBERS[name] for name in ("constant", "reflect", "symmetric", "edge", "wrap")
)
ENDLESS = 2**62


class Run(NamedTuple):
    """`cells` outputs, whose source index moves from `first` by `direction`. -1 takes the fill."""

    first: int
    direction: int
    cells: int


@inlined
def period(size: int, mode: int) -> int:
    """How many positions apart an axis repeats, or 0 if it never does."""
    if size == 1 or mode == CONSTANT or mode == EDGE:  # noqa: SIM109  numba's `in` is a loop.
        return 0
    return size if mode == WRAP else 2 * size - 2 * (mode == REFLECT)


@inlined
def mode_at(axis: Axis, output: int) -> int:
    """The mode of the side that a border's `output` lies on."""
    return axis.mode_before if axis.start + output < 0 else axis.mode_after


@inlined
def fold(axis: Axis, output: int) -> Run:
    """The run that begins at `output`. It may go on past the end of the axis."""
    position, size = axis.start + output, axis.size
    if 0 <= position < size:
        return Run(position, 1, size - position)
    mode = mode_at(axis, output)
    cycle = period(size, mode)
    if not cycle:
        if position < 0:
            return Run(-1 if mode == CONSTANT else 0, 0, -position)
        return Run(-1 if mode == CONSTANT else size - 1, 0, ENDLESS)
    phase = position + cycle if position < 0 else position
    if not 0 <= phase < cycle:
        phase %= cycle
    if phase < size:
        return Run(phase, 1, size - phase)
    return Run(cycle - phase - (mode == SYMMETRIC), -1, cycle - phase)


@inlined
def _cells_read(mode: int, width: int) -> int:
    """How far a border of `width` reaches into the end of the source that it reads."""
    if mode == CONSTANT or width <= 0:
        return 0
    return 1 if mode == EDGE else width + (mode == REFLECT)


@inlined
def mark_quiet_cells(axis: Axis) -> None:
    """Find the source cells that no border reads, and that the output holds."""
    stop = axis.start + axis.length
    before = _cells_read(axis.mode_before, -axis.start)
    after = _cells_read(axis.mode_after, stop - axis.size)
    wraps_before, wraps_after = axis.mode_before == WRAP, axis.mode_after == WRAP
    low = max(0 if wraps_before else before, after if wraps_after else 0)
    high = max(before if wraps_before else 0, 0 if wraps_after else after)
    axis.quiet_low, axis.quiet_high = max(low, axis.start), min(axis.size - high, stop)


@inlined
def is_quiet(axis: Axis, index: int) -> bool:
    """Whether source `index` is read by its own copy in the output, and by nothing else."""
    return axis.quiet_low <= index < axis.quiet_high


@inlined
def _next_in_border(position: int, index: int, size: int, mode: int) -> int:
    cycle = period(size, mode)
    if not cycle:
        is_read = mode != CONSTANT and index == (0 if position < 0 else size - 1)
        return position if is_read else ENDLESS
    ahead = (index - position) % cycle
    if mode != WRAP:
        ahead = min(ahead, (-index - (mode == SYMMETRIC) - position) % cycle)
    return position + ahead


@native
def next_reader(axis: Axis, index: int, output: int) -> int:
    """The first output from `output` on that reads source `index`. It may be past the end."""
    position = axis.start + output
    if is_quiet(axis, index):
        return index - axis.start if position <= index else ENDLESS
    if position < 0:
        found = _next_in_border(position, index, axis.size, axis.mode_before)
        if found < 0:
            return found - axis.start
    if position <= index:
        return index - axis.start
    found = _next_in_border(max(position, axis.size), index, axis.size, axis.mode_after)
    return ENDLESS if found == ENDLESS else found - axis.start
