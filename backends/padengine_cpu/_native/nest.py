"""The loop nest of a piece. Unpadded axes merge, and the innermost ones become one item."""

from typing import NamedTuple

from padengine.backend import Rule
from padengine_cpu._native.fold import fold, rule_for
from padengine_cpu._native.layouts import (
    AXIS_BYTES,
    WORD,
    Axis,
    Nest,
    axis_at,
    border_axis,
    border_of,
    buffer_at,
    call_of,
    conversion_of,
    packed_axis,
    side_of,
    span_at,
)
from padengine_cpu._native.machine.operations import divide, inlined, native, word
from padengine_cpu._records import CONVERT, Address, Job, Path

EXTRA_AXES = 5  # room for a split item, the channels, two axes at least, and a swap
MOST_CHANNELS = 8  # of a pixel that a conversion takes as one item
# An axis of one cell may have any stride. Past this one, the paths' bounds checks would overflow.
_LARGEST_STRIDE = 2**56
_SPLIT_ITEMS = int(Path.SPLIT_ITEMS)


class Stretch(NamedTuple):
    """A run along one axis, with the byte offsets of its first cell in each array."""

    cells: int
    direction: int
    source: int
    target: int
    colour: int  # the offset in a fill that is an array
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
    axis.size, axis.start, axis.length = size, 0, size
    axis.stride, axis.target_stride, axis.fill_stride = stride, stride, 0


@inlined
def _take_axis(job: Job, nest: Nest, piece: int, level: int, own_source: Address) -> None:
    """Unpack one axis of `piece`, and move the nest's addresses to its first cells."""
    given, axis = packed_axis(job.call, level), axis_at(nest.axes, nest.rank)
    crop, size, start, length = given.crop, given.size, given.start, given.length
    if job.pieces:
        own = span_at(job.pieces, piece * call_of(job).rank + given.number)
        crop, size, start, length = own.crop, own.size, own.start, own.length
        nest.target += own.place * given.target_stride
    axis.number, axis.size, axis.start, axis.length = given.number, size, start, length
    axis.stride = word(own_source, 1 + given.number) if own_source else given.stride
    axis.target_stride = given.target_stride
    axis.fill_stride = border_axis(job.border, given.number).fill_stride
    nest.source += crop * axis.stride
    axis.stride = min(max(axis.stride, -_LARGEST_STRIDE), _LARGEST_STRIDE)
    if is_padded(axis):
        before, after = side_of(job.border, given.number, 0), side_of(job.border, given.number, 1)
        axis.period_before, axis.mirror_before = rule_for(before, size)
        axis.period_after, axis.mirror_after = (
            Rule(size, 0) if given.wraps else rule_for(after, size)
        )
        axis.fill_before, axis.fill_after = job.border + before.fill, job.border + after.fill


@inlined
def _absorb(job: Job, nest: Nest, axis: Axis) -> bool:
    """Make an unpadded `axis` part of the item or of the axis inside it, if it can be."""
    if axis.size == 1:
        return True
    if nest.rank == 0:
        continues_colour = axis.fill_stride == nest.item and nest.fill_period == nest.item
        is_dense = axis.stride == nest.item and axis.target_stride == nest.item
        if job.kernel == CONVERT or not (is_dense and (axis.fill_stride == 0 or continues_colour)):
            return False
        nest.item *= axis.size
        nest.fill_period = nest.item if axis.fill_stride else nest.fill_period
        return True
    inner = axis_at(nest.axes, nest.rank - 1)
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
def _take_channels(nest: Nest) -> None:
    """Make a short, unpadded innermost axis the item, however the source lies along it."""
    axis = axis_at(nest.axes, 0)
    is_dense = axis.target_stride == nest.item and axis.fill_stride in (0, nest.item)
    if nest.rank and not is_padded(axis) and axis.size <= MOST_CHANNELS and is_dense:
        nest.channels, nest.channel_stride = axis.size, axis.stride
        nest.item *= axis.size
        nest.fill_period = nest.item if axis.fill_stride else nest.fill_period
        nest.axes, nest.rank = nest.axes + AXIS_BYTES, nest.rank - 1


@inlined
def _measure(nest: Nest, source_item: int) -> None:
    """Find the source's extent, and how far the target is dense."""
    reach = (nest.channels - 1) * nest.channel_stride
    begin, end = nest.source + min(reach, 0), nest.source + source_item + max(reach, 0)
    nbytes, levels = nest.item, 0
    for level in range(nest.rank):
        axis = axis_at(nest.axes, level)
        reach = (axis.size - 1) * axis.stride
        begin, end = begin + min(reach, 0), end + max(reach, 0)
        if levels == level and (axis.target_stride == nbytes or axis.length == 1):
            nbytes, levels = nbytes * axis.length, levels + 1
    nest.source_begin, nest.source_end, nest.dense_levels = begin, end, levels


@native
def lay_out(job: Job, nest: Nest, piece: int, largest_item: int) -> bool:
    """Describe `piece` in `nest`, and tell whether it has any cells."""
    own_source = job.sources + piece * (call_of(job).rank + 1) * WORD if job.sources else 0
    nest.source = word(own_source, 0) if own_source else job.source
    nest.target = job.target + piece * call_of(job).slot_stride
    nest.axes, nest.rank = buffer_at(nest, job.axes_at) + AXIS_BYTES, 0
    nest.item = nest.fill_period = border_of(job).itemsize
    nest.tail_steps, nest.channels, nest.channel_stride = 0, 1, 0
    nest.steps, nest.level, nest.unit_items, nest.upcoming = 0, 0, 1, nest.source
    for level in range(call_of(job).rank):
        axis = axis_at(nest.axes, nest.rank)
        _take_axis(job, nest, piece, level, own_source)
        if axis.length == 0:
            return False
        if is_padded(axis) or not _absorb(job, nest, axis):
            nest.rank += 1
    if job.kernel == CONVERT:
        _take_channels(nest)
    elif nest.item > max(largest_item, nest.fill_period):
        nest.axes, nest.rank = nest.axes - AXIS_BYTES, nest.rank + 1
        make_plain(axis_at(nest.axes, 0), nest.item // nest.fill_period, nest.fill_period)
        nest.item = nest.fill_period
        nest.paths |= _SPLIT_ITEMS
    while nest.rank < 2:
        make_plain(axis_at(nest.axes, nest.rank), 1, nest.item)
        nest.rank += 1
    _measure(nest, conversion_of(job).source_itemsize if job.kernel == CONVERT else nest.item)
    return True


@inlined
def lengths_product(nest: Nest, low: int, high: int) -> int:
    """How many output cells the axes from `low` up to `high` hold."""
    count = 1
    for level in range(low, high):
        count *= axis_at(nest.axes, level).length
    return count


@inlined
def locate(nest: Nest, low: int, high: int, number: int) -> Stretch:
    """The stretch along axis `low` that begins at cell `number` of the axes up to `high`."""
    cells = direction = source = target = colour = fill = 0
    filler = -1
    for level in range(low, high):
        axis, output = axis_at(nest.axes, level), number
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
