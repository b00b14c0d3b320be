"""NumPy's forms of `pad_width` and its casts of `constant_values`, in the engine's terms."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.conversions import Keywords, read_conversion
from padengine._arguments.sides import side_values
from padengine._arguments.widths import plain_pairs
from padengine._call.border import Border, Fill, Fills, padded
from padengine._call.box import Pairs
from padengine._call.casts import without_junk
from padengine._call.conversion import Conversion
from padengine._call.layout import Shaped, raw_items
from padengine._errors import ArgumentError, ArgumentTypeError

Scalar = TypeVar("Scalar", bound=np.generic)


def width_pairs(pad_width: Any, rank: int) -> Pairs:
    """A (before, after) pair per axis, from any form of NumPy's `pad_width`."""
    if pairs := plain_pairs(pad_width, rank):
        return pairs
    if isinstance(pad_width, dict):
        by_axis: list[Any] = [(0, 0)] * rank
        for axis, width in pad_width.items():
            by_axis[axis] = (plain_pairs(width, 1) or [np.broadcast_to(width, 2)])[0]
        pad_width = by_axis
    widths = np.asarray(pad_width)
    if widths.dtype.kind != "i":
        raise ArgumentTypeError("`pad_width` must be of integral type.")
    if pairs := plain_pairs(widths.tolist(), rank):
        return pairs
    pairs = tuple(map(tuple, _per_side("pad_width", widths, rank).tolist()))
    for axis, pair in enumerate(pairs):
        if min(pair) < 0:
            raise ArgumentError(f"index can't contain negative values: {pair} on axis {axis}")
    return pairs


def conversion_under(x: Shaped, pad_width: Any, keywords: Keywords) -> Conversion | None:
    """The conversion that `keywords` ask for, provided that it varies on no padded axis."""
    rank, conversion = len(x.shape), read_conversion("pad", x, keywords)
    padded("pad", x.shape, width_pairs(pad_width, rank), Border.zeros(x.dtype, rank, conversion))
    return conversion


def constant_fills(values: Any, dtype: np.dtype[Any], rank: int) -> Fills:
    """`constant_values`, cast as NumPy's own assignment casts them."""
    if isinstance(values, Mapping):
        given = side_values("pad", "constant_values", values, rank)
        pairs = [given.get(axis, [0, 0]) for axis in range(rank)]
    else:
        pairs = value_pairs("constant_values", values, rank)
    return tuple((_cast(before, dtype), _cast(after, dtype)) for before, after in pairs)


def value_pairs(name: str, values: Any, rank: int) -> Any:
    """A (before, after) pair per axis, in the types that NumPy computes with.

    It takes a single pair as array scalars, which may wrap in a cast, and the rest as Python's.
    """
    values = np.array(values)
    if values.ndim < 3 and values.size in (1, 2) and values.shape != (2, 1):
        return [(values.flat[0], values.flat[-1])] * rank
    return _per_side(name, values, rank).tolist()


def _cast(value: Any, dtype: np.dtype[Any]) -> Fill:
    cell = np.zeros(1, dtype)
    cell[:] = value
    return Fill((raw_items(cell) if dtype.names else without_junk(cell)).tobytes())


def _per_side(name: str, values: NDArray[Any], rank: int) -> NDArray[Any]:
    try:
        return values if values.shape == (rank, 2) else np.broadcast_to(values, (rank, 2))
    except ValueError as error:
        raise ArgumentError(
            f"'{name}' has shape {values.shape}; it must broadcast to ({rank}, 2): {error}"
        ) from None
