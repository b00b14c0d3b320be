"""The kernel `StitchBlend`. Each thread blends every patch into its own part of the target.

The job's `operands` are arrays: the six named below, and then the places. Axes are
counted from the last.
"""

from typing import Annotated

import numpy as np

from padengine_cpu._native.gradient.floats import stored_bytes
from padengine_cpu._native.machine import ops
from padengine_cpu._native.machine.copies import distance_ahead
from padengine_cpu._native.machine.jit import inlined, load, native
from padengine_cpu._native.machine.objects import Array, Tuple
from padengine_cpu._native.machine.vectors import blend_line
from padengine_cpu._records import CACHE_LINE, WORD, Address, Job, Record, Words, size_of

_PATCH, _ROW_WEIGHTS, _ROW_TOTALS, _WEIGHTS, _TOTALS, _TARGET, _OPERANDS = range(7)
_MOST_AXES = 64
_LARGEST_PLANE_AHEAD = 65536  # Up to this size, a row prefetches the same row of the next plane.


class _Cursor(Record):
    """A place in each operand, and how to move it."""

    firsts: Annotated[Words, _OPERANDS * WORD]  # each operand's address
    counts: Annotated[Words, _MOST_AXES * WORD]  # for each axis, how many cells are blended
    strides: Annotated[Words, _MOST_AXES * _OPERANDS * WORD]  # for each axis, each operand's


_CURSOR_BYTES = size_of(_Cursor)


@inlined
def _at(cursor: _Cursor, operand: int, axis: int, index: int) -> Address:
    return cursor.firsts[operand] + index * cursor.strides[axis * _OPERANDS + operand]


@inlined
def _blend_plane(kind: type, width: int, cursor: _Cursor, ahead: int) -> None:
    across, count = cursor.strides, cursor.counts[0]
    is_dense = across[_PATCH] == across[_TARGET] == across[_WEIGHTS] == across[_TOTALS] == width
    lines = count * width & -CACHE_LINE if is_dense else 0
    for row in range(cursor.counts[1]):
        patch, cells = _at(cursor, _PATCH, 1, row), _at(cursor, _TARGET, 1, row)
        weights, totals = _at(cursor, _WEIGHTS, 1, row), _at(cursor, _TOTALS, 1, row)
        scale = load(kind, _at(cursor, _ROW_WEIGHTS, 1, row), 0)
        scale /= load(kind, _at(cursor, _ROW_TOTALS, 1, row), 0)
        for at in range(0, lines, CACHE_LINE):
            ops.prefetch_to_level_two(cells + at + ahead)
            blend_line(scale, cells + at, patch + at, weights + at, totals + at)
        ops.prefetch_to_level_two(cells + (count - 1) * across[_TARGET] + ahead)
        for k in range(lines // width, count):
            weight = load(kind, weights + k * across[_WEIGHTS], 0)
            share = scale * (weight / load(kind, totals + k * across[_TOTALS], 0))
            if share > 0:
                cell, term = cells + k * across[_TARGET], patch + k * across[_PATCH]
                ops.add_to(cell, 0, load(kind, term, 0) * share)


@inlined
def _operand(job: Job, number: int) -> Array:
    return Array(Tuple(job.operands).items[number])


@inlined
def _length(array: Array, axis: int) -> int:
    return array.shape[array.rank - 1 - axis] if axis < array.rank else 1


@native
def _clip(job: Job, cursor: _Cursor, patch: int, first: int, stop: int) -> bool:
    """Find the part of a patch that lies in the target and in the range. False if there is none."""
    places, target, shared = _operand(job, _OPERANDS), _operand(job, _TARGET), job.call.axes[0]
    for operand in range(_OPERANDS):
        cursor.firsts[operand] = _operand(job, operand).data
    cursor.firsts[_PATCH] += patch * _operand(job, _PATCH).strides[0]
    cursor.counts[1] = 1
    for axis in range(target.rank):
        column = places.shape[1] - 1 - axis
        at = patch * places.strides[0] + column * places.strides[1]
        place = Words(places.data + at)[0] if column >= 0 else 0
        low = max(place, 0)
        high = min(place + _length(_operand(job, _PATCH), axis), _length(target, axis))
        if axis == shared.number:
            low, high = max(low, shared.crop + first), min(high, shared.crop + stop)
        if low >= high:
            return False
        cursor.counts[axis] = high - low
        for operand in range(_OPERANDS):
            is_the_targets = operand == _ROW_TOTALS or operand >= _TOTALS
            index = low if is_the_targets else low - place
            cursor.firsts[operand] = _at(cursor, operand, axis, index)
    return True


@inlined
def _next_plane(cursor: _Cursor, rank: int, plane: int) -> bool:
    """Move the cursor on from the plane of that number. False after the last."""
    for axis in range(2, rank):
        plane, index = ops.divide(plane, cursor.counts[axis])
        step = 1 if index + 1 < cursor.counts[axis] else -index
        for operand in range(_OPERANDS):
            cursor.firsts[operand] = _at(cursor, operand, axis, step)
        if step == 1:
            return True
    return False


@native
def blend_cells(job: Job, first: int, stop: int) -> None:
    """Blend all the patches into cells `first` to `stop` of the axis that the threads share."""
    cursor, rank = _Cursor(ops.stack_memory(_CURSOR_BYTES)), _operand(job, _TARGET).rank
    for axis in range(max(rank, 3)):
        for operand in range(_OPERANDS):
            array = _operand(job, operand)
            varies = axis < rank and _length(array, axis) > 1
            stride = array.strides[array.rank - 1 - axis] if varies else 0
            cursor.strides[axis * _OPERANDS + operand] = stride
    width = stored_bytes(job.lane_type)
    for patch in range(_operand(job, _PATCH).shape[0]):
        plane, has_more = 0, _clip(job, cursor, patch, first, stop)
        row_bytes = cursor.counts[0] * width
        ahead = distance_ahead(job, cursor.strides[_OPERANDS + _TARGET], row_bytes)
        if rank > 2 and cursor.counts[1] * row_bytes <= _LARGEST_PLANE_AHEAD:
            ahead = cursor.strides[2 * _OPERANDS + _TARGET]
        while has_more:
            if width == 4:
                _blend_plane(np.float32, 4, cursor, ahead)
            else:
                _blend_plane(np.float64, 8, cursor, ahead)
            plane, has_more = plane + 1, _next_plane(cursor, rank, plane)
