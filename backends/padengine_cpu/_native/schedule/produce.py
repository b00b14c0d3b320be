"""Producing any range of any kernel's output, by the path that suits it."""

from padengine_cpu._native.blend import blend_cells
from padengine_cpu._native.convert.tiles import begin_converting
from padengine_cpu._native.fold import mark_sole_cells
from padengine_cpu._native.gradient.floats import SUM_LANES, stored_bytes
from padengine_cpu._native.gradient.microtile_sums import choose_summed_microtiles, sum_microtiles
from padengine_cpu._native.gradient.sums import add_bytes, sum_items
from padengine_cpu._native.layouts import Nest, Step
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.nest import lay_out, lengths_product
from padengine_cpu._native.pad import microtiles
from padengine_cpu._native.pad.rows import choose_rows, write_rows
from padengine_cpu._native.pad.runs import choose_band, write_items
from padengine_cpu._records import BLEND, CONVERT, GRADIENT, PAD, Job


@native
def prepare(job: Job, nest: Nest, piece: int) -> None:
    """Describe `piece` in `nest`, and choose its path."""
    limits = job.limits
    largest_item = limits.largest_item
    if job.kernel == GRADIENT:
        largest_item = min(largest_item, SUM_LANES * stored_bytes(job.lane_type))
    if job.kernel == BLEND:
        nest.units, nest.tail_steps = job.call.axes[0].length, Step(0)
    elif not lay_out(job, nest, piece, largest_item):
        nest.units = 0
    elif job.kernel == GRADIENT:
        nest.units = 1
        for level in range(nest.rank):
            mark_sole_cells(nest.axes[level])
            nest.units *= nest.axes[level].size
        choose_summed_microtiles(job, nest)
    else:
        nest.units = lengths_product(nest, 0, nest.rank)
        if job.kernel == PAD:
            if microtiles.has_many_small_planes(nest, limits) or not choose_rows(job, nest):
                microtiles.choose_microtiles(job, nest)
        elif job.kernel == CONVERT:
            begin_converting(job, nest)
        if job.kernel == PAD or job.kernel == CONVERT:
            choose_band(job, nest)


@inlined
def produce(job: Job, nest: Nest, shift: int, room: int, first: int, stop: int) -> None:
    """Write units `first` to `stop` of a prepared nest, `shift` bytes from their places."""
    if nest.tail_steps:
        write_rows(job, nest, shift, first, stop)
    elif job.kernel == PAD and nest.steps:
        microtiles.write_microtiles(job, nest, shift, room, first, stop)
    elif job.kernel == PAD or job.kernel == CONVERT:
        write_items(job, nest, shift, first, stop)
    elif job.kernel == GRADIENT and nest.steps:
        sum_microtiles(job, nest, shift, first, stop)
    elif job.kernel == GRADIENT:
        sum_items(job, nest, shift, first, stop)
    elif job.kernel == BLEND:
        blend_cells(job, first, stop)
    else:
        add_bytes(job, nest, shift, first * nest.item, stop * nest.item)
