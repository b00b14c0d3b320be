"""The first stage of the gradient: NumPy's additions, with each sum's terms in memory order."""

import math
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine.backend import Call, Lane, Span, fold, lane_of, rule
from padengine_cpu._slices.runs import Run, border_runs, inside

Array = NDArray[Any]
_CELLS_PER_ADDITION = 32  # One slice addition takes as long as scattering this many cells.
_SCATTERED_AT_ONCE = 2**18


def pad_grad(call: Call, dy: Array, dx: Array) -> None:
    """The kernel `PadGrad`."""
    # Axes of one cell are left out, to keep room for the lanes within NumPy's 64.
    axes = [a for a in call.order if call.box[a].is_padded or call.box[a].size > 1]
    spans, modes = [call.box[axis] for axis in axes], [call.modes[axis] for axis in axes]
    lane = lane_of(call.dtype)
    terms = _widened(dy.transpose(call.order), lane).reshape(*(s.length for s in spans), -1)
    result = dx.transpose(call.order).reshape(-1)
    sums = _zeros(result, lane).reshape(*(span.size for span in spans), -1)
    most = terms.size // _CELLS_PER_ADDITION + _CELLS_PER_ADDITION
    runs = [list(islice(_runs(*axis), most + 1)) for axis in zip(spans, modes, strict=True)]
    with np.errstate(all="ignore"):
        if math.prod(map(len, runs)) > most:
            _scatter(spans, modes, terms, sums)
        else:
            for corner in product(*runs):
                target = sums[tuple(run.read() for run in corner)]
                target += terms[tuple(run.outputs for run in corner)]
        _round(sums.reshape(-1), result, lane)


def add(a: Array, b: Array, out: Array) -> None:
    """The `Add` kernel."""
    lane, result = lane_of(out.dtype), out.ravel("K")
    sums = _zeros(result, lane)
    with np.errstate(all="ignore"):
        for terms in (a, b):
            sums += _widened(terms.ravel("K"), lane)
        _round(sums, result, lane)


def _runs(span: Span, modes: tuple[str, str]) -> Iterator[Run]:
    """The axis's runs in order, cut so that none reads a cell twice."""
    cells = inside(span)
    for side, (low, high) in enumerate(((0, cells.start), (cells.stop, span.length))):
        if side and cells:
            yield Run(slice(cells.start, cells.stop), span.start + cells.start, 1)
        if modes[side] == "constant":
            continue
        for run in border_runs(span, rule(span.size, modes[side]), low, high):
            if run.direction:
                yield run
            else:
                yield from (Run(slice(at, at + 1), run.first, 1) for at in range(low, high))


def _scatter(spans: list[Span], modes: list[tuple[str, str]], terms: Array, sums: Array) -> None:
    """Term by term, for borders that are many times as wide as the data."""
    for first in range(0, terms.size, _SCATTERED_AT_ONCE):
        numbers = np.arange(first, min(first + _SCATTERED_AT_ONCE, terms.size))
        rest, targets = np.divmod(numbers, terms.shape[-1])
        is_read, step = np.ones(len(numbers), bool), terms.shape[-1]
        for span, (before, after) in zip(spans[::-1], modes[::-1], strict=True):
            rest, outputs = np.divmod(rest, span.length)
            at = outputs + span.start
            index = np.where(at < 0, fold(at, span.size, before), fold(at, span.size, after))
            is_read &= index >= 0
            targets, step = targets + index * step, step * span.size
        np.add.at(sums.reshape(-1), targets[is_read], terms.reshape(-1)[numbers[is_read]])


def _widened(values: Array, lane: Lane) -> Array:
    """Dense `values` as a row of the floats that they are summed in."""
    flat = np.asarray(values).reshape(-1)
    if lane.name == "bfloat16":
        return np.left_shift(flat.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    with np.errstate(invalid="ignore"):  # ARM flags a signalling NaN.
        return flat.view(lane.name).astype(f"f{max(lane.itemsize, 4)}", copy=False)


def _zeros(result: Array, lane: Lane) -> Array:
    """A zeroed sum for each lane of `result`: in place, unless the lanes have only 16 bits."""
    if lane.itemsize == 2:
        return np.zeros(result.size, np.float32)
    sums: Array = result.view(lane.name)
    sums[...] = 0
    return sums


def _round(sums: Array, result: Array, lane: Lane) -> None:
    np.copyto(sums, np.nan, where=sums != sums)
    if lane.name == "bfloat16":
        bits = sums.view(np.uint32)
        result.view(np.uint16)[...] = (bits + (bits >> 16 & 1) + 0x7FFF) >> 16
    elif lane.name == "float16":
        result[...] = sums
