"""Fills: what the `constant` mode writes, as bytes."""

import math
import operator
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from padengine._errors import ArgumentError
from padengine._planning.box import Box
from padengine._planning.cache import cached
from padengine._planning.layout import Shape, c_order, dense_bytes
from padengine._planning.values import exact_cast

_LONGEST_CACHED = 1024


class Fill(NamedTuple):
    """A fill in the tensor's dtype: row-major bytes, and a shape that broadcasts to the result."""

    data: bytes
    shape: Shape = ()


# One fill for every side, or a (before, after) pair of fills for each axis.
Fills = Fill | tuple[tuple[Fill, Fill], ...]


def fill_pairs(fill: Fills, rank: int) -> tuple[tuple[Fill, Fill], ...]:
    """The fill before and after each axis."""
    return ((fill, fill),) * rank if isinstance(fill, Fill) else fill


def cache_for(fill: Fills | None) -> Callable[..., Any]:
    """`cached`, unless `fill` is a colour too long to live there: then a plain call."""
    if (
        fill is None
        or len((fill if isinstance(fill, Fill) else fill[0][0]).data) <= _LONGEST_CACHED
    ):
        return cached
    return operator.call


def zero(dtype: np.dtype[Any]) -> Fill:
    """The fill with no bit set."""
    return tuple.__new__(Fill, (bytes(dtype.itemsize), ()))  # Half the time of `Fill(...)`.


def cast_fill(op: str, value: Any, dtype: np.dtype[Any], rank: int, mode: str) -> Fill:
    """The fill for `value`, which must fit `dtype`."""
    if value is None:
        return zero(dtype)
    if key := number_key(value):
        return cached(_cast_fill, op, value, dtype, rank, mode, key)  # type: ignore[no-any-return]
    return _cast_fill(op, value, dtype, rank, mode)


def number_key(value: Any) -> tuple[type, float] | None:
    """What tells a plain number from those that equal it, in the cache. `None` for all else."""
    kind = type(value)
    if kind is float:
        return kind, math.copysign(1, value)
    return (kind, 0) if kind is int or kind is bool else None


def _cast_fill(
    op: str, value: Any, dtype: np.dtype[Any], rank: int, mode: str, _key: object = None
) -> Fill:
    array = exact_cast(op, "constant_value", value, dtype)
    data = dense_bytes(array, c_order(array.ndim)).tobytes()
    if mode != "constant":
        if any(data):
            raise ArgumentError(
                f"{op}: 'constant_value' is {reprlib.repr(value)}, but mode {mode!r} has no fill; "
                "leave it out or use mode 'constant'"
            )
        return zero(dtype)
    if array.ndim > rank:
        raise ArgumentError(
            f"{op}: 'constant_value' has shape {array.shape}; its rank must be {rank} or less"
        )
    return Fill(data, (1,) * (rank - array.ndim) + array.shape if array.size != 1 else ())


def check_colour(op: str, fill: Fill, box: Box) -> None:
    """Refuse a fill that varies along a padded axis, or does not match an unpadded one."""
    for axis, (count, span) in enumerate(zip(fill.shape, box, strict=False)):
        if count != 1 and (span.is_padded or count != span.length):
            allowed = "1, as that axis is padded" if span.is_padded else f"1 or {span.length}"
            raise ArgumentError(
                f"{op}: 'constant_value', read as shape {fill.shape}, has length {count} "
                f"on axis {axis}; it must be {allowed}"
            )
