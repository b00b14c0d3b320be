"""The gradient's microtile path, for short rows.

The terms of one microtile are listed as steps. Each step shuffles a vector of dy so that every sum
in a vector of dx gets its next term, or else +0, which changes nothing.
"""

from typing import Any

import numpy as np

from padengine_cpu._native.gradient.lanes import FLOAT64, stored_bytes, sum_bytes
from padengine_cpu._native.gradient.sums import (
    NO_READER,
    SUM_LANES,
    add_run,
    clear,
    finish,
    first_readers,
    is_read_once,
    sum_items,
)
from padengine_cpu._native.layouts import STEP, Nest, axis_at, buffer_at, limits_of
from padengine_cpu._native.machine.operations import (
    divide,
    inlined,
    native,
    prefetch,
    store,
    view,
    word,
)
from padengine_cpu._native.machine.vectors import (
    VECTOR,
    add_floats,
    load_vector,
    shuffle,
    store_vector,
    zeros,
)
from padengine_cpu._native.nest import lengths_product
from padengine_cpu._native.pad.steps import FILLED, PICKS_AT, STEP_BYTES, map_items
from padengine_cpu._records import Address, Job, Path
from padengine_cpu._tuning import Thresholds

_NO_TERM = 2**62
_MICROTILES = int(Path.MICROTILES)


@inlined
def _microtile_level(nest: Nest, limits: Thresholds) -> int:
    """How many axes the largest microtile within the thresholds has, or 0."""
    columns = axis_at(nest.axes, 0)
    if max(columns.size, columns.length) * nest.item > limits.longest_summed_row:
        return 0
    level, nbytes, microtiles = 0, nest.item, nest.units
    while level < nest.rank - 1:
        axis = axis_at(nest.axes, level)
        nbytes, microtiles = nbytes * max(axis.size, axis.length), divide(microtiles, axis.size)[0]
        if nbytes > limits.largest_summed_microtile or microtiles < limits.fewest_summed_microtiles:
            break
        level += 1
    return level


@inlined
def _link_terms(offsets: Address, terms: int, heads: Address, sums: int, width: int) -> None:
    """Give each sum its first term in `heads`, and replace each term's offset with the next."""
    for index in range(sums):
        store(np.int64, heads, index, _NO_TERM)
    for term in range(terms - 1, -1, -1):
        if word(offsets, term) != FILLED:
            index = divide(word(offsets, term), width)[0]
            store(np.int64, offsets, term, word(heads, index))
            store(np.int64, heads, index, term)


@inlined
def _earliest(heads: Address, count: int) -> int:
    term = _NO_TERM
    for index in range(count):
        term = min(term, word(heads, index))
    return term


@inlined
def _write_step(address: Address, heads: Address, links: Address, count: int, wide: int) -> None:
    """Give `count` sums those of their next terms that one vector of dy holds."""
    low = _earliest(heads, count)
    view(STEP, address).source = 0 if low == _NO_TERM else low * wide
    for index in range(count):
        term, picks = word(heads, index), -1
        if term != _NO_TERM and (term - low) * wide < VECTOR:
            picks = (term - low) * wide * 0x0101010101010101 + 0x0706050403020100
            store(np.int64, heads, index, word(links, term))
        store(np.int64, address + PICKS_AT + index * wide, 0, picks)


@native
def choose_summed_microtiles(job: Job, nest: Nest, limits: Thresholds) -> None:
    """If microtiles are quicker, make their steps and make them the nest's units."""
    level = _microtile_level(nest, limits)
    if not level:
        return
    width, wide = stored_bytes(job.lane_type), sum_bytes(job.lane_type)
    items = 1
    for inner in range(level):
        items *= axis_at(nest.axes, inner).size
    sums, terms = items * nest.item // width, lengths_product(nest, 0, level) * nest.item // width
    links, heads = buffer_at(nest, job.offsets_at), buffer_at(nest, job.spare_at)
    map_items(job, nest, level, 0, lengths_product(nest, 0, level), width)
    _link_terms(links, terms, heads, sums, width)
    address = steps = buffer_at(nest, job.steps_at)
    first = nest.read_high = 0
    while first < sums:
        count, own_heads = min(VECTOR // wide, sums - first), heads + 8 * first
        leader = view(STEP, address)
        leader.target, leader.terms = first * wide, 0
        while not leader.terms or _earliest(own_heads, count) != _NO_TERM:
            if address == steps + job.most_steps * STEP_BYTES:
                return
            _write_step(address, own_heads, links, count, wide)
            nest.read_high = max(nest.read_high, view(STEP, address).source + VECTOR)
            leader.terms, address = leader.terms + 1, address + STEP_BYTES
        first += count
    nest.steps, nest.steps_end, nest.level = steps, address, level
    nest.units, nest.unit_items = divide(nest.units, items)[0], items
    nest.group = max(SUM_LANES // max(sums, terms), 1)


@inlined
def _run_steps(sample: Any, nest: Nest, sums: Address, terms: Address, ahead: int) -> None:
    address, end = nest.steps, nest.steps_end
    while address < end:
        leader = view(STEP, address)
        target, last = sums + leader.target, address + leader.terms * STEP_BYTES
        prefetch(terms + leader.source + ahead)
        total = shuffle(
            load_vector(terms + leader.source), load_vector(address + PICKS_AT), zeros()
        )
        address += STEP_BYTES
        while address < last:
            vector = load_vector(terms + view(STEP, address).source)
            total = add_floats(
                sample, total, shuffle(vector, load_vector(address + PICKS_AT), zeros())
            )
            address += STEP_BYTES
        store_vector(target, total)


@inlined
def _sum_microtiles(job: Job, nest: Nest, target: Address, terms: Address, count: int) -> None:
    """Write `count` neighbouring microtiles of dx from those of dy at `terms`."""
    lane, sums = job.lane_type, buffer_at(nest, job.sums_at)
    width, wide = stored_bytes(lane), sum_bytes(lane)
    microtile_sums = divide(nest.unit_items * nest.item, width)[0]
    microtile_terms = divide(lengths_product(nest, 0, nest.level) * nest.item, width)[0]
    ahead = limits_of(job).copy_ahead
    if width != wide:
        widened = buffer_at(nest, job.terms_at)
        clear(lane, widened, count * microtile_terms)
        add_run(lane, widened, terms, 1, count * microtile_terms, 1)
        terms = widened
    for microtile in range(count):
        own_sums = sums + microtile * microtile_sums * wide
        own_terms = terms + microtile * microtile_terms * wide
        if lane == FLOAT64:
            _run_steps(np.float64(0), nest, own_sums, own_terms, ahead)
        else:
            _run_steps(np.float32(0), nest, own_sums, own_terms, ahead)
    finish(lane, target, sums, count * microtile_sums)


@native
def sum_microtiles(job: Job, nest: Nest, shift: int, first: int, stop: int) -> None:
    """Write microtiles `first` to `stop` of dx, as `sum_items` does."""
    axis, items = axis_at(nest.axes, nest.level), nest.unit_items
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
            nest.paths |= _MICROTILES
        else:
            sum_items(job, nest, shift, first * items, (first + 1) * items)
        first += max(count, 1)
