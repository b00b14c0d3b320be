"""Reading `dtype`, `mean`, `std` and `table`."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.values import MOST_AXES, fixed_dtype, plain_values, with_rank
from padengine._call.casts import BFLOAT16_BITS, held_in, is_number
from padengine._call.conversion import Conversion
from padengine._call.float_mode import in_ieee_mode
from padengine._call.layout import Shaped, raw_items
from padengine._errors import ArgumentError, ArgumentTypeError

KEYWORDS = ("dtype", "mean", "std", "table")
# The conversion keywords that are not `None`. `dtype` is held as an empty array of it, since
# `marshal` cannot encode a dtype.
Keywords = dict[str, Any]


def given_keywords(
    op: str, dtype: Any = None, mean: Any = None, std: Any = None, table: Any = None
) -> Keywords | None:
    """The keywords that are not `None`, if there are any."""
    if dtype is None and mean is None and std is None and table is None:
        return None
    like = None if dtype is None else np.empty(0, _sized_dtype(op, dtype))
    values = zip(KEYWORDS, (like, mean, std, table), strict=True)
    return {name: value for name, value in values if value is not None}


def _sized_dtype(op: str, dtype: Any) -> np.dtype[Any]:
    resolved = fixed_dtype(op, dtype)
    if not resolved.itemsize or resolved.shape:
        raise ArgumentTypeError(f"{op}: 'dtype' is {resolved}; it must be a fixed-size dtype")
    return resolved


def read_conversion(op: str, x: Shaped, keywords: Keywords | None) -> Conversion | None:
    """The conversion that `keywords` ask for, or `None` if it would change nothing."""
    if not keywords:
        return None
    dtype = keywords["dtype"].dtype if "dtype" in keywords else None
    if "table" in keywords:
        if other := next((name for name in ("mean", "std") if name in keywords), None):
            raise ArgumentError(
                f"{op}: 'table' does not go with '{other}'; put the formula in the table"
            )
        return _by_table(op, x, keywords["table"], dtype)
    if dtype is None or len(keywords) > 1:
        return _normalising(op, x, keywords, np.dtype(np.float32) if dtype is None else dtype)
    if dtype == x.dtype:
        return None
    if not (is_number(x.dtype) and is_number(dtype)):
        raise ArgumentTypeError(
            f"{op}: 'dtype' is {dtype}, and the input has {x.dtype}; both must hold numbers"
        )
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
        raise ArgumentError(
            f"{op}: 'mean' and 'std', read as shapes {mean.shape} and {std.shape}, "
            "do not broadcast together"
        )
    return Conversion(op, x.dtype, dtype, mean, std)


def _parameter(op: str, name: str, given: Any, work: np.dtype[Any], rank: int) -> NDArray[Any]:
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
        raise ArgumentTypeError(
            f"{op}: 'table' needs integers of 8 or 16 bits, but the input has {x.dtype}"
        )
    table, entries = plain_values(op, "table", given), 256**x.dtype.itemsize
    if table.dtype.hasobject or not table.itemsize:
        raise ArgumentTypeError(f"{op}: 'table' has dtype {table.dtype}; it must be fixed-size")
    if table.shape[-1:] != (entries,):
        raise ArgumentError(
            f"{op}: 'table' has shape {table.shape}; "
            f"for {x.dtype}, its last axis must have {entries:,} entries"
        )
    if dtype is not None and dtype != table.dtype:
        raise ArgumentError(
            f"{op}: 'dtype' is {dtype}, but the result has the dtype of 'table', {table.dtype}"
        )
    if len(x.shape) == MOST_AXES:
        raise ArgumentError(f"{op}: with 'table', the input may have {MOST_AXES - 1} axes at most")
    own = raw_items(table).copy().view(table.dtype)  # The call may be cached.
    return Conversion(op, x.dtype, table.dtype, table=with_rank(op, "table", own, len(x.shape) + 1))
