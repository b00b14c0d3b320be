"""The `regions` kernel, which can write any block. A work item writes one unit: 1, 2 or 4 bytes.

It serves small parts of an array, such as a halo, and blocks whose tables `rows` finds too large.
"""

import math
from typing import NamedTuple

from padengine_shaders.blocks import Axis, Block, Fills, fills_in_use
from padengine_shaders.launches import Launch, Limits
from padengine_shaders.records import Divisor, divisor, packed


class Side(NamedTuple):
    """The `Rule` on one side of an axis, and its fill."""

    period: Divisor
    mirror: int
    fill: int  # its offset in the table, or 0 for none; where fills meet, the larger offset wins


class RegionAxis(NamedTuple):
    """An axis; they are listed from the innermost outwards. `start` is in two's complement."""

    length: Divisor
    before: Side
    after: Side
    size: int
    start: int
    stride: int
    target_stride: int
    fill_stride: int


class Regions(NamedTuple):
    """The kernel's header. Work item `i` writes unit `first + i`."""

    first: int
    stop: int
    unit: int
    rank: int
    source: int
    destination: int
    is_in_place: int  # whether the source lies in the target's binding


def regions_launch(
    block: Block,
    fills: Fills,
    limits: Limits,
    is_in_place: bool = False,
    only: range | None = None,
) -> Launch:
    """The launch for a block. If the block is dense, it may be for `only` some of its bytes."""
    unit = _unit(block, *((only.start, only.stop) if only else ()))
    count = math.prod(axis.length for axis in block.axes)
    only = only or range(count)
    source, target = limits.around(block.source_bytes), limits.around(block.target_bytes)
    both = range(min(source.start, target.start), max(source.stop, target.stop))
    is_shared = is_in_place and bool(source) and limits.hold(both)
    if is_shared:
        source = target = both
    records, table = _described(block, fills_in_use(block, fills), unit)
    header = Regions(
        first=only.start // unit,
        stop=only.stop // unit,
        unit=unit,
        rank=len(block.axes),
        source=block.source - source.start if source else 0,
        destination=block.target - target.start,
        is_in_place=is_shared,
    )
    buffers = (source if source and not is_shared else None, target)
    return Launch("regions", len(only) // unit, header, buffers, records, table)


def _unit(block: Block, *offsets: int) -> int:
    steps = [n for a in block.axes[:-1] for n in (a.stride, a.target_stride, a.fill_stride)]
    return math.gcd(4, block.axes[-1].length, block.source, block.target, *steps, *offsets)


def fill_table(fills: dict[tuple[int, int], bytes]) -> tuple[bytes, dict[tuple[int, int], int]]:
    """The table of `fills`, and the offset of each."""
    table, offsets, last = bytes(4), {}, None  # No fill may have offset 0.
    for side, fill in fills.items():
        if fill != last:
            offset, table, last = len(table), table + fill + bytes(-len(fill) % 4), fill
        offsets[side] = offset
    return table, offsets


def _described(block: Block, fills: dict[tuple[int, int], bytes], unit: int) -> tuple[bytes, bytes]:
    """The axes' records, and the table of their fills."""
    table, offsets = fill_table(fills)
    item = block.axes[-1]
    cells = item.length // unit
    steps = {"stride": unit, "target_stride": unit, "fill_stride": unit * item.fill_stride}
    axes = (item._replace(size=cells, length=cells, **steps), *block.axes[-2::-1])  # type: ignore[arg-type]
    return packed("uint", *(_record(axis, offsets) for axis in axes)), table


def _record(axis: Axis, offsets: dict[tuple[int, int], int]) -> RegionAxis:
    def side(number: int) -> Side:
        period, mirror = axis.rules[number]
        by = divisor(period) if period else Divisor(0, 0, 0)
        return Side(by, max(mirror, 0), offsets.get((axis.number, number), 0))

    return RegionAxis(
        length=divisor(axis.length),
        before=side(0),
        after=side(1),
        size=axis.size,
        start=axis.start % 2**32,
        stride=axis.stride % 2**32,  # Only an axis of one cell can have a larger stride.
        target_stride=axis.target_stride % 2**32,
        fill_stride=axis.fill_stride,
    )
