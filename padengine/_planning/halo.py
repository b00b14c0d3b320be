"""The call that rewrites an array's outer cells from its inner ones, in place."""

from typing import Any

import numpy as np

from padengine._errors import ArgumentError
from padengine._planning.box import Pairs, Span, pad_box, simplest
from padengine._planning.call import PIECE, Call, Target, call_of
from padengine._planning.layout import Outline, Shape, Strided
from padengine._planning.paddings import as_pairs
from padengine._planning.sides import padding_of
from padengine._planning.values import check_paddable

_OP = "fill_halo"


def read_halo(x: Strided, name: str, widths: Any, mode: Any, value: Any) -> Call | None:
    """A piece for each side, which reads the interior alone. `None` if there is nothing to write.

    A piece spans all of the axes inside its own in memory, so that its rows are as long as can be.
    """
    check_paddable(_OP, name, x.shape, x.dtype)
    rank, strides = len(x.shape), x.strides
    pairs = as_pairs(_OP, widths, rank, "widths")
    interior = Outline(_interior(x.shape, pairs), x.dtype)
    padding = padding_of(_OP, pad_box, interior, pairs, mode, value)

    def cells(axis: int, place: int, length: int) -> tuple[int, ...]:
        before = pairs[axis][0]
        span = Span(before, interior.shape[axis], place - before, length)
        return (*simplest(span, padding.modes[axis]), place)

    order = tuple(sorted(range(rank), key=lambda axis: -abs(strides[axis])))
    rest, pieces = [cells(axis, 0, size) for axis, size in enumerate(x.shape)], []
    for axis in order:
        before, after = pairs[axis]
        for place, length in ((0, before), (x.shape[axis] - after, after)):
            rest[axis] = cells(axis, place, length)
            pieces += [rest.copy()] if length else []
        rest[axis] = cells(axis, before, interior.shape[axis])
    if not pieces or 0 in x.shape:
        return None
    target = Target(x.shape, order, strides)
    return call_of(padding, x, target, np.array(pieces, PIECE))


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
