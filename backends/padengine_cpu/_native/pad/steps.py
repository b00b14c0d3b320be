"""Steps: the vector shuffles that write a small, recurring part of a result."""

from typing import Any, NamedTuple

import numpy as np

from padengine_cpu._native.layouts import Nest, Step
from padengine_cpu._native.machine import vectors
from padengine_cpu._native.machine.jit import inlined, load, native, store
from padengine_cpu._native.machine.ops import move
from padengine_cpu._native.nest import locate
from padengine_cpu._records import Address, Job, Words

FILLED = -(2**62)  # in place of a source offset, for a byte of the fill


@native
def map_items(job: Job, nest: Nest, level: int, first: int, stop: int, unit: int) -> None:
    """List the source offset, or `FILLED`, of every `unit` bytes of some items.

    They are items `first` to `stop` of the axes below `level`. The list goes to the job's offsets,
    and the bytes of the fill to its spare buffer.
    """
    offsets, fills = Words(nest + job.offsets_at), nest + job.spare_at
    axis, item, entry = nest.axes[0], nest.item, 0
    while first < stop:
        stretch = locate(nest, 0, level, first)
        cells = min(max(stretch.cells, 1), stop - first)
        source, fill = stretch.source, stretch.fill + stretch.colour
        for _ in range(cells):
            byte = phase = 0
            while byte < item:
                offsets[entry] = source + byte if stretch.filler < 0 else FILLED
                if stretch.filler >= 0:
                    move(fills + entry, fill + phase, 1)
                    phase = phase + 1 if phase + 1 < nest.fill_period else 0
                entry, byte = entry + 1, byte + unit
            source, fill = source + stretch.direction * axis.stride, fill + axis.fill_stride
        first += cells


@native
def _write_step(job: Job, nest: Nest, step: Step, first: int, nbytes: int, last: int) -> int:
    """Cover as many bytes from `first` on as one vector of the source holds. Returns the next."""
    offsets, fills = Words(nest + job.offsets_at), nest + job.spare_at
    low, high, stop = -FILLED, FILLED, first
    while stop < min(first + vectors.VECTOR, nbytes):
        offset = offsets[stop]
        if offset != FILLED:
            if max(high, offset) - min(low, offset) >= vectors.VECTOR:
                break
            low, high = min(low, offset), max(high, offset)
        stop += 1
    low = 0 if high == FILLED else min(low, last)
    step.source, step.target = low, first
    for byte in range(stop - first):
        offset, fill = offsets[first + byte], load(np.uint8, fills, first + byte)
        pick = byte + vectors.FROM_FILL if offset == FILLED else offset - low
        store(np.int8, step.picks, byte, pick)
        store(np.uint8, step.fill, byte, fill if offset == FILLED else 0)
    return stop


@native
def write_steps(job: Job, nest: Nest, step: Step, most: int, nbytes: int, last: int) -> Step:
    """Turn the map of `nbytes` into steps from `step` on, and return where they end.

    No step's vector begins past source offset `last`. It gives 0 if that takes over `most` steps.
    """
    end, first = step[most], 0
    while first < nbytes:
        if step >= end:
            return Step(0)
        # If it can, the last step ends exactly at the last byte, so that nothing spills.
        flush = nbytes - vectors.VECTOR
        if 0 <= flush < first and _write_step(job, nest, step, flush, nbytes, last) == nbytes:
            return step[1]
        first = _write_step(job, nest, step, first, nbytes, last)
        step = step[1]
    return step


class _HeldStep(NamedTuple):
    source: int
    target: int
    picks: Any
    fill: Any


@inlined
def held(step: Step) -> _HeldStep:
    """A copy of `step` that can stay in registers."""
    picks, fill = vectors.load_vector(step.picks), vectors.load_vector(step.fill)
    return _HeldStep(step.source, step.target, picks, fill)


@inlined
def take(step: Any, target: Address, source: Address) -> None:
    """Run a step that is `held`."""
    data = vectors.load_vector(source + step.source)
    vectors.store_vector(target + step.target, vectors.shuffle(data, step.picks, step.fill))
