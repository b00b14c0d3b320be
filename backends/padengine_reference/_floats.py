"""Between stored floats and the type that they are summed in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine.backend import Lane


def widen(values: NDArray[Any], lane: Lane) -> NDArray[Any]:
    """`values` as float32 or float64, with a last axis for the two lanes of a complex number."""
    if lane.name == "bfloat16":
        return (values[..., None].view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    with np.errstate(invalid="ignore"):  # ARM flags a signalling NaN.
        return values[..., None].view(lane.name).astype(f"f{max(lane.itemsize, 4)}")


def narrow(sums: NDArray[Any], out: NDArray[Any], lane: Lane) -> None:
    """Round `sums` into `out`, with one NaN for all."""
    sums = np.where(np.isnan(sums), np.nan, sums)
    if lane.name == "bfloat16":
        bits = sums.view(np.uint32)
        out[..., None].view(np.uint16)[...] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    else:
        with np.errstate(all="ignore"):
            out[..., None].view(lane.name)[...] = sums
