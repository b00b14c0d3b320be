"""The gradient's microtile path, for short rows.

The terms of one microtile are listed as steps. Each step shuffles a vector of dy so that every sum
in a vector of dx gets its next term, or else +0, which changes nothing.
"""

from typing import Any

import numpy as np

from padengine_cpu._native.gradient import floats
from padengine_cpu._native.gradient.sums import NO_READER, first_readers, is_read_once, sum_items
from padengine_cpu._native.layouts import Nest, Step
from padengine_cpu._native.machine import vectors
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.ops import divide, prefetch
from padengine_cpu._native.nest import lengths_product
from padengine_cpu._native.pad.steps import FILLED, map_items
from padengine_cpu._records import WORD, Address, Job, Path, Thresholds, Words

_NO_TERM = 2**62


@inlined
def _microtile_level(nest: Nest, limits: Thresholds) -> int:
    """How many axes the largest microtile within the thresholds has, or 0."""
    columns = nest.axes[0]
    if max(columns.size, columns.length) * nest.item > limits.longest_summed_row:
        return 0
    level, nbytes, microtiles = 0, nest.item, nest.units
    while level < nest.rank - 1:
        axis = nest.axes[level]
        nbytes, microtiles = nbytes * max(axis.size, axis.length), divide(microtiles, axis.size)[0]
        if nbytes > limits.largest_summed_microtile or microtiles < limits.fewest_summed_microtiles:
            break
        level += 1
    return level


@inlined
def _link_terms(offsets: Words, terms: int, heads: Words, sums: int, width: int) -> None:
    """Give each sum its first term in `heads`, and replace each term's offset with the next."""
    for index in range(sums):
        heads[index] = _NO_TERM
    for term in range(terms - 1, -1, -1):
        if offsets[term] != FILLED:
            index = divide(offsets[term], width)[0]
            offsets[term] = heads[index]
            heads[index] = term


@inlined
def _earliest(heads: Words, count: int) -> int:
    term = _NO_TERM
    for index in range(count):
        term = min(term, heads[index])
    return term


@inlined
def _write_step(step: Step, heads: Words, links: Words, count: int, wide: int) -> None:
    """Give `count` sums those of their next terms that one vector of dy holds."""
    low = _earliest(heads, count)
    step.source = 0 if low == _NO_TERM else low * wide
    for index in range(count):
        term, picks = heads[index], -1
        if term != _NO_TERM and (term - low) * wide < vectors.VECTOR:
            picks = (term - low) * wide * 0x0101010101010101 + 0x0706050403020100
            heads[index] = links[term]
        Words(step.picks + index * wide)[0] = picks


@native
def choose_summed_microtiles(job: Job, nest: Nest) -> None:
    """If microtiles are quicker, make their steps and make them the nest's units."""
    level = _microtile_level(nest, job.limits)
    if not level:
        return
    width, wide = floats.stored_bytes(job.lane_type), floats.sum_bytes(job.lane_type)
    items = 1
    for inner in range(level):
        items *= nest.axes[inner].size
    sums, terms = items * nest.item // width, lengths_product(nest, 0, level) * nest.item // width
    links, heads = Words(nest + job.offsets_at), Words(nest + job.spare_at)
    map_items(job, nest, level, 0, lengths_product(nest, 0, level), width)
    _link_terms(links, terms, heads, sums, width)
    step = steps = Step(nest + job.steps_at)
    first = nest.read_high = 0
    while first < sums:
        count, own_heads = min(vectors.VECTOR // wide, sums - first), Words(heads + WORD * first)
        leader = step
        leader.target, leader.terms = first * wide, 0
        while not leader.terms or _earliest(own_heads, count) != _NO_TERM:
            if step == steps[job.most_steps]:
                return
            _write_step(step, own_heads, links, count, wide)
            nest.read_high = max(nest.read_high, step.source + vectors.VECTOR)
            leader.terms, step = leader.terms + 1, step[1]
        first += count
    nest.steps, nest.steps_end, nest.level = steps, step, level
    nest.units, nest.unit_items = divide(nest.units, items)[0], items
    nest.group = max(floats.SUM_LANES // max(sums, terms), 1)


@inlined
def _run_steps(sample: Any, nest: Nest, sums: Address, terms: Address, ahead: int) -> None:
    step, end = nest.steps, nest.steps_end
    while step < end:
        target, last = sums + step.target, step[step.terms]
        prefetch(terms + step.source + ahead)
        total = vectors.picked(terms + step.source, vectors.load_vector(step.picks))
        step = step[1]
        while step < last:
            own = vectors.picked(terms + step.source, vectors.load_vector(step.picks))
            total, step = vectors.add_floats(sample, total, own), step[1]
        vectors.store_vector(target, total)


@inlined
def _sum_microtiles(job: Job, nest: Nest, target: Address, terms: Address, count: int) -> None:
    """Write `count` neighbouring microtiles of dx from those of dy at `terms`."""
    lane, sums = job.lane_type, nest + job.sums_at
    width, wide = floats.stored_bytes(lane), floats.sum_bytes(lane)
    microtile_sums = divide(nest.unit_items * nest.item, width)[0]
    microtile_terms = divide(lengths_product(nest, 0, nest.level) * nest.item, width)[0]
    ahead = job.limits.copy_ahead
    if width != wide:
        widened = nest + job.terms_at
        floats.clear(lane, widened, count * microtile_terms)
        floats.add_run(lane, widened, terms, 1, count * microtile_terms, 1)
        terms = widened
    for microtile in range(count):
        own_sums = sums + microtile * microtile_sums * wide
        own_terms = terms + microtile * microtile_terms * wide
        if lane == floats.FLOAT64:
            _run_steps(np.float64(0), nest, own_sums, own_terms, ahead)
        else:
            _run_steps(np.float32(0), nest, own_sums, own_terms, ahead)
    floats.finish(lane, target, sums, count * microtile_sums)


@native
def sum_microtiles(job: Job, nest: Nest, shift: int, first: int, stop: int) -> None:
    """Write microtiles `first` to `stop` of dx, as `sum_items` does."""
    axis, items = nest.axes[nest.level], nest.unit_items
    stride = lengths_product(nest, 0, nest.level) * nest.item
    last_offset = lengths_product(nest, 0, nest.rank) * nest.item - nest.read_high
    while first < stop:
        offset, count = first_readers(nest, nest.level, first), 0
        if offset != NO_READER and offset <= last_offset and is_read_once(nest, nest.level):
            count = min(nest.group, stop - first, axis.sole_high - axis.index)
            if offset + count * stride > last_offset:  # No step may read past the end of dy.
                count = 1
            target = nest.source + shift + first * items * nest.item
            _sum_microtiles(job, nest, target, nest.target + offset, count)
            nest.upcoming = nest.target + offset + count * stride
            nest.paths |= Path.MICROTILES.value
        else:
            sum_items(job, nest, shift, first * items, (first + 1) * items)
        first += max(count, 1)
