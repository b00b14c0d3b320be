"""Any pad as a series of plain ones, for a backend that has only the `Pad` kernel."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._planning.box import simplest, whole_box
from padengine._planning.call import Padding
from padengine._planning.modes import is_uniform, on_every_side
from padengine._planning.regions import narrowed

Array = NDArray[Any]
Write = Callable[[Array, Padding, Array], None]


def compose(write: Write, array: Array, padding: Padding, target: Array) -> None:
    """Do what `write(array, padding, target)` would, giving it one mode and one fill at a time.

    Each axis is padded in turn: up to the source's end in one mode, and past it in the other.
    """
    if is_uniform(padding.modes) and is_uniform(padding.fills):
        write(array, padding, target)
        return
    array, (box, modes, fills, _) = narrowed(array, padding)
    for axis, span in enumerate(box):
        shape = (*array.shape[:axis], span.length, *array.shape[axis + 1 :])
        grown = target if axis == len(box) - 1 else np.empty(shape, array.dtype)
        split = min(max(span.size - span.start, 0), span.length)
        halves = (range(split), range(split, span.length))
        for outputs, mode, fill in zip(halves, modes[axis], fills[axis], strict=True):
            if outputs and grown.size:
                part = list(whole_box(array.shape))
                cells = span._replace(start=span.start + outputs.start, length=len(outputs))
                part[axis] = simplest(cells, (mode, mode))
                sides = on_every_side(mode, len(box)), on_every_side(fill, len(box))
                half = grown[(slice(None),) * axis + (slice(outputs.start, outputs.stop),)]
                write(array, Padding(tuple(part), *sides), half)
        array = grown
