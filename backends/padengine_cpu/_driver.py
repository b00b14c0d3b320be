"""The compiled loop around every kernel: it claims chunks, and streams large outputs."""

from collections.abc import Callable
from typing import Any

from padengine_cpu._bytes import copy, data_of, word
from padengine_cpu._layout import BATCH, CELLS, WIDTH
from padengine_cpu._machine import fence, fetch_add, inlined, move, stack_memory, stream_line

# The threads of a launch share a ticket: these four int64, then how many chunks have been claimed
# from each thread's share. A thread does its own share first, so that repeated pads find their
# data in the same core's cache, and then helps with the others.
DONE_CHUNKS, SHARES, SHARE_CHUNKS, CHUNK_CELLS, CLAIMED = range(5)
_PATIENCE = 50_000

# `compiled_kernel` binds these two for each kernel.
produce: Callable[..., int]
lane: Any


@inlined
def _flush(target: int, stage: int, skip: int, held: int, upcoming: int) -> int:
    """Stream the stage's whole lines, less its first `skip` bytes. Returns how many bytes went."""
    whole = held & -64
    if skip and whole:
        copy(target + skip, stage + skip, 64 - skip)
    for line in range(64 if skip else 0, whole, 64):
        stream_line(target + line, stage + line, upcoming + line)
    move(stage, stage + whole, 64)
    return whole


def drive(table_id: int, a_id: int, b_id: int, out_id: int, ticket_id: int, thread: int) -> int:
    """Produce every cell, or with a ticket those not yet claimed. Thread 0 waits for the rest.

    Returns 1 once all are done. A worker may arrive after the launch is over and its arrays are
    gone, so nothing but the ticket is touched before a chunk has been claimed.
    """
    ticket = data_of(ticket_id) if ticket_id else 0
    stage = stack_memory(16640)  # the largest batch, the line carried over, and room to spill
    shares, chunks = (word(ticket, SHARES), word(ticket, SHARE_CHUNKS)) if ticket else (1, 1)
    turn = 0
    while turn < shares:
        share = (thread + turn) % shares if ticket else 0
        chunk = fetch_add(ticket + 8 * (CLAIMED + share), 1) if ticket else 0
        if chunk >= chunks:
            turn += 1
            continue
        table, a, b = data_of(table_id), data_of(a_id), data_of(b_id)
        first, stop, width, batch = 0, word(table, CELLS), word(table, WIDTH), word(table, BATCH)
        if ticket:
            first = min(stop, (share * chunks + chunk) * word(ticket, CHUNK_CELLS))
            stop = min(stop, first + word(ticket, CHUNK_CELLS))
        target = data_of(out_id) + first * width
        # Streaming wins when the data outgrows the cache: a batch is built in the first-level
        # cache and leaves in whole lines, which the CPU need not read before it writes them.
        held = skip = target & 63 if batch else 0
        target -= skip
        while first < stop:
            end = min(stop, first + batch) if batch else stop
            write = stage + held if batch else target
            limit = stage + 16640 if batch else target + (stop - first) * width
            upcoming = produce(lane, table, a, b, write, limit, first, end)  # noqa: F821
            if batch:
                held += (end - first) * width
                gone = _flush(target, stage, skip, held, upcoming)
                target, held, skip = target + gone, held - gone, 0 if gone else skip
            first = end
        if batch:
            copy(target + skip, stage + skip, held - skip)
            fence()
        if not ticket:
            return 1
        fetch_add(ticket + 8 * DONE_CHUNKS, 1)
    for _ in range(0 if thread else _PATIENCE):
        if fetch_add(ticket + 8 * DONE_CHUNKS, 0) == shares * chunks:
            return 1
    return 0
