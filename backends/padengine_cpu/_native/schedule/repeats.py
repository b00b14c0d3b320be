"""The repeat path, for wide borders around a source that is slow to gather.

Each axis with such borders has a core, a part of the output that holds every cell it reads. The
cores are gathered once, and the rest of each axis is then copied from the output itself.
"""

from typing import NamedTuple

from padengine_cpu._native.fold import rule_for
from padengine_cpu._native.layouts import (
    CALL_BYTES,
    PACKED_AXIS_BYTES,
    Nest,
    border_of,
    call_of,
    limits_of,
    packed_axis,
    side_of,
)
from padengine_cpu._native.machine.copies import copy
from padengine_cpu._native.machine.operations import inlined, native
from padengine_cpu._native.schedule.thread_pool import run
from padengine_cpu._records import Address, Job, PackedAxis, Path, Process

_REPEATS = int(Path.REPEATS)
# How many times as long as its core an axis must be, in eighths: for strided and for short rows.
_STRIDED_GROWTH, _SHORT_GROWTH = 10, 64


class _Core(NamedTuple):
    """`cells` outputs from `first` on: one period of the axis, or else all of its source cells."""

    first: int
    cells: int
    is_period: int


@native
def _core(job: Job, call: Address, level: int, growth: int) -> _Core:
    """The core of an axis, or all of the axis if it is under `growth` eighths of the core's length.

    An axis that lies in a short row stays whole, as its parts would be shorter still.
    """
    axis = packed_axis(call, level)
    start, length, nbytes = axis.start, axis.length, border_of(job).itemsize
    before = rule_for(side_of(job.border, axis.number, 0), axis.size)
    after = rule_for(side_of(job.border, axis.number, 1), axis.size)
    core = whole = _Core(0, length, 0)
    for inner in range(level + 1):
        nbytes *= packed_axis(call, inner).length
    if before.mirror < 0 or after.mirror < 0 or nbytes < limits_of(job).shortest_repeated_row:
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
    growth, nbytes = _SHORT_GROWTH, border_of(job).itemsize
    for level in range(call_of(job).rank):
        axis = packed_axis(job.call, level)
        if axis.size > 1 and axis.stride != nbytes:
            growth = _STRIDED_GROWTH
            break
        nbytes *= axis.size
        if nbytes >= limits_of(job).longest_repeated_row:
            return 0
        if axis.size > 1 and (axis.start != 0 or axis.length != axis.size):
            break
    for level in range(call_of(job).rank):
        if _core(job, job.call, level, growth).cells < packed_axis(job.call, level).length:
            return growth
    return 0


@inlined
def _run_box(process: Process, job: Job, nest: Nest) -> None:
    nbytes = border_of(job).itemsize
    for level in range(call_of(job).rank):
        nbytes *= packed_axis(job.call, level).length
    if nbytes:
        run(process, job, nest, nbytes)


@inlined
def _read_the_output(axis: PackedAxis, cells: int) -> None:
    axis.crop, axis.size, axis.start, axis.length = 0, cells, 0, cells
    axis.stride = axis.target_stride


@native
def run_with_repeats(process: Process, job: Job, nest: Nest, spare: Address, growth: int) -> None:
    """Do all of a pad of one piece. `spare` has room for a copy of its call."""
    given, rank = job.call, call_of(job).rank
    copy(job, spare, given, CALL_BYTES + rank * PACKED_AXIS_BYTES)
    job.call = spare
    for level in range(rank):
        axis, core = packed_axis(spare, level), _core(job, given, level, growth)
        axis.start, axis.length = axis.start + core.first, core.cells
        job.target += core.first * axis.target_stride
    _run_box(process, job, nest)
    for level in range(rank):
        _read_the_output(packed_axis(spare, level), packed_axis(spare, level).length)
    for level in range(rank):
        axis, length = packed_axis(spare, level), packed_axis(given, level).length
        core, job.source = _core(job, given, level, growth), job.target
        axis.wraps = core.is_period  # A period begins the axis, so only the side after it is read.
        after = length - core.first - core.cells
        for start, count in ((core.cells, after), (-core.first, core.first)):
            axis.start, axis.length = start, count
            job.target = job.source + start * axis.stride
            _run_box(process, job, nest)
        _read_the_output(axis, length)
    job.call = given
    nest.paths |= _REPEATS
