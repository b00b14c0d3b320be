"""The kernel `StitchBlend`. Each thread blends every patch into its own part of the target.

The job's `second` is a tuple of arrays: the six operands below, and then the places. Axes are
counted from the last.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from padengine_cpu._native.gradient.lanes import stored_bytes
from padengine_cpu._native.layouts import WORD, packed_axis
from padengine_cpu._native.machine.copies import distance_ahead
from padengine_cpu._native.machine.objects import Array, array_at, rank_of, tuple_item
from padengine_cpu._native.machine.operations import (
    CACHE_LINE,
    I32,
    divide,
    inlined,
    load,
    native,
    operation,
    pointer_to,
    prefetch_to_level_two,
    stack_memory,
    store,
    word,
)
from padengine_cpu._records import Address, Job

_PATCH, _ROW_WEIGHTS, _ROW_TOTALS, _WEIGHTS, _TOTALS, _TARGET, _OPERANDS = range(7)
_ROW_BYTES, _MOST_AXES = _OPERANDS * WORD, 64
_STRIDES_BYTES, _COUNTS_BYTES = _MOST_AXES * _ROW_BYTES, _MOST_AXES * WORD
_LARGEST_PLANE_AHEAD = 65536  # Up to this size, a row prefetches the same row of the next plane.


@operation
def _blend_line(_: Any, scale: Any, cells: Any, patch: Any, weights: Any, totals: Any) -> Any:
    """Blend one cache line. LLVM's own loop would leave a row of 32 floats to scalar code."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        floats = ir.VectorType(args[0].type, CACHE_LINE * 8 // scale.bitwidth)
        places = [pointer_to(builder, address, floats) for address in args[1:]]
        old, value, weight, total = (builder.load(place, align=1) for place in places)
        first = builder.insert_element(floats(None), args[0], I32(0))
        scales = builder.shuffle_vector(first, first, ir.VectorType(I32, floats.count)(None))
        share = builder.fmul(scales, builder.fdiv(weight, total))
        counts, nothing = (
            builder.fcmp_ordered(">", share, floats(None)),
            floats([-0.0] * floats.count),
        )
        # Choosing between the old and the new would make a masked store, which is slow on AMD.
        term = builder.select(counts, builder.fmul(value, share), nothing)
        builder.store(builder.fadd(old, term), places[0], align=1)

    return types.void(scale, *[types.int64] * 4), emit


@inlined
def _at(firsts: Address, strides: Address, operand: int, index: int) -> Address:
    return word(firsts, operand) + index * word(strides, operand)


