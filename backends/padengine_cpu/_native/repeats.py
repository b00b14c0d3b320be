"""The repeat path: wins where gathering is slow and wide borders would gather it all again.

Each such axis has a core, a part of the output that holds every cell it reads. The cores are
gathered once, and the rest of each axis is then copied from the output itself.
"""

from typing import NamedTuple

from padengine_cpu._native.crew import run
from padengine_cpu._native.fold import CONSTANT, EDGE, WRAP, period
from padengine_cpu._native.machine import address_of, inlined, move, native
from padengine_cpu._native.records import AXIS_BYTES, Axis, Job, Walk, axis_at
from padengine_cpu._native.walk import is_padded, make_plain
from padengine_cpu._shared import Address, Path, Process

_REPEATS = int(Path.REPEATS)
_LONG_ROW = 256
# How many times as long as its core an axis must be, in eighths: for strided and for short rows.
_STRIDED_GROWTH, _SHORT_GROWTH = 10, 64


class _Core(NamedTuple):
    """`cells` outputs from `first` on, and the modes that extend them to the whole axis."""

    first: int
    cells: int
    mode_before: int
    mode_after: int


@inlined
def _core(axis: Axis, growth: int) -> _Core:
    """The core of `axis`: all of it, unless that is `growth` eighths as long as one."""
    before, after, start, length = axis.mode_before, axis.mode_after, axis.start, axis.length
    core = _Core(0, length, before, after)
    if before == CONSTANT or after == CONSTANT:
        return core
    if start <= 0 and start + length >= axis.size:
        core = _Core(-start, axis.size, before, after)
    elif before == after and period(axis.size, before):
        core = _Core(0, min(period(axis.size, before), length), WRAP, WRAP)
    elif before == after:
        first = min(max(-start, 0), length - 1)
        core = _Core(first, min(max(axis.size - start, first + 1), length) - first, EDGE, EDGE)
    return core if length // growth >= (core.cells + 7) // 8 else _Core(0, length, before, after)


@native
def least_growth(job: Job) -> int:
    """The growth from which an axis is repeated, or 0 if no axis has it."""
    growth, nbytes = _SHORT_GROWTH, job.itemsize
    for level in range(job.rank):
        axis = axis_at(job.axes, level)
        if axis.size > 1 and axis.stride != nbytes:
            growth = _STRIDED_GROWTH
            break
        nbytes *= axis.size
        if nbytes >= _LONG_ROW:
            return 0
        if is_padded(axis) and axis.size > 1:
            break
    for level in range(job.rank):
        axis = axis_at(job.axes, level)
        if _core(axis, growth).cells < axis.length:
            return growth
    return 0


@inlined
def _output_bytes(job: Job) -> int:
    nbytes = job.itemsize
    for level in range(job.rank):
        nbytes *= axis_at(job.axes, level).length
    return nbytes


@native
def run_with_repeats(process: Process, job: Job, walk: Walk, spare: Address, growth: int) -> None:
    """Do all of a pad of one piece. `spare` has room for its axes."""
    given, job.axes = job.axes, spare
    for level in range(job.rank):
        axis, core = axis_at(spare, level), _core(axis_at(given, level), growth)
        move(address_of(axis), given + level * AXIS_BYTES, AXIS_BYTES)
        axis.start, axis.length = axis.start + core.first, core.cells
        job.target += core.first * axis.target_stride
    run(process, job, walk, _output_bytes(job))
    for level in range(job.rank):
        axis = axis_at(spare, level)
        make_plain(axis, axis.length, axis.target_stride)
    for level in range(job.rank):
        axis, length = axis_at(spare, level), axis_at(given, level).length
        core = _core(axis_at(given, level), growth)
        axis.mode_before, axis.mode_after = core.mode_before, core.mode_after
        job.source = job.target
        for start, count in (
            (core.cells, length - core.first - core.cells),
            (-core.first, core.first),
        ):
            axis.start, axis.length = start, count
            job.target = job.source + start * axis.stride
            if count:
                run(process, job, walk, _output_bytes(job))
        make_plain(axis, length, axis.stride)
    walk.paths |= _REPEATS
