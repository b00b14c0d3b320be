"""The `rows` kernel: a work item for each 16 bytes of a dense block, with tables for its borders.

The target is a grid of batches, planes and rows, and a "group" is 16 aligned bytes of it. Most
groups lie within a row's run of contiguous source bytes, and are copied. The rest lie in the
"seam", from the end of one row's run to the start of the next. They are gathered in "units" of 1, 2
or 4 bytes, whose offsets are listed in a table. Short rows are joined into longer ones, which are
all seam.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine_shaders.blocks import Axis, Block, merged, plain_axis
from padengine_shaders.launches import GROUP, Launch, Limits
from padengine_shaders.records import Divisor, divisor

FILLED = 2**31  # marks an offset that takes the fill
_SHORTEST_ROW, _LONGEST_ITEM = 64, 1024
# A table may have this share of the block's bytes, or this many bytes if that is more.
_TABLE_SHARE, _SMALL_TABLE = 1 / 16, 16384
LONGEST_PATTERN = 4096


class Map(NamedTuple):
    """Maps the outputs of the columns, the rows or the planes to source offsets.

    The `spaced` outputs from `low` on read `base`, `base + stride` and so on. The offsets of the
    others are listed in the launch's table, from word `table` on: first those of the later outputs,
    and then those of the outputs before `low`.
    """

    length: Divisor
    low: int
    spaced: int
    base: int
    stride: int
    table: int


class Rows(NamedTuple):
    """The kernel's header.

    Work item `i` writes the 16 bytes at offset `lead + 16 * i` in the block. In the target's
    binding, that is group `first_group + i`.
    """

    columns: Map  # Its outputs are a row's bytes, and its list has a word for each unit.
    rows: Map
    planes: Map
    fill_groups: Divisor  # The table begins with this many groups of the fill.
    batch_stride: int
    blank_low: int  # The list of columns leaves out groups that are all fill.
    blank_count: int
    unit_shift: int
    has_planes: int
    source_end: int
    first_group: int
    lead: int
    groups: int


class _Level(NamedTuple):
    """Neighbouring axes, taken as one. Its `linear` outputs read evenly spaced offsets."""

    axes: Sequence[Axis]
    linear: range
    base: int
    stride: int
    origin: int = 0  # added to every offset

    @property
    def length(self) -> int:
        return math.prod(axis.length for axis in self.axes)

    @property
    def listed(self) -> int:
        return self.length - len(self.linear)

    def offsets(self, steps: NDArray[Any]) -> bytes:
        """The table's entries for the outputs that lie `steps` past the linear ones."""
        rest, offsets, filled = (steps + self.linear.stop) % self.length, steps * 0, steps < 0
        for axis in self.axes[::-1]:
            rest, outputs = np.divmod(rest, axis.length)
            cells = axis.cells(outputs)
            offsets, filled = offsets + cells * axis.stride, filled | (cells < 0)
        return np.where(filled, FILLED, offsets + self.origin).astype(np.uint32).tobytes()

    def map(self, table: bytes) -> Map:
        """The level's `Map`, given that its offsets will be appended to `table`."""
        low, count, base = self.linear.start, len(self.linear), self.base + self.origin
        return Map(divisor(self.length), low, count, base, self.stride % 2**32, len(table) // 4)


def rows_launch(block: Block, pattern: bytes, limits: Limits, may_spill: bool) -> Launch | None:
    """The launch for the whole groups of a dense block, unless its tables would be too large.

    `pattern` repeats as the fill, from the block's first byte on. With `may_spill`, a last partial
    group is written whole, which goes up to 15 bytes past the block's end.
    """
    axes = merged([axis._replace(fill_stride=0) for axis in block.axes])
    nbytes, lead = len(block.target_bytes), -block.target % GROUP
    groups = (nbytes - lead + (GROUP - 1) * may_spill) // GROUP
    if not block.source_bytes:  # All is fill: describe it as rows that lie in one border.
        empty = next(axis for axis in axes if not axis.size)
        filled = empty._replace(start=0, length=1, stride=0)
        axes = (plain_axis(nbytes, 0, 0), filled, plain_axis(_SHORTEST_ROW, 1, 1))
    room = min(max(int(nbytes * _TABLE_SHARE), _SMALL_TABLE), limits.table)
    unit = math.gcd(4, axes[-1].length, lead, block.source, *(a.stride for a in axes[:-1]))
    row, outer = _split_off_row(axes, room * unit // 4)
    columns, blank = _columns(row, unit)
    batch = outer.pop(0) if outer and outer[0].is_plain else None
    planes, rows = min(
        ((_level(outer[:cut]), _level(outer[cut:])) for cut in range(len(outer) + 1)),
        key=lambda levels: levels[0].listed + levels[1].listed,
    )
    seam = columns.listed + GROUP - unit - len(blank)
    cycle = math.lcm(len(pattern), GROUP)
    needed = cycle + 4 * (seam // unit + rows.listed + planes.listed)
    if groups < 1 or columns.length < GROUP or needed > room:
        return None
    table = (pattern * (cycle // len(pattern) + GROUP))[lead : lead + cycle]
    source, target = limits.around(block.source_bytes), limits.around(block.target_bytes)
    rows = rows._replace(origin=block.source - source.start if source else 0)
    steps, maps = np.arange(0, seam, unit), []
    steps[steps >= blank.start] += len(blank)
    for level in (columns, rows, planes):
        maps.append(level.map(table))
        if level is columns or level.listed:
            table += level.offsets(steps if level is columns else np.arange(level.listed))
    header = Rows(
        columns=maps[0],
        rows=maps[1],
        planes=maps[2],
        fill_groups=divisor(cycle // GROUP),
        batch_stride=batch.stride % 2**32 if batch else 0,
        blank_low=blank.start,
        blank_count=len(blank),
        unit_shift=unit.bit_length() - 1,
        has_planes=bool(planes.axes),
        source_end=len(source),
        first_group=(block.target + lead - target.start) // GROUP,
        lead=lead if source else 0,
        groups=groups,
    )
    return Launch("rows", groups, header, (source, target, None), table=table)


def _split_off_row(axes: Sequence[Axis], most_listed: int) -> tuple[list[Axis], list[Axis]]:
    """The axes of a row, and those outside it."""
    *outer, item = axes
    has_short_items = outer and outer[-1].stride == item.length <= _LONGEST_ITEM
    row = [outer.pop(), item] if has_short_items else [item]
    while outer and (nbytes := math.prod(axis.length for axis in row)) < _SHORTEST_ROW:
        axis = outer[-1]
        if len(outer) == 1 and axis.is_plain:  # Join enough batch entries to make whole groups.
            cells = min(math.lcm(nbytes, _SHORTEST_ROW) // nbytes, axis.size)
            outer[0] = plain_axis(-(-axis.size // cells), axis.stride * cells, 0)
            return [plain_axis(cells, axis.stride, 0), *row], outer
        if nbytes * axis.length > most_listed // 2 and nbytes >= GROUP:
            break
        row.insert(0, outer.pop())
    return row, outer


def _level(axes: Sequence[Axis]) -> _Level:
    if len(axes) != 1:
        return _Level(axes, range(0 if axes else 1), 0, 0)
    (axis,), inside = axes, axes[0].inside
    base = (axis.start + inside.start) * axis.stride if inside else 0
    return _Level(axes, inside, base, axis.stride)


def _columns(row: list[Axis], unit: int) -> tuple[_Level, range]:
    """The level for a row's bytes, and the range of its listed bytes whose group is all fill."""
    item, axis = row[-1].length, row[0]
    if len(row) > 2:
        return _Level(row, range(0), 0, 1), range(0)
    width = item if len(row) == 2 else 1
    low, high = axis.inside.start * width, axis.inside.stop * width
    is_run = len(row) == 1 or axis.stride == item
    linear = range(low, max(high - GROUP + unit, low) if is_run else low)
    base = (axis.start + axis.inside.start) * axis.stride if linear else 0
    filled = {border.side: len(border.outputs) * width for border in axis.borders if border.is_fill}
    # The list begins where the run ends, so the border after comes first, and the one before next.
    first = (high if 1 in filled else axis.length * width) - linear.stop
    nbytes = sum(filled.values())
    return _Level(row, linear, base, 1), range(first, first + max(nbytes - GROUP + unit, 0))
