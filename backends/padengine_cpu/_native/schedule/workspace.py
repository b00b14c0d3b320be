"""Each thread's working memory. Its size follows the thresholds, so no setting can overflow it."""

from padengine_cpu._native.convert.tiles import DIRECTIONS, Gather, tile_bytes
from padengine_cpu._native.gradient.floats import SUM_LANES
from padengine_cpu._native.layouts import AXIS_BYTES, STEP_BYTES, Nest
from padengine_cpu._native.machine import host
from padengine_cpu._native.machine.jit import inlined
from padengine_cpu._native.machine.vectors import VECTOR
from padengine_cpu._native.nest import EXTRA_AXES
from padengine_cpu._native.pad.microtiles import GROUP_BYTES
from padengine_cpu._native.pad.rows import WIDEST_BORDER
from padengine_cpu._records import CACHE_LINE, CONVERT, WORD, Address, Job, Words, size_of

_NEST_BYTES, _GATHER_BYTES = size_of(Nest), size_of(Gather)
_NARROWEST_LANE, _WIDEST_LANE = 2, 8


@inlined
def reserve(job: Job, nbytes: int) -> int:
    """The offset of a new buffer, on a cache line and with room for a vector's spill."""
    offset = job.workspace_bytes
    job.workspace_bytes += nbytes + VECTOR + CACHE_LINE - 1 & -CACHE_LINE
    return offset


@inlined
def plan_workspace(job: Job) -> None:
    """Give each buffer its place."""
    limits = job.limits
    copied = max(limits.largest_microtile, GROUP_BYTES, WIDEST_BORDER)
    summed = max(limits.largest_summed_microtile, 0)
    entries = max(copied, summed // _NARROWEST_LANE)
    sums = max(SUM_LANES * _WIDEST_LANE, 2 * summed)  # 16-bit lanes sum in twice their size.
    job.streamed_batch = limits.converted_batch if job.kernel == CONVERT else limits.streamed_batch
    job.widest_staged = max(job.streamed_batch, limits.largest_item, copied + VECTOR, summed)
    job.most_steps = entries // 4
    job.workspace_bytes = 0
    reserve(job, _NEST_BYTES)
    job.axes_at = reserve(job, (job.call.rank + EXTRA_AXES) * AXIS_BYTES)
    # The line carried over, a batch, and as much again for the last microtiles to spill into.
    job.staging_at = reserve(job, CACHE_LINE + 2 * job.widest_staged)
    job.offsets_at = reserve(job, entries * WORD)
    job.spare_at = reserve(job, entries * WORD)
    job.sums_at = reserve(job, sums)
    job.terms_at = reserve(job, sums)
    job.steps_at = reserve(job, job.most_steps * STEP_BYTES)
    if job.kernel == CONVERT:
        job.gathers_at = reserve(job, DIRECTIONS * _GATHER_BYTES)
        job.tiles_at = reserve(job, 4 * tile_bytes(job))


@inlined
def large_enough(workspace: Address, nbytes: int) -> Address:
    """`workspace`, which may be 0, or a larger one in its place. 0 if memory is short."""
    if workspace and Words(workspace)[0] >= nbytes:
        return workspace
    host.free(workspace)
    workspace = host.malloc(nbytes + 2 * CACHE_LINE)
    if workspace:
        Words(workspace)[0] = nbytes
    return workspace


@inlined
def nest_in(workspace: Address) -> Nest:
    """The nest that begins a workspace, past the word that holds its size."""
    return Nest(workspace + 2 * CACHE_LINE - 1 & -CACHE_LINE)
