"""NumPy's forms of `pad_width` and its casts of `constant_values`, in the engine's terms."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._planning.box import Pairs, pad_box
from padengine._planning.conversion import Conversion, Keywords, read_conversion
from padengine._planning.fills import Fill, Fills
from padengine._planning.layout import Outline, Shaped, raw_items
from padengine._planning.modes import on_every_side
from padengine._planning.paddings import plain_pairs
from padengine._planning.plan import plan
from padengine._planning.sides import among_zeros, converting, side_values
from padengine._planning.values import without_junk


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
    box = pad_box("pad", x.shape, width_pairs(pad_width, len(x.shape)))
    return converting(
        "pad", among_zeros(box, x.dtype), read_conversion("pad", x, keywords)
    ).conversion


def constant_fills(values: Any, dtype: np.dtype[Any], pairs: Pairs) -> Fills:
    """`constant_values`, cast as NumPy's own assignment casts them."""
    if type(values) in (int, float):  # The cast takes a third of all the planning.
        return on_every_side(plan(_scalar_fill, Outline((), dtype), values), len(pairs))
    if isinstance(values, Mapping):
        given = side_values("pad", "constant_values", values, len(pairs))
        values = [given.get(axis, [0, 0]) for axis in range(len(pairs))]
    elif (values := np.array(values)).size == 1 and values.ndim < 3:
        return on_every_side(_cast(values.flat[0], dtype), len(pairs))
    else:
        values = value_pairs("constant_values", values, len(pairs))
    fills = tuple((_cast(before, dtype), _cast(after, dtype)) for before, after in values)
    used = {sides[i] for sides, pair in zip(fills, pairs, strict=True) for i in (0, 1) if pair[i]}
    return fills if len(used) > 1 else on_every_side(max(used, default=fills[0][0]), len(pairs))


def value_pairs(name: str, values: Any, rank: int) -> Any:
    """A (before, after) pair per axis, in the types that NumPy computes with.

    It takes a single pair as array scalars, which may wrap in a cast, and the rest as Python's.
    """
    values = np.array(values)
    if values.ndim < 3 and values.size in (1, 2) and values.shape != (2, 1):
        return [(values.flat[0], values.flat[-1])] * rank
    return _per_side(name, values, rank).tolist()


def _scalar_fill(x: Outline, value: float) -> Fill:
    return _cast(np.array(value).flat[0], x.dtype)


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
