"""The gradient's kernels. A block's target is `dy` and its source is `dx`.

A lane is one float of a sum. The "readers" of a cell are the outputs that the pad copied from it,
and their values in `dy` are the "terms" of its sum.

`sum_groups` gives each work item 16 bytes of `dx`. A sum that is too long or too large for one
launch is cut into blocks, which `accumulate` adds in the terms' order.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from padengine.backend import Call, Lane, Rule, lane_of, reads
from padengine_shaders.blocks import Axis, Block, call_blocks, cut, narrowed, plain_axis
from padengine_shaders.launches import GROUP, MOST_AXES, Launch, Limits
from padengine_shaders.records import Divisor, divisor, packed

_STEPS_A_TERM, _STEPS_AN_AXIS = 3, 8  # loop iterations, counting each loop's final test


class Section(NamedTuple):
    """Outputs `begin` to `stop`, which follow one `Rule`. The first has this `phase`.

    If `period` is 0, all of them read cell `phase`.
    """

    begin: int
    stop: int
    phase: int
    period: int
    mirror: int
    size: int


class SumAxis(NamedTuple):
    """An axis of `dx`.

    The `sole_count` cells from `sole_low` on have one reader each: output `first_reader`, the next
    output, and so on. The readers of other cells are in sections `first_section` to `section_stop`.
    """

    size: Divisor
    sole_low: int
    sole_count: int
    first_reader: int
    stride: int
    sum_stride: int
    first_section: int
    section_stop: int


class Sums(NamedTuple):
    """The kernels' header. Offsets and strides are in lanes.

    A lane of `dx` is numbered by its outer axes, its row, its column and its place in an item.
    The records are the outer axes from the innermost outwards, in room for `MOST_AXES`, and then
    the sections.
    """

    item: Divisor
    columns: SumAxis
    rows: SumAxis
    outer_axes: int
    batch_stride: int  # of an outermost axis that is not padded, and has no record
    batch_sum_stride: int
    terms: int
    sums: int
    lanes: int


@dataclass(frozen=True, slots=True)
class GradientPlanner:
    """Turns the forward `Call` into one launch of `sum_groups`, or else any of `accumulate`.

    Those add to zeroed sums of at least 32 bits.
    """

    limits: Limits

    def __call__(self, call: Call) -> list[Launch]:
        if not (block := next(call_blocks(call), None)):
            return []
        lane = lane_of(call.dtype)
        width = lane.itemsize
        whole = _in_lanes(block, width, width)
        if self._is_small(whole) and _steps(whole) * (GROUP // width) <= self.limits.steps:
            return [self._launch("sum_groups", whole, lane)]
        parts = cut(narrowed(_in_lanes(block, width, max(width, 4))), self._axis_to_cut)
        return [self._launch("accumulate", part, lane) for part in parts if part.source_bytes]

    def _is_small(self, block: Block) -> bool:
        return self.limits.hold(block.target_bytes) and self.limits.hold(block.source_bytes)

    def _axis_to_cut(self, block: Block) -> int | None:
        """The outermost axis that makes a block too large or too slow, so terms stay in order."""
        is_small = self._is_small(block)
        if not block.source_bytes or (is_small and _steps(block) <= self.limits.steps):
            return None
        counts = (_most_readers(axis) if is_small else axis.length for axis in block.axes)
        return next((place for place, count in enumerate(counts) if count > 1), None)

    def _launch(self, kernel: str, block: Block, lane: Lane) -> Launch:
        terms, sums = self.limits.around(block.target_bytes), self.limits.around(block.source_bytes)
        item, *axes = block.axes[::-1]
        batch = axes.pop() if len(axes) > 2 and axes[-1].is_plain else plain_axis(1, 0, 0)
        axes += [plain_axis(1, 0, 0)] * (2 - len(axes))
        sections: list[Section] = []
        columns, rows, *outer = (_record(axis, item, sections) for axis in axes)
        lanes = math.prod(axis.size for axis in block.axes)
        header = Sums(
            item=divisor(item.size),
            columns=columns,
            rows=rows,
            outer_axes=len(outer),
            batch_stride=batch.target_stride // item.target_stride % 2**32,
            batch_sum_stride=batch.stride // item.stride % 2**32,
            terms=(block.target - terms.start) // item.target_stride,
            sums=(block.source - sums.start) // item.stride,
            lanes=lanes,
        )
        count = -(-lanes * lane.itemsize // GROUP) if kernel == "sum_groups" else lanes
        records = packed(*outer).ljust(MOST_AXES * len(packed(rows)), b"\0") + packed(*sections)
        return Launch(kernel, count, header, (terms, sums, None), records, variant=lane)


def _in_lanes(block: Block, width: int, wide: int) -> Block:
    """`block` with a last axis of lanes, which have `width` bytes in `dy` and `wide` in `dx`."""
    axes = [axis._replace(stride=axis.stride // width * wide) for axis in block.axes[:-1]]
    item = plain_axis(block.axes[-1].size // width, wide, width)
    return Block((*axes, item), block.source // width * wide, block.target)


def _sections(axis: Axis) -> list[Section]:
    """The outputs that read any cell, in order."""
    rules = {border.rule for border in axis.borders}
    parts = {axis.inside: Rule(axis.size, 0)} | {b.outputs: b.rule for b in axis.borders}
    if len(rules) == 1 and (only := rules.pop()).period:  # A periodic rule holds inside too.
        parts = {range(axis.length): only}
    found = []
    for outputs, (period, mirror) in parts.items():
        if outputs and mirror >= 0:
            first = axis.start + outputs.start
            phase = first % period if period else mirror * (first >= 0)
            found.append(Section(outputs.start, outputs.stop, phase, period, mirror, axis.size))
    return sorted(found)


def _most_readers(axis: Axis) -> int:
    if len(axis.inside) == axis.length:
        return 1
    counts = (
        min(s.stop - s.begin, -(-(s.stop - s.begin) // (s.period or 1)) * (1 + (s.period > s.size)))
        for s in _sections(axis)
    )
    return max(sum(counts), 1)


def _steps(block: Block) -> int:
    """An upper bound on the loop iterations of the block's longest sum."""
    columns, rows, *outer = [*map(_most_readers, block.axes[-2::-1]), 1, 1]
    steps = rows * (_STEPS_A_TERM * columns + _STEPS_AN_AXIS) + _STEPS_AN_AXIS
    return math.prod(outer) * (steps + 2 * _STEPS_AN_AXIS * (len(outer) - 2))


def _sole(axis: Axis) -> range:
    """A range of cells that neither border reads, so that each has exactly one reader."""
    cells = range(axis.start + axis.inside.start, axis.start + axis.inside.stop)
    for side, outputs, _ in axis.borders:
        parts, _ = reads(axis.start + outputs.start, len(outputs), axis.size, axis.modes[side])
        for part in filter(None, parts):
            below = range(cells.start, min(cells.stop, part.start))
            cells = max(below, range(max(cells.start, part.stop), cells.stop), key=len)
    return cells or range(0)


def _record(axis: Axis, item: Axis, sections: list[Section]) -> SumAxis:
    """The record of an axis outside the lanes of `item`. It appends its own to `sections`."""
    sole, first = _sole(axis), len(sections)
    sections += [] if len(sole) == axis.size else _sections(axis)
    return SumAxis(
        size=divisor(axis.size),
        sole_low=sole.start,
        sole_count=len(sole),
        first_reader=sole.start - axis.start if sole else 0,
        stride=axis.target_stride // item.target_stride % 2**32,
        sum_stride=axis.stride // item.stride % 2**32,
        first_section=first,
        section_stop=len(sections),
    )
