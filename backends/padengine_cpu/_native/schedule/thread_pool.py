"""Sharing a job with workers: native threads that spin for a moment after each, and then sleep.

numba's own thread pools either kill forked children or abort under two calling threads.
Here the caller starts at once and workers claim chunks as they arrive, so a slow or missing worker
costs nothing but its help. One launch has the workers at a time; any other runs alone.
"""

from padengine_cpu._native.layouts import Nest
from padengine_cpu._native.machine import host, ops
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.schedule.produce import prepare
from padengine_cpu._native.schedule.streams import write_units
from padengine_cpu._native.schedule.workspace import large_enough, nest_in
from padengine_cpu._records import WORKER_BYTES, Address, Job, Path, Process, Record

_IDLE, _ASLEEP, _INVITED, _WORKING = range(4)
_FEWEST_CHUNKS = 4
_ALIGNED_UNITS = 16
_NAP_MICROSECONDS = 50
_JOBS_THAT_REPAY_A_WAKE = 4
_MOST_LET_SLEEP = 32


class _Worker(Record):
    state: int
    claimed: int  # chunks taken from its share
    lock: Address  # held while it sleeps
    workspace: Address
    process: Process
    number: int


@inlined
def _worker_at(process: Process, number: int) -> _Worker:
    return _Worker(process.workers + number * WORKER_BYTES)


@inlined
def _held_lock() -> Address:
    lock = host.new_lock()
    if lock:
        host.acquire(lock, 0)
    return lock


@inlined
def _start_worker(process: Process) -> bool:
    worker = _worker_at(process, process.worker_count + 1)
    worker.process, worker.number = process, process.worker_count + 1
    worker.lock, process.nap = worker.lock or _held_lock(), process.nap or _held_lock()
    has_locks = worker.lock != 0 and process.nap != 0
    return has_locks and host.start_thread(process.serve, worker) != -1


@inlined
def release_workers(process: Process) -> None:
    """Let another launch have the workers."""
    ops.exchange(ops.field(process, "is_busy"), 0)


@native
def acquire_workers(job: Job) -> None:
    """Take the workers, and lower `job.threads` to those that are ready. It needs the GIL."""
    process = job.process
    if not ops.compare_exchange(ops.field(process, "is_busy"), 0, 1):
        job.threads = 1
        return
    while process.worker_count < job.threads - 1 and _start_worker(process):
        process.worker_count += 1
    ready = 1
    while ready < min(job.threads, process.worker_count + 1):
        worker = _worker_at(process, ready)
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
    piece, part = ops.divide(first, job.parts)
    while first < stop:
        if piece != prepared:
            prepare(job, nest, piece)
            prepared = piece
        count = min(job.parts - part, stop - first)
        units = ops.divide(nest.units + job.parts - 1, job.parts)[0]
        if units > _ALIGNED_UNITS**2:  # Parts then begin on cache lines, if the target does.
            units += -units % _ALIGNED_UNITS
        if part * units < nest.units:
            write_units(job, nest, part * units, min((part + count) * units, nest.units))
        first, piece, part = first + count, piece + 1, 0
    return prepared


@native
def _claim_chunks(job: Job, nest: Nest, number: int) -> None:
    """Do a thread's own share, whose data may still be in its cache, and then help with others."""
    prepared, parts = -1, max(job.call.piece_count, 1) * job.parts
    for turn in range(job.shares):
        share = (number + turn) % job.shares
        claimed = ops.field(_worker_at(job.process, share), "claimed")
        chunk = ops.fetch_add(claimed, 1)
        while chunk < job.share_chunks:
            first = (share * job.share_chunks + chunk) * job.chunk_parts
            prepared = _do_parts(job, nest, prepared, first, min(first + job.chunk_parts, parts))
            nest.paths |= Path.HELPED.value if number else 0
            chunk = ops.fetch_add(claimed, 1)


