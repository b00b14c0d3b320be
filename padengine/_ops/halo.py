"""The call that rewrites an array's outer cells from its inner ones, in place."""

from typing import Any

import numpy as np

from padengine._arguments.sides import read_border
from padengine._arguments.values import check_paddable
from padengine._arguments.widths import as_pairs
from padengine._call.border import padded
from padengine._call.box import Pairs, Span, simplest
from padengine._call.call import PIECE, Call, Target
from padengine._call.layout import Shape, Strided, order_by
from padengine._errors import ArgumentError

_OP = "fill_halo"


def read_halo(x: Strided, name: str, widths: Any, mode: Any, value: Any) -> Call | None:
    """A piece for each side, which reads the interior alone. `None` if there is nothing to write.

    A piece spans all of the axes inside its own in memory, so that its rows are as long as can be.
    """
    check_paddable(_OP, name, x.shape, x.dtype)
    rank, strides = len(x.shape), x.strides
    pairs = as_pairs(_OP, widths, rank, "widths")
    interior = _interior(x.shape, pairs)
    padding = padded(_OP, interior, pairs, read_border(_OP, x, mode, value))

    def cells(axis: int, place: int, length: int) -> tuple[int, ...]:
        before = pairs[axis][0]
        span = Span(before, interior[axis], place - before, length)
        return (*simplest(span, padding.border.modes[axis]), place)

    order = order_by(strides)
    rest, pieces = [cells(axis, 0, size) for axis, size in enumerate(x.shape)], []
    for axis in order:
        before, after = pairs[axis]
        for place, length in ((0, before), (x.shape[axis] - after, after)):
            rest[axis] = cells(axis, place, length)
            pieces += [rest.copy()] if length else []
        rest[axis] = cells(axis, before, interior[axis])
    if not pieces or 0 in x.shape:
        return None
    target = Target(x.shape, order, strides)
    return Call(padding, strides, target, np.array(pieces, PIECE))


def _interior(shape: Shape, pairs: Pairs) -> Shape:
    for axis, (size, pair) in enumerate(zip(shape, pairs, strict=True)):
        if min(pair) < 0:
            raise ArgumentError(f"{_OP}: 'widths' is {pair} on axis {axis}; it must be 0 or more")
        if any(pair) and sum(pair) >= size:
            raise ArgumentError(
                f"{_OP}: 'widths' is {pair} on axis {axis}, which leaves none of its {size} cells "
                "as the interior"
            )
    return tuple(size - sum(pair) for size, pair in zip(shape, pairs, strict=True))
