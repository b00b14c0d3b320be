"""The gradient's kernels. A block's target is `dy` and its source is `dx`, both counted in lanes.

A lane is one float of a sum. The "readers" of a cell are the outputs that the pad copied from it,
and their values in `dy` are the "terms" of its sum.

`sum_groups` gives each work item 16 bytes of `dx`. A sum that is too long or too large for one
launch is cut into blocks, which `accumulate` adds in the terms' order.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from padengine.backend import Call, Rule, lane_of, reads
from padengine_shaders.blocks import Axis, Block, call_blocks, narrowed, plain_axis
from padengine_shaders.launches import Launch, Limits
from padengine_shaders.records import Divisor, divisor, packed

_MOST_LANES = 2**29  # Twice a period is added to an output, in 32 bits.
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
    """The kernels' header.

    A lane of `dx` is numbered by its outer axes, its row, its column and its place in an item.

    The records are the outer axes from the innermost outwards, and then all the sections.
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


class Gradient(NamedTuple):
    """The launches. If it `accumulates`, they add to zeroed sums of at least 32 bits."""

    launches: list[Launch]
    accumulates: bool


@dataclass(frozen=True, slots=True)
class GradientPlanner:
    """Turns the forward `Call` into the launches of its gradient."""

    limits: Limits

    def __call__(self, call: Call) -> Gradient:
        width = lane_of(call.dtype).itemsize
        blocks = [_in_lanes(block, width) for block in call_blocks(call, False)]
        if blocks and self._fits(blocks[0], width, width, 16 // width):
            return Gradient([self._launch("sum_groups", blocks[0], width, width)], False)
        wide = max(width, 4)
        parts = (part for block in blocks for part in self._cut(narrowed(block), width, wide))
        return Gradient([self._launch("accumulate", part, width, wide) for part in parts], True)

    def _fits(self, block: Block, width: int, wide: int, lanes_each: int) -> bool:
        return (
            self._is_small(block, width, wide) and _steps(block) * lanes_each <= self.limits.steps
        )

    def _is_small(self, block: Block, width: int, wide: int) -> bool:
        terms, sums = _scaled(block.target_bytes, width), _scaled(block.source_bytes, wide)
        is_counted = max(len(block.target_bytes), len(block.source_bytes)) <= _MOST_LANES
        return is_counted and self.limits.hold(terms) and self.limits.hold(sums)

    def _cut(self, block: Block, width: int, wide: int) -> Iterator[Block]:
        """Halve the block until each part fits. Outer axes go first, to keep the terms in order."""
        if not block.source_bytes:
            return
        is_small = self._is_small(block, width, wide)
        counts = [_most_readers(axis) if is_small else axis.length for axis in block.axes]
        if is_small and (_steps(block) <= self.limits.steps or max(counts) == 1):
            yield block
            return
        for half in block.halves(next(at for at, count in enumerate(counts) if count > 1)):
            yield from self._cut(half, width, wide)

    def _launch(self, kernel: str, block: Block, width: int, wide: int) -> Launch:
        terms = self.limits.around(_scaled(block.target_bytes, width))
        sums = self.limits.around(_scaled(block.source_bytes, wide))
        item, *axes = block.axes[::-1]
        batch = axes.pop() if len(axes) > 2 and axes[-1].is_plain else plain_axis(1, 0, 0)
        axes += [plain_axis(1, 0, 0)] * (2 - len(axes))
        sections: list[Section] = []
        # Sections are indexed from the start of the records, so skip the room that the axes take.
        skip = -(
            -len(packed("uint", _NO_AXIS)) * (len(axes) - 2) // len(packed("uint", _NO_SECTION))
        )
        columns, rows, *outer = (_record(axis, sections, skip) for axis in axes)
        lanes = math.prod(axis.size for axis in block.axes)
        header = Sums(
            item=divisor(item.size),
            columns=columns,
            rows=rows,
            outer_axes=len(outer),
            batch_stride=batch.target_stride % 2**32,
            batch_sum_stride=batch.stride % 2**32,
            terms=block.target - terms.start // width,
            sums=block.source - sums.start // wide,
            lanes=lanes,
        )
        records = packed("uint", *outer).ljust(len(packed("uint", _NO_SECTION)) * skip, b"\0")
        work_items = -(-lanes * width // 16) if kernel == "sum_groups" else lanes
        return Launch(
            kernel, work_items, header, (terms, sums), records + packed("uint", *sections)
        )


_NO_AXIS, _NO_SECTION = SumAxis(divisor(1), 0, 0, 0, 0, 0, 0, 0), Section(0, 0, 0, 0, 0, 0)


def _scaled(lanes: range, width: int) -> range:
    return range(lanes.start * width, lanes.stop * width)


def _in_lanes(block: Block, width: int) -> Block:
    axes = [
        axis._replace(stride=axis.stride // width, target_stride=axis.target_stride // width)
        for axis in block.axes[:-1]
    ]
    item = plain_axis(block.axes[-1].size // width, 1, 1)
    return Block((*axes, item), block.source // width, block.target // width)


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


def _record(axis: Axis, sections: list[Section], skip: int) -> SumAxis:
    sole, first = _sole(axis), skip + len(sections)
    sections += [] if len(sole) == axis.size else _sections(axis)
    return SumAxis(
        size=divisor(axis.size),
        sole_low=sole.start,
        sole_count=len(sole),
        first_reader=sole.start - axis.start if sole else 0,
        stride=axis.target_stride % 2**32,
        sum_stride=axis.stride % 2**32,
        first_section=first,
        section_stop=skip + len(sections),
    )
