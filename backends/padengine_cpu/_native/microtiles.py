"""The microtile path: wins on short rows, where finding the runs costs more than copying them.

A microtile is a small padded block that recurs, such as a pixel, a short row or a 7x7 plane. Its steps
are vector shuffles. A step may spill past its own bytes, which the next one then overwrites.
"""

import numpy as np

from padengine_cpu._native.copies import Grid
from padengine_cpu._native.layouts import STEP, Nest, axis_at, buffer_at, call_of
from padengine_cpu._native.machine import divide, inlined, load, native, prefetch, store, view, word
from padengine_cpu._native.nest import locate
from padengine_cpu._native.runs import fill_items, write_items
from padengine_cpu._native.steps import (
    FILL_AT,
    FILLED,
    PICKS_AT,
    STEP_BYTES,
    map_microtile,
    microtile_items,
)
from padengine_cpu._native.vectors import FROM_FILL, VECTOR, load_vector, shuffle, store_vector
from padengine_cpu._records import Address, Job, Path
from padengine_cpu._tuning import Thresholds

GROUP_BYTES = 256  # Smaller microtiles are written several to a pass, so that the steps are full.
_FEWEST_BYTES_A_STEP, _FEWEST_ITEMS_A_STEP = 6, 8
_AHEAD = 1024
_MICROTILES = int(Path.MICROTILES)


@inlined
def _group(width: int, stride: int) -> int:
    """As many microtiles as one step holds, if they fill most of it."""
    count = divide(VECTOR, max(width, abs(stride)))[0]
    return count if 3 * count * width > 2 * VECTOR else max(divide(GROUP_BYTES, width)[0], 1)


