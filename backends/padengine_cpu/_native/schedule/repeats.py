"""The repeat path, for wide borders around a source that is slow to gather.

Each axis with such borders has a core, a part of the output that holds every cell it reads. The
cores are gathered once, and the rest of each axis is then copied from the output itself.
"""

from typing import NamedTuple

from padengine_cpu._native.fold import rule_for
from padengine_cpu._native.layouts import Nest
from padengine_cpu._native.machine.copies import copy
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.schedule.thread_pool import run
from padengine_cpu._records import Address, Job, PackedAxis, PackedCall, Path

# How many times as long as its core an axis must be, in eighths: for strided and for short rows.
_STRIDED_GROWTH, _SHORT_GROWTH = 10, 64


class _Core(NamedTuple):
    """`cells` outputs from `first` on: one period of the axis, or else all of its source cells."""

    first: int
    cells: int
    is_period: int


@native
def _core(job: Job, call: PackedCall, level: int, growth: int) -> _Core:
    """The core of an axis, or all of the axis if it is under `growth` eighths of the core's length.

    An axis that lies in a short row stays whole, as its parts would be shorter still.
    """
    axis = call.axes[level]
    start, length, nbytes = axis.start, axis.length, job.border.itemsize
    before = rule_for(job.border.axes[axis.number].before, axis.size)
    after = rule_for(job.border.axes[axis.number].after, axis.size)
    core = whole = _Core(0, length, 0)
    for inner in range(level + 1):
        nbytes *= call.axes[inner].length
    if before.mirror < 0 or after.mirror < 0 or nbytes < job.limits.shortest_repeated_row:
        return whole
    is_alike = before.period == after.period and before.mirror == after.mirror
    if start <= 0 and start + length >= axis.size:
        core = _Core(-start, axis.size, 0)
    elif is_alike and before.period:
        core = _Core(0, min(before.period, length), 1)
    elif is_alike:
        first = min(max(-start, 0), length - 1)
        core = _Core(first, min(max(axis.size - start, first + 1), length) - first, 0)
    return core if 8.0 * length >= float(growth) * core.cells else whole


@native
def least_growth(job: Job) -> int:
    """The `growth` for `run_with_repeats`, or 0 if no axis is that much longer than its core."""
    growth, nbytes = _SHORT_GROWTH, job.border.itemsize
    for level in range(job.call.rank):
        axis = job.call.axes[level]
        if axis.size > 1 and axis.stride != nbytes:
            growth = _STRIDED_GROWTH
            break
        nbytes *= axis.size
        if nbytes >= job.limits.longest_repeated_row:
            return 0
        if axis.size > 1 and (axis.start != 0 or axis.length != axis.size):
            break
    for level in range(job.call.rank):
        if _core(job, job.call, level, growth).cells < job.call.axes[level].length:
            return growth
    return 0


@inlined
def _run_box(job: Job, nest: Nest) -> None:
    nbytes = job.border.itemsize
    for level in range(job.call.rank):
        nbytes *= job.call.axes[level].length
    if nbytes:
        run(job, nest, nbytes)


@inlined
def _read_the_output(axis: PackedAxis, cells: int) -> None:
    axis.crop, axis.size, axis.start, axis.length = 0, cells, 0, cells
    axis.stride = axis.target_stride


@native
def run_with_repeats(job: Job, nest: Nest, room: Address, growth: int) -> None:
    """Do all of a pad of one piece. There is `room` for a copy of its call."""
    given, spare, rank = job.call, PackedCall(room), job.call.rank
    copy(job, spare, given, given.axes[rank] - given)
    job.call = spare
    for level in range(rank):
        axis, core = spare.axes[level], _core(job, given, level, growth)
        axis.start, axis.length = axis.start + core.first, core.cells
        job.target += core.first * axis.target_stride
    _run_box(job, nest)
    for level in range(rank):
        _read_the_output(spare.axes[level], spare.axes[level].length)
    for level in range(rank):
        axis, length = spare.axes[level], given.axes[level].length
        core, job.source = _core(job, given, level, growth), job.target
        axis.wraps = core.is_period  # A period begins the axis, so only the side after it is read.
        after = length - core.first - core.cells
        for start, count in ((core.cells, after), (-core.first, core.first)):
            axis.start, axis.length = start, count
            job.target = job.source + start * axis.stride
            _run_box(job, nest)
        _read_the_output(axis, length)
    job.call = given
    nest.paths |= Path.REPEATS.value
