"""The loop nest of a piece. Unpadded axes merge, and the innermost ones become one item."""

from typing import NamedTuple

from padengine.backend import Rule
from padengine_cpu._native.fold import fold, rule_for
from padengine_cpu._native.layouts import Axis, Nest, Step
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.ops import divide
from padengine_cpu._records import CONVERT, WORD, Address, Job, PackedSpan, Path, Words

EXTRA_AXES = 5  # room for a split item, the channels, two axes at least, and a swap
MOST_CHANNELS = 8  # of a pixel that a conversion takes as one item
# An axis of one cell may have any stride. Past this one, the paths' bounds checks would overflow.
_LARGEST_STRIDE = 2**56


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
def span_of(job: Job, piece: int, level: int) -> PackedSpan:
    """The span of `piece` on axis `level` of the call."""
    axis = job.call.axes[level]
    return job.pieces[piece * job.call.rank + axis.number] if job.pieces else PackedSpan(axis)


@inlined
def _take_axis(job: Job, nest: Nest, piece: int, level: int, own_source: Words) -> None:
    """Unpack one axis of `piece`, and move the nest's addresses to its first cells."""
    given, axis = job.call.axes[level], nest.axes[nest.rank]
    span = span_of(job, piece, level)
    axis.size, axis.start, axis.length = span.size, span.start, span.length
    axis.stride = own_source[1 + given.number] if own_source else given.stride
    axis.number, rules = given.number, job.border.axes[given.number]
    axis.target_stride, axis.fill_stride = given.target_stride, rules.fill_stride
    nest.source += span.crop * axis.stride
    nest.target += span.place * axis.target_stride
    axis.stride = min(max(axis.stride, -_LARGEST_STRIDE), _LARGEST_STRIDE)
    if is_padded(axis):
        before, after = rules.before, rules.after
        last_rule = Rule(axis.size, 0) if given.wraps else rule_for(after, axis.size)
        axis.period_before, axis.mirror_before = rule_for(before, axis.size)
        axis.period_after, axis.mirror_after = last_rule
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
    inner = nest.axes[nest.rank - 1]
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
    axis = nest.axes[0]
    is_dense = axis.target_stride == nest.item and axis.fill_stride in (0, nest.item)
    if nest.rank and not is_padded(axis) and axis.size <= MOST_CHANNELS and is_dense:
        nest.channels, nest.channel_stride = axis.size, axis.stride
        nest.item *= axis.size
        nest.fill_period = nest.item if axis.fill_stride else nest.fill_period
        nest.axes, nest.rank = nest.axes[1], nest.rank - 1


@inlined
def _measure(nest: Nest, source_item: int) -> None:
    """Find the source's extent, and how far the target is dense."""
    reach = (nest.channels - 1) * nest.channel_stride
    begin, end = nest.source + min(reach, 0), nest.source + source_item + max(reach, 0)
    nbytes, levels = nest.item, 0
    for level in range(nest.rank):
        axis = nest.axes[level]
        reach = (axis.size - 1) * axis.stride
        begin, end = begin + min(reach, 0), end + max(reach, 0)
        if levels == level and (axis.target_stride == nbytes or axis.length == 1):
            nbytes, levels = nbytes * axis.length, levels + 1
    nest.source_begin, nest.source_end, nest.dense_levels = begin, end, levels


@native
def lay_out(job: Job, nest: Nest, piece: int, largest_item: int) -> bool:
    """Describe `piece` in `nest`, and tell whether it has any cells."""
    own_source = Words(job.sources + piece * (job.call.rank + 1) * WORD if job.sources else 0)
    nest.source = own_source[0] if own_source else job.source
    nest.target = job.target + piece * job.call.slot_stride
    nest.axes, nest.rank = Axis(nest + job.axes_at)[1], 0
    nest.item = nest.fill_period = job.border.itemsize
    nest.channels, nest.channel_stride = 1, 0
    nest.steps = nest.tail_steps = Step(0)
    nest.level, nest.unit_items, nest.upcoming = 0, 1, nest.source
    for level in range(job.call.rank):
        axis = nest.axes[nest.rank]
        _take_axis(job, nest, piece, level, own_source)
        if axis.length == 0:
            return False
        if is_padded(axis) or not _absorb(job, nest, axis):
            nest.rank += 1
    if job.kernel == CONVERT:
        _take_channels(nest)
    elif nest.item > max(largest_item, nest.fill_period):
        nest.axes, nest.rank = nest.axes[-1], nest.rank + 1
        make_plain(nest.axes[0], nest.item // nest.fill_period, nest.fill_period)
        nest.item = nest.fill_period
        nest.paths |= Path.SPLIT_ITEMS.value
    while nest.rank < 2:
        make_plain(nest.axes[nest.rank], 1, nest.item)
        nest.rank += 1
    _measure(nest, job.conversion.source_itemsize if job.kernel == CONVERT else nest.item)
    return True


@inlined
def lengths_product(nest: Nest, low: int, high: int) -> int:
    """How many output cells the axes from `low` up to `high` hold."""
    count = 1
    for level in range(low, high):
        count *= nest.axes[level].length
    return count


@inlined
def locate(nest: Nest, low: int, high: int, number: int) -> Stretch:
    """The stretch along axis `low` that begins at cell `number` of the axes up to `high`."""
    cells = direction = source = target = colour = fill = 0
    filler = -1
    for level in range(low, high):
        axis, output = nest.axes[level], number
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
