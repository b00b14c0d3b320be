"""Plans pad_runs.cl, the pad for CPU devices, in which each work item copies many bytes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from padengine.backend import Call, Rule, rule
from padengine_shaders import source
from padengine_shaders.blocks import Axis, Block, call_blocks, plain_axis
from padengine_shaders.launches import LARGEST_TABLE, Launch
from padengine_shaders.records import Divisor, in_opencl, packed

# In bytes.
GRAIN = 256 * 1024  # what one work item writes
WIDEST_ITEM = 4096
_LONGEST_SHUFFLED_ROW, _LARGEST_SUBARRAY = 256, 512


class RunAxis(NamedTuple):
    """An axis of items, with strides in bytes. They are listed from the outermost inwards."""

    before: Rule
    after: Rule
    size: int
    start: int
    length: int
    stride: int
    fill_stride: int


class Runs(NamedTuple):
    """The kernels' header. The axes follow it, and then the fill, as whole items."""

    rank: int
    item: int
    nbytes: int
    source_end: int
    grain: int  # how many items, or subarrays, one work item writes
    # For `pad_shuffles`: the axes outside a subarray, its items, and how many go in one pass.
    outer: int = 0
    items: int = 0
    group: int = 0


class _Items(NamedTuple):
    axes: list[RunAxis]
    nbytes: int  # of one item
    fill: bytes


RUNS = (
    in_opencl(Divisor)
    + in_opencl(RunAxis, Runs, integer="long")
    + f"#define LARGEST_SUBARRAY {_LARGEST_SUBARRAY}\n"
    + source("common.cl", "fold.cl", "pad_runs.cl")
)


def runs_launch(call: Call) -> Launch | None:
    """The launch for a call, if it has one box and one fill, and a dense target at offset 0."""
    if call.conversion or call.pieces is not None or min(call.source_strides, default=0) < 0:
        return None
    (block,) = call_blocks(call)
    fills = {fill.data for pair in block.fills for fill in pair}
    if len(fills) > 1:  # Sides that write no fill do not count.
        fills = block.fills_in_use
    if (
        len(fills) > 1
        or not block.is_dense
        or block.target
        or (call.nbytes % 16 and not call.may_spill)
    ):
        return None
    axes, item, fill = _items(block, fills.pop() if fills else bytes(len(block.fill_bytes)))
    read = block.source_bytes
    header = Runs(len(axes), item, call.nbytes, len(read), grain=max(GRAIN // item, 1))
    shuffled = _with_shuffles(header, axes) if read else None
    header = shuffled or header
    work_items = -(-call.nbytes // (header.grain * (header.items or 1) * item))
    kernel, records = "pad_shuffles" if shuffled else "pad_runs", packed(header, *axes, code="q")
    return Launch(kernel, work_items, (), (read, None, None), records + fill, variant="runs")


def _items(block: Block, fill: bytes) -> _Items:
    """Join the block's plain, contiguous inner axes into one item."""
    *outer, last = block.axes
    inner, item = [last], last.length
    widest = min(WIDEST_ITEM, LARGEST_TABLE * item // len(fill))  # The fill grows with the item.
    while outer and outer[-1].is_plain and outer[-1].stride == item <= widest // outer[-1].length:
        inner.insert(0, outer.pop())
        item *= inner[0].length
    kept = [axis for axis in outer if axis.fill_stride] + inner
    shape, strides = [axis.length for axis in kept], [axis.fill_stride for axis in kept]
    items = np.ndarray(shape, np.uint8, fill, 0, strides).copy()
    steps = iter(items.strides)
    axes = [_record(axis, next(steps) if axis.fill_stride else 0) for axis in outer]
    return _Items(axes or [_record(plain_axis(1, item, item), 0)], item, items.tobytes())


def _record(axis: Axis, fill_stride: int) -> RunAxis:
    before, after = (Rule(0, 0) if axis.is_plain else rule(axis.size, mode) for mode in axis.modes)
    return RunAxis(before, after, axis.size, axis.start, axis.length, axis.stride, fill_stride)


def _with_shuffles(header: Runs, axes: Sequence[RunAxis]) -> Runs | None:
    """The header for `pad_shuffles`, if rows are short and all items have the same fill."""
    item, lengths = header.item, [axis.length for axis in axes]
    if item * lengths[-1] > _LONGEST_SHUFFLED_ROW or any(axis.fill_stride for axis in axes):
        return None
    for outer in range(1, len(axes)):
        items = math.prod(lengths[outer:])
        if items * item <= _LARGEST_SUBARRAY:
            group = max(16 // max(items * item, axes[outer - 1].stride), 1)
            grain = max(GRAIN // (items * item), 1)
            return header._replace(grain=grain, outer=outer, items=items, group=group)
    return None
