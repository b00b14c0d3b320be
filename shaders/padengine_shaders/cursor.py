"""The `stack` and `regions` kernels, which find cells with a cursor, and may convert them.

Both see a block as a grid of rows, columns and channels of "units", which have 1, 2 or 4 bytes.

`stack` has a work item for each 16 bytes of dense "slots", such as the images of a batch. Each slot
is written by one piece, with its own place in the source, sizes, starts and strides. A work item
finds its row and its run of columns, and moves along that run; few have to find the next.

`regions` has a work item for each unit, and so can write any block. It serves small parts of an
array, such as a halo, and blocks whose tables `rows` finds too large.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine.backend import MODE_TABLE, Call, rule
from padengine_shaders.blocks import Axis, Block, box_block, plain_axis
from padengine_shaders.launches import GROUP, LARGEST_BINDING, Launch, Limits
from padengine_shaders.records import LINE, Divisor, divisor, packed


class Side(NamedTuple):
    """The `ModeRow` on one side of an axis, which gives each piece its rule, and its fill."""

    period_scale: int
    period_shift: int
    mirror_scale: int
    mirror_shift: int
    fill: int  # its offset in the table, or 0 for none; where fills meet, the larger offset wins


class Span(NamedTuple):
    """One piece on one axis. On the columns, `source` is the offset of the piece's cell 0."""

    source: int
    stride: int
    size: int
    start: int


class GridAxis(NamedTuple):
    """What the pieces share of an axis. They are listed from the columns outwards."""

    length: Divisor
    before: Side
    after: Side
    span: Span  # A copy of the first piece's. WGSL reads it faster here than in the table.
    target_stride: int
    fill_stride: int
    entry_stride: int


class Grid(NamedTuple):
    """The kernels' header. A launch writes the units `first_unit` to `stop_unit`.

    The table holds the fills, and then a `Span` for each piece and axis. A conversion's entries
    have a buffer of their own.
    """

    channels: GridAxis
    rows: Divisor  # of one slot
    rank: int
    spans: int  # where the spans begin in the table, in lines of 16 bytes
    unit: int  # the bytes in a unit
    cell: int  # the bytes in a source element that a conversion looks up, or 0 if units are copied
    first_entry: int  # where the block's entries begin, in bytes
    entry_bytes: int
    destination: int  # where unit 0 lies in the target's binding, in bytes
    first_unit: int
    stop_unit: int
    is_in_place: int = 0  # whether the source lies in the target's binding


class Slots(NamedTuple):
    """Arrays with a row for each piece of a stack."""

    sources: NDArray[np.int64]  # the offset of its cell 0
    targets: NDArray[np.int64]  # the offset of its slot
    spans: NDArray[np.int64]  # its stride, size and start on each axis


def dense_slots(call: Call) -> Slots | None:
    """The pieces of a stack, if each fills its slot, and the slots lie one after another."""
    if call.pieces is None or not call.is_stack or (call.pieces["length"] != call.shape[1:]).any():
        return None
    slot = box_block(call, [(0, n, 0, n) for n in call.shape[1:]], 0, call.strides[1:], 0)
    if not slot.is_dense or call.strides[0] * call.shape[0] != call.nbytes:
        return None
    crop, size, start = (call.pieces[field] for field in ("crop", "size", "start"))
    offsets, strides = call.views or (0, np.array(call.source_strides, np.int64))
    targets = call.target_offset + call.strides[0] * np.arange(call.shape[0])
    spans = np.stack([strides * (size > 1), size, start], axis=-1)
    return Slots(offsets + (crop * strides).sum(axis=1), targets, spans)


def shared_block(call: Call, slots: Slots) -> Block:
    """The block of the first slot, in which an axis is plain only if all the pieces agree."""
    strides, sizes, starts = slots.spans[0].T.tolist()
    varies = (slots.spans != slots.spans[0]).any(axis=(0, 2))
    # Any start but 0 keeps an axis from being plain, and `_spans` gives the true ones.
    starts = np.where(varies, -1, starts).tolist()
    box = [(0, *span) for span in zip(sizes, starts, call.shape[1:], strict=True)]
    return box_block(call, box, int(slots.sources[0]), strides, int(slots.targets[0]))


def table_bytes(block: Block, count: int = 1) -> int:
    """An upper bound on the size of the table for `count` slots like `block`."""
    sides = sum(not axis.is_plain for axis in block.axes) * 2
    return sides * (len(block.fill_bytes) + 3) + LINE * (2 + count * len(block.axes))


def slots_launch(block: Block, slots: Slots, limits: Limits) -> Launch | None:
    """The launch of `stack` for slots in the shape of `block`, unless they do not fit one."""
    stride, size, start = np.moveaxis(_spans(block.axes, slots)[..., 1:], -1, 0)
    reach, has_cells, source = (size - 1) * stride, size.all(axis=1), range(0)
    if has_cells.any():
        low = (slots.sources + np.minimum(reach, 0).sum(axis=1))[has_cells].min()
        high = (slots.sources + np.maximum(reach, 0).sum(axis=1))[has_cells].max()
        source = limits.around(range(low, high + 1))
    target = limits.around(range(block.target, slots.targets[-1] + len(block.target_bytes)))
    nbytes = max(len(source), len(target), table_bytes(block, len(slots.sources)))
    if nbytes > limits.binding or max(size.max(), abs(start).max()) > LARGEST_BINDING:
        return None
    return _launch(block, source, target, slots)


