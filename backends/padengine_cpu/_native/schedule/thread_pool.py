"""Sharing a job with workers: native threads that spin for a moment after each, and then sleep.

numba's own thread pools either kill forked children or abort under two calling threads.
Here the caller starts at once and workers claim chunks as they arrive, so a slow or missing worker
costs nothing but its help. One launch has the workers at a time; any other runs alone.
"""

from padengine_cpu._native.layouts import (
    JOB,
    PROCESS,
    WORKER,
    Nest,
    Worker,
    call_of,
    limits_of,
    worker_at,
)
from padengine_cpu._native.machine.host import (
    acquire,
    acquire_within,
    new_lock,
    release,
    set_float_mode,
    start_thread,
)
from padengine_cpu._native.machine.operations import (
    address_of,
    compare_exchange,
    divide,
    exchange,
    fence,
    fetch_add,
    fetch_or,
    field,
    inlined,
    native,
    poll,
    view,
)
from padengine_cpu._native.schedule.produce import prepare
from padengine_cpu._native.schedule.streams import write_units
from padengine_cpu._native.schedule.workspace import large_enough, nest_in
from padengine_cpu._records import Address, Job, Path, Process

_IDLE, _ASLEEP, _INVITED, _WORKING = range(4)
_FEWEST_CHUNKS = 4
_ALIGNED_UNITS = 16
_NAP_MICROSECONDS = 50
_JOBS_THAT_REPAY_A_WAKE = 4
_MOST_LET_SLEEP = 32
_SHARED, _HELPED = int(Path.SHARED), int(Path.HELPED)


@inlined
def _held_lock() -> Address:
    lock = new_lock()
    if lock:
        acquire(lock, 0)
    return lock


@inlined
def _start_worker(process: Process) -> bool:
    worker = worker_at(process, process.worker_count + 1)
    worker.process, worker.number = address_of(process), process.worker_count + 1
    worker.lock, process.nap = worker.lock or _held_lock(), process.nap or _held_lock()
    return (
        worker.lock != 0
        and process.nap != 0
        and start_thread(process.serve, address_of(worker)) != -1
    )


@inlined
def release_workers(process: Process) -> None:
    """Let another launch have the workers."""
    exchange(field(process, "is_busy"), 0)


@native
def acquire_workers(process: Process, job: Job) -> None:
    """Take the workers, and lower `job.threads` to those that are ready. It needs the GIL."""
    if not compare_exchange(field(process, "is_busy"), 0, 1):
        job.threads = 1
        return
    while process.worker_count < job.threads - 1 and _start_worker(process):
        process.worker_count += 1
    ready = 1
    while ready < min(job.threads, process.worker_count + 1):
        worker = worker_at(process, ready)
        worker.workspace = large_enough(worker.workspace, job.workspace_bytes)
        if not worker.workspace:
            break
        ready += 1
    job.threads = ready
    if ready == 1:
        release_workers(process)


@native
def _do_parts(job: Job, nest: Nest, prepared: int, first: int, stop: int) -> int:
    """Produce parts `first` to `stop`. `nest` holds piece `prepared`, and then the one returned."""
    piece, part = divide(first, job.parts)
    while first < stop:
        if piece != prepared:
            prepare(job, nest, piece)
            prepared = piece
        count = min(job.parts - part, stop - first)
        units = nest.units if job.parts == 1 else divide(nest.units + job.parts - 1, job.parts)[0]
        if units > _ALIGNED_UNITS**2:  # Parts then begin on cache lines, if the target does.
            units += -units % _ALIGNED_UNITS
        if part * units < nest.units:
            write_units(job, nest, part * units, min((part + count) * units, nest.units))
        first, piece, part = first + count, piece + 1, 0
    return prepared


@native
def _claim_chunks(process: Process, job: Job, nest: Nest, number: int) -> None:
    """Do a thread's own share, whose data may still be in its cache, and then help with others."""
    prepared, parts = -1, max(call_of(job).piece_count, 1) * job.parts
    for turn in range(job.shares):
        share = (number + turn) % job.shares
        claimed = field(worker_at(process, share), "claimed")
        chunk = fetch_add(claimed, 1)
        while chunk < job.share_chunks:
            first = (share * job.share_chunks + chunk) * job.chunk_parts
            prepared = _do_parts(job, nest, prepared, first, min(first + job.chunk_parts, parts))
            nest.paths |= _HELPED if number else 0
            chunk = fetch_add(claimed, 1)


