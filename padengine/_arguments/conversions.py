"""Reading `dtype`, `mean`, `std` and `table`; and quantisation, which converts by a table too."""

import numbers
import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from padengine._arguments.values import MOST_AXES, fixed_dtype, plain_values, with_rank
from padengine._call.casts import BFLOAT16_BITS, held_in, in_ieee_mode, is_number
from padengine._call.conversion import Conversion
from padengine._call.layout import Array, Shaped, raw_items
from padengine._errors import ArgumentError, ArgumentTypeError, check_type

KEYWORDS = ("dtype", "mean", "std", "table")
Keywords = dict[str, Any]
_QUANTIZED = tuple(map(np.dtype, ("int8", "uint8", "int16")))


def given_keywords(
    op: str, dtype: Any = None, mean: Any = None, std: Any = None, table: Any = None
) -> Keywords | None:
    """The keywords that are not `None`, if there are any."""
    if dtype is None and mean is None and std is None and table is None:
        return None
    if dtype is not None and (not (dtype := fixed_dtype(op, dtype)).itemsize or dtype.shape):
        raise ArgumentTypeError(f"{op}: 'dtype' is {dtype}; it must be a fixed-size dtype")
    like = None if dtype is None else np.empty(0, dtype)  # `marshal` cannot encode a dtype itself.
    values = zip(KEYWORDS, (like, mean, std, table), strict=True)
    return {name: value for name, value in values if value is not None}


def read_conversion(op: str, x: Shaped, keywords: Keywords | None) -> Conversion | None:
    """The conversion that `keywords` ask for, or `None` if it would change nothing."""
    if not keywords:
        return None
    dtype = keywords["dtype"].dtype if "dtype" in keywords else None
    if "table" in keywords:
        if other := next((name for name in ("mean", "std") if name in keywords), None):
            raise ArgumentError(f"{op}: 'table' does not go with '{other}'; put that in the table")
        return _by_table(op, x, keywords["table"], dtype)
    if dtype is None or len(keywords) > 1:
        return _normalising(op, x, keywords, np.dtype(np.float32) if dtype is None else dtype)
    if dtype == x.dtype:
        return None
    if not (is_number(x.dtype) and is_number(dtype)):
        raise ArgumentTypeError(f"{op}: 'dtype' is {dtype}, from {x.dtype}; both must hold numbers")
    return Conversion(op, x.dtype, dtype, may_lose=_may_lose(x.dtype, dtype))


def _may_lose(source: np.dtype[Any], dtype: np.dtype[Any]) -> bool:
    if source.kind in "iu":
        limits = np.iinfo(source)
        return held_in(np.array([limits.min, limits.max], source), dtype) is None
    source = np.dtype(np.float32) if source == BFLOAT16_BITS else source
    return source.kind != "b" and not (dtype.kind in "fc" and np.can_cast(source, dtype))


def _normalising(op: str, x: Shaped, keywords: Keywords, dtype: np.dtype[Any]) -> Conversion:
    name = "mean" if "mean" in keywords else "std"
    if dtype.kind in "biuc" or not is_number(dtype):
        raise ArgumentTypeError(f"{op}: 'dtype' is {dtype}; with '{name}' it must be a real float")
    if x.dtype.kind == "c" or not is_number(x.dtype):
        raise ArgumentTypeError(f"{op}: '{name}' needs real numbers, but the input has {x.dtype}")
    work = np.dtype(np.float64 if dtype.char == "d" else np.float32)
    mean = _parameter(op, "mean", keywords.get("mean", 0), work, len(x.shape))
    std = _parameter(op, "std", keywords.get("std", 1), work, len(x.shape))
    if not in_ieee_mode(np.all, std):
        given = reprlib.repr(keywords["std"])
        raise ArgumentError(f"{op}: 'std' is {given}; it must not hold 0, in {work}")
    if any(1 != a != b != 1 for a, b in zip(mean.shape, std.shape, strict=True)):
        shapes = f"read as shapes {mean.shape} and {std.shape}"
        raise ArgumentError(f"{op}: 'mean' and 'std', {shapes}, do not broadcast together")
    return Conversion(op, x.dtype, dtype, mean, std)