def stack_launch(block: Block, limits: Limits) -> Launch:
    """The launch of `stack` for one dense block."""
    return _launch(block, limits.around(block.source_bytes), limits.around(block.target_bytes))


def regions_launch(
    block: Block, limits: Limits, is_in_place: bool = False, only: range | None = None
) -> Launch:
    """The launch of `regions` for a block. If it is dense, that may be for `only` some bytes."""
    source, target = limits.around(block.source_bytes), limits.around(block.target_bytes)
    both = range(min(source.start, target.start), max(source.stop, target.stop))
    is_shared = is_in_place and bool(source) and limits.hold(both)
    stack = _launch(block, both, both) if is_shared else _launch(block, source, target)
    header = stack.header._replace(is_in_place=is_shared)
    if only:
        unit = header.unit
        header = header._replace(first_unit=only.start // unit, stop_unit=only.stop // unit)
    buffers = (None, *stack.buffers[1:]) if is_shared else stack.buffers
    count = header.stop_unit - header.first_unit
    return Launch("regions", count, header, buffers, stack.records, stack.table)


def _launch(block: Block, source: range, target: range, slots: Slots | None = None) -> Launch:
    """The launch of `stack` for `block`, or for `slots` in its shape, on these two bindings."""
    conversion, unit = block.conversion, _unit(block, slots)
    grid = _grid(block, unit)
    fills, offsets = _fill_table(block)
    spans = _spans(grid, slots)
    spans[:, 1, 0] = (slots.sources if slots else block.source) - source.start
    words = spans.astype("<u4")
    channels, *axes = (_record(a, Span(*words[0, n].tolist()), offsets) for n, a in enumerate(grid))
    nbytes = len(spans) * math.prod(axis.length for axis in block.axes)
    header = Grid(
        channels=channels,
        rows=divisor(math.prod(axis.length for axis in grid[2:])),
        rank=len(axes),
        spans=len(fills) // LINE,
        unit=unit,
        cell=conversion.source_dtype.itemsize if conversion else 0,
        first_entry=block.entry,
        entry_bytes=conversion.dtype.itemsize if conversion else 0,
        destination=block.target - target.start,
        first_unit=0,
        stop_unit=nbytes // unit,
    )
    groups = -(-(header.destination % GROUP + nbytes) // GROUP)
    buffers = source, target, range(LARGEST_BINDING) if conversion else None
    table = fills + words[:, 1:].tobytes()
    return Launch("stack", groups, header, buffers, packed(*axes), table, (unit, header.cell))


def _unit(block: Block, slots: Slots | None) -> int:
    """The widest unit that is aligned wherever it is read or written."""
    *outer, item = block.axes
    steps = [n for axis in outer for n in (axis.target_stride, axis.fill_stride, axis.entry_stride)]
    if not block.conversion:
        steps += block.source, *(axis.stride for axis in outer)
        for offsets in (slots.sources, _spans(outer, slots)[..., 1]) if slots else ():
            steps.append(int(np.bitwise_or.reduce(offsets, None)))
    return math.gcd(4, item.length, block.target, block.entry, *steps)


def _grid(block: Block, unit: int) -> list[Axis]:
    """The channels, counted in units, and then the axes from the columns outwards."""
    item, *axes = block.axes[::-1]
    channels = plain_axis(item.length // unit, *(unit * step for step in item.strides))
    if channels.length == 1 and axes and axes[0].is_plain:
        channels = axes.pop(0)
    # Along a run, the fill and the conversion may vary only by channel. So if they vary along the
    # innermost axis, or there is none, the columns are a new axis of length 1.
    if not axes or axes[0].fill_stride or axes[0].entry_stride:
        axes.insert(0, plain_axis(1, 0, 0))
    return [channels, *axes]


def _spans(axes: Sequence[Axis], slots: Slots | None) -> NDArray[np.int64]:
    """The fields of a `Span` for each piece and each of `axes`, with `source` left at 0."""
    spans = np.zeros((len(slots.sources) if slots else 1, len(axes), 4), np.int64)
    for place, axis in enumerate(axes):
        own = axis.stride, axis.size, axis.start
        spans[:, place, 1:] = slots.spans[:, axis.number] if slots and not axis.is_plain else own
    return spans


def _fill_table(block: Block) -> tuple[bytes, dict[tuple[int, int], int]]:
    """The fills that a piece may reach, in the caller's order, and the offset of each by side."""
    table, offsets, last = bytes(4), {}, None  # No fill may have offset 0.
    for axis in sorted(axis for axis in block.axes if not axis.is_plain):
        for side in (side for side in (0, 1) if rule(1, axis.modes[side]).mirror < 0):
            if (fill := block.fill_of(axis, side)) != last:
                offset, table, last = len(table), table + fill + bytes(-len(fill) % 4), fill
            offsets[axis.number, side] = offset
    return table + bytes(-len(table) % LINE), offsets


def _record(axis: Axis, span: Span, offsets: dict[tuple[int, int], int]) -> GridAxis:
    def side(number: int) -> Side:
        mode = (0, 0, 0, 0) if axis.is_plain else MODE_TABLE[axis.modes[number]]
        return Side._make((*(n % 2**32 for n in mode), offsets.get((axis.number, number), 0)))

    steps = axis.target_stride % 2**32, axis.fill_stride, axis.entry_stride
    return GridAxis(divisor(axis.length), side(0), side(1), span, *steps)
