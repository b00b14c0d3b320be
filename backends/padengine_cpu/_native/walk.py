"""Simplifying a piece: unpadded neighbours merge, and the unpadded inner axes become one item."""

from typing import NamedTuple

from padengine_cpu._native.fold import fold
from padengine_cpu._native.host import array_at, tuple_item
from padengine_cpu._native.machine import address_of, divide, inlined, move, native, word
from padengine_cpu._native.records import (
    AXIS_BYTES,
    Axis,
    Job,
    Walk,
    axis_at,
    buffer_at,
    piece_axis,
)
from padengine_cpu._shared import Address, Path

EXTRA_AXES = 3  # for a split item, and for the two that every walk has
_SPLIT_ITEMS = int(Path.SPLIT_ITEMS)


class Stretch(NamedTuple):
    """`cells` neighbours on one axis whose sources are evenly spaced. All else is an offset."""

    cells: int
    direction: int
    source: int
    target: int
    colour: int
    filler: int  # the number of the axis that gives the fill, or -1 if the source is read
    fill: Address


@inlined
def is_padded(axis: Axis) -> bool:
    """Whether the output is anything but the source cells, in order."""
    return axis.start != 0 or axis.length != axis.size


@inlined
def side_fill(axis: Axis, output: int) -> Address:
    """The fill of the side that a border's `output` lies on."""
    return axis.fill_before if axis.start + output < 0 else axis.fill_after


@inlined
def make_plain(axis: Axis, size: int, stride: int) -> None:
    """Make `axis` an unpadded one, alike in the source and the target."""
    axis.crop, axis.size, axis.start, axis.length = 0, size, 0, size
    axis.stride, axis.target_stride, axis.fill_stride = stride, stride, 0


@inlined
def _take_axis(job: Job, walk: Walk, piece: int, level: int, axis: Axis) -> None:
    """Copy the job's axis, as `piece` has it, and move the walk's addresses to its first cells."""
    move(address_of(axis), job.axes + level * AXIS_BYTES, AXIS_BYTES)
    if job.sources:
        axis.stride = word(array_at(tuple_item(job.sources, piece)).strides, axis.number)
    if job.pieces:
        own = piece_axis(job, piece, axis.number)
        axis.crop, axis.size, axis.start, axis.length = own.crop, own.size, own.start, own.length
        walk.target += own.place * axis.target_stride
    walk.source += axis.crop * axis.stride


@inlined
def _absorb(walk: Walk, axis: Axis) -> bool:
    """Make an unpadded `axis` part of the item or of the axis inside it, if it can be."""
    if axis.size == 1:
        return True
    if walk.rank == 0:
        continues_colour = axis.fill_stride == walk.item and walk.fill_period == walk.item
        is_dense = axis.stride == walk.item and axis.target_stride == walk.item
        if not (is_dense and (axis.fill_stride == 0 or continues_colour)):
            return False
        walk.item *= axis.size
        walk.fill_period = walk.item if axis.fill_stride else walk.fill_period
        return True
    inner = axis_at(walk.axes, walk.rank - 1)
    joins = (
        not is_padded(inner)
        and axis.stride == inner.stride * inner.size
        and axis.target_stride == inner.target_stride * inner.size
        and axis.fill_stride == inner.fill_stride * inner.size
    )
    if joins:
        inner.size = inner.length = inner.size * axis.size
    return joins


@inlined
def _measure(walk: Walk) -> None:
    """Find the source's extent, and how far the target is dense."""
    begin, end, nbytes, levels = walk.source, walk.source + walk.item, walk.item, 0
    for level in range(walk.rank):
        axis = axis_at(walk.axes, level)
        reach = (axis.size - 1) * axis.stride
        begin, end = begin + min(reach, 0), end + max(reach, 0)
        if levels == level and (axis.target_stride == nbytes or axis.length == 1):
            nbytes, levels = nbytes * axis.length, levels + 1
    walk.source_begin, walk.source_end, walk.dense_levels = begin, end, levels


@native
def lay_out(job: Job, walk: Walk, piece: int, largest_item: int) -> bool:
    """Describe `piece` in `walk`, and tell whether it has any cells."""
    walk.source = array_at(tuple_item(job.sources, piece)).data if job.sources else job.source
    walk.target = job.target + piece * job.slot_stride
    walk.axes, walk.rank = buffer_at(walk, job.own_axes_at) + AXIS_BYTES, 0
    walk.item = walk.fill_period = job.itemsize
    walk.steps, walk.level, walk.unit_items, walk.upcoming = 0, 0, 1, walk.source
    for level in range(job.rank):
        axis = axis_at(walk.axes, walk.rank)
        _take_axis(job, walk, piece, level, axis)
        if axis.length == 0:
            return False
        if is_padded(axis) or not _absorb(walk, axis):
            walk.rank += 1
    if walk.item > max(largest_item, walk.fill_period):
        walk.axes, walk.rank = walk.axes - AXIS_BYTES, walk.rank + 1
        make_plain(axis_at(walk.axes, 0), walk.item // walk.fill_period, walk.fill_period)
        walk.item = walk.fill_period
        walk.paths |= _SPLIT_ITEMS
    while walk.rank < 2:
        make_plain(axis_at(walk.axes, walk.rank), 1, walk.item)
        walk.rank += 1
    _measure(walk)
    return True


@inlined
def lengths_product(walk: Walk, low: int, high: int) -> int:
    """How many output cells the axes from `low` up to `high` hold."""
    count = 1
    for level in range(low, high):
        count *= axis_at(walk.axes, level).length
    return count


@inlined
def locate(walk: Walk, low: int, high: int, number: int) -> Stretch:
    """The stretch along axis `low` that begins at cell `number` of the axes up to `high`."""
    cells = direction = source = target = colour = fill = 0
    filler = -1
    for level in range(low, high):
        axis, output = axis_at(walk.axes, level), number
        if level < high - 1:
            number, output = divide(number, axis.length)
        run = fold(axis, output)
        if level == low:
            cells, direction = min(run.cells, axis.length - output), run.direction
        if run.first >= 0:
            source += run.first * axis.stride
        elif axis.number > filler:
            filler, fill = axis.number, side_fill(axis, output)
        target += output * axis.target_stride
        colour += output * axis.fill_stride
    return Stretch(cells, direction, source, target, colour, filler, fill)
