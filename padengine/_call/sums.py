"""What the kernels that sum are given: those of gradients, and `StitchBlend`.

So that every backend gives the same bits, the sum of a gradient starts at +0 and adds its terms in
the order in which they lie in memory, rounding to nearest even, with subnormals kept. 16-bit floats
sum in float32 and round once at the end. Every NaN becomes the positive quiet NaN. A complex number
is two lanes of floats.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._call.casts import BFLOAT16_BITS
from padengine._call.layout import part_over
from padengine._errors import ArgumentTypeError


class Lane(NamedTuple):
    """The float type that a kernel sums: float16, bfloat16, float32 or float64."""

    name: str
    itemsize: int


class Elements(NamedTuple):
    """The attrs of an elementwise kernel, whose operands share one dense layout."""

    size: int
    dtype: np.dtype[Any]


_LANES = {
    "float16": Lane("float16", 2),
    "bfloat16": Lane("bfloat16", 2),
    "float32": Lane("float32", 4),
    "complex64": Lane("float32", 4),
    "float64": Lane("float64", 8),
    "complex128": Lane("float64", 8),
}


def lane_of(dtype: np.dtype[Any]) -> Lane:
    """The lane type of a dtype that has gradients.

    >>> lane_of(np.dtype("complex64"))
    Lane(name='float32', itemsize=4)
    """
    # The type's name is as good as `dtype.name`, which takes microseconds.
    if (name := dtype.type.__name__) not in _LANES:
        name = "bfloat16" if dtype == BFLOAT16_BITS else dtype.name
    if name not in _LANES:
        raise ArgumentTypeError(f"gradients need one of {', '.join(_LANES)}, but got {dtype}")
    return _LANES[name]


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
        rank = self.places.shape[1]
        for patch, place in zip(patches, self.places.tolist(), strict=True):
            ends = list(zip(place, patch.shape[-rank:], out.shape[-rank:], strict=True))
            here = [slice(max(-at, 0), max(min(n, size - at), 0)) for at, n, size in ends]
            there = [slice(max(at, 0), max(min(at + n, size), 0)) for at, n, size in ends]
            if (cells := out[(slice(None),) * (out.ndim - rank) + tuple(there)]).size:
                with np.errstate(all="ignore"):
                    rows = part_over(self.row_weights, here) / part_over(self.row_totals, there)
                    shares = rows * (part_over(self.weights, here) / part_over(self.totals, there))
                    np.add(cells, patch[(..., *here)] * shares, out=cells, where=shares > 0)
