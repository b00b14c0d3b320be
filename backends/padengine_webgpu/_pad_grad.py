"""The `PadGrad` kernel. It counts in lanes, and converts to bytes only to bind a buffer."""

import math
from collections.abc import Iterator
from typing import Any

from padengine.backend import Axis, Lane, Plan, lane_of, nearest_start, period, scratch
from padengine_webgpu._elementwise import float_shader, round_sums
from padengine_webgpu._queue import MOST_ITERATIONS, Queue
from padengine_webgpu._splitting import bindings, source_ranges
from padengine_webgpu._uniforms import PLAN_DECLARATIONS, pass_words, plan_words

Axes = tuple[Axis, ...]


def pad_grad(backend: Any, plan: Plan, dy: Any, dx: Any) -> None:
    """Sum `dy` into `dx`; 16-bit types go through float32 sums."""
    lane = lane_of(plan.dtype)
    if lane.itemsize > 2:
        _sum(backend._queue, plan, lane, dy, dx)
        return
    with scratch(backend, 2 * plan.source_nbytes) as sums:
        _sum(backend._queue, plan, lane, dy, sums)
        round_sums(backend._queue, lane, sums, dx, plan.source_nbytes)


def _sum(queue: Queue, plan: Plan, lane: Lane, dy: Any, sums: Any) -> None:
    """Passes take the terms in memory order, so any way of splitting gives the same bits."""
    width, wide = lane.itemsize, max(lane.itemsize, 4)
    split, _ = plan.split_items(width, width)
    axes = tuple(axis._replace(stride=axis.stride // width) for axis in split)
    steps = [math.prod(axis.length for axis in axes[at + 1 :]) for at in range(len(axes))]
    most_terms = max(MOST_ITERATIONS // (len(axes) + 2), 1)
    boxes = list(_boxes(axes, plan.mode, steps, 0, most_terms))
    is_split = len(boxes) > 1 or max(plan.nbytes, sums.size) > queue.binding_bytes
    if is_split:
        queue.clear(sums)
    shader = float_shader(lane, PLAN_DECLARATIONS, "main", "fold.wgsl", "pad_grad.wgsl")
    for box, offset in boxes:
        strided = [axis._replace(stride=step) for axis, step in zip(box, steps, strict=True)]
        uniforms = plan_words(strided, plan.mode, offset)
        extent = 1 + sum((axis.length - 1) * axis.stride for axis in strided)
        terms = [range(offset, offset + extent)]
        for source in bindings(terms, queue.binding_bytes // width, queue.alignment // width):
            touched = [range(plan.source_nbytes // width)]
            if is_split:
                read = source if len(boxes) == 1 else range(math.prod(a.length for a in box))
                touched = source_ranges(box, plan.mode, 0, 1, read)
            for output in bindings(touched, queue.binding_bytes // wide, queue.alignment // wide):
                parts = ((dy, _in_bytes(source, width)), (sums, _in_bytes(output, wide)))
                head = pass_words(output, source, continues=is_split)
                queue.dispatch(shader, len(output), head + uniforms, parts)


def _boxes(
    axes: Axes, mode: str, steps: list[int], offset: int, most_terms: int
) -> Iterator[tuple[Axes, int]]:
    """Halve dy, outer axes first, until no lane has more than `most_terms` in one box."""
    bounds = [_most_readers(axis, mode) for axis in axes]
    if math.prod(bounds) <= most_terms:
        yield axes, offset
        return
    at = next(at for at, bound in enumerate(bounds) if bound > 1)
    axis, half = axes[at], axes[at].length // 2
    for skip, length in ((0, half), (half, axis.length - half)):
        start = nearest_start(axis.start + skip, length, axis.size, mode)
        part = (*axes[:at], axis._replace(start=start, length=length), *axes[at + 1 :])
        yield from _boxes(part, mode, steps, offset + skip * steps[at], most_terms)


def _most_readers(axis: Axis, mode: str) -> int:
    if axis.size == 1:
        return axis.length
    if 0 <= axis.start <= axis.size - axis.length:
        return 1
    if mode == "edge":
        return min(axis.length, 1 + max(-axis.start, axis.start + axis.length - axis.size))
    return min(axis.length, -(-axis.length // period(axis.size, mode)) * (1 + (mode != "wrap")))


def _in_bytes(lanes: range, width: int) -> range:
    return range(lanes.start * width, lanes.stop * width)
