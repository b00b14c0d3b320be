"""Producing any range of any kernel's output: choosing the path, and streaming large results."""

from padengine_cpu._native.copies import copy
from padengine_cpu._native.elementwise import add_bytes, look_up_bytes
from padengine_cpu._native.fold import mark_quiet_cells
from padengine_cpu._native.lanes import stored_bytes
from padengine_cpu._native.lists import choose_lists, sum_listed
from padengine_cpu._native.machine import CACHE_LINE, inlined, move, native, stream_line, view
from padengine_cpu._native.records import THRESHOLDS, Job, Walk, axis_at, buffer_at
from padengine_cpu._native.runs import choose_band, write_items
from padengine_cpu._native.stamps import choose_stamps, write_stamps
from padengine_cpu._native.sums import SUM_LANES, sum_items
from padengine_cpu._native.walk import lay_out, lengths_product
from padengine_cpu._shared import ADD, GRADIENT, PAD, Address, Path

_STREAMED = int(Path.STREAMED)


@native
def prepare(job: Job, walk: Walk, piece: int) -> None:
    """Describe `piece` in `walk`, and choose its path."""
    limits = view(THRESHOLDS, job.thresholds)
    largest_item = limits.largest_item
    if job.kernel == GRADIENT:
        largest_item = min(largest_item, SUM_LANES * stored_bytes(job.lane))
    if not lay_out(job, walk, piece, largest_item):
        walk.units = 0
    elif job.kernel == GRADIENT:
        walk.units = 1
        for level in range(walk.rank):
            mark_quiet_cells(axis_at(walk.axes, level))
            walk.units *= axis_at(walk.axes, level).size
        choose_lists(job, walk, limits)
    else:
        walk.units = lengths_product(walk, 0, walk.rank)
        if job.kernel == PAD:
            choose_band(walk, limits.band)
            choose_stamps(job, walk, limits)


@inlined
def _produce(job: Job, walk: Walk, shift: int, room: int, first: int, stop: int) -> None:
    if job.kernel == PAD and walk.steps:
        write_stamps(job, walk, shift, room, first, stop)
    elif job.kernel == PAD:
        write_items(job, walk, shift, first, stop)
    elif job.kernel == GRADIENT and walk.steps:
        sum_listed(job, walk, shift, first, stop)
    elif job.kernel == GRADIENT:
        sum_items(job, walk, shift, first, stop)
    elif job.kernel == ADD:
        add_bytes(job, walk, shift, first * walk.item, stop * walk.item)
    else:
        look_up_bytes(job, walk, shift, first * walk.item, stop * walk.item)


@inlined
def _flush(target: Address, stage: Address, skip: int, held: int, upcoming: Address) -> int:
    """Stream the stage's whole lines, less its first `skip` bytes. Returns how many bytes went."""
    whole = held & -CACHE_LINE
    if skip and whole:
        copy(target + skip, stage + skip, CACHE_LINE - skip)
    for line in range(CACHE_LINE if skip else 0, whole, CACHE_LINE):
        stream_line(target + line, stage + line, upcoming + line)
    move(stage, stage + whole, CACHE_LINE)
    return whole


@inlined
def _stream(job: Job, walk: Walk, output: Address, first: int, stop: int) -> None:
    """Build batches in the first-level cache, and send them on in whole lines.

    This wins when the data outgrows the cache, since the CPU need not read what it overwrites.
    """
    width, stage = walk.unit_items * walk.item, buffer_at(walk, job.stage_at)
    batch = max(view(THRESHOLDS, job.thresholds).streamed_batch // width, 1)
    held = skip = (output + first * width) & CACHE_LINE - 1
    line = output + first * width - skip  # where the stage's first byte belongs
    while first < stop:
        end = min(stop, first + batch)
        _produce(job, walk, stage - line, job.widest_staged, first, end)
        held += (end - first) * width
        gone = _flush(line, stage, skip, held, walk.upcoming)
        first, line, held, skip = end, line + gone, held - gone, 0 if gone else skip
    copy(line + skip, stage + skip, held - skip)
    walk.paths |= _STREAMED


@inlined
def _suits_streaming(job: Job, walk: Walk, units: int) -> bool:
    width = walk.unit_items * walk.item
    batch = view(THRESHOLDS, job.thresholds).streamed_batch
    # A batch is too short to use a transposed source's cache lines whole.
    columns, rows = axis_at(walk.axes, 0), axis_at(walk.axes, 1)
    is_transposed = rows.size > 1 and abs(rows.stride) < min(abs(columns.stride), CACHE_LINE)
    is_dense = walk.dense_levels == walk.rank
    is_fitting = width <= job.widest_staged and units * width >= batch
    return is_dense and is_fitting and (walk.steps != 0 or not is_transposed)


@native
def produce(job: Job, walk: Walk, first: int, stop: int) -> None:
    """Write units `first` to `stop` of a prepared walk."""
    if job.is_streamed and _suits_streaming(job, walk, stop - first):
        _stream(job, walk, walk.source if job.kernel == GRADIENT else walk.target, first, stop)
    else:
        _produce(job, walk, 0, 0, first, stop)
