"""Steps: the vector shuffles that write a small, recurring part of a result."""

import numpy as np

from padengine_cpu._native.layouts import STEP, Nest, axis_at, buffer_at, size_of
from padengine_cpu._native.machine.operations import (
    CACHE_LINE,
    load,
    move,
    native,
    store,
    view,
    word,
)
from padengine_cpu._native.machine.vectors import FROM_FILL, VECTOR
from padengine_cpu._native.nest import locate
from padengine_cpu._records import Address, Job

FILLED = -(2**62)  # in place of a source offset, for a byte of the fill
_ALIGNMENT = min(VECTOR, CACHE_LINE)
PICKS_AT = size_of(STEP) + -size_of(STEP) % _ALIGNMENT
FILL_AT = PICKS_AT + VECTOR
STEP_BYTES = FILL_AT + VECTOR


@native
def map_items(job: Job, nest: Nest, level: int, first: int, stop: int, unit: int) -> None:
    """List the source offset, or `FILLED`, of every `unit` bytes of some items.

    They are items `first` to `stop` of the axes below `level`. The list goes to the job's offsets,
    and the bytes of the fill to its spare buffer.
    """
    offsets, fills = buffer_at(nest, job.offsets_at), buffer_at(nest, job.spare_at)
    axis, item, entry = axis_at(nest.axes, 0), nest.item, 0
    while first < stop:
        stretch = locate(nest, 0, level, first)
        cells = min(max(stretch.cells, 1), stop - first)
        source, fill = stretch.source, stretch.fill + stretch.colour
        for _ in range(cells):
            byte = phase = 0
            while byte < item:
                store(np.int64, offsets, entry, source + byte if stretch.filler < 0 else FILLED)
                if stretch.filler >= 0:
                    move(fills + entry, fill + phase, 1)
                    phase = phase + 1 if phase + 1 < nest.fill_period else 0
                entry, byte = entry + 1, byte + unit
            source, fill = source + stretch.direction * axis.stride, fill + axis.fill_stride
        first += cells


@native
def _write_step(job: Job, nest: Nest, address: Address, first: int, nbytes: int, last: int) -> int:
    """Cover as many bytes from `first` on as one vector of the source holds. Returns the next."""
    offsets, fills = buffer_at(nest, job.offsets_at), buffer_at(nest, job.spare_at)
    low, high, stop = -FILLED, FILLED, first
    while stop < min(first + VECTOR, nbytes):
        offset = word(offsets, stop)
        if offset != FILLED:
            if max(high, offset) - min(low, offset) >= VECTOR:
                break
            low, high = min(low, offset), max(high, offset)
        stop += 1
    low = 0 if high == FILLED else min(low, last)
    step = view(STEP, address)
    step.source, step.target = low, first
    for byte in range(stop - first):
        offset, fill = word(offsets, first + byte), load(np.uint8, fills, first + byte)
        pick = byte + FROM_FILL if offset == FILLED else offset - low
        store(np.int8, address + PICKS_AT, byte, pick)
        store(np.uint8, address + FILL_AT, byte, fill if offset == FILLED else 0)
    return stop


@native
def write_steps(
    job: Job, nest: Nest, address: Address, most: int, nbytes: int, last: int
) -> Address:
    """Turn the map of `nbytes` into steps from `address` on, and return where they end.

    No step's vector begins past source offset `last`. It gives 0 if that takes over `most` steps.
    """
    end, first = address + most * STEP_BYTES, 0
    while first < nbytes:
        if address >= end:
            return 0
        # If it can, the last step ends exactly at the last byte, so that nothing spills.
        flush = nbytes - VECTOR
        is_flush = (
            0 <= flush < first and _write_step(job, nest, address, flush, nbytes, last) == nbytes
        )
        first = nbytes if is_flush else _write_step(job, nest, address, first, nbytes, last)
        address += STEP_BYTES
    return address
