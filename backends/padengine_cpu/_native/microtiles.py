"""The microtile path: wins on short rows, where finding the runs costs more than copying them.

A microtile is a small padded part that recurs, such as a pixel, a short row or a 7x7 plane. It is
written by steps. One may spill past its own bytes, which the next then overwrites.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from padengine_cpu._native.copies import Grid
from padengine_cpu._native.fold import ENDLESS
from padengine_cpu._native.layouts import STEP, Nest, axis_at, buffer_at, call_of, limits_of
from padengine_cpu._native.machine import (
    divide,
    inlined,
    load,
    native,
    prefetch,
    prefetch_for_writing,
    store,
    view,
    word,
)
from padengine_cpu._native.nest import lengths_product, locate
from padengine_cpu._native.runs import fill_items, write_items
from padengine_cpu._native.steps import (
    FILL_AT,
    FILLED,
    PICKS_AT,
    STEP_BYTES,
    map_items,
    write_steps,
)
from padengine_cpu._native.vectors import VECTOR, load_vector, shuffle, store_vector
from padengine_cpu._records import Address, Job, Path
from padengine_cpu._tuning import Thresholds

GROUP_BYTES = 256  # Smaller microtiles are written several to a pass, so that the steps are full.
_FEWEST_BYTES_A_STEP, _FEWEST_ITEMS_A_STEP = 6, 8
_MOST_HELD_STEPS = 4
_MICROTILES = int(Path.MICROTILES)


@inlined
def _group(width: int, stride: int) -> int:
    """As many microtiles as one step holds, if they fill most of it, or one that few steps hold."""
    if max(width, abs(stride)) <= _MOST_HELD_STEPS * VECTOR and width > VECTOR:
        return 1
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
        items = lengths_product(nest, 0, level)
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


@native
def choose_microtiles(job: Job, nest: Nest, limits: Thresholds) -> None:
    """If microtiles pay, make their steps and make them the nest's units."""
    # A streamed batch holds too few rows for a band to pay.
    longest_row = limits.largest_microtile if job.is_streamed else limits.longest_microtile_row
    level = _microtile_level(nest, limits, longest_row)
    if level < 0:
        return
    items = lengths_product(nest, 0, level)
    width = items * nest.item
    nest.level, nest.group = level, _group(width, axis_at(nest.axes, level).stride)
    map_items(job, nest, level, 0, items, 1)
    _map_group(nest, width, buffer_at(nest, job.offsets_at), buffer_at(nest, job.links_at))
    nbytes, steps = nest.group * width, buffer_at(nest, job.steps_at)
    most = min(nbytes // min(_FEWEST_BYTES_A_STEP, max(nest.item, 2)) + 1, job.most_steps)
    end = write_steps(job, nest, steps, most, nbytes, ENDLESS)
    if not end:
        return
    nest.read_low = nest.read_high = 0
    for address in range(steps, end, STEP_BYTES):
        step = view(STEP, address)
        nest.read_low = min(nest.read_low, step.source)
        nest.read_high = max(nest.read_high, step.source + VECTOR)
        nest.write_high = step.target + VECTOR
    nest.steps, nest.steps_end = steps, end
    nest.units, nest.unit_items = divide(nest.units, items)[0], items


def _with_held_steps(count: int) -> Callable[..., None]:
    """A loop of passes whose `count` steps stay in registers."""

    def passes(steps: Address, target: Grid, source: Grid, total: int, ahead: int) -> None:
        a, b = steps, steps + min(1, count - 1) * STEP_BYTES
        c, d = steps + min(2, count - 1) * STEP_BYTES, steps + (count - 1) * STEP_BYTES
        first, second, third, fourth = _held(a), _held(b), _held(c), _held(d)
        write, read = target.address, source.address
        for _ in range(total):
            prefetch_for_writing(write + ahead)
            prefetch(read + ahead)
            _take(first, write, read)
            if count > 1:
                _take(second, write, read)
            if count > 2:
                _take(third, write, read)
            if count > 3:
                _take(fourth, write, read)
            write, read = write + target.row, read + source.row

    return inlined(passes)


class _HeldStep(NamedTuple):
    source: int
    target: int
    picks: Any
    fill: Any


@inlined
def _held(address: Address) -> _HeldStep:
    step, picks = view(STEP, address), load_vector(address + PICKS_AT)
    return _HeldStep(step.source, step.target, picks, load_vector(address + FILL_AT))


@inlined
def _take(step: Any, target: Address, source: Address) -> None:
    data = load_vector(source + step.source)
    store_vector(target + step.target, shuffle(data, step.picks, step.fill))


_passes_of_1, _passes_of_2, _passes_of_3, _passes_of_4 = map(_with_held_steps, (1, 2, 3, 4))


@native
def _write_passes(
    job: Job, nest: Nest, target: Address, limit: Address, source: Address, stride: int, count: int
) -> int:
    """Write up to `count` microtiles, as far as the steps stay in both arrays. Returns how many."""
    steps, steps_end, group, ahead = (
        nest.steps,
        nest.steps_end,
        nest.group,
        limits_of(job).copy_ahead,
    )
    width, last_target = nest.unit_items * nest.item, limit - nest.write_high
    first_source, last_source = nest.source_begin - nest.read_low, nest.source_end - nest.read_high
    done, held = 0, steps_end - steps <= _MOST_HELD_STEPS * STEP_BYTES
    if held and stride > 0 and first_source <= source <= last_source and target <= last_target:
        room = min(divide(last_target - target, width)[0], divide(last_source - source, stride)[0])
        total = divide(min(room, count - 1), group)[0] + 1
        write, read = Grid(target, group * width, 0), Grid(source, group * stride, 0)
        if steps_end == steps + STEP_BYTES:
            _passes_of_1(steps, write, read, total, ahead)
        elif steps_end == steps + 2 * STEP_BYTES:
            _passes_of_2(steps, write, read, total, ahead)
        elif steps_end == steps + 3 * STEP_BYTES:
            _passes_of_3(steps, write, read, total, ahead)
        else:
            _passes_of_4(steps, write, read, total, ahead)
        return min(total * group, count)
    while done < count and target <= last_target and first_source <= source <= last_source:
        address, nbytes = steps, (count - done) * width
        while address < steps_end and view(STEP, address).target < nbytes:
            step = _held(address)
            prefetch_for_writing(target + step.target + ahead)
            _take(step, target, source)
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
            fill_items(
                job, nest, Grid(target, 0, nest.item), Grid(stretch.fill, 0, 0), 1, count * items
            )
            done = count
        elif stretch.filler < 0 and (stretch.direction == 1 or nest.group == 1 or nest.level > 1):
            if stretch.direction != 1 and nest.group > 1:
                count = 1
            limit = target + ((stop - first) * width + room if is_dense else count * width)
            done = _write_passes(
                job, nest, target, limit, source, stretch.direction * stride, count
            )
            nest.upcoming = source + count * stride
            nest.paths |= _MICROTILES if done else 0
        if done < count:
            write_items(job, nest, shift, (first + done) * items, (first + count) * items)
        first += count
