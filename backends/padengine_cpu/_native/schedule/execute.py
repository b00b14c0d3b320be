"""Running a job. Calls from Python's `launch` and from the short way both come here."""

from padengine_cpu._native.fold import ENDLESS
from padengine_cpu._native.layouts import (
    CALL_BYTES,
    OBJECTS,
    PACKED_AXIS_BYTES,
    border_of,
    call_of,
    limits_of,
    packed_axis,
    span_at,
)
from padengine_cpu._native.machine.host import (
    as_integer,
    call_with_nothing,
    call_with_one,
    drop_reference,
    free,
    from_integer,
    get_float_mode,
    raise_no_memory,
    release_gil,
    take_gil,
)
from padengine_cpu._native.machine.operations import (
    address_of,
    exchange,
    field,
    inlined,
    native,
    stack_memory,
    view,
)
from padengine_cpu._native.schedule.repeats import least_growth, run_with_repeats
from padengine_cpu._native.schedule.thread_pool import (
    acquire_workers,
    release_workers,
    run,
    threads_worth,
)
from padengine_cpu._native.schedule.workspace import large_enough, nest_in, plan_workspace, reserve
from padengine_cpu._records import BLEND, MOST_THREADS, PAD, Job, Objects, Process

_FLOAT_MODE_BYTES = 256  # more than any fenv_t


@inlined
def _traffic(job: Job) -> tuple[int, int]:
    """How many bytes the pad writes, and at most how many it reads."""
    call, written, read = call_of(job), 0, 0
    for piece in range(max(call.piece_count, 1)):
        lengths = sizes = border_of(job).itemsize
        for level in range(call.rank):
            axis = packed_axis(job.call, level)
            length, size = axis.length, axis.size
            if job.pieces:
                own = span_at(job.pieces, piece * call.rank + level)
                length, size = own.length, own.size
            lengths, sizes = lengths * length, sizes * min(size, length)
        written, read = written + lengths, read + sizes
    return written, read


@inlined
def _choose_threads(objects: Objects, job: Job, cost: int) -> bool:
    """Set `job.threads`, asking Python only if the job is large. False if Python raised."""
    job.threads = threads_worth(job, cost)
    if job.threads > 1:
        allowed = call_with_nothing(objects.count_threads)
        if not allowed:
            return False
        job.threads = min(job.threads, as_integer(allowed), MOST_THREADS)
        drop_reference(allowed)
    return True


@inlined
def _tell_observer(objects: Objects, job: Job) -> bool:
    address = from_integer(address_of(job))
    outcome = call_with_one(objects.observer, address) if address else 0
    drop_reference(address)
    drop_reference(outcome)
    return outcome != 0


@native
def execute(process: Process, job: Job) -> bool:
    """Run a job whose first fields, up to `threads`, are set. False if an exception was raised."""
    objects = view(OBJECTS, process.objects)
    job.thresholds = process.thresholds
    limits, (written, read) = limits_of(job), _traffic(job)
    cost = written + call_of(job).piece_count * limits.piece_cost
    if not _choose_threads(objects, job, cost):
        return False
    # A blend reads its target.
    job.is_streamed = written + read >= limits.streamed_traffic and job.kernel != BLEND
    job.paths = job.float_mode = 0
    job.shortest_memcpy = limits.shortest_memcpy if written < limits.largest_memcpy_job else ENDLESS
    if job.kernel != PAD:  # Workers must round as the caller does.
        job.float_mode = stack_memory(_FLOAT_MODE_BYTES)
        get_float_mode(job.float_mode)
    may_repeat = job.kernel == PAD and not job.pieces and written >= limits.smallest_repeated_output
    growth = least_growth(job) if may_repeat else 0
    plan_workspace(job)
    copy_at = reserve(job, CALL_BYTES + call_of(job).rank * PACKED_AXIS_BYTES)
    workspace = large_enough(exchange(field(process, "spare_workspace"), 0), job.workspace_bytes)
    if not workspace:
        return raise_no_memory() != 0
    nest = nest_in(workspace)
    nest.paths = 0
    if job.threads > 1:
        acquire_workers(process, job)
    interpreter = release_gil() if cost >= limits.smallest_without_gil else 0
    if growth:
        run_with_repeats(process, job, nest, address_of(nest) + copy_at, growth)
    else:
        run(process, job, nest, cost)
    if job.threads > 1:
        release_workers(process)
    if interpreter:
        take_gil(interpreter)
    job.paths |= nest.paths
    spare = exchange(field(process, "spare_workspace"), workspace)
    if spare:
        free(spare)
    return objects.observer == objects.none or _tell_observer(objects, job)
