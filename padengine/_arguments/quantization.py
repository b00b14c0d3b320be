"""Affine quantisation, and the table that moves values from one scale to another."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._call.float_mode import in_ieee_mode
from padengine._errors import ArgumentError, ArgumentTypeError

_DTYPES = tuple(map(np.dtype, ("int8", "uint8", "int16")))


@dataclass(frozen=True)
class Quantization:
    """A stored integer `q` stands for `scale * (q - zero_point)`.

    >>> Quantization(0.5, -7)
    Quantization(scale=0.5, zero_point=-7)
    """

    scale: float
    zero_point: int

    def __post_init__(self) -> None:
        scale: Any = self.scale
        zero_point: Any = self.zero_point
        smallest, largest = 2.0**-149, float(np.finfo(np.float32).max)
        if not (isinstance(scale, numbers.Real) and smallest <= float(scale) <= largest):
            raise ArgumentError(
                f"Quantization: 'scale' is {scale!r}; it must be a positive, finite float32"
            )
        if not isinstance(zero_point, numbers.Integral):
            raise ArgumentError(
                f"Quantization: 'zero_point' is {zero_point!r}; it must be an integer"
            )
        object.__setattr__(self, "scale", float(scale))
        object.__setattr__(self, "zero_point", int(zero_point))


def check_quantization(op: str, name: str, quantization: object, dtype: np.dtype[Any]) -> None:
    """Refuse a quantisation that does not suit `dtype`."""
    if not isinstance(quantization, Quantization):
        raise ArgumentTypeError(f"{op}: '{name}' is {quantization!r}; it must be a Quantization")
    if dtype not in _DTYPES:
        raise ArgumentError(f"{op}: '{name}' needs int8, uint8 or int16 data, but got {dtype}")
    limits = np.iinfo(dtype)
    if not limits.min <= quantization.zero_point <= limits.max:
        raise ArgumentError(
            f"{op}: '{name}' has zero point {quantization.zero_point}; "
            f"{dtype} allows {limits.min} to {limits.max}"
        )


def requantization_table(
    old: Quantization, new: Quantization, dtype: np.dtype[Any]
) -> NDArray[Any]:
    """The new stored value of each old one, indexed by its bits.

    As in ArmNN: decode and encode in float32, round half away from zero, then saturate.
    """
    return in_ieee_mode(_table, old, new, dtype)


def _table(old: Quantization, new: Quantization, dtype: np.dtype[Any]) -> NDArray[Any]:
    stored = np.arange(2 ** (8 * dtype.itemsize), dtype=f"u{dtype.itemsize}").view(dtype)
    with np.errstate(over="ignore", under="ignore"):
        real = (stored.astype(np.float32) - old.zero_point) * np.float32(old.scale)
        steps = (real / np.float32(new.scale)).astype(np.float64)
    rounded = np.trunc(steps + np.copysign(0.5, steps))
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(rounded + new.zero_point, limits.min, limits.max), dtype)