@inlined
def _divide_work(job: Job, cost: int) -> None:
    largest = max(job.limits.largest_chunk, 1)
    job.share_chunks = max(cost // (job.shares * largest), _FEWEST_CHUNKS)
    chunks = job.shares * job.share_chunks
    # Whole pieces balance well enough only if each chunk has several.
    job.parts = 1 if max(job.call.piece_count, 1) >= _FEWEST_CHUNKS * chunks else chunks
    job.chunk_parts = -(-max(job.call.piece_count, 1) * job.parts // chunks)


@inlined
def _wait_for(process: Process, worker: _Worker) -> None:
    """Withdraw a worker's invitation, or wait until it is done, before the job is freed."""
    spins = 0
    if not ops.compare_exchange(ops.field(worker, "state"), _INVITED, _IDLE):
        while ops.poll(ops.field(worker, "state")) == _WORKING:
            spins += 1
            if spins > process.spins:  # It was descheduled. Sleep, so that it can have this core.
                host.acquire_within(process.nap, _NAP_MICROSECONDS, 0)


@inlined
def _share(process: Process, job: Job, nest: Nest) -> None:
    process.job = job
    nest.paths |= Path.SHARED.value
    for number in range(job.shares):
        _worker_at(process, number).claimed = 0
    for number in range(1, job.shares):
        worker = _worker_at(process, number)
        if ops.exchange(ops.field(worker, "state"), _INVITED) == _ASLEEP:
            host.release(worker.lock)
    _claim_chunks(job, nest, 0)
    for number in range(1, job.shares):
        _wait_for(process, _worker_at(process, number))


@inlined
def threads_worth(job: Job, cost: int) -> int:
    """How many threads to use for work that takes as long as copying `cost` bytes."""
    each = max(job.limits.bytes_per_thread, 1)
    return max(min(job.threads, cost // each), 1) if job.threads > 1 else 1


@inlined
def _should_invite(process: Process, job: Job, cost: int) -> bool:
    """Whether to share this job with the workers.

    In a virtual machine, waking a thread can cost its caller more than a small job does. Such jobs
    therefore wake the workers only now and then, unless they come often enough to keep them
    spinning.
    """
    if ops.poll(ops.field(_worker_at(process, 1), "state")) != _ASLEEP:
        process.found_awake += 1
        return True
    is_small = cost < job.limits.smallest_waking_job
    was_wasted = process.found_awake < _JOBS_THAT_REPAY_A_WAKE
    if is_small and was_wasted and process.let_sleep < _MOST_LET_SLEEP:
        process.let_sleep += 1
        return False
    process.found_awake, process.let_sleep = 0, 0
    return True


@native
def run(job: Job, nest: Nest, cost: int) -> None:
    """Do all of `job`, on as many of its threads as its `cost` is worth."""
    job.shares = threads_worth(job, cost)
    if job.shares > 1 and _should_invite(job.process, job, cost):
        _divide_work(job, cost)
        _share(job.process, job, nest)
    else:
        for piece in range(max(job.call.piece_count, 1)):
            prepare(job, nest, piece)
            write_units(job, nest, 0, nest.units)
    if job.is_streamed:
        ops.fence()


@inlined
def spin(state: Address, spins: int) -> None:
    """Look up to `spins` times for an invitation."""
    while spins > 0 and ops.poll(state) != _INVITED:
        spins -= 1


@inlined
def serve(worker: _Worker) -> None:
    """The loop that a worker thread runs until the process exits."""
    process, state = worker.process, ops.field(worker, "state")
    while True:
        spin(state, process.spins)
        if ops.compare_exchange(state, _IDLE, _ASLEEP):
            host.acquire(worker.lock, 1)
        elif ops.compare_exchange(state, _INVITED, _WORKING):
            job, nest = process.job, nest_in(worker.workspace)
            if job.float_mode:
                host.set_float_mode(job.float_mode)
            nest.paths = 0
            _claim_chunks(job, nest, worker.number)
            ops.fetch_or(ops.field(job, "paths"), nest.paths)
            ops.fence()
            ops.exchange(state, _IDLE)