def _parameter(op: str, name: str, given: Any, work: np.dtype[Any], rank: int) -> Array:
    values = plain_values(op, name, given)
    if values.dtype.kind == "c" or not is_number(values.dtype):
        raise ArgumentTypeError(f"{op}: '{name}' is {reprlib.repr(given)}; it must be real numbers")
    with np.errstate(all="ignore"):
        values = in_ieee_mode(values.astype, work)
    if not np.isfinite(values).all():
        raise ArgumentError(f"{op}: '{name}' is {reprlib.repr(given)}; it must be finite in {work}")
    return with_rank(op, name, values, rank)


def _by_table(op: str, x: Shaped, given: Any, dtype: np.dtype[Any] | None) -> Conversion:
    if x.dtype.kind not in "iu" or x.dtype.itemsize > 2:
        raise ArgumentTypeError(f"{op}: 'table' needs integers of 8 or 16 bits, not {x.dtype}")
    table, entries = plain_values(op, "table", given), 256**x.dtype.itemsize
    if table.dtype.hasobject or not table.itemsize:
        raise ArgumentTypeError(f"{op}: 'table' has dtype {table.dtype}; it must be fixed-size")
    if table.shape[-1:] != (entries,):
        rule = f"for {x.dtype}, its last axis must have {entries:,} entries"
        raise ArgumentError(f"{op}: 'table' has shape {table.shape}; {rule}")
    if dtype is not None and dtype != table.dtype:
        raise ArgumentError(f"{op}: 'dtype' is {dtype}; it must be that of 'table', {table.dtype}")
    if len(x.shape) == MOST_AXES:
        raise ArgumentError(f"{op}: with 'table', the input may have {MOST_AXES - 1} axes at most")
    own = raw_items(table).copy().view(table.dtype)  # A cached call must not see later changes.
    return Conversion(op, x.dtype, table.dtype, table=with_rank(op, "table", own, len(x.shape) + 1))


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
            rule = "it must be a positive, finite float32"
            raise ArgumentError(f"Quantization: 'scale' is {scale!r}; {rule}")
        if not isinstance(zero_point, numbers.Integral):
            raise ArgumentError(f"Quantization: 'zero_point' is {zero_point!r}, not an integer")
        object.__setattr__(self, "scale", float(scale))
        object.__setattr__(self, "zero_point", int(zero_point))


def check_quantization(op: str, name: str, quantization: Any, dtype: np.dtype[Any]) -> None:
    """Refuse a quantisation that does not suit `dtype`."""
    check_type(op, name, quantization, Quantization, "a Quantization")
    if dtype not in _QUANTIZED:
        raise ArgumentError(f"{op}: '{name}' needs int8, uint8 or int16 data, but got {dtype}")
    limits = np.iinfo(dtype)
    if not limits.min <= quantization.zero_point <= limits.max:
        raise ArgumentError(
            f"{op}: '{name}' has zero point {quantization.zero_point}; "
            f"{dtype} allows {limits.min} to {limits.max}"
        )


def requantization_table(old: Quantization, new: Quantization, dtype: np.dtype[Any]) -> Array:
    """The new stored value of each old one, indexed by its bits. Call it `in_ieee_mode`.

    As in ArmNN: decode and encode in float32, round half away from zero, then saturate.
    """
    stored = np.arange(2 ** (8 * dtype.itemsize), dtype=f"u{dtype.itemsize}").view(dtype)
    with np.errstate(over="ignore", under="ignore"):
        real = (stored.astype(np.float32) - old.zero_point) * np.float32(old.scale)
        steps = (real / np.float32(new.scale)).astype(np.float64)
    rounded = np.trunc(steps + np.copysign(0.5, steps))
    limits = np.iinfo(dtype)
    return np.asarray(np.clip(rounded + new.zero_point, limits.min, limits.max), dtype)
