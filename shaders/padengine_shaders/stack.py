"""The `stack` kernel: a work item for each 16 bytes of dense slots, which may convert their cells.

A "slot" is one entry of a stacked result, such as one image of a batch. Each is written by one
piece, with its own place in the source, sizes, starts and strides. A slot is a grid of rows,
columns and channels of "units", which have 1, 2 or 4 bytes. A work item finds its row and its run
of columns, and moves along that run; few reach its end and have to find the next.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine import BackendError
from padengine.backend import MODE_TABLE, Call, rule
from padengine_shaders.blocks import Axis, Block, Fills, merged, narrowed, plain_axis, whole_block
from padengine_shaders.launches import Launch, Limits
from padengine_shaders.records import LINE, Divisor, divisor, packed
from padengine_shaders.regions import fill_table
from padengine_shaders.rows import GROUP

_FARTHEST = 2**30  # Positions and periods have 32 bits, and a sign.


class Variant(NamedTuple):
    """A build of the kernel.

    `unit` is the bytes in a unit. `cell` is the bytes in a source element that a conversion looks
    up in its table, or 0 if units are only copied.
    """

    unit: int
    cell: int


VARIANTS = [Variant(unit, cell) for unit in (1, 2, 4) for cell in (0, 1, 2)]


class StackSide(NamedTuple):
    """The `ModeRow` on one side of an axis, which gives each piece its rule, and its fill."""

    period_scale: int
    period_shift: int
    mirror_scale: int
    mirror_shift: int
    fill: int  # as in `Side`


class StackAxis(NamedTuple):
    """What the pieces share of an axis. They are listed from the columns outwards."""

    length: Divisor
    before: StackSide
    after: StackSide
    fill_stride: int
    entry_stride: int


class StackSpan(NamedTuple):
    """One piece on one axis. Cell `i` adds `source + i * stride` to the offset that is read."""

    source: int
    stride: int
    size: int
    start: int


class Stack(NamedTuple):
    """The kernel's header. Work item `i` writes the 16-byte group `first_group + i`.

    There are `units` units in all, and they begin `lead` units into the first group.

    The table holds the fills, and then the `StackSpan`s of each piece. A conversion's entries have
    a buffer of their own.
    """

    channels: Divisor
    rows: Divisor  # of one slot
    channel_stride: int
    channel_fill_stride: int
    channel_entry_stride: int
    rank: int
    spans: int  # where the spans begin in the table, in lines of 16 bytes
    first_entry: int  # where the block's entries begin, in bytes
    entry_bytes: int
    first_group: int
    groups: int
    lead: int
    units: int


class _Pieces(NamedTuple):
    """Arrays with a row for each piece. All but `source` have a column for each axis."""

    source: NDArray[np.int64]
    stride: NDArray[np.int64]
    size: NDArray[np.int64]
    start: NDArray[np.int64]

    @property
    def by_axis(self) -> list[NDArray[np.int64]]:
        return [self.stride, self.size, self.start]


def has_dense_slots(call: Call) -> bool:
    """Whether each piece of `call` fills one slot, and those lie densely, one after another."""
    stacked = call.is_stack
    axes = [axis for axis in call.order if call.shape[axis] > 1]
    steps = [math.prod(call.shape[inner] for inner in axes[at + 1 :]) for at in range(len(axes))]
    if [call.strides[axis] for axis in axes] != [step * call.dtype.itemsize for step in steps]:
        return False
    if call.pieces is None:
        return True
    is_outermost = call.order[0] == 0 if stacked else len(call.pieces) == 1
    return is_outermost and bool((call.pieces["length"] == call.shape[stacked:]).all())


def stack_launches(call: Call, fills: Fills, limits: Limits) -> Iterator[Launch]:
    """The launches for a call that `has_dense_slots`: one, if a binding holds its data."""
    return _launches(call, _pieces_of(call), call.target_offset, fills, limits)


def entries_nbytes(call: Call) -> int:
    """The size of the table in which a GPU looks up each cell's conversion, if there is one."""
    if not call.conversion:
        return 0
    entries: int = 256**call.source_dtype.itemsize
    return math.prod(call.conversion.shape) * entries * call.dtype.itemsize


