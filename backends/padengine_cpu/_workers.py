"""Sharing a launch with threads that sleep when idle.

numba's own thread pools either kill forked children or abort under two calling threads.
Here the caller starts at once and workers claim chunks as they wake, so a slow or missing worker
costs nothing but its help.
"""

import threading
import time
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine import get_num_threads
from padengine.backend import at_fork
from padengine_cpu._compile import Compiled
from padengine_cpu._tuning import Tuning


class _Job:
    """One launch. It holds the arrays for as long as a worker may be using them."""

    def __init__(self, kernel: Compiled, arrays: tuple[Any, ...], ticket: NDArray[Any]) -> None:
        self.kernel, self.arrays, self.ticket = kernel, arrays, ticket
        self.ids = (*map(id, arrays), id(ticket))

    def finish(self) -> None:
        while not self.kernel(*self.ids, 1):
            time.sleep(50e-6)  # A worker has lost its core in mid-chunk: offer it this one.
        self.arrays = ()


_jobs: SimpleQueue[_Job] = SimpleQueue()
_threads: list[threading.Thread] = []


def share(kernel: Compiled, arrays: tuple[Any, ...], cells: int, width: int) -> None:
    """Run `kernel` on its table, two inputs and output, with as many threads as pay."""
    threads = min(get_num_threads(), max(cells * width // Tuning.bytes_per_thread, 1))
    if threads == 1:
        kernel(*map(id, arrays), 0, 0)
        return
    chunk_bytes = min(cells * width // (16 * threads), Tuning.largest_chunk)
    chunk_cells = max(chunk_bytes // width, 1)
    job = _Job(kernel, arrays, np.array((0, 0, -(-cells // chunk_cells), chunk_cells), np.int64))
    try:
        # A worker with a job still queued is busy or asleep, and one more would only pile up.
        for _ in range(min(threads - 1, _start_workers(threads - 1) - _jobs.qsize())):
            _jobs.put(job)
        job.finish()
    finally:
        if job.arrays:  # After Ctrl-C too, no worker may go on writing.
            job.finish()


def _start_workers(count: int) -> int:
    while len(_threads) < count:
        thread = threading.Thread(target=_work, args=(_jobs,), name="padengine", daemon=True)
        try:
            thread.start()
        except RuntimeError:  # The interpreter is exiting, or the system has no more threads.
            break
        _threads.append(thread)
    return len(_threads)


def _work(jobs: SimpleQueue[_Job]) -> None:
    while True:
        job = jobs.get()
        job.kernel(*job.ids, 0)


def _forget_workers() -> None:
    global _jobs
    _jobs = SimpleQueue()
    _threads.clear()


at_fork(after_in_child=_forget_workers)
