"""Writing a box in compiled code. Each axis is a few runs, and each choice of runs is one copy."""

from typing import Any

import numpy as np

from padengine import ArgumentError
from padengine._call.modes import MODE_TABLE
from padengine.numba._operations import address, copy_bytes, inlined, stack_table, uncounted

_MODES = tuple(MODE_TABLE.values())
_ENDLESS = 2**62
_FEW_PERIODS = 4  # Up to this many, doubling saves no copies.
FILL = -1  # the cell that a constant side reads
# There is one record for each axis. The caller sets the first five fields, and the next four are
# the axis's current run. Four more describe one loop of the copy of those runs: record 0 holds
# the innermost loop. The last keeps `length` while `gather` writes a single period.
_FIELDS = (
    *("size", "start", "length", "stride", "target_stride"),
    *("output", "first", "cells", "direction"),
    *("count", "done", "step", "target_step"),
    "whole_length",
)
AXIS = np.dtype([(name, np.int64) for name in _FIELDS], align=True)


@inlined
def check_side(size: int, mode: int) -> None:
    """Raise if `mode` is missing, or needs cells to copy and the axis has none."""
    if mode < 0:
        raise ArgumentError("'mode' leaves out an axis that is padded")
    if not size and (_MODES[mode].period_scale or _MODES[mode].mirror_scale):
        raise ArgumentError("only 'mode' constant can extend an empty axis")


@inlined
def run_at(position: int, size: int, mode: int) -> tuple[int, int, int]:
    """The run that begins at `position` of the endlessly padded axis, by `backend.rule`.

    A run is the first cell that it reads, its length, and its direction in the source: 1, 0 or -1.
    """
    if 0 <= position < size:
        return position, size - position, 1
    row = _MODES[mode]
    period = row.period_scale * size + row.period_shift
    mirror = row.mirror_scale * size + row.mirror_shift
    most = _ENDLESS if position >= 0 else -max(position, -_ENDLESS)
    if not row.period_scale or size == 1:
        cell = 0 if row.period_scale else mirror
        return min(cell, 0) if position < 0 else cell, most, 0
    phase = position + period if position < 0 else position - (position >= period) * period
    if not 0 <= phase < period:  # A division takes longer than a small border does.
        phase = position % period
    if phase < size:
        return phase, min(size - phase, most), 1
    return mirror - phase, min(period - phase, most), -1


@inlined
def _begin_run(axes: Any, modes: Any, number: int, output: int) -> None:
    axis = axes[number]
    position = axis.start + output
    mode = modes[number, int(position >= 0)]
    axis.first, cells, axis.direction = run_at(position, axis.size, mode)
    axis.output, axis.cells = output, min(cells, axis.length - output)


@inlined
def _list_loops(axes: Any, is_filled: bool) -> int:
    """Write the loops that copy the current runs into `axes`, and return how many there are.

    Each run of several cells is a loop. It merges with the loop inside it if the strides allow.
    """
    rank, loops = len(axes), 0
    is_fortran = abs(axes[0].target_stride) < abs(axes[-1].target_stride)
    for turn in range(rank):
        axis, inner = axes[turn if is_fortran else rank - 1 - turn], axes[max(loops - 1, 0)]
        step = 0 if is_filled else axis.direction * axis.stride
        is_joined = loops and step == inner.step * inner.count
        if is_joined and axis.target_stride == inner.target_step * inner.count:
            inner.count *= axis.cells
        elif axis.cells > 1:
            loop, loops = axes[loops], loops + 1
            loop.count, loop.done = axis.cells, 0
            loop.step, loop.target_step = step, axis.target_stride
    return loops


