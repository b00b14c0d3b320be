"""Sharing a job with workers: native threads that spin for a moment after each, and then sleep.

numba's own thread pools either kill forked children or abort under two calling threads.
Here the caller starts at once and workers claim chunks as they arrive, so a slow or missing worker
costs nothing but its help. One launch has the workers at a time; any other runs alone.
"""

from padengine_cpu._native.host import (
    acquire,
    acquire_within,
    new_lock,
    release,
    set_float_mode,
    start_thread,
)
from padengine_cpu._native.machine import (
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
from padengine_cpu._native.produce import prepare
from padengine_cpu._native.records import JOB, PROCESS, SEAT, THRESHOLDS, Job, Seat, Walk, seat_at
from padengine_cpu._native.streams import write_units
from padengine_cpu._native.workspace import large_enough, walk_in
from padengine_cpu._shared import Address, Path, Process

_IDLE, _ASLEEP, _INVITED, _WORKING = range(4)
_FEWEST_CHUNKS = 4
_ALIGNED_UNITS = 16
_NAP_MICROSECONDS = 50
_SHARES_THAT_REPAY_A_WAKE = 8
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
    seat = seat_at(process, process.workers + 1)
    seat.process, seat.number = address_of(process), process.workers + 1
    seat.lock, process.nap = seat.lock or _held_lock(), process.nap or _held_lock()
    return (
        seat.lock != 0 and process.nap != 0 and start_thread(process.serve, address_of(seat)) != -1
    )


@inlined
def dismiss(process: Process) -> None:
    """Let another launch have the workers."""
    exchange(field(process, "is_busy"), 0)


@native
def hire(process: Process, job: Job) -> None:
    """Take the workers, and lower `job.threads` to those that can be had. It needs the GIL."""
    if not compare_exchange(field(process, "is_busy"), 0, 1):
        job.threads = 1
        return
    while process.workers < job.threads - 1 and _start_worker(process):
        process.workers += 1
    ready = 1
    while ready < min(job.threads, process.workers + 1):
        seat = seat_at(process, ready)
        seat.workspace = large_enough(seat.workspace, job.workspace_bytes)
        if not seat.workspace:
            break
        ready += 1
    job.threads = ready
    if ready == 1:
        dismiss(process)


@native
def _do_parts(job: Job, walk: Walk, prepared: int, first: int, stop: int) -> int:
    """Produce parts `first` to `stop`. `walk` holds piece `prepared`, and then the one returned."""
    piece, part = divide(first, job.parts)
    while first < stop:
        if piece != prepared:
            prepare(job, walk, piece)
            prepared = piece
        count = min(job.parts - part, stop - first)
        units = walk.units if job.parts == 1 else divide(walk.units + job.parts - 1, job.parts)[0]
        if units > _ALIGNED_UNITS**2:  # Parts then begin on cache lines, if the target does.
            units += -units % _ALIGNED_UNITS
        if part * units < walk.units:
            write_units(job, walk, part * units, min((part + count) * units, walk.units))
        first, piece, part = first + count, piece + 1, 0
    return prepared


@native
def _claim_chunks(process: Process, job: Job, walk: Walk, number: int) -> None:
    """Do a thread's own share, whose data may still be in its cache, and then help with others."""
    prepared, parts = -1, job.piece_count * job.parts
    for turn in range(job.shares):
        share = (number + turn) % job.shares
        claimed = field(seat_at(process, share), "claimed")
        chunk = fetch_add(claimed, 1)
        while chunk < job.share_chunks:
            first = (share * job.share_chunks + chunk) * job.chunk_parts
            prepared = _do_parts(job, walk, prepared, first, min(first + job.chunk_parts, parts))
            walk.paths |= _HELPED if number else 0
            chunk = fetch_add(claimed, 1)


@inlined
def _divide_work(job: Job, cost: int) -> None:
    largest = max(view(THRESHOLDS, job.thresholds).largest_chunk, 1)
    job.share_chunks = max(cost // (job.shares * largest), _FEWEST_CHUNKS)
    chunks = job.shares * job.share_chunks
    # Whole pieces balance well enough only if each chunk has several.
    job.parts = 1 if job.piece_count >= _FEWEST_CHUNKS * chunks else chunks
    job.chunk_parts = -(-job.piece_count * job.parts // chunks)


@inlined
def _wait_for(process: Process, seat: Seat) -> None:
    """Withdraw a worker's invitation or, if it came, see it out: the job is about to vanish."""
    spins = 0
    if not compare_exchange(field(seat, "state"), _INVITED, _IDLE):
        while poll(field(seat, "state")) == _WORKING:
            spins += 1
            if spins > process.spins:  # It has lost its core in mid-chunk: offer it this one.
                acquire_within(process.nap, _NAP_MICROSECONDS, 0)


@inlined
def _share(process: Process, job: Job, walk: Walk) -> None:
    process.job = address_of(job)
    walk.paths |= _SHARED
    for number in range(job.shares):
        seat_at(process, number).claimed = 0
    for number in range(1, job.shares):
        seat = seat_at(process, number)
        if exchange(field(seat, "state"), _INVITED) == _ASLEEP:
            release(seat.lock)
    _claim_chunks(process, job, walk, 0)
    for number in range(1, job.shares):
        _wait_for(process, seat_at(process, number))


@inlined
def threads_worth(job: Job, cost: int) -> int:
    """How many threads pay for work that costs as much as copying `cost` bytes."""
    each = max(view(THRESHOLDS, job.thresholds).bytes_per_thread, 1)
    return max(min(job.threads, cost // each), 1) if job.threads > 1 else 1


@inlined
def _should_invite(process: Process, job: Job, cost: int) -> bool:
    """In a virtual machine, waking a thread can cost its caller more than a small job does.

    Such jobs therefore wake the workers only now and then, unless they come often enough to keep
    them spinning.
    """
    if poll(field(seat_at(process, 1), "state")) != _ASLEEP:
        process.found_awake += 1
        return True
    is_small = cost < _SHARES_THAT_REPAY_A_WAKE * view(THRESHOLDS, job.thresholds).bytes_per_thread
    was_wasted = process.found_awake < _JOBS_THAT_REPAY_A_WAKE
    if is_small and was_wasted and process.let_sleep < _MOST_LET_SLEEP:
        process.let_sleep += 1
        return False
    process.found_awake, process.let_sleep = 0, 0
    return True


@native
def run(process: Process, job: Job, walk: Walk, cost: int) -> None:
    """Do all of `job`, on as many of its threads as pay."""
    job.shares = threads_worth(job, cost)
    if job.shares > 1 and _should_invite(process, job, cost):
        _divide_work(job, cost)
        _share(process, job, walk)
    else:
        job.parts = 1
        _do_parts(job, walk, -1, 0, job.piece_count)
    if job.is_streamed:
        fence()


@inlined
def spin(state: Address, spins: int) -> None:
    """Look up to `spins` times for an invitation."""
    while spins > 0 and poll(state) != _INVITED:
        spins -= 1


@inlined
def serve(address: Address) -> None:
    """A worker's whole life."""
    seat = view(SEAT, address)
    process, state = view(PROCESS, seat.process), field(seat, "state")
    while True:
        spin(state, process.spins)
        if compare_exchange(state, _IDLE, _ASLEEP):
            acquire(seat.lock, 1)
        elif compare_exchange(state, _INVITED, _WORKING):
            job, walk = view(JOB, process.job), walk_in(seat.workspace)
            if job.float_mode:
                set_float_mode(job.float_mode)
            walk.paths = 0
            _claim_chunks(process, job, walk, seat.number)
            fetch_or(field(job, "paths"), walk.paths)
            fence()
            exchange(state, _IDLE)
