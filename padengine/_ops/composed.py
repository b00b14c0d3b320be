"""Any call as a series of plain pads, for a backend that has only the `Pad` kernel."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._planning.box import Box, Span, lengths_of, simplest, whole_box
from padengine._planning.call import Call
from padengine._planning.fills import Fill, Fills, fill_pairs
from padengine._planning.layout import c_order, raw_items
from padengine._planning.modes import Modes
from padengine._planning.plan import call_for
from padengine._planning.regions import box_over, fill_over, narrowed, slab, tiles

Array = NDArray[Any]
Gather = Callable[[Call, Array, Array | None], Array]
_TILE_BYTES = 16 * 2**20


def compose(call: Call, source: Any, out: Array, gather: Gather) -> None:
    """Write `call` to `out` through `gather`, which is given plans alone."""
    if not call.nbytes:
        return
    for box, array, target in _pieces(call, source, np.asarray(out)):
        # A tile at a time, so that what passes through a temporary stays small.
        shape = lengths_of(box)
        for tile in tiles(shape, slab(shape, out.itemsize, _TILE_BYTES)):
            part, fill = box_over(box, call._mode, tile), fill_over(call._fill, tile)
            if isinstance(call._mode, str) and isinstance(fill, Fill):
                _write(array, part, call._mode, fill, target[tile], gather)
            else:
                _write_axis_by_axis(array, part, call._mode, fill, target[tile], gather)


def _pieces(call: Call, source: Any, out: Array) -> Iterator[tuple[Box, Array, Array]]:
    if call.pieces is None:
        yield call.box, source, out
        return
    for number, axes in enumerate(call.pieces.tolist()):
        box = tuple(Span(*fields) for *fields, _ in axes)
        slot = out[number] if out.ndim > len(box) else out
        region = (slice(at, at + span.length) for span, (*_, at) in zip(box, axes, strict=True))
        yield box, source[number] if type(source) is tuple else source, slot[tuple(region)]


def _write(array: Array, box: Box, mode: str, fill: Fill, target: Array, gather: Gather) -> None:
    plan = call_for(box, mode, fill, target.dtype, array.strides, c_order(len(box)))
    if target.flags.c_contiguous:
        gather(plan, array, target)
    else:
        raw_items(target)[...] = raw_items(gather(plan, array, None))


def _write_axis_by_axis(
    array: Array, box: Box, mode: Modes, fill: Fills, target: Array, gather: Gather
) -> None:
    """Pad each axis in turn: up to the source's end in one mode, and past it in the other."""
    array, box, mode = narrowed(array, box, mode)
    fills = fill_pairs(fill, len(box))
    for axis, span in enumerate(box):
        shape = (*array.shape[:axis], span.length, *array.shape[axis + 1 :])
        grown = target if axis == len(box) - 1 else np.empty(shape, array.dtype)
        split = min(max(span.size - span.start, 0), span.length)
        for side, (low, high) in enumerate(((0, split), (split, span.length))):
            name = mode if isinstance(mode, str) else mode[axis][side]
            if low < high and grown.size:
                part = list(whole_box(array.shape))
                cells = span._replace(start=span.start + low, length=high - low)
                part[axis] = simplest(cells, (name, name))
                half = grown[(slice(None),) * axis + (slice(low, high),)]
                _write(array, tuple(part), name, fills[axis][side], half, gather)
        array = grown
