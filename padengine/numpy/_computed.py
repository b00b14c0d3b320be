"""Borders that take arithmetic: statistics, ramps and odd reflection.

The engine copies the interior. NumPy then makes each axis's borders from the same cells, in the
same layout, as `numpy.pad` would, so the bytes are its own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._call.border import Border, Padding
from padengine._call.box import Pairs, pad_box
from padengine._ops.arrays import gather
from padengine._runtime.backends import active_device
from padengine.numpy._conventions import value_pairs, width_pairs

# Below this many bytes, or with a border over this share of its axis, the copy is not what costs.
SMALLEST = 12 * 2**20
_WIDEST_SHARE = 1 / 8
_STATISTICS = {"maximum": np.amax, "minimum": np.amin, "mean": np.mean, "median": np.median}
_KEYWORDS = {"linear_ramp": "end_values", "reflect": "reflect_type", "symmetric": "reflect_type"}
_KEYWORDS |= dict.fromkeys(_STATISTICS, "stat_length")


def computed_pad(
    array: NDArray[Any], pad_width: Any, mode: Any, kwargs: dict[str, Any]
) -> NDArray[Any] | None:
    """The result of `numpy.pad`, or `None` for a call that would gain nothing or is in error."""
    if type(mode) is not str or mode not in _KEYWORDS or kwargs.keys() - {_KEYWORDS[mode]}:
        return None
    if array.dtype.kind not in "iufc" or not active_device().is_host:
        return None
    pairs = width_pairs(pad_width, array.ndim)
    padded = [axis for axis, pair in enumerate(pairs) if any(pair)]
    lengths = _stat_lengths(array, kwargs.get("stat_length"))
    is_wide = any(max(pairs[axis]) + 1 > array.shape[axis] * _WIDEST_SHARE for axis in padded)
    if is_wide or not padded or not lengths:
        return None
    end_values = value_pairs("end_values", kwargs.get("end_values", 0), array.ndim)
    box = pad_box("pad", array.shape, pairs)
    result = gather("pad", array, Padding(box, Border.zeros(array.dtype, array.ndim)))
    inside = [slice(-span.start, span.size - span.start) for span in box]
    for axis in padded:
        leading = (slice(None),) * axis
        view = result[(*leading, slice(None), *inside[axis + 1 :])]
        cells = view[(*leading, inside[axis])]
        if mode in _STATISTICS:
            before, after = _statistics(cells, axis, lengths[axis], _STATISTICS[mode])
        elif mode == "linear_ramp":
            before, after = _ramps(cells, axis, pairs[axis], end_values[axis])
        else:
            before, after = _odd_mirrors(cells, axis, pairs[axis], mode)
        view[(*leading, slice(inside[axis].start))] = before
        view[(*leading, slice(inside[axis].stop, None))] = after
    return result


def _stat_lengths(array: NDArray[Any], given: Any) -> Pairs | None:
    """How many cells each side's statistic covers, if they are plain positive integers."""
    if given is None:
        return tuple((size, size) for size in array.shape)
    lengths = np.asarray(given)
    if lengths.dtype.kind != "i" or not (lengths > 0).all():
        return None
    lengths = np.minimum(np.broadcast_to(lengths, (array.ndim, 2)), np.c_[[*array.shape]])
    return tuple(map(tuple, lengths.tolist()))


def _ends(cells: NDArray[Any], axis: int, counts: tuple[int, int]) -> list[NDArray[Any]]:
    """The first and the last cells on an axis."""
    ends = slice(counts[0]), slice(cells.shape[axis] - counts[1], None)
    return [cells[(slice(None),) * axis + (end,)] for end in ends]


def _statistics(
    cells: NDArray[Any], axis: int, lengths: tuple[int, int], statistic: Any
) -> list[NDArray[Any]]:
    is_shared = min(lengths) == cells.shape[axis]
    ends = [cells] if is_shared else _ends(cells, axis, lengths)
    values = [statistic(end, axis=axis, keepdims=True) for end in ends]
    if cells.dtype.kind in "iu":
        values = [value.round() for value in values]
    return [values[0], values[-1]]


def _ramps(
    cells: NDArray[Any], axis: int, pair: tuple[int, int], end_values: Any
) -> list[NDArray[Any]]:
    before, after = (
        np.linspace(value, edge.squeeze(axis), width, endpoint=False, dtype=cells.dtype, axis=axis)
        for value, edge, width in zip(end_values, _ends(cells, axis, (1, 1)), pair, strict=True)
    )
    return [before, np.flip(after, axis)]


def _odd_mirrors(
    cells: NDArray[Any], axis: int, pair: tuple[int, int], mode: str
) -> list[NDArray[Any]]:
    skip = int(mode == "reflect")
    inner = cells[(slice(None),) * axis + (slice(skip, cells.shape[axis] - skip),)]
    sides = zip(_ends(cells, axis, (1, 1)), _ends(inner, axis, pair), strict=True)
    return [2 * edge - np.flip(mirrored, axis) for edge, mirrored in sides]
