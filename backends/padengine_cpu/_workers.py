"""Sharing a launch with threads that sleep when idle.

numba's own thread pools either kill forked children or abort under two calling threads.
Here the caller starts at once and workers claim chunks as they wake, so a slow or missing worker
costs nothing but its help.
"""

import threading
import time
from functools import lru_cache
from queue import SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine import get_num_threads
from padengine.backend import at_fork
from padengine_cpu._compile import Compiled
from padengine_cpu._tuning import Tuning

_LARGEST_CHUNK = 256 * 1024
_FEWEST_CHUNKS = 12


class _Job:
    """One launch. It holds the arrays for as long as a worker may be using them."""

    __slots__ = ("arrays", "ids", "kernel", "ticket")

    def __init__(self, kernel: Compiled, arrays: tuple[Any, ...], ticket: NDArray[Any]) -> None:
        self.kernel, self.arrays, self.ticket = kernel, arrays, ticket
        self.ids = (*map(id, arrays), id(ticket))

    def finish(self) -> None:
        while not self.kernel(*self.ids, 0):
            time.sleep(50e-6)  # A worker has lost its core in mid-chunk: offer it this one.
        self.arrays = ()


_inboxes: list[SimpleQueue[_Job]] = []


def share(kernel: Compiled, arrays: tuple[Any, ...], cells: int, width: int) -> None:
    """Run `kernel` on its table, two inputs and output, with as many threads as pay."""
    threads = min(get_num_threads(), cells * width // Tuning.bytes_per_thread)
    if threads <= 1:
        kernel(*map(id, arrays), 0, 0)
        return
    job = _Job(kernel, arrays, _blank_ticket(cells, width, threads).copy())
    if len(_inboxes) < threads - 1:
        _start_workers(threads - 1)
    try:
        for inbox in _inboxes[: threads - 1]:
            if inbox.empty():  # Otherwise that worker is busy, and jobs would only pile up.
                inbox.put(job)
        job.finish()
    finally:
        if job.arrays:  # After Ctrl-C too, no worker may go on writing.
            job.finish()


@lru_cache(256)
def _blank_ticket(cells: int, width: int, threads: int) -> NDArray[np.int64]:
    chunks = max(cells * width // (threads * _LARGEST_CHUNK), _FEWEST_CHUNKS)
    return np.array([0, threads, chunks, -(-cells // (threads * chunks)), *[0] * threads], np.int64)


def _start_workers(count: int) -> None:
    while len(_inboxes) < count:
        inbox: SimpleQueue[_Job] = SimpleQueue()
        arguments = (inbox, len(_inboxes) + 1)
        try:
            threading.Thread(target=_work, args=arguments, name="padengine", daemon=True).start()
        except RuntimeError:  # The interpreter is exiting, or the system has no more threads.
            return
        _inboxes.append(inbox)


def _work(inbox: SimpleQueue[_Job], number: int) -> None:
    while True:
        job = inbox.get()
        job.kernel(*job.ids, number)


at_fork(after_in_child=_inboxes.clear)