@inlined
def _microtile_level(nest: Nest, limits: Thresholds, longest_row: int) -> int:
    """How many axes the best microtile has, or -1 if none pays."""
    columns = axis_at(nest.axes, 0)
    highest = nest.rank - 1
    if columns.length * nest.item > longest_row:
        # In a long row each item can be a microtile, which pays if they lie close but not in order.
        is_close = max(abs(columns.stride), nest.item) * _FEWEST_ITEMS_A_STEP <= VECTOR
        is_line = columns.stride == nest.item or (columns.stride == -nest.item and nest.item != 3)
        highest = 0 if is_close and columns.stride and not is_line else -1
    lowest = min(highest, 1)
    for level in range(nest.rank):
        axis = axis_at(nest.axes, level)
        if axis.size == 0:
            return -1
        if axis.fill_stride:  # Every microtile must have the same fill.
            lowest = level + 1
    for level in range(min(highest, nest.dense_levels - 1), max(lowest, 0) - 1, -1):
        items = microtile_items(nest, level)
        width = items * nest.item
        # A band spans many rows but only one plane, so planes repay their steps much sooner.
        cost = max(width // 4, 1) if level > 1 else max(width, GROUP_BYTES)
        fewest = limits.fewest_microtiles * cost
        if width <= limits.largest_microtile and nest.units * nest.item >= max(fewest, 2 * width):
            return level
    return -1


@inlined
def _map_group(nest: Nest, width: int, offsets: Address, fills: Address) -> None:
    """Extend the map of one microtile to those that follow it in a pass."""
    stride = axis_at(nest.axes, nest.level).stride
    for byte in range(width, nest.group * width):
        offset = word(offsets, byte - width)
        store(np.int64, offsets, byte, offset if offset == FILLED else offset + stride)
        store(np.uint8, fills, byte, load(np.uint8, fills, byte - width))


@inlined
def _write_step(address: Address, offsets: Address, fills: Address, first: int, nbytes: int) -> int:
    """Cover as many bytes from `first` on as one vector of the source holds. Returns the next."""
    low, high, stop = -FILLED, FILLED, first
    while stop < min(first + VECTOR, nbytes):
        offset = word(offsets, stop)
        if offset != FILLED:
            if max(high, offset) - min(low, offset) >= VECTOR:
                break
            low, high = min(low, offset), max(high, offset)
        stop += 1
    step = view(STEP, address)
    step.source, step.target = 0 if high == FILLED else low, first
    for byte in range(stop - first):
        offset = word(offsets, first + byte)
        fill = load(np.uint8, fills, first + byte)
        store(
            np.int8,
            address + PICKS_AT,
            byte,
            byte + FROM_FILL if offset == FILLED else offset - low,
        )
        store(np.uint8, address + FILL_AT, byte, fill if offset == FILLED else 0)
    return stop


@native
def choose_microtiles(job: Job, nest: Nest, limits: Thresholds) -> None:
    """If microtiles pay, make their steps and make them the nest's units."""
    # A streamed batch holds too few rows for a band to pay.
    longest_row = limits.largest_microtile if job.is_streamed else limits.longest_microtile_row
    level = _microtile_level(nest, limits, longest_row)
    if level < 0:
        return
    items = microtile_items(nest, level)
    width = items * nest.item
    offsets, fills = buffer_at(nest, job.offsets_at), buffer_at(nest, job.links_at)
    nest.level, nest.group = level, _group(width, axis_at(nest.axes, level).stride)
    map_microtile(nest, level, 1, offsets, fills)
    _map_group(nest, width, offsets, fills)
    nbytes, steps = nest.group * width, buffer_at(nest, job.steps_at)
    most = min(nbytes // _FEWEST_BYTES_A_STEP + 1, job.most_steps)
    address, first = steps, 0
    nest.read_low = nest.read_high = 0
    while first < nbytes:
        if address == steps + most * STEP_BYTES:
            return
        first = _write_step(address, offsets, fills, first, nbytes)
        step = view(STEP, address)
        nest.read_low = min(nest.read_low, step.source)
        nest.read_high = max(nest.read_high, step.source + VECTOR)
        nest.write_high = step.target + VECTOR
        address += STEP_BYTES
    nest.steps, nest.steps_end = steps, address
    nest.units, nest.unit_items = divide(nest.units, items)[0], items


@inlined
def _microtile(
    nest: Nest, target: Address, limit: Address, source: Address, stride: int, count: int
) -> int:
    """Write up to `count` microtiles, as far as the steps stay inside both arrays. Returns how many."""
    steps, steps_end, group = nest.steps, nest.steps_end, nest.group
    width, last_target = nest.unit_items * nest.item, limit - nest.write_high
    first_source, last_source = nest.source_begin - nest.read_low, nest.source_end - nest.read_high
    done = 0
    if steps_end == steps + STEP_BYTES and stride > 0 and source >= first_source:
        # A lone step stays in registers, and its bounds are checked once.
        picks, fill = load_vector(steps + PICKS_AT), load_vector(steps + FILL_AT)
        room = min((last_target - target) // width, (last_source - source) // stride, count)
        offset = view(STEP, steps).source
        while done < room:
            prefetch(target + _AHEAD)
            store_vector(target, shuffle(load_vector(source + offset), picks, fill))
            target, source, done = target + group * width, source + group * stride, done + group
    while done < count and target <= last_target and first_source <= source <= last_source:
        address, nbytes = steps, (count - done) * width
        while address < steps_end:
            step = view(STEP, address)
            at = step.target
            if at >= nbytes:
                break
            prefetch(target + at + _AHEAD)
            picks, fill = load_vector(address + PICKS_AT), load_vector(address + FILL_AT)
            store_vector(target + at, shuffle(load_vector(source + step.source), picks, fill))
            address += STEP_BYTES
        target, source, done = target + group * width, source + group * stride, done + group
    return min(done, count)


@native
def write_microtiles(job: Job, nest: Nest, shift: int, room: int, first: int, stop: int) -> None:
    """Write microtiles `first` to `stop` as `write_items` does. It may spoil `room` bytes more."""
    items, width = nest.unit_items, nest.unit_items * nest.item
    is_dense, stride = nest.dense_levels == nest.rank, axis_at(nest.axes, nest.level).stride
    while first < stop:
        stretch = locate(nest, nest.level, nest.rank, first)
        count, done = min(stretch.cells, stop - first), 0
        target, source = nest.target + shift + stretch.target, nest.source + stretch.source
        if stretch.filler >= 0 and not (call_of(job).has_side_fills or call_of(job).has_colour):
            fill_items(nest, Grid(target, 0, nest.item), Grid(stretch.fill, 0, 0), 1, count * items)
            done = count
        elif stretch.filler < 0 and (stretch.direction == 1 or nest.group == 1 or nest.level > 1):
            if stretch.direction != 1 and nest.group > 1:
                count = 1
            limit = target + ((stop - first) * width + room if is_dense else count * width)
            done = _microtile(nest, target, limit, source, stretch.direction * stride, count)
            nest.upcoming = source + count * stride
            nest.paths |= _MICROTILES if done else 0
        if done < count:
            write_items(job, nest, shift, (first + done) * items, (first + count) * items)
        first += count
