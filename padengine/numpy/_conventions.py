"""NumPy's own ways: its forms of `pad_width`, its casts of fills, and the borders it computes."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from padengine._arguments.conversions import Keywords, read_conversion
from padengine._arguments.sides import side_values
from padengine._arguments.widths import plain_pairs
from padengine._call.border import Border, Fill, Fills, Padding, padded
from padengine._call.box import Pairs, pad_box
from padengine._call.casts import in_ieee_mode, without_junk
from padengine._call.conversion import Conversion
from padengine._call.layout import Array, Shaped, along, raw_items
from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather
from padengine._runtime.backends import active_device

Scalar = TypeVar("Scalar", bound=np.generic)
# Below this many bytes, or with a border over this share of its axis, the copy is not what costs.
_SMALLEST = 12 * 2**20
_WIDEST_SHARE = 1 / 8
_STATISTICS = {"maximum": np.amax, "minimum": np.amin, "mean": np.mean, "median": np.median}
KEYWORD_OF_MODE = {"constant": "constant_values", "linear_ramp": "end_values"}
KEYWORD_OF_MODE |= dict.fromkeys(("reflect", "symmetric"), "reflect_type")
KEYWORD_OF_MODE |= dict.fromkeys(_STATISTICS, "stat_length")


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
    in_ieee_mode(cell.__setitem__, slice(None), value)  # A cached fill serves every thread.
    return Fill((raw_items(cell) if dtype.names else without_junk(cell)).tobytes())


def _per_side(name: str, values: Array, rank: int) -> Array:
    try:
        return values if values.shape == (rank, 2) else np.broadcast_to(values, (rank, 2))
    except ValueError as error:
        rule = f"it must broadcast to ({rank}, 2): {error}"
        raise ArgumentError(f"'{name}' has shape {values.shape}; {rule}") from None


def computed_pad(array: Array, pad_width: Any, mode: Any, kwargs: Keywords) -> Array | None:
    """A statistic, a ramp or an odd reflection; or `None` if it would gain nothing or is in error.

    The engine copies the interior. NumPy then makes each axis's borders from the same cells, in the
    same layout, as `numpy.pad` would, so the bytes are its own.
    """
    if array.nbytes < _SMALLEST or array.dtype.kind not in "iufc" or not active_device().is_host:
        return None
    if type(mode) is not str or mode not in KEYWORD_OF_MODE or {*kwargs} - {KEYWORD_OF_MODE[mode]}:
        return None
    pairs = width_pairs(pad_width, array.ndim)
    axes = [axis for axis, pair in enumerate(pairs) if any(pair)]
    lengths = _stat_lengths(array, kwargs.get("stat_length"))
    is_wide = any(max(pairs[axis]) + 1 > array.shape[axis] * _WIDEST_SHARE for axis in axes)
    if is_wide or not axes or not lengths:
        return None
    end_values = value_pairs("end_values", kwargs.get("end_values", 0), array.ndim)
    box = pad_box("pad", array.shape, pairs)
    result: Array = gather("pad", array, Padding(box, Border.zeros(array.dtype, array.ndim)))
    inside = [slice(-span.start, span.size - span.start) for span in box]
    for axis in axes:
        view = result[(slice(None),) * (axis + 1) + tuple(inside[axis + 1 :])]
        cells = along(view, axis, inside[axis])
        if mode in _STATISTICS:
            before, after = _statistics(cells, axis, lengths[axis], _STATISTICS[mode])
        elif mode == "linear_ramp":
            before, after = _ramps(cells, axis, pairs[axis], end_values[axis])
        else:
            before, after = _odd_mirrors(cells, axis, pairs[axis], mode)
        along(view, axis, slice(inside[axis].start))[...] = before
        along(view, axis, slice(inside[axis].stop, None))[...] = after
    return result


def _stat_lengths(array: Array, given: Any) -> Pairs | None:
    """How many cells each side's statistic covers, if they are plain positive integers."""
    if given is None:
        return tuple((size, size) for size in array.shape)
    lengths = np.asarray(given)
    if lengths.dtype.kind != "i" or not (lengths > 0).all():
        return None
    lengths = np.minimum(np.broadcast_to(lengths, (array.ndim, 2)), np.c_[[*array.shape]])
    return tuple(map(tuple, lengths.tolist()))


def _ends(cells: Array, axis: int, counts: tuple[int, int]) -> list[Array]:
    """The first and the last cells on an axis."""
    last = slice(cells.shape[axis] - counts[1], None)
    return [along(cells, axis, slice(counts[0])), along(cells, axis, last)]


def _statistics(cells: Array, axis: int, lengths: tuple[int, int], statistic: Any) -> list[Array]:
    is_shared = min(lengths) == cells.shape[axis]
    ends = [cells] if is_shared else _ends(cells, axis, lengths)
    values = [statistic(end, axis=axis, keepdims=True) for end in ends]
    if cells.dtype.kind in "iu":
        values = [value.round() for value in values]
    return [values[0], values[-1]]


def _ramps(cells: Array, axis: int, pair: tuple[int, int], end_values: Any) -> list[Array]:
    before, after = (
        np.linspace(value, edge.squeeze(axis), width, endpoint=False, dtype=cells.dtype, axis=axis)
        for value, edge, width in zip(end_values, _ends(cells, axis, (1, 1)), pair, strict=True)
    )
    return [before, np.flip(after, axis)]


def _odd_mirrors(cells: Array, axis: int, pair: tuple[int, int], mode: str) -> list[Array]:
    skip = int(mode == "reflect")
    inner = along(cells, axis, slice(skip, cells.shape[axis] - skip))
    sides = zip(_ends(cells, axis, (1, 1)), _ends(inner, axis, pair), strict=True)
    return [2 * edge - np.flip(mirrored, axis) for edge, mirrored in sides]