def _pieces_of(call: Call) -> _Pieces:
    if call.pieces is None:
        crop, size, start, _ = np.array(call.box, np.int64).reshape(1, -1, 4).transpose(2, 0, 1)
    else:
        crop, size, start = (call.pieces[field] for field in ("crop", "size", "start"))
    offsets, strides = call.views or (0, np.array(call.source_strides, np.int64))
    return _Pieces(offsets + (crop * strides).sum(axis=1), strides * (size > 1), size, start)


def _launches(
    call: Call, pieces: _Pieces, target: int, fills: Fills, limits: Limits
) -> Iterator[Launch]:
    """Halve the pieces until they fit a launch. Their slots begin at `target`."""
    block = _shared_block(call, pieces, bool(fills))._replace(target=target)
    count = len(pieces.source)
    if count == 1:
        yield from _cut(call, narrowed(block), fills, limits)
    elif launch := _launch(call, block, _spans(block, pieces), fills, limits):
        yield launch
    else:
        for half in (slice(0, count // 2), slice(count // 2, count)):
            some = _Pieces(*(field[half] for field in pieces))
            yield from _launches(call, some, target + half.start * call.strides[0], fills, limits)


def _cut(call: Call, block: Block, fills: Fills, limits: Limits) -> Iterator[Launch]:
    """Halve one piece until it fits a launch. Cutting its outermost axis keeps each half dense."""
    if launch := _launch(call, block, _spans(block, None), fills, limits):
        yield launch
        return
    place = next((at for at, axis in enumerate(block.axes) if axis.length > 1), None)
    if place is None:
        raise BackendError(f"bindings of {limits.binding} bytes are too small for this pad")
    for half in block.halves(place):
        yield from _cut(call, half, fills, limits)


def _shared_block(call: Call, pieces: _Pieces, has_fill: bool) -> Block:
    """The block of the first piece, in which an axis is plain only if all the pieces agree."""
    lengths = call.shape[call.is_stack :]
    varies = np.any([field != field[0] for field in pieces.by_axis], axis=(0, 1)).tolist()
    spans = zip(pieces.size[0].tolist(), pieces.start[0].tolist(), lengths, varies, strict=True)
    # Any start but 0 keeps an axis from being plain, and `_spans` gives the true ones.
    fields = [(0, size, -1 if vary else start, length) for size, start, length, vary in spans]
    block = whole_block(call, fields, pieces.stride[0].tolist(), has_fill)
    return Block(merged(block.axes), int(pieces.source[0]), 0)


def _spans(block: Block, pieces: _Pieces | None) -> _Pieces:
    """`pieces`, with a column for each axis of `block`. If it is `None`, `block` as one piece."""
    source = np.array([block.source]) if pieces is None else pieces.source
    own = np.array([(axis.stride, axis.size, axis.start) for axis in block.axes]).T
    fields = np.repeat(own[:, None], len(source), axis=1)
    for place, axis in enumerate(block.axes):
        if pieces is not None and not axis.is_plain:
            fields[:, :, place] = [field[:, axis.number] for field in pieces.by_axis]
    return _Pieces(source, *fields)


def _source_bytes(pieces: _Pieces, cell: int) -> range:
    """The range that the pieces may read. A stride may be negative."""
    reach, has_cells = (pieces.size - 1) * pieces.stride, pieces.size.all(axis=1)
    if not has_cells.any():
        return range(0)
    low = (pieces.source + np.minimum(reach, 0).sum(axis=1))[has_cells].min()
    high = (pieces.source + np.maximum(reach, 0).sum(axis=1))[has_cells].max()
    return range(int(low), int(high) + max(cell, 1))


def _launch(
    call: Call, block: Block, pieces: _Pieces, fills: Fills, limits: Limits
) -> Launch | None:
    """The launch for pieces in the shape of `block`, unless they do not fit one."""
    cell = call.source_dtype.itemsize if call.conversion else 0
    nbytes = len(block.target_bytes) * len(pieces.source)
    source = limits.around(_source_bytes(pieces, cell))
    target = limits.around(range(block.target, block.target + nbytes))
    farthest = max(pieces.size.max(), abs(pieces.start).max())
    if max(len(source), len(target)) > limits.binding or farthest > _FARTHEST:
        return None
    unit = _unit(block, pieces, cell)
    channels, axes, places = _grid(block, unit)
    table, offsets = fill_table(_fills_on_all_sides(block, fills))
    table += bytes(-len(table) % LINE)
    spans = _span_records(pieces._replace(source=pieces.source - source.start), places)
    if len(table) + len(spans) > limits.binding:
        return None
    first, lead = divmod(block.target - target.start, GROUP)
    header = Stack(
        channels=divisor(channels.length),
        rows=divisor(math.prod(axis.length for axis in axes[1:])),
        channel_stride=channels.stride % 2**32,
        channel_fill_stride=channels.fill_stride,
        channel_entry_stride=channels.entry_stride,
        rank=len(axes),
        spans=len(table) // LINE,
        first_entry=block.entry,
        entry_bytes=call.dtype.itemsize,
        first_group=first,
        groups=-(-(lead + nbytes) // GROUP),
        lead=lead // unit,
        units=nbytes // unit,
    )
    records = packed("uint", *(_record(axis, offsets) for axis in axes))
    buffers, variant = (source or None, target, range(entries_nbytes(call))), Variant(unit, cell)
    return Launch("stack", header.groups, header, buffers, records, table + spans, variant)


def has_whole_groups(launch: Launch) -> bool:
    """Whether every work item of a launch of `stack` writes all of its 16 bytes."""
    header: Any = launch.header
    return bool(header.units * launch.variant.unit == header.groups * GROUP)


def _unit(block: Block, pieces: _Pieces, cell: int) -> int:
    steps = [n for axis in block.axes[:-1] for n in (axis.fill_stride, axis.entry_stride)]
    if not cell:
        steps += (
            int(np.bitwise_or.reduce(a, None)) for a in (pieces.source, pieces.stride[:, :-1])
        )
    return math.gcd(4, block.axes[-1].length, block.target, block.entry, *steps)


class _Grid(NamedTuple):
    """The axes from the columns outwards, and the place of each in the block, or -1."""

    channels: Axis
    axes: list[Axis]
    places: list[int]


def _grid(block: Block, unit: int) -> _Grid:
    *outer, item = block.axes
    steps = (unit * step for step in (item.stride, 1, item.fill_stride, item.entry_stride))
    channels = plain_axis(item.length // unit, *steps)
    if channels.length == 1 and outer and outer[-1].is_plain:
        channels = outer.pop()
    axes, places = outer[::-1], list(range(len(outer)))[::-1]
    if axes and not (axes[0].fill_stride or axes[0].entry_stride):
        return _Grid(channels, axes, places)
    # Along a run, the fill and the conversion may vary only by channel. So if they vary along the
    # innermost axis, or there is none, the columns are a new axis of length 1.
    return _Grid(channels, [plain_axis(1, 0, 0), *axes], [-1, *places])


def _span_records(pieces: _Pieces, places: list[int]) -> bytes:
    spans = np.zeros((len(pieces.source), len(places)), [(n, "<i4") for n in StackSpan._fields])
    spans["size"], spans["source"][:, 0] = 1, pieces.source
    for number, place in enumerate(places):
        for name in ("stride", "size", "start") if place >= 0 else ():
            spans[name][:, number] = getattr(pieces, name)[:, place]
    return spans.tobytes()


def _fills_on_all_sides(block: Block, fills: Fills) -> dict[tuple[int, int], bytes]:
    """As `fills_in_use`, but any piece may reach any side."""
    part = slice(block.fill_bytes.start, block.fill_bytes.stop)
    return {
        (axis.number, side): fills[axis.number][side][part] if fills else bytes(4)
        for axis in sorted(block.axes)
        for side, mode in enumerate(() if axis.is_plain else axis.modes)
        if rule(1, mode).mirror < 0
    }


def _record(axis: Axis, offsets: dict[tuple[int, int], int]) -> StackAxis:
    def side(number: int) -> StackSide:
        mode = (0, 0, 0, 0) if axis.is_plain else MODE_TABLE[axis.modes[number]]
        return StackSide._make((*(n % 2**32 for n in mode), offsets.get((axis.number, number), 0)))

    return StackAxis(divisor(axis.length), side(0), side(1), axis.fill_stride, axis.entry_stride)
