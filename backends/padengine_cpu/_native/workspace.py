"""Each thread's working memory. Its size follows the thresholds, so no setting can overflow it."""

import numpy as np

from padengine_cpu._native.host import free, malloc
from padengine_cpu._native.machine import CACHE_LINE, inlined, store, view, word
from padengine_cpu._native.records import AXIS_BYTES, THRESHOLDS, WALK, Job, Walk, size_of
from padengine_cpu._native.stamps import GROUP_BYTES
from padengine_cpu._native.steps import STEP_BYTES
from padengine_cpu._native.sums import SUM_LANES
from padengine_cpu._native.vectors import VECTOR
from padengine_cpu._native.walk import EXTRA_AXES
from padengine_cpu._shared import Address

_WALK_BYTES = size_of(WALK)
_NARROWEST_LANE, _WIDEST_LANE, _WORD = 2, 8, 8


@inlined
def reserve(job: Job, nbytes: int) -> int:
    """The offset of a new buffer, on a cache line and with room for a vector's spill."""
    offset = job.workspace_bytes
    job.workspace_bytes += nbytes + VECTOR + CACHE_LINE - 1 & -CACHE_LINE
    return offset


@inlined
def plan_workspace(job: Job) -> None:
    """Give each buffer its place."""
    limits = view(THRESHOLDS, job.thresholds)
    stamp, block = max(limits.largest_stamp, GROUP_BYTES), max(limits.largest_listed_block, 0)
    entries = max(stamp, block // _NARROWEST_LANE)
    sums = max(SUM_LANES * _WIDEST_LANE, 2 * block)  # 16-bit lanes sum in twice their size.
    job.widest_staged = max(limits.streamed_batch, limits.largest_item, stamp + VECTOR, block)
    job.most_steps = entries // 4
    job.workspace_bytes = 0
    reserve(job, _WALK_BYTES)
    job.own_axes_at = reserve(job, (job.rank + EXTRA_AXES) * AXIS_BYTES)
    # The line carried over, a batch, and as much again for the last stamps to spill into.
    job.stage_at = reserve(job, CACHE_LINE + 2 * job.widest_staged)
    job.offsets_at = reserve(job, entries * _WORD)
    job.links_at = reserve(job, entries * _WORD)
    job.sums_at = reserve(job, sums)
    job.terms_at = reserve(job, sums)
    job.steps_at = reserve(job, job.most_steps * STEP_BYTES)


@inlined
def large_enough(workspace: Address, nbytes: int) -> Address:
    """`workspace`, which may be 0, or a larger one in its place. 0 if memory is short."""
    if workspace and word(workspace, 0) >= nbytes:
        return workspace
    free(workspace)
    workspace = malloc(nbytes + 2 * CACHE_LINE)
    if workspace:
        store(np.int64, workspace, 0, nbytes)
    return workspace


@inlined
def walk_in(workspace: Address) -> Walk:
    """The walk that begins a workspace, past the word that holds its size."""
    return view(WALK, workspace + 2 * CACHE_LINE - 1 & -CACHE_LINE)