@inlined
def _blend_plane(
    kind: type, width: int, firsts: Address, strides: Address, rows: int, count: int, ahead: int
) -> None:
    """`firsts` has each operand's address, and `strides` its stride on each axis."""
    across, down = strides, strides + _ROW_BYTES
    is_dense = word(across, _PATCH) == word(across, _TARGET) == width
    is_dense &= word(across, _WEIGHTS) == word(across, _TOTALS) == width
    lines = count * width & -CACHE_LINE if is_dense else 0
    for row in range(rows):
        patch, cells = _at(firsts, down, _PATCH, row), _at(firsts, down, _TARGET, row)
        weights, totals = _at(firsts, down, _WEIGHTS, row), _at(firsts, down, _TOTALS, row)
        scale = load(kind, _at(firsts, down, _ROW_WEIGHTS, row), 0)
        scale /= load(kind, _at(firsts, down, _ROW_TOTALS, row), 0)
        for at in range(0, lines, CACHE_LINE):
            prefetch_to_level_two(cells + at + ahead)
            _blend_line(scale, cells + at, patch + at, weights + at, totals + at)
        prefetch_to_level_two(cells + (count - 1) * word(across, _TARGET) + ahead)
        for k in range(lines // width, count):
            weight = load(kind, weights + k * word(across, _WEIGHTS), 0)
            share = scale * (weight / load(kind, totals + k * word(across, _TOTALS), 0))
            if share > 0:
                cell, term = cells + k * word(across, _TARGET), patch + k * word(across, _PATCH)
                store(kind, cell, 0, load(kind, cell, 0) + load(kind, term, 0) * share)


@inlined
def _operand(job: Job, number: int) -> Array:
    return array_at(tuple_item(job.second, number))


@inlined
def _length(array: Array, axis: int) -> int:
    return word(array.shape, rank_of(array) - 1 - axis) if axis < rank_of(array) else 1


@native
def _clip(
    job: Job, patch: int, first: int, stop: int, strides: Address, firsts: Address, counts: Address
) -> bool:
    """Find the part of a patch that lies in the target and in the range. False if there is none."""
    places, target, shared = (
        _operand(job, _OPERANDS),
        _operand(job, _TARGET),
        packed_axis(job.call, 0),
    )
    for operand in range(_OPERANDS):
        store(np.int64, firsts, operand, _operand(job, operand).data)
    store(np.int64, firsts, _PATCH, _at(firsts, _operand(job, _PATCH).strides, _PATCH, patch))
    store(np.int64, counts, 1, 1)
    for axis in range(rank_of(target)):
        column = word(places.shape, 1) - 1 - axis
        at = patch * word(places.strides, 0) + column * word(places.strides, 1)
        place = word(places.data + at, 0) if column >= 0 else 0
        low = max(place, 0)
        high = min(place + _length(_operand(job, _PATCH), axis), _length(target, axis))
        if axis == shared.number:
            low, high = max(low, shared.crop + first), min(high, shared.crop + stop)
        if low >= high:
            return False
        store(np.int64, counts, axis, high - low)
        for operand in range(_OPERANDS):
            is_the_targets = operand == _ROW_TOTALS or operand >= _TOTALS
            index = low if is_the_targets else low - place
            store(
                np.int64, firsts, operand, _at(firsts, strides + axis * _ROW_BYTES, operand, index)
            )
    return True


@inlined
def _next_plane(rank: int, plane: int, strides: Address, firsts: Address, counts: Address) -> bool:
    """Move `firsts` on from the plane of that number. False after the last."""
    for axis in range(2, rank):
        plane, index = divide(plane, word(counts, axis))
        step = 1 if index + 1 < word(counts, axis) else -index
        for operand in range(_OPERANDS):
            store(
                np.int64, firsts, operand, _at(firsts, strides + axis * _ROW_BYTES, operand, step)
            )
        if step == 1:
            return True
    return False


@native
def blend_cells(job: Job, first: int, stop: int) -> None:
    """Blend all the patches into cells `first` to `stop` of the axis that the threads share."""
    strides, counts = stack_memory(_STRIDES_BYTES), stack_memory(_COUNTS_BYTES)
    firsts, rank = stack_memory(_ROW_BYTES), rank_of(_operand(job, _TARGET))
    for axis in range(max(rank, 3)):
        for operand in range(_OPERANDS):
            array = _operand(job, operand)
            varies = axis < rank and _length(array, axis) > 1
            stride = word(array.strides, rank_of(array) - 1 - axis) if varies else 0
            store(np.int64, strides + axis * _ROW_BYTES, operand, stride)
    width = stored_bytes(job.lane_type)
    for patch in range(word(_operand(job, _PATCH).shape, 0)):
        plane, has_more = 0, _clip(job, patch, first, stop, strides, firsts, counts)
        count, rows = word(counts, 0), word(counts, 1)
        ahead = distance_ahead(job, word(strides + _ROW_BYTES, _TARGET), count * width)
        if rank > 2 and rows * count * width <= _LARGEST_PLANE_AHEAD:
            ahead = word(strides + 2 * _ROW_BYTES, _TARGET)
        while has_more:
            if width == 4:
                _blend_plane(np.float32, 4, firsts, strides, rows, count, ahead)
            else:
                _blend_plane(np.float64, 8, firsts, strides, rows, count, ahead)
            plane, has_more = plane + 1, _next_plane(rank, plane, strides, firsts, counts)
