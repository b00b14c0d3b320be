"""Producing any range of any kernel's output, by the path that suits it."""

from padengine_cpu._native.elementwise import add_bytes, look_up_bytes
from padengine_cpu._native.fold import mark_quiet_cells
from padengine_cpu._native.lanes import stored_bytes
from padengine_cpu._native.lists import choose_lists, sum_listed
from padengine_cpu._native.machine import (
    inlined,
    native,
    view,
)
from padengine_cpu._native.records import THRESHOLDS, Job, Walk, axis_at
from padengine_cpu._native.runs import choose_band, write_items
from padengine_cpu._native.stamps import choose_stamps, write_stamps
from padengine_cpu._native.sums import SUM_LANES, sum_items
from padengine_cpu._native.walk import lay_out, lengths_product
from padengine_cpu._shared import ADD, GRADIENT, PAD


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
def produce(job: Job, walk: Walk, shift: int, room: int, first: int, stop: int) -> None:
    """Write units `first` to `stop` of a prepared walk, `shift` bytes from their places."""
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
