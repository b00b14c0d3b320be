"""Borders that take arithmetic: statistics, ramps and odd reflection.

The engine copies the interior. NumPy then makes each axis's borders from the same cells, in the
same layout, as `numpy.pad` would, so the bytes are its own.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._ops.gather import gather_array
from padengine._planning.box import Pairs, pad_box
from padengine._planning.fills import zero
from padengine._planning.plan import call_for
from padengine._runtime.backends import active_device
from padengine.numpy._conventions import width_pairs
from padengine.numpy._out import result_order

numpy_pad: Any = np.pad  # Still NumPy's own if a program points `numpy.pad` at ours.
# Below this many bytes, or with a border over this share of its axis, the copy is not what costs.
SMALLEST = 4 * 2**20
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
    box, fill = pad_box("pad", array.shape, pairs, "constant"), zero(array.dtype)
    call = call_for(box, "constant", fill, array.dtype, array.strides, result_order(array))
    result = gather_array(call, array)
    inside = [slice(-span.start, span.size - span.start) for span in box]
    for axis in padded:
        leading = (slice(None),) * axis
        view = result[(*leading, slice(None), *inside[axis + 1 :])]
        cells = view[(*leading, inside[axis])]
        if mode in _STATISTICS:
            before, after = _statistics(cells, axis, lengths[axis], _STATISTICS[mode])
        else:
            before, after = _from_the_ends(cells, axis, pairs[axis], mode, kwargs)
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


def _from_the_ends(
    cells: NDArray[Any], axis: int, pair: tuple[int, int], mode: str, kwargs: dict[str, Any]
) -> list[NDArray[Any]]:
    """The borders that NumPy gives to just the cells that they depend on."""
    depth = 1 if mode == "linear_ramp" else max(pair) + 1
    strip = np.concatenate(_ends(cells, axis, (depth, depth)), axis, dtype=cells.dtype)
    widths = [pair if other == axis else (0, 0) for other in range(cells.ndim)]
    return _ends(numpy_pad(strip, widths, mode, **kwargs), axis, pair)
