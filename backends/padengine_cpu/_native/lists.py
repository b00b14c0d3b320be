"""The gradient's list path: wins on short rows, as stamps do for the pad.

The terms of one small block are listed as steps. Each step shuffles a vector of dy so that every
sum in a vector of dx gets its next term, or else +0, which changes nothing.
"""

from typing import Any

import numpy as np

from padengine_cpu._native.lanes import FLOAT64, stored_bytes, sum_bytes
from padengine_cpu._native.machine import divide, inlined, native, store, view, word
from padengine_cpu._native.records import STEP, Job, Walk, axis_at, buffer_at
from padengine_cpu._native.steps import FILLED, PICKS_AT, STEP_BYTES, block_items, map_block
from padengine_cpu._native.sums import (
    NO_READER,
    SUM_LANES,
    add_run,
    clear,
    finish,
    first_readers,
    is_read_once,
    sum_items,
)
from padengine_cpu._native.vectors import (
    VECTOR,
    add_floats,
    load_vector,
    shuffle,
    store_vector,
    zeros,
)
from padengine_cpu._native.walk import lengths_product
from padengine_cpu._shared import Address, Path
from padengine_cpu._tuning import Thresholds

_NO_TERM = 2**62
_LISTS = int(Path.LISTS)


@inlined
def _list_level(walk: Walk, limits: Thresholds) -> int:
    """How many axes the largest block that pays has, or 0."""
    columns = axis_at(walk.axes, 0)
    if max(columns.size, columns.length) * walk.item > limits.longest_listed_row:
        return 0
    level, nbytes, blocks = 0, walk.item, walk.units
    while level < walk.rank - 1:
        axis = axis_at(walk.axes, level)
        nbytes, blocks = nbytes * max(axis.size, axis.length), divide(blocks, axis.size)[0]
        if nbytes > limits.largest_listed_block or blocks < limits.fewest_listed_blocks:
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
def choose_lists(job: Job, walk: Walk, limits: Thresholds) -> None:
    """If lists pay, make their steps and make their blocks the walk's units."""
    level = _list_level(walk, limits)
    if not level:
        return
    width, wide = stored_bytes(job.lane), sum_bytes(job.lane)
    items = 1
    for inner in range(level):
        items *= axis_at(walk.axes, inner).size
    sums, terms = items * walk.item // width, block_items(walk, level) * walk.item // width
    links, heads = buffer_at(walk, job.offsets_at), buffer_at(walk, job.links_at)
    map_block(walk, level, width, links, 0)
    _link_terms(links, terms, heads, sums, width)
    address = steps = buffer_at(walk, job.steps_at)
    first = walk.read_high = 0
    while first < sums:
        count, own_heads = min(VECTOR // wide, sums - first), heads + 8 * first
        leader = view(STEP, address)
        leader.target, leader.terms = first * wide, 0
        while not leader.terms or _earliest(own_heads, count) != _NO_TERM:
            if address == steps + job.most_steps * STEP_BYTES:
                return
            _write_step(address, own_heads, links, count, wide)
            walk.read_high = max(walk.read_high, view(STEP, address).source + VECTOR)
            leader.terms, address = leader.terms + 1, address + STEP_BYTES
        first += count
    walk.steps, walk.steps_end, walk.level = steps, address, level
    walk.units, walk.unit_items = divide(walk.units, items)[0], items
    walk.group = max(SUM_LANES // max(sums, terms), 1)


@inlined
def _run_steps(sample: Any, walk: Walk, sums: Address, terms: Address) -> None:
    address, end = walk.steps, walk.steps_end
    while address < end:
        leader = view(STEP, address)
        target, last = sums + leader.target, address + leader.terms * STEP_BYTES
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
def _sum_blocks(job: Job, walk: Walk, target: Address, terms: Address, count: int) -> None:
    """Write `count` neighbouring blocks of dx from those of dy at `terms`."""
    lane, sums = job.lane, buffer_at(walk, job.sums_at)
    width, wide = stored_bytes(lane), sum_bytes(lane)
    block_sums = divide(walk.unit_items * walk.item, width)[0]
    block_terms = divide(block_items(walk, walk.level) * walk.item, width)[0]
    if width != wide:
        widened = buffer_at(walk, job.terms_at)
        clear(lane, widened, count * block_terms)
        add_run(lane, widened, terms, 1, count * block_terms, 1)
        terms = widened
    for block in range(count):
        own_sums, own_terms = sums + block * block_sums * wide, terms + block * block_terms * wide
        if lane == FLOAT64:
            _run_steps(np.float64(0), walk, own_sums, own_terms)
        else:
            _run_steps(np.float32(0), walk, own_sums, own_terms)
    finish(lane, target, sums, count * block_sums)


@native
def sum_listed(job: Job, walk: Walk, shift: int, first: int, stop: int) -> None:
    """Write blocks `first` to `stop` of dx, as `sum_items` does."""
    axis, items = axis_at(walk.axes, walk.level), walk.unit_items
    stride = block_items(walk, walk.level) * walk.item
    last_offset = lengths_product(walk, 0, walk.rank) * walk.item - walk.read_high
    while first < stop:
        offset, count = first_readers(walk, walk.level, first), 0
        if offset != NO_READER and offset <= last_offset and is_read_once(walk, walk.level):
            count = min(walk.group, stop - first, axis.quiet_high - axis.index)
            if offset + count * stride > last_offset:  # No step may read past the end of dy.
                count = 1
            target = walk.source + shift + first * items * walk.item
            _sum_blocks(job, walk, target, walk.target + offset, count)
            walk.upcoming = walk.target + offset + count * stride
            walk.paths |= _LISTS
        else:
            sum_items(job, walk, shift, first * items, (first + 1) * items)
        first += max(count, 1)
