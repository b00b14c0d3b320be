"""The kernel `Add`. Its nest is one dense row."""

from padengine_cpu._native.gradient.lanes import stored_bytes
from padengine_cpu._native.gradient.sums import SUM_LANES, add_run, clear, finish
from padengine_cpu._native.layouts import Nest, buffer_at
from padengine_cpu._native.machine.operations import native
from padengine_cpu._records import Job


@native
def add_bytes(job: Job, nest: Nest, shift: int, first: int, stop: int) -> None:
    """Sum bytes `first` to `stop` of two gradients."""
    lane, sums = job.lane_type, buffer_at(nest, job.sums_at)
    while first < stop:
        count = min((stop - first) // stored_bytes(lane), SUM_LANES)
        clear(lane, sums, count)
        add_run(lane, sums, job.source + first, 1, count, 1)
        add_run(lane, sums, job.second + first, 1, count, 1)
        finish(lane, job.target + shift + first, sums, count)
        first += count * stored_bytes(lane)
    nest.upcoming = job.source + stop
