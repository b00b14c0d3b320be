"""The index map of one axis, forwards and backwards. Each side has a `Rule`, and no mode."""

from typing import NamedTuple

from padengine.backend import Rule
from padengine_cpu._native.layouts import Axis
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._records import PackedSide

ENDLESS = 2**62


class Run(NamedTuple):
    """`cells` outputs, whose source index moves from `first` by `direction`.

    If `first` is -1, they take the fill.
    """

    first: int
    direction: int
    cells: int


@inlined
def rule_for(side: PackedSide, size: int) -> Rule:
    """`padengine.backend.rule`, in compiled code."""
    if side.period_scale and size <= 1:
        return Rule(0, size - 1)
    period = side.period_scale * size + side.period_shift
    return Rule(period, side.mirror_scale * size + side.mirror_shift)


@inlined
def rule_at(axis: Axis, position: int) -> Rule:
    """The rule of the side that a border's `position` lies on."""
    if position < 0:
        return Rule(axis.period_before, axis.mirror_before)
    return Rule(axis.period_after, axis.mirror_after)


@inlined
def fold(axis: Axis, output: int) -> Run:
    """The run that begins at `output`. It may go on past the end of the axis."""
    position, size = axis.start + output, axis.size
    if 0 <= position < size:
        return Run(position, 1, size - position)
    period, mirror = rule_at(axis, position)
    if not period:
        return Run(min(mirror, 0), 0, -position) if position < 0 else Run(mirror, 0, ENDLESS)
    phase = position + period if position < 0 else position
    phase -= period if phase >= period else 0
    if not 0 <= phase < period:  # Only a border wider than a period needs the division.
        phase %= period
    if phase < size:
        return Run(phase, 1, size - phase)
    return Run(mirror - phase, -1, period - phase)


@inlined
def _depth(rule: Rule, size: int, width: int, skipped: int) -> int:
    """How far a border of `width` reads into one end. A mirror leaves out `skipped` cells first."""
    if rule.mirror < 0 or width <= 0:
        return 0
    if rule.period and rule.mirror and width > rule.period - size:  # It goes past the mirror image.
        return size
    return width + (skipped if rule.mirror else 0) if rule.period else 1


@inlined
def mark_sole_cells(axis: Axis) -> None:
    """Find the source cells that the output holds, and that no border reads."""
    stop, first, last = axis.start + axis.length, rule_at(axis, -1), rule_at(axis, axis.size)
    before = _depth(first, axis.size, -axis.start, first.mirror + 1 - first.period)
    after = _depth(last, axis.size, stop - axis.size, 2 * axis.size - 1 - last.mirror)
    # A rule with a period and no mirror reads the far end.
    wraps_before, wraps_after = first.period and not first.mirror, last.period and not last.mirror
    low = max(0 if wraps_before else before, after if wraps_after else 0)
    high = max(before if wraps_before else 0, 0 if wraps_after else after)
    axis.sole_low, axis.sole_high = max(low, axis.start), min(axis.size - high, stop)


@inlined
def has_sole_reader(axis: Axis, index: int) -> bool:
    """Whether source `index` is read by its own copy in the output, and by nothing else."""
    return axis.sole_low <= index < axis.sole_high


@inlined
def _next_in_border(axis: Axis, position: int, index: int) -> int:
    period, mirror = rule_at(axis, position)
    if not period:
        return position if index == (min(mirror, 0) if position < 0 else mirror) else ENDLESS
    ahead = (index - position) % period
    if axis.size <= mirror - index < period:
        ahead = min(ahead, (mirror - index - position) % period)
    return position + ahead


@native
def next_reader(axis: Axis, index: int, output: int) -> int:
    """The first output from `output` on that reads source `index`. It may be past the end."""
    position = axis.start + output
    if has_sole_reader(axis, index):
        return index - axis.start if position <= index else ENDLESS
    if position < 0:
        found = _next_in_border(axis, position, index)
        if found < 0:
            return found - axis.start
    if position <= index:
        return index - axis.start
    found = _next_in_border(axis, max(position, axis.size), index)
    return ENDLESS if found == ENDLESS else found - axis.start
