"""Each patch's share of the cells that it covers, for blending.

All the starts are known, so a share follows from the weights and the offsets of the patch's
neighbours. A cell's shares add up to 1, so no count is kept and nothing is divided at the end.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from itertools import product
from operator import sub
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from padengine._planning.layout import Region, Shape

Array = NDArray[Any]
T = TypeVar("T")
_KEPT_SHARES = 3  # A row of a grid has a first patch, a last one, and those between.
_MOST_NEIGHBOURS = 125  # With more, keeping totals is quicker than summing the neighbours.
_KEPT_BYTES = 32 * 2**20  # of totals


class Share(NamedTuple):
    """What to multiply a patch by, and the part that no earlier patch covers: boxes, or a mask."""

    factors: Array
    fresh: list[Region] | Array


class _Totals(NamedTuple):
    """For each cell of a box: its patches' weight and count, and the number of the first."""

    weight: Array
    patches: Array
    first: Array


class Shares:
    """The shares, in `dtype`, of patches of `shape` at `places`.

    `weights` broadcasts to `shape`, or is a list of vectors, one for each axis, to be multiplied.
    """

    def __init__(
        self, places: Array, shape: Shape, weights: Array | list[Array], dtype: np.dtype[Any]
    ) -> None:
        self._places, self._shape, self._given, self._dtype = places, shape, weights, dtype
        # Sorted along the axis with the most places, a patch's neighbours lie in a short stretch.
        self._axis = max(range(len(shape)), key=lambda axis: len(np.unique(places[:, axis])))
        self._order = np.argsort(places[:, self._axis], kind="stable")
        self._columns = np.ascontiguousarray(places[self._order].T)
        self._on_a_grid: dict[bytes, Share | None] = {}
        self._totals: dict[Shape, _Totals] = {}

    @cached_property
    def _weights(self) -> Array:
        return self._product(self._given) if isinstance(self._given, list) else self._given

    def of(self, number: int) -> Share:
        """The share of one patch. On a grid, those with like neighbours have the same."""
        numbers, offsets = self._near(self._places[number])
        if len(numbers) > _MOST_NEIGHBOURS:
            return self._from_totals(number)
        is_earlier = numbers < number
        key = offsets.tobytes() + is_earlier.tobytes()
        share = _kept(
            self._on_a_grid, key, _KEPT_SHARES, lambda: self._grid_share(offsets, is_earlier)
        )
        return share or self._from_totals(number)

    def _near(self, place: Array) -> tuple[Array, Array]:
        """The numbers of the patches that overlap one at `place`, and their offsets as columns."""
        at, reach = int(place[self._axis]), self._shape[self._axis]
        stretch = slice(*self._columns[self._axis].searchsorted([at - reach + 1, at + reach]))
        offsets = self._columns[:, stretch] - place[:, None]
        overlaps = (abs(offsets.T) < self._shape).all(axis=1)
        return self._order[stretch][overlaps], offsets[:, overlaps]

    def _grid_share(self, offsets: Array, is_earlier: Array) -> Share | None:
        """If the neighbours form a grid, their total takes a few sums for each axis."""
        listed = offsets.tolist()
        shifts = [sorted(set(own)) for own in listed]
        if (
            not len(is_earlier)
            == len(set(zip(*listed, strict=True)))
            == math.prod(map(len, shifts))
        ):
            return None
        if isinstance(self._given, list):
            pairs = zip(self._given, shifts, strict=True)
            factors = self._product([vector / _total(vector, [own]) for vector, own in pairs])
        else:
            weights = self._given
            factors = _divided(
                weights, _total(weights, shifts), lambda: _total(np.ones_like(weights), shifts)
            )
        fresh = _uncovered(self._shape, offsets.T[is_earlier].tolist())
        return Share(np.broadcast_to(factors, self._shape), fresh)

    def _from_totals(self, number: int) -> Share:
        """Space is cut into boxes of a patch's size. Each has totals, which its patches share."""
        span, place, own = self._weights.shape, self._places[number].tolist(), self._no_totals()
        most = max(_KEPT_BYTES // sum(part.nbytes for part in own), 2 ** len(span))
        ends = [{at // n * n, (at + n - 1) // n * n} for at, n in zip(place, span, strict=True)]
        for origin in product(*ends):
            box = _kept(self._totals, origin, most, partial(self._totals_at, origin))
            here, there = _overlap([*map(sub, origin, place)], span)
            for part, whole in zip(own, box, strict=True):
                part[here] = whole[there]
        factors = _divided(self._weights, own.weight, lambda: own.patches)
        return Share(*(np.broadcast_to(a, self._shape) for a in (factors, own.first == number)))

    def _no_totals(self) -> _Totals:
        kinds = self._dtype, self._dtype, np.min_scalar_type(len(self._places))
        return _Totals(*(np.zeros(self._weights.shape, kind) for kind in kinds))

    def _totals_at(self, origin: Shape) -> _Totals:
        totals, (numbers, offsets) = self._no_totals(), self._near(np.array(origin))
        for number, offset in sorted(zip(numbers.tolist(), offsets.T.tolist(), strict=True))[::-1]:
            here, there = _overlap(offset, self._weights.shape)
            totals.weight[here] += self._weights[there]
            totals.patches[here] += 1
            totals.first[here] = number
        return totals

    def _product(self, vectors: list[Array]) -> Array:
        """It grows from the last axis out, so that NumPy's loops are long."""
        return reduce(
            lambda inner, outer: np.multiply.outer(outer, inner),
            [vector.astype(self._dtype) for vector in vectors[::-1]],
        )


def _kept(kept: dict[Any, T], key: Any, most: int, make: Callable[[], T]) -> T:
    """An LRU lookup of `kept[key]`, which calls `make` on a miss and keeps `most` entries."""
    value = kept.pop(key) if key in kept else make()
    if len(kept) == most:
        del kept[next(iter(kept))]
    kept[key] = value
    return value


def _overlap(offset: Sequence[int], shape: Shape) -> tuple[Region, Region]:
    """The cells that a box shares with a like one at `offset`: in the first, and in the second."""
    axes = list(zip(offset, shape, strict=True))
    here = tuple([slice(max(at, 0), length + min(at, 0)) for at, length in axes])
    return here, tuple([slice(max(-at, 0), length - max(at, 0)) for at, length in axes])


def _divided(weights: Array, total: Array, count: Callable[[], Array]) -> Array:
    """`weights` over their `total`. Where that is 0, the `count()` patches share alike."""
    if total.all():
        return weights / total
    return np.divide(weights, total, out=1 / count(), where=total != 0)


def _total(weights: Array, shifts: list[list[int]]) -> Array:
    """The sum of `weights`, moved to each point of the grid that has `shifts` along each axis."""
    for axis, own in enumerate(shifts):
        if len(own) > 1:
            total = weights.copy()
            for shift in filter(None, own):
                here, there = _overlap([0] * axis + [shift], weights.shape[: axis + 1])
                total[here] += weights[there]
            weights = total
    return weights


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
