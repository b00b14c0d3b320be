"""The microtile path, for short rows, where finding the runs costs more than copying them.

A microtile is a small padded part that recurs, such as a pixel, a short row or a 7x7 plane. It is
written by steps. A step stores a whole vector, so it may spill past its own bytes, into those that
the next step writes. A pass runs all the steps once.
"""

from typing import Any

from padengine_cpu._native.fold import ENDLESS
from padengine_cpu._native.layouts import STEP_BYTES, Grid, Nest, Step
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.ops import divide, move, prefetch, prefetch_for_writing
from padengine_cpu._native.machine.vectors import VECTOR
from padengine_cpu._native.nest import lengths_product, locate
from padengine_cpu._native.pad.runs import fill_items, write_items
from padengine_cpu._native.pad.steps import FILLED, held, map_items, take, write_steps
from padengine_cpu._records import CACHE_LINE, Address, Job, Path, Thresholds, Words

_HELD_STEPS = 4  # This many fit in registers, so a list of steps runs this many at a time.
_HELD_BYTES = _HELD_STEPS * STEP_BYTES
GROUP_BYTES = _HELD_STEPS * VECTOR  # Smaller microtiles are written several to a pass.
# Below these, a copy of each item is quicker, unless the rows have few items.
_FEWEST_BYTES_A_STEP, _FEWEST_ITEMS_A_STEP, _FEW_COLUMNS = 6, 2 if VECTOR < CACHE_LINE else 8, 16
_LEAST_COST = 256