@inlined
def _divide_work(job: Job, cost: int) -> None:
    largest = max(limits_of(job).largest_chunk, 1)
    job.share_chunks = max(cost // (job.shares * largest), _FEWEST_CHUNKS)
    chunks = job.shares * job.share_chunks
    # Whole pieces balance well enough only if each chunk has several.
    job.parts = 1 if max(call_of(job).piece_count, 1) >= _FEWEST_CHUNKS * chunks else chunks
    job.chunk_parts = -(-max(call_of(job).piece_count, 1) * job.parts // chunks)


@inlined
def _wait_for(process: Process, worker: Worker) -> None:
    """Withdraw a worker's invitation, or wait until it is done, before the job is freed."""
    spins = 0
    if not compare_exchange(field(worker, "state"), _INVITED, _IDLE):
        while poll(field(worker, "state")) == _WORKING:
            spins += 1
            if spins > process.spins:  # It was descheduled. Sleep, so that it can have this core.
                acquire_within(process.nap, _NAP_MICROSECONDS, 0)


@inlined
def _share(process: Process, job: Job, nest: Nest) -> None:
    process.job = address_of(job)
    nest.paths |= _SHARED
    for number in range(job.shares):
        worker_at(process, number).claimed = 0
    for number in range(1, job.shares):
        worker = worker_at(process, number)
        if exchange(field(worker, "state"), _INVITED) == _ASLEEP:
            release(worker.lock)
    _claim_chunks(process, job, nest, 0)
    for number in range(1, job.shares):
        _wait_for(process, worker_at(process, number))


@inlined
def threads_worth(job: Job, cost: int) -> int:
    """How many threads to use for work that takes as long as copying `cost` bytes."""
    each = max(limits_of(job).bytes_per_thread, 1)
    return max(min(job.threads, cost // each), 1) if job.threads > 1 else 1


@inlined
def _should_invite(process: Process, job: Job, cost: int) -> bool:
    """Whether to share this job with the workers.

    In a virtual machine, waking a thread can cost its caller more than a small job does. Such jobs
    therefore wake the workers only now and then, unless they come often enough to keep them
    spinning.
    """
    if poll(field(worker_at(process, 1), "state")) != _ASLEEP:
        process.found_awake += 1
        return True
    is_small = cost < limits_of(job).smallest_waking_job
    was_wasted = process.found_awake < _JOBS_THAT_REPAY_A_WAKE
    if is_small and was_wasted and process.let_sleep < _MOST_LET_SLEEP:
        process.let_sleep += 1
        return False
    process.found_awake, process.let_sleep = 0, 0
    return True


@native
def run(process: Process, job: Job, nest: Nest, cost: int) -> None:
    """Do all of `job`, on as many of its threads as its `cost` is worth."""
    job.shares = threads_worth(job, cost)
    if job.shares > 1 and _should_invite(process, job, cost):
        _divide_work(job, cost)
        _share(process, job, nest)
    else:
        for piece in range(max(call_of(job).piece_count, 1)):
            prepare(job, nest, piece)
            write_units(job, nest, 0, nest.units)
    if job.is_streamed:
        fence()


@inlined
def spin(state: Address, spins: int) -> None:
    """Look up to `spins` times for an invitation."""
    while spins > 0 and poll(state) != _INVITED:
        spins -= 1


@inlined
def serve(address: Address) -> None:
    """The loop that a worker thread runs until the process exits."""
    worker = view(WORKER, address)
    process, state = view(PROCESS, worker.process), field(worker, "state")
    while True:
        spin(state, process.spins)
        if compare_exchange(state, _IDLE, _ASLEEP):
            acquire(worker.lock, 1)
        elif compare_exchange(state, _INVITED, _WORKING):
            job, nest = view(JOB, process.job), nest_in(worker.workspace)
            if job.float_mode:
                set_float_mode(job.float_mode)
            nest.paths = 0
            _claim_chunks(process, job, nest, worker.number)
            fetch_or(field(job, "paths"), nest.paths)
            fence()
            exchange(state, _IDLE)
