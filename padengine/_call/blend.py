"""The attrs of the kernel `StitchBlend`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Blend(NamedTuple):
    """Add each of a stack of patches to the target, in order, times its share of each cell.

    Patch `i` begins at cell `places[i]` of the target's last axes, and what hangs over is dropped.
    A cell's share is `(row_weights / row_totals) * (weights / totals)`. Both kinds of weights
    broadcast over a patch, and both kinds of totals over the target; those of the rows have one
    cell on the last axis. Unless a share is above 0, it adds nothing, even if the patch has a NaN
    there.
    """

    places: NDArray[np.int64]
    row_weights: NDArray[Any]
    row_totals: NDArray[Any]
    weights: NDArray[Any]
    totals: NDArray[Any]

    def write(self, patches: NDArray[Any], out: NDArray[Any]) -> None:
        """Do it by NumPy."""
        for patch, place in zip(patches, self.places.tolist(), strict=True):
            ends = list(
                zip(place, patch.shape[-len(place) :], out.shape[-len(place) :], strict=True)
            )
            here = [slice(max(-at, 0), max(min(n, size - at), 0)) for at, n, size in ends]
            there = [slice(max(at, 0), max(min(at + n, size), 0)) for at, n, size in ends]
            cells = out[(slice(None),) * (out.ndim - len(there)) + tuple(there)]
            if cells.size:
                with np.errstate(all="ignore"):
                    rows = _cut(self.row_weights, here) / _cut(self.row_totals, there)
                    shares = rows * (_cut(self.weights, here) / _cut(self.totals, there))
                    np.add(cells, patch[(..., *here)] * shares, out=cells, where=shares > 0)


def _cut(values: NDArray[Any], region: list[slice]) -> NDArray[Any]:
    """`values[region]`, where an axis of one cell stands for all."""
    axes = zip(region, values.shape, strict=True)
    return values[tuple([cells if length > 1 else slice(None) for cells, length in axes])]
