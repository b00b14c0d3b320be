"""Fills: what the `constant` mode writes, as bytes."""

import reprlib
from typing import Any, NamedTuple

import numpy as np

from padengine._errors import ArgumentError
from padengine._planning.box import Box
from padengine._planning.layout import Outline, Shape, c_order, dense_bytes
from padengine._planning.plan import plan
from padengine._planning.values import exact_cast


class Fill(NamedTuple):
    """A fill in the tensor's dtype: row-major bytes, and a shape that broadcasts to the result."""

    data: bytes
    shape: Shape = ()


Fills = tuple[tuple[Fill, Fill], ...]  # those before and after each axis


def zero(dtype: np.dtype[Any]) -> Fill:
    """The fill with no bit set."""
    return tuple.__new__(Fill, (bytes(dtype.itemsize), ()))  # Half the time of `Fill(...)`.


def cast_fill(op: str, value: Any, dtype: np.dtype[Any], rank: int, mode: str) -> Fill:
    """The fill for `value`, which must fit `dtype`."""
    if value is None:
        return zero(dtype)
    if type(value) in (int, float):  # The cast takes longer than all the rest of planning.
        return plan(_cast_fill, Outline((), dtype), op, value, rank, mode)
    return _cast_fill(Outline((), dtype), op, value, rank, mode)


def _cast_fill(x: Outline, op: str, value: Any, rank: int, mode: str) -> Fill:
    array = exact_cast(op, "constant_value", value, x.dtype)
    data = dense_bytes(array, c_order(array.ndim)).tobytes()
    if mode != "constant":
        if any(data):
            raise ArgumentError(
                f"{op}: 'constant_value' is {reprlib.repr(value)}, but mode {mode!r} has no fill; "
                "leave it out or use mode 'constant'"
            )
        return zero(x.dtype)
    if array.ndim > rank:
        raise ArgumentError(
            f"{op}: 'constant_value' has shape {array.shape}; its rank must be {rank} or less"
        )
    return Fill(data, (1,) * (rank - array.ndim) + array.shape if array.size != 1 else ())


def check_colour(op: str, name: str, shape: Shape, box: Box) -> None:
    """Refuse an argument that varies along a padded axis, or does not match an unpadded one."""
    for axis, (count, span) in enumerate(zip(shape, box, strict=False)):
        if count != 1 and (span.is_padded or count != span.length):
            allowed = "1, as that axis is padded" if span.is_padded else f"1 or {span.length}"
            raise ArgumentError(
                f"{op}: '{name}', read as shape {shape}, has length {count} "
                f"on axis {axis}; it must be {allowed}{_colour_remedy(count, axis, box)}"
            )


def _colour_remedy(count: int, axis: int, box: Box) -> str:
    """How to give `count` values, one for each channel, that do not fit `axis`."""
    for channels, span in enumerate(box):
        if span.length == count and not span.is_padded:
            shape = tuple(count if number == channels else 1 for number in range(len(box)))
            return f"; for a value for each cell of axis {channels}, give it shape {shape}"
    if box[axis].size == count:
        return f"; to leave axis {axis} unpadded, give widths for the other axes alone"
    return ""
