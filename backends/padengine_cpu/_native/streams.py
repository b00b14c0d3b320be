"""Streaming: wins when the data outgrows the cache, since the CPU need not read what it overwrites.

The output leaves in whole cache lines. Batches are built in a stage in the first-level cache, and
long runs go straight from the source.
"""

from padengine_cpu._native.copies import copy
from padengine_cpu._native.machine import (
    CACHE_LINE,
    inlined,
    move,
    native,
    prefetch,
    stream_line,
    view,
)
from padengine_cpu._native.produce import produce
from padengine_cpu._native.records import THRESHOLDS, Job, Walk, axis_at, buffer_at
from padengine_cpu._native.walk import locate
from padengine_cpu._shared import GRADIENT, PAD, Address, Path

_STREAMED, _DIRECT = int(Path.STREAMED), int(Path.DIRECT)


@inlined
def _stream_lines(target: Address, source: Address, nbytes: int, upcoming: Address) -> None:
    for line in range(0, nbytes, CACHE_LINE):
        prefetch(upcoming + line)
        stream_line(target + line, source + line)


@inlined
def _flush(line: Address, stage: Address, skip: int, held: int, upcoming: Address) -> int:
    """Stream the stage's whole lines, less its first `skip` bytes. Returns how many bytes went."""
    whole = held & -CACHE_LINE
    first = CACHE_LINE if skip and whole else 0
    if first:
        copy(line + skip, stage + skip, CACHE_LINE - skip)
    _stream_lines(line + first, stage + first, whole - first, upcoming)
    move(stage, stage + whole, CACHE_LINE)
    return whole


@inlined
def _pass_through(
    line: Address, stage: Address, held: int, source: Address, nbytes: int, ahead: int
) -> int:
    """Stream the stage's last line and a run that completes it. The run's tail stays behind."""
    head = CACHE_LINE - held
    middle = nbytes - head & -CACHE_LINE
    move(stage + held, source, CACHE_LINE)
    stream_line(line, stage)
    _stream_lines(line + CACHE_LINE, source + head, middle, source + head + ahead)
    copy(stage, source + head + middle, nbytes - head - middle)
    return CACHE_LINE + middle


@inlined
def _stream(job: Job, walk: Walk, first: int, stop: int) -> None:
    limits, columns = view(THRESHOLDS, job.thresholds), axis_at(walk.axes, 0)
    width, stage = walk.unit_items * walk.item, buffer_at(walk, job.stage_at)
    batch, shortest = (
        max(limits.streamed_batch // width, 1),
        max(limits.shortest_direct_run, CACHE_LINE),
    )
    is_plain = job.kernel == PAD and not walk.steps and columns.stride == width
    has_long_runs = is_plain and columns.size * width >= shortest
    output = (walk.source if job.kernel == GRADIENT else walk.target) + first * width
    held = skip = output & CACHE_LINE - 1
    line = output - skip  # where the stage's first byte belongs
    while first < stop:
        count, source = min(batch, stop - first), 0
        if has_long_runs and not skip:
            run = locate(walk, 0, walk.rank, first)
            cells = min(run.cells, stop - first)
            if run.filler < 0 and run.direction == 1 and cells * width >= shortest:
                count, source = cells, walk.source + run.source
        if source:
            gone = _pass_through(line, stage, held, source, count * width, limits.read_ahead)
            walk.paths |= _DIRECT
        else:
            produce(job, walk, stage - line, job.widest_staged, first, first + count)
            gone = _flush(
                line, stage, skip, held + count * width, walk.upcoming + limits.read_ahead
            )
        first, line, held = first + count, line + gone, held + count * width - gone
        skip = 0 if gone else skip
    copy(line + skip, stage + skip, held - skip)
    walk.paths |= _STREAMED


@inlined
def _suits_streaming(job: Job, walk: Walk, units: int) -> bool:
    limits, width = view(THRESHOLDS, job.thresholds), walk.unit_items * walk.item
    # A batch is too short to use a transposed source's cache lines whole.
    columns, rows = axis_at(walk.axes, 0), axis_at(walk.axes, 1)
    is_transposed = rows.size > 1 and abs(rows.stride) < min(abs(columns.stride), CACHE_LINE)
    is_dense = walk.dense_levels == walk.rank
    is_fitting = width <= job.widest_staged and units * width >= limits.streamed_batch
    is_long = columns.length * walk.item >= limits.shortest_streamed_row
    return is_dense and is_fitting and is_long and (walk.steps != 0 or not is_transposed)


@native
def write_units(job: Job, walk: Walk, first: int, stop: int) -> None:
    """Write units `first` to `stop` of a prepared walk, streaming them if that pays."""
    if job.is_streamed and _suits_streaming(job, walk, stop - first):
        _stream(job, walk, first, stop)
    else:
        produce(job, walk, 0, 0, first, stop)
