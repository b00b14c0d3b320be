"""The tile path: wins on short rows, where finding the runs costs more than copying them.

A tile is a small padded block, such as a pixel, a short row or a 7x7 plane. Its recipe is a list
of 16-byte shuffles. A shuffle may spill past its own bytes, which the next one then overwrites.
"""

import numpy as np

from padengine_cpu._bytes import data_of, word
from padengine_cpu._machine import inlined, load, move, native, shuffle, stack_memory, store

# A recipe starts with its step count, the tiles that it covers, and how far it reads and writes.
STEPS, GROUP, READ_REACH, WRITE_REACH = range(4)
HEADER_BYTES = 32
STEP_BYTES = 48  # target offset, source offset, 16 picks, 16 fill bytes
FILLED = -(2**62)


def write_recipe(recipe_id: int, offsets_id: int, fill_id: int, nbytes: int, group: int) -> int:
    """Cover `nbytes` greedily, given each one's source offset (or `FILLED`) and fill byte."""
    recipe, offsets, fill = data_of(recipe_id), data_of(offsets_id), data_of(fill_id)
    step, first, reach, spill = recipe + HEADER_BYTES, 0, 0, 0
    while first < nbytes:
        low, high, stop = -FILLED, FILLED, first
        while stop < min(first + 16, nbytes):
            offset = word(offsets, stop)
            if offset != FILLED:
                if max(high, offset) - min(low, offset) >= 16:
                    break
                low, high = min(low, offset), max(high, offset)
            stop += 1
        low = 0 if high == FILLED else low
        store(np.int64, step, 0, first)
        store(np.int64, step, 1, low)
        for index in range(stop - first):
            offset = word(offsets, first + index)
            store(np.int8, step + 16, index, -1 if offset == FILLED else offset - low)
            if offset == FILLED:
                store(np.uint8, step + 32, index, load(np.uint8, fill, first + index))
        reach, spill = max(reach, low + 16), first + 16
        step, first = step + STEP_BYTES, stop
    store(np.int64, recipe, STEPS, (step - recipe - HEADER_BYTES) // STEP_BYTES)
    store(np.int64, recipe, GROUP, group)
    store(np.int64, recipe, READ_REACH, reach)
    store(np.int64, recipe, WRITE_REACH, spill)
    return step - recipe


@inlined
def _write_at_the_limit(
    recipe: int, target: int, target_end: int, source: int, source_end: int
) -> None:
    """One pass of the recipe. A shuffle that would cross an array's end goes byte by byte."""
    for index in range(word(recipe, STEPS)):
        step = recipe + HEADER_BYTES + index * STEP_BYTES
        write, read = target + word(step, 0), source + word(step, 1)
        if write + 16 <= target_end and read + 16 <= source_end:
            shuffle(write, read, step + 16)
            continue
        for byte in range(min(16, target_end - write)):
            pick = load(np.int8, step + 16, byte)
            is_read = pick >= 0 and read + pick < source_end
            move(write + byte, read + pick if is_read else step + 32 + byte, 1)


@native
def write_tiles(
    recipe: int,
    width: int,
    target: int,
    target_end: int,
    source: int,
    source_end: int,
    stride: int,
    direction: int,
    count: int,
) -> None:
    """Write `count` tiles of `width` bytes, reading each `stride * direction` past the last."""
    steps = recipe + HEADER_BYTES
    steps_end = steps + word(recipe, STEPS) * STEP_BYTES
    last_target = target_end - word(recipe, WRITE_REACH)
    last_source = source_end - word(recipe, READ_REACH)
    group = word(recipe, GROUP) if direction == 1 else 1
    if steps_end == steps + STEP_BYTES and direction == 1 and stride > 0:
        # A private copy of a lone shuffle can stay in registers.
        offset, picks = word(steps, 1), stack_memory(32)
        move(picks, steps + 16, 32)
        room = min((last_target - target) // width, (last_source - source) // stride, count)
        for _ in range(room // group):
            shuffle(target, source + offset, picks)
            target, source, count = target + group * width, source + group * stride, count - group
    while count > 0:
        if target <= last_target and source <= last_source:
            step = steps
            while step < steps_end:
                shuffle(target + word(step, 0), source + word(step, 1), step + 16)
                step += STEP_BYTES
        else:
            _write_at_the_limit(recipe, target, target_end, source, source_end)
        target += group * width
        source += group * stride * direction
        count -= group
