"""How gradients are summed, so that every backend gives the same bits.

A sum starts at +0 and adds its terms in the order in which they lie in memory, rounding to
nearest even, with subnormals kept. 16-bit floats sum in float32 and round once at the end.
Every NaN becomes the positive quiet NaN. A complex number is two lanes of floats.
"""

from typing import Any, NamedTuple

import numpy as np

from padengine._call.casts import BFLOAT16_BITS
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
    lane = _LANES.get(dtype.type.__name__) or _LANES.get(
        "bfloat16" if dtype == BFLOAT16_BITS else dtype.name
    )
    if lane is None:
        raise ArgumentTypeError(f"gradients need one of {', '.join(_LANES)}, but got {dtype}")
    return lane
