"""Running a job. Calls from Python's `launch` and from the short way both come here."""

from padengine_cpu._native.fold import ENDLESS
from padengine_cpu._native.machine import host
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.ops import exchange, field, stack_memory
from padengine_cpu._native.nest import span_of
from padengine_cpu._native.schedule import thread_pool
from padengine_cpu._native.schedule.repeats import least_growth, run_with_repeats
from padengine_cpu._native.schedule.workspace import large_enough, nest_in, plan_workspace, reserve
from padengine_cpu._records import BLEND, MOST_THREADS, PAD, Job, PackedConversion, Path

_FLOAT_MODE_BYTES = 256  # more than any fenv_t


@inlined
def _traffic(job: Job) -> tuple[int, int]:
    """How many bytes the pad writes, and at most how many it reads."""
    call, written, read = job.call, 0, 0
    for piece in range(max(call.piece_count, 1)):
        lengths = sizes = job.border.itemsize
        for level in range(call.rank):
            span = span_of(job, piece, level)
            lengths, sizes = lengths * span.length, sizes * min(span.size, span.length)
        written, read = written + lengths, read + sizes
    return written, read


@inlined
def _choose_threads(job: Job, cost: int) -> bool:
    """Set `job.threads`, asking Python only if the job is large. False if Python raised."""
    job.threads = thread_pool.threads_worth(job, cost)
    if job.threads > 1:
        allowed = host.call_with(job.process.objects.count_threads, 0, 0, 0)
        if not allowed:
            return False
        job.threads = min(job.threads, host.as_integer(allowed), MOST_THREADS)
        host.drop_reference(allowed)
    return True


@native
def execute(job: Job) -> bool:
    """Run a job whose fields up to `threads` are set.

    False after an exception, or if a cast may have lost a value.
    """
    process, objects = job.process, job.process.objects
    job.limits = process.limits
    job.conversion = PackedConversion(job.border + job.border.conversion)
    limits, (written, read) = job.limits, _traffic(job)
    cost = written + job.call.piece_count * limits.piece_cost
    if not _choose_threads(job, cost):
        return False
    # A blend reads its target.
    job.is_streamed = written + read >= limits.streamed_traffic and job.kernel != BLEND
    job.paths = job.float_mode = 0
    job.shortest_memcpy = limits.shortest_memcpy if written < limits.largest_memcpy_job else ENDLESS
    if job.kernel != PAD:  # Workers must round as the caller does.
        job.float_mode = stack_memory(_FLOAT_MODE_BYTES)
        host.get_float_mode(job.float_mode)
    may_repeat = job.kernel == PAD and not job.pieces and written >= limits.smallest_repeated_output
    growth = least_growth(job) if may_repeat else 0
    plan_workspace(job)
    copy_at = reserve(job, job.call.axes[job.call.rank] - job.call)
    workspace = large_enough(exchange(field(process, "spare_workspace"), 0), job.workspace_bytes)
    if not workspace:
        return host.raise_no_memory() != 0
    nest = nest_in(workspace)
    nest.paths = 0
    if job.threads > 1:
        thread_pool.acquire_workers(job)
    interpreter = host.release_gil() if cost >= limits.smallest_without_gil else 0
    if growth:
        run_with_repeats(job, nest, nest + copy_at, growth)
    else:
        thread_pool.run(job, nest, cost)
    if job.threads > 1:
        thread_pool.release_workers(process)
    if interpreter:
        host.take_gil(interpreter)
    job.paths |= nest.paths
    spare = exchange(field(process, "spare_workspace"), workspace)
    if spare:
        host.free(spare)
    if objects.observer != objects.none:
        outcome = host.call_with_integer(objects.observer, job)
        host.drop_reference(outcome)
        if not outcome:
            return False
    return not job.paths & Path.DOUBTFUL.value
