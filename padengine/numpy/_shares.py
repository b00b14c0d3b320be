"""Each patch's share of the cells that it covers, for blending.

All the starts are known, so a share follows from the weights and the offsets of the patch's
neighbours. A cell's shares add up to 1, so no count is kept and nothing is divided at the end.
"""

import math
from collections import defaultdict
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._planning.layout import Region, Shape

Array = NDArray[Any]
Offsets = tuple[Shape, ...]  # from a patch to each that overlaps it, itself included, in order
_KEPT_SHARES = 3  # A row of a grid has a first patch, a last one, and those between.


class Share(NamedTuple):
    """What to multiply a patch by, and the parts of it that no earlier patch covers."""

    factors: Array
    fresh: list[Region]


class Shares:
    """The shares, in `dtype`, of patches of `shape` at `places`.

    `weights` broadcasts to `shape`, or is a list of vectors, one for each axis, to be multiplied.
    """

    def __init__(
        self, places: Array, shape: Shape, weights: Array | list[Array], dtype: np.dtype[Any]
    ) -> None:
        self._places, self._shape, self._weights, self._dtype = places, shape, weights, dtype
        # Sorted along the axis with the most places, a patch's neighbours lie in a short stretch.
        axis = max(range(len(shape)), key=lambda axis: len(np.unique(places[:, axis])))
        self._order = np.argsort(places[:, axis], kind="stable")
        self._sorted = places[self._order]
        self._firsts = self._sorted[:, axis].searchsorted(places[:, axis] - shape[axis], "right")
        self._stops = self._sorted[:, axis].searchsorted(places[:, axis] + shape[axis])
        self._kept: dict[bytes, Share] = {}

    def of(self, number: int) -> Share:
        """The share of one patch. Those with like neighbours have the same."""
        stretch = slice(self._firsts[number], self._stops[number])
        offsets = self._sorted[stretch] - self._places[number]
        overlaps = (abs(offsets) < self._shape).all(axis=1)
        offsets, is_earlier = offsets[overlaps], self._order[stretch][overlaps] < number
        key = offsets.tobytes() + is_earlier.tobytes()
        if not (share := self._kept.pop(key, None)):
            if len(self._kept) == _KEPT_SHARES:
                del self._kept[next(iter(self._kept))]
            factors = self._factors(tuple(sorted(map(tuple, offsets.tolist()))))
            fresh = _uncovered(self._shape, offsets[is_earlier].tolist())
            share = Share(np.broadcast_to(factors, self._shape), fresh)
        self._kept[key] = share
        return share

    def _factors(self, offsets: Offsets) -> Array:
        weights = self._weights
        if isinstance(weights, list):
            by_axis = [
                tuple((at,) for at in sorted(set(own))) for own in zip(*offsets, strict=True)
            ]
            if len(offsets) == len(set(offsets)) == math.prod(map(len, by_axis)):
                # On a grid, the total is a product of one vector for each axis too.
                return self._product([*map(_divided, weights, by_axis)])
            weights = self._product(weights)
        return _divided(weights, offsets)

    def _product(self, vectors: list[Array]) -> Array:
        """It grows from the last axis out, so that NumPy's loops are long."""
        return reduce(
            lambda inner, outer: np.multiply.outer(outer, inner),
            [vector.astype(self._dtype) for vector in vectors[::-1]],
        )


def _divided(weights: Array, offsets: Offsets) -> Array:
    """`weights` over the total. Where all the patches have weight 0, they count alike."""
    total = _total(weights, offsets)
    if total.all():
        return weights / total
    alike = 1 / _total(np.ones_like(weights), offsets)
    return np.divide(weights, total, out=alike, where=total != 0)


def _total(weights: Array, offsets: Offsets) -> Array:
    """The sum of `weights`, moved by each of `offsets` along the last axes.

    On a grid, that takes a few sums for each axis, and not one for each neighbour.
    """
    if not offsets[0]:
        return weights * len(offsets) if len(offsets) > 1 else weights
    rests, shifts = defaultdict(list), defaultdict(list)
    for shift, *rest in offsets:
        rests[shift].append(tuple(rest))
    for shift, own in rests.items():
        shifts[tuple(own)].append(shift)
    if list(rests) == [0]:
        return _total(weights, tuple(rests[0]))
    total, axis = np.zeros_like(weights), weights.ndim - len(offsets[0])
    for inner_offsets, own_shifts in shifts.items():
        inner = np.moveaxis(_total(weights, inner_offsets), axis, 0)
        for shift in own_shifts:
            low, high = max(shift, 0), len(inner) + min(shift, 0)
            np.moveaxis(total, axis, 0)[low:high] += inner[low - shift : high - shift]
    return total


def _uncovered(shape: Shape, offsets: list[list[int]]) -> list[Region]:
    """The boxes that are left of a patch, once like patches at `offsets` are cut out of it."""
    boxes = [tuple(slice(0, length) for length in shape)]
    for offset in sorted(offsets, key=lambda offset: sum(map(abs, offset))):
        cover = [slice(at, at + length) for at, length in zip(offset, shape, strict=True)]
        boxes = [part for box in boxes for part in _less(box, cover)]
    return boxes


def _less(box: Region, cover: list[slice]) -> list[Region]:
    shared = [
        slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(box, cover, strict=True)
    ]
    if any(cells.start >= cells.stop for cells in shared):
        return [box]
    return [
        (*shared[:axis], slice(low, high), *box[axis + 1 :])
        for axis, (own, cut) in enumerate(zip(box, shared, strict=True))
        for low, high in ((own.start, cut.start), (cut.stop, own.stop))
        if low < high
    ]