@inlined
def _microtile_level(nest: Nest, limits: Thresholds) -> int:
    """How many axes the best microtile has, or -1 if another path is quicker."""
    columns = nest.axes[0]
    highest, lowest = nest.rank - 1, 1
    if columns.length * nest.item > limits.longest_microtile_row:
        # A long row gains from steps only if its items lie close together but not in order.
        is_close = max(abs(columns.stride), nest.item) * _FEWEST_ITEMS_A_STEP <= VECTOR
        is_line = columns.stride == nest.item or (columns.stride == -nest.item and nest.item != 3)
        highest, lowest = 1 if is_close and columns.stride and not is_line else -1, 0
    for level in range(nest.rank):
        axis = nest.axes[level]
        if axis.size == 0:
            return -1
        if axis.fill_stride:  # Every microtile must have the same fill.
            lowest = level + 1
    for level in range(min(highest, nest.dense_levels - 1), lowest - 1, -1):
        items = lengths_product(nest, 0, level)
        width = items * nest.item
        # A band spans many rows but only one plane, so planes repay their steps much sooner.
        cost = max(width // 4, 1) if level > 1 else max(width, _LEAST_COST)
        fewest = limits.fewest_microtiles * cost
        if width <= limits.largest_microtile and nest.units * nest.item >= max(fewest, 2 * width):
            return level
    return -1


@inlined
def has_many_small_planes(nest: Nest, limits: Thresholds) -> bool:
    """Whether whole planes as microtiles beat even the row path."""
    row = nest.axes[0].length * nest.item
    plane = row * nest.axes[1].length
    is_small = row <= limits.longest_plane_row and plane <= limits.largest_microtile
    return is_small and nest.units * nest.item >= limits.fewest_planes * plane


@native
def choose_microtiles(job: Job, nest: Nest) -> None:
    """If microtiles are quicker, make their steps and make them the nest's units."""
    level = _microtile_level(nest, job.limits)
    if level < 0:
        return
    items = lengths_product(nest, 0, level)
    width = items * nest.item
    stride = nest.axes[level].stride
    nest.level, nest.group = level, max(divide(GROUP_BYTES, max(width, abs(stride)))[0], 1)
    map_items(job, nest, level, 0, items, 1)
    nbytes, steps = nest.group * width, Step(nest + job.steps_at)
    offsets, fills = Words(nest + job.offsets_at), nest + job.spare_at
    for byte in range(width, nbytes):  # Extend the map to the other microtiles of a pass.
        offset = offsets[byte - width]
        offsets[byte] = offset if offset == FILLED else offset + stride
        move(fills + byte, fills + byte - width, 1)
    columns, rows = nest.axes[0], nest.axes[1]
    is_short = max(columns.length, rows.size) <= _FEW_COLUMNS and abs(columns.stride) < CACHE_LINE
    least = max(_FEWEST_BYTES_A_STEP, min(_FEWEST_ITEMS_A_STEP * nest.item, VECTOR) * 5 // 8)
    least = min(nest.item, least) if is_short else least
    most = min(max(nbytes // least + 1, _HELD_STEPS), job.most_steps - _HELD_STEPS)
    end = write_steps(job, nest, steps, most, nbytes, ENDLESS)
    if not end:
        return
    nest.read_low = nest.read_high = nest.write_high = 0
    for address in range(steps, end, STEP_BYTES):
        step = Step(address)
        nest.read_low = min(nest.read_low, step.source)
        nest.read_high = max(nest.read_high, step.source + VECTOR)
        nest.write_high = max(nest.write_high, step.target + VECTOR)
    while (end - steps) % _HELD_BYTES:  # To repeat the last step does no harm.
        move(end, end[-1], STEP_BYTES)
        end = end[1]
    nest.steps, nest.steps_end = steps, end
    nest.units, nest.unit_items = divide(nest.units, items)[0], items


@inlined
def _prefetch_step(step: Any, target: Address, source: Address) -> None:
    prefetch_for_writing(target + step.target)
    prefetch(source + step.source)


@inlined
def _passes_within(room: int, step: int, most: int) -> int:
    """How many passes, up to `most`, begin within `room` bytes if each moves on by `step`."""
    return most if (most - 1) * step <= room else divide(room, step)[0] + 1


@native
def _write_passes(
    job: Job, nest: Nest, target: Address, limit: Address, source: Address, stride: int, count: int
) -> int:
    """Write up to `count` microtiles, as far as the steps stay in both arrays. Returns how many."""
    steps, end, group = nest.steps, nest.steps_end, nest.group
    below = source + nest.read_low - nest.source_begin
    above = nest.source_end - source - nest.read_high
    if min(below, above, limit - target - nest.write_high) < 0:
        return 0
    across, along = group * nest.unit_items * nest.item, group * stride
    passes = divide(count - 1, group)[0] + 1 if group > 1 else count
    passes = _passes_within(limit - target - nest.write_high, across, passes)
    passes = _passes_within(above if stride > 0 else below, abs(along), passes)
    limits, batch = job.limits, passes
    if end > steps + _HELD_BYTES:
        # Steps can go in another order than the bytes only if none spills into the next microtile.
        batch = divide(max(limits.band >> 2, 0), across)[0] + 1 if nest.write_high <= across else 1
    write_ahead = limits.copy_ahead if batch == passes else max(limits.copy_ahead, batch * across)
    read_ahead = write_ahead if stride > 0 else -write_ahead
    done = 0
    while done < passes:
        for address in range(steps, end, _HELD_BYTES):
            step = Step(address)
            first, second, third, fourth = held(step), held(step[1]), held(step[2]), held(step[3])
            write, read = target + done * across, source + done * along
            for _ in range(min(batch, passes - done)):
                _prefetch_step(first, write + write_ahead, read + read_ahead)
                if VECTOR >= CACHE_LINE:  # Each step then has a line of its own.
                    _prefetch_step(second, write + write_ahead, read + read_ahead)
                    _prefetch_step(third, write + write_ahead, read + read_ahead)
                    _prefetch_step(fourth, write + write_ahead, read + read_ahead)
                take(first, write, read)
                take(second, write, read)
                take(third, write, read)
                take(fourth, write, read)
                write, read = write + across, read + along
        done += batch
    return min(passes * group, count)


@native
def write_microtiles(job: Job, nest: Nest, shift: int, room: int, first: int, stop: int) -> None:
    """Write microtiles `first` to `stop`. It may also overwrite the `room` bytes after them."""
    items, width = nest.unit_items, nest.unit_items * nest.item
    is_dense, stride = nest.dense_levels == nest.rank, nest.axes[nest.level].stride
    while first < stop:
        stretch = locate(nest, nest.level, nest.rank, first)
        count, done = min(stretch.cells, stop - first), 0
        target, source = nest.target + shift + stretch.target, nest.source + stretch.source
        if stretch.filler >= 0 and not (job.border.has_side_fills or job.border.has_colour):
            fill = Grid(stretch.fill, 0, 0)
            fill_items(job, nest, Grid(target, 0, nest.item), fill, 1, count * items)
            done = count
        elif stretch.filler < 0 and (stretch.direction == 1 or nest.group == 1 or nest.level > 1):
            if stretch.direction != 1 and nest.group > 1:
                count = 1
            limit = target + ((stop - first) * width + room if is_dense else count * width)
            along = stretch.direction * stride
            done = _write_passes(job, nest, target, limit, source, along, count)
            nest.upcoming = source + count * stride
            nest.paths |= Path.MICROTILES.value if done else 0
        if done < count:
            write_items(job, nest, shift, (first + done) * items, (first + count) * items)
        first += count
