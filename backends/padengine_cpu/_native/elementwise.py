"""The two kernels that need no index map. Their nests are one dense row."""

import numpy as np

from padengine_cpu._native.lanes import stored_bytes
from padengine_cpu._native.layouts import Nest, buffer_at, call_of
from padengine_cpu._native.machine import inlined, load, native, store
from padengine_cpu._native.sums import SUM_LANES, add_run, clear, finish
from padengine_cpu._records import Address, Job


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


@inlined
def _look_up(kind: type, target: Address, source: Address, table: Address, count: int) -> None:
    for index in range(count):
        store(kind, target, index, load(kind, table, load(kind, source, index)))


@native
def look_up_bytes(job: Job, nest: Nest, shift: int, first: int, stop: int) -> None:
    """Replace the elements in bytes `first` to `stop`, of one or two bytes, through a table."""
    target, source = job.target + shift + first, job.source + first
    if call_of(job).itemsize == 1:
        _look_up(np.uint8, target, source, job.second, stop - first)
    else:
        _look_up(np.uint16, target, source, job.second, (stop - first) // 2)
    nest.upcoming = job.source + stop
