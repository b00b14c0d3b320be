"""Streaming, for data larger than the cache. With it, the CPU need not read what it overwrites.

The output leaves in whole cache lines. Batches are built in a small staging buffer, and long runs
go straight from the source.
"""

from padengine_cpu._native.layouts import Nest
from padengine_cpu._native.machine.copies import copy
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.ops import move, prefetch, stream_line
from padengine_cpu._native.nest import locate
from padengine_cpu._native.schedule.produce import produce
from padengine_cpu._records import CACHE_LINE, CONVERT, GRADIENT, PAD, Address, Job, Path


@inlined
def _stream_lines(target: Address, source: Address, nbytes: int, upcoming: Address) -> None:
    for line in range(0, nbytes, CACHE_LINE):
        prefetch(upcoming + line)
        stream_line(target + line, source + line)


@inlined
def _flush(
    job: Job, line: Address, staging: Address, skip: int, held: int, upcoming: Address
) -> int:
    """Stream the whole lines in `staging`, from byte `skip` on. Returns where they end."""
    whole = held & -CACHE_LINE
    first = CACHE_LINE if skip and whole else 0
    if first:
        copy(job, line + skip, staging + skip, CACHE_LINE - skip)
    _stream_lines(line + first, staging + first, whole - first, upcoming)
    move(staging, staging + whole, CACHE_LINE)
    return whole


@inlined
def _pass_through(
    job: Job, line: Address, staging: Address, held: int, source: Address, nbytes: int
) -> int:
    """Stream the `held` bytes in `staging`, then a run. What fills no line stays in `staging`."""
    head = CACHE_LINE - held
    middle = nbytes - head & -CACHE_LINE
    move(staging + held, source, CACHE_LINE)
    stream_line(line, staging)
    _stream_lines(line + CACHE_LINE, source + head, middle, source + head + job.limits.read_ahead)
    copy(job, staging, source + head + middle, nbytes - head - middle)
    return CACHE_LINE + middle


@inlined
def _stream(job: Job, nest: Nest, first: int, stop: int) -> None:
    limits, columns = job.limits, nest.axes[0]
    width, staging = nest.unit_items * nest.item, nest + job.staging_at
    batch = max(job.streamed_batch // width, 1)
    shortest = max(limits.shortest_direct_run, CACHE_LINE)
    is_plain = job.kernel == PAD and not nest.steps and columns.stride == width
    has_long_runs = is_plain and columns.size * width >= shortest
    output = (nest.source if job.kernel == GRADIENT else nest.target) + first * width
    held = skip = output & CACHE_LINE - 1
    line = output - skip  # where the first byte of `staging` belongs
    while first < stop:
        count, source = min(batch, stop - first), 0
        if has_long_runs and not skip:
            run = locate(nest, 0, nest.rank, first)
            cells = min(run.cells, stop - first)
            if run.filler < 0 and run.direction == 1 and cells * width >= shortest:
                count, source = cells, nest.source + run.source
        if source:
            gone = _pass_through(job, line, staging, held, source, count * width)
            nest.paths |= Path.DIRECT.value
        else:
            produce(job, nest, staging - line, job.widest_staged, first, first + count)
            upcoming = nest.upcoming + limits.read_ahead
            gone = _flush(job, line, staging, skip, held + count * width, upcoming)
        first, line, held = first + count, line + gone, held + count * width - gone
        skip = 0 if gone else skip
    copy(job, line + skip, staging + skip, held - skip)
    nest.paths |= Path.STREAMED.value


@inlined
def _suits_streaming(job: Job, nest: Nest, units: int) -> bool:
    limits, width = job.limits, nest.unit_items * nest.item
    # A batch is too short to use a transposed source's cache lines whole.
    columns, rows = nest.axes[0], nest.axes[1]
    is_transposed = rows.size > 1 and abs(rows.stride) < min(abs(columns.stride), CACHE_LINE)
    is_dense = nest.dense_levels == nest.rank
    is_fitting = width <= job.widest_staged and units * width >= limits.streamed_batch
    return is_dense and is_fitting and (nest.steps != 0 or not is_transposed)


@inlined
def _converts_whole_lines(job: Job, nest: Nest) -> bool:
    """Whether a conversion's loops write all of the output, in rows of whole cache lines."""
    is_whole = (nest.target | nest.axes[1].target_stride) & CACHE_LINE - 1 == 0
    for level in range(nest.rank):
        axis = nest.axes[level]
        is_whole &= 0 <= axis.start <= axis.size - axis.length
    return job.kernel == CONVERT and is_whole


@native
def write_units(job: Job, nest: Nest, first: int, stop: int) -> None:
    """Write units `first` to `stop` of a prepared nest, streaming them if that is quicker."""
    is_streamed = job.is_streamed and first < stop and _suits_streaming(job, nest, stop - first)
    if is_streamed and _converts_whole_lines(job, nest):
        # The stores then overlap the arithmetic, which they cannot from a staging buffer.
        nest.streams_conversions, is_streamed = 1, False
        nest.paths |= Path.STREAMED.value | Path.DIRECT.value
    if is_streamed:
        _stream(job, nest, first, stop)
    elif first < stop:
        produce(job, nest, 0, 0, first, stop)