@uncounted
def _copy_runs(axes: Any, fills: Any, side: int, target: int, source: int) -> None:
    """Write the box that the axes' current runs span.

    If `side` is -1, copy it from `source`. Otherwise fill it with `fills.flat[side]`.

    Do not split this function: numba optimises a callee again in each of its callers.
    """
    # Unlike `fills.itemsize`, that of a new table is a constant to LLVM.
    width, row = stack_table(fills.dtype, fills).itemsize, axes[0]
    for number in range(len(axes)):
        axis = axes[number]
        target += axis.output * axis.target_stride
        source += axis.first * axis.stride
    source = source if side < 0 else address(fills) + side * width
    loops = _list_loops(axes, side >= 0)
    count, to, step = row.count if loops else 1, row.target_step, row.step
    while True:
        if to == step == width:
            copy_bytes(target, source, count * width)
        elif to == width and not step:  # With its steps known, LLVM makes vector code of it.
            for k in range(count):
                copy_bytes(target + k * width, source, width)
        else:
            for k in range(count):
                copy_bytes(target + k * to, source + k * step, width)
        for level in range(1, loops):
            loop = axes[level]
            loop.done += 1
            target, source = target + loop.target_step, source + loop.step
            if loop.done < loop.count:
                break
            target, source = target - loop.count * loop.target_step, source - loop.count * loop.step
            loop.done = 0
        else:
            return


@uncounted
def check_sides(axes: Any, modes: Any) -> None:
    """Call `check_side` for each side that the box reaches."""
    for number in range(len(axes)):
        axis = axes[number]
        for side, is_reached in enumerate((axis.start < 0, axis.start + axis.length > axis.size)):
            if is_reached and axis.length:
                check_side(axis.size, modes[number, side])


@inlined
def _first_output(axis: Any) -> int:
    """Where the data begins. It is copied before the borders, which then find the pages mapped."""
    return int(-axis.start if 0 < -axis.start < axis.length else 0)


@inlined
def _write_runs(axes: Any, modes: Any, fills: Any, target: int, source: int) -> None:
    """Copy each choice of one run from every axis."""
    rank = len(axes)
    for number in range(rank):
        _begin_run(axes, modes, number, _first_output(axes[number]))
    while True:
        side = -1
        for number in range(rank):
            if axes[number].first == FILL:  # Later axes own the corners.
                side = 2 * number + (axes[number].start + axes[number].output >= 0)
        _copy_runs(axes, fills, side, target, source)
        for number in range(rank - 1, -1, -1):
            output = axes[number].output + axes[number].cells
            _begin_run(axes, modes, number, output if output < axes[number].length else 0)
            if axes[number].output != _first_output(axes[number]):
                break
        else:
            return


@uncounted
def gather(axes: Any, modes: Any, fills: Any, target: int, source: int) -> None:
    """Write a box that has cells. An axis of many periods gets one, which is then doubled."""
    for number in range(len(axes)):
        axis, row = axes[number], _MODES[modes[number, 0]]
        period = row.period_scale * axis.size + row.period_shift
        axis.whole_length = axis.length
        if modes[number, 0] == modes[number, 1] >= 0 and 0 < period < axis.length // _FEW_PERIODS:
            axis.length = period
    _write_runs(axes, modes, fills, target, source)
    for number in range(len(axes)):
        _take_whole(axes[number])
        axes[number].stride = axes[number].target_stride
    for number in range(len(axes) - 1, -1, -1):
        axis = axes[number]
        while axis.length < axis.whole_length:
            axis.output, axis.cells = axis.length, min(axis.length, axis.whole_length - axis.length)
            _copy_runs(axes, fills, -1, target, target)
            axis.length += axis.cells
        _take_whole(axis)


@inlined
def _take_whole(axis: Any) -> None:
    axis.output, axis.first, axis.cells, axis.direction = 0, 0, axis.length, 1


@uncounted
def write_halo(axes: Any, modes: Any, fills: Any, array: int) -> None:
    """Write the borders in place, an axis at a time, so that later axes decide the corners."""
    for number in range(len(axes)):
        _take_whole(axes[number])
    for number in range(len(axes)):
        axis = axes[number]
        interior = array - axis.start * axis.stride
        for side in range(2):
            output, stop = (axis.size - axis.start, axis.length) if side else (0, -axis.start)
            while output < stop:
                _begin_run(axes, modes, number, output)
                filled = 2 * number + side if axis.first == FILL else -1
                _copy_runs(axes, fills, filled, array, interior)
                output += axis.cells
        _take_whole(axis)
