"""The stand-in for `numpy.pad`."""

import marshal
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padengine._errors import ArgumentError, ArgumentTypeError, OutOfMemoryError
from padengine._ops.gather import array_plan
from padengine._planning.box import Pairs, pad_box
from padengine._planning.layout import dense_bytes
from padengine._planning.modes import MODES
from padengine._planning.plan import PLAN_CACHE_SIZE
from padengine._planning.values import Fill, zero
from padengine._runtime.backends import active_device
from padengine._runtime.devices import SMALLEST_POOLED_ARRAY, recorders
from padengine.numpy._out import check_out, result_order, run

_numpy_pad = np.pad  # Still NumPy's own if a program points `numpy.pad` at ours.
_KEYWORDS = {"constant": "constant_values", "reflect": "reflect_type", "symmetric": "reflect_type"}
_asarray, _empty = np.asarray, np.empty
# The plans of recent calls, each as (widths, mode, shape, strides, plan, is small and row-major).
# A loop that passes the same immutable widths again need not even build a key.
_known_calls: dict[tuple[Any, ...], tuple[Any, ...]] = {}
_NO_WIDTHS = object()
_last_call: tuple[Any, ...] = (_NO_WIDTHS, None, None, None, None, False)


class _TooBigError(OutOfMemoryError, ValueError):
    """NumPy reports a size that overflows as a `ValueError`."""


def pad(
    array: ArrayLike,
    pad_width: Any,
    mode: str | Callable[..., Any] = "constant",
    *,
    out: NDArray[Any] | None = None,
    **kwargs: Any,
) -> NDArray[Any]:
    """`numpy.pad`, on the active backend. `out` takes a preallocated array or memmap.

    >>> pad(np.array([1, 2, 3]), (2, 1), "reflect")
    array([3, 2, 1, 2, 3, 2])
    """
    global _last_call
    array = _asarray(array)
    widths, known_mode, shape, strides, plan, is_small = _last_call
    if not (
        pad_width is widths
        and mode is known_mode
        and not kwargs
        and array.shape == shape
        and array.strides == strides
        and array.dtype is plan.dtype
    ):
        try:
            # Unlike a tuple, this takes lists and dicts and tells 1 from 1.0 and 0.0 from -0.0.
            call = marshal.dumps((pad_width, mode, kwargs), 2)  # type: ignore[arg-type]
        except ValueError:
            return _pad_unknown(None, array, pad_width, mode, out, kwargs)
        key = (array.shape, array.strides, array.dtype, call)
        known = _known_calls.get(key)
        if known is None:
            return _pad_unknown(key, array, pad_width, mode, out, kwargs)
        _last_call = known
        plan, is_small = known[4:]
    device = active_device()
    kernel = device.kernels.get("Pad")
    if out is not None or not (kernel and device.is_host and plan.nbytes) or recorders.get():
        return run("pad", array, plan, out)
    # What `run` would do, less the calls that would be half the time of a small pad.
    if is_small:
        out = _empty(plan.shape, array.dtype)
    else:
        out = device.new_array(plan.shape, array.dtype, plan.strides, plan.nbytes)
    kernel(device.backend, plan, array, out)
    return out


def _pad_unknown(
    key: tuple[Any, ...] | None,
    array: NDArray[Any],
    pad_width: Any,
    mode: Any,
    out: NDArray[Any] | None,
    kwargs: dict[str, Any],
) -> NDArray[Any]:
    if not _is_a_copy(array, mode, kwargs):
        return _hand_to_numpy(array, pad_width, mode, out, kwargs)
    pairs = width_pairs(pad_width, array.ndim)
    for axis, pair in enumerate(pairs):
        if mode != "constant" and array.shape[axis] == 0 and any(pair):
            raise ArgumentError(
                f"can't extend empty axis {axis} using modes other than 'constant' or 'empty'"
            )
    sides = _side_values(array, kwargs.get("constant_values", 0)) if mode == "constant" else []
    fills = {
        dense_bytes(value, (0,)).tobytes()
        for pair, values in zip(pairs, sides, strict=False)
        for width, value in zip(pair, values, strict=True)
        if width
    }
    fill = Fill(min(fills)) if fills else zero(array.dtype)
    try:
        plan = array_plan(
            array, pad_box("pad", array.shape, pairs, mode), mode, fill, result_order(array)
        )
    except OutOfMemoryError as error:
        raise _TooBigError(*error.args) from None
    result = run("pad", array, plan, out)
    if len(fills) > 1:
        _paint_sides(result, pairs, sides)
    elif key and _is_plain((pad_width, mode, kwargs)):
        if len(_known_calls) >= PLAN_CACHE_SIZE:
            _known_calls.clear()
        widths = pad_width if not kwargs and _is_frozen(pad_width) else _NO_WIDTHS
        is_small = plan.nbytes < SMALLEST_POOLED_ARRAY and not array.flags.fnc
        _known_calls[key] = (widths, mode, array.shape, array.strides, plan, is_small)
    return result


def _is_a_copy(array: NDArray[Any], mode: Any, kwargs: dict[str, Any]) -> bool:
    """Whether the call only moves bytes, and so suits the kernels."""
    return (
        isinstance(mode, str)
        and mode in MODES
        and array.ndim > 0
        and array.itemsize > 0
        and not array.dtype.hasobject
        and kwargs.keys() <= {_KEYWORDS.get(mode)}
        and kwargs.get("reflect_type") != "odd"
    )


def _hand_to_numpy(
    array: NDArray[Any], pad_width: Any, mode: Any, out: NDArray[Any] | None, kwargs: dict[str, Any]
) -> NDArray[Any]:
    """Statistics, ramps, odd reflection, `empty`, callables, objects, 0-d input, bad keywords."""
    result: NDArray[Any] = _numpy_pad(array, pad_width, mode, **kwargs)
    if out is None:
        return result
    check_out("pad", out, array, result.shape)
    out[...] = result
    return out


def width_pairs(pad_width: Any, rank: int) -> Pairs:
    """A (before, after) pair per axis, from any form of NumPy's `pad_width`."""
    if isinstance(pad_width, dict):
        by_axis: list[Any] = [(0, 0)] * rank
        for axis, width in pad_width.items():
            by_axis[axis] = np.broadcast_to(width, 2)
        pad_width = by_axis
    widths = np.asarray(pad_width)
    if widths.dtype.kind != "i":
        raise ArgumentTypeError("`pad_width` must be of integral type.")
    if widths.shape in ((), (2,)):  # Broadcasting would take longer than a small pad does.
        pairs: Pairs = ((widths.item(0), widths.item(-1)),) * rank
    else:
        pairs = tuple(map(tuple, _per_side("pad_width", widths, rank).tolist()))
    for axis, pair in enumerate(pairs):
        if min(pair) < 0:
            raise ArgumentError(f"index can't contain negative values: {pair} on axis {axis}")
    return pairs


def _per_side(name: str, values: NDArray[Any], rank: int) -> NDArray[Any]:
    try:
        return values if values.shape == (rank, 2) else np.broadcast_to(values, (rank, 2))
    except ValueError as error:
        raise ArgumentError(
            f"'{name}' has shape {values.shape}; it must broadcast to ({rank}, 2): {error}"
        ) from None


def _side_values(array: NDArray[Any], constant_values: Any) -> list[list[NDArray[Any]]]:
    """Each side's constant as a one-element array, cast as NumPy's own assignment casts it."""

    def cast(value: Any) -> NDArray[Any]:
        cell = np.zeros(1, array.dtype)
        cell[:] = value
        return cell

    values = np.array(constant_values)
    if values.size == 1 and values.ndim < 3:
        return [[cast(values.flat[0])] * 2] * array.ndim
    # NumPy casts a single pair from array scalars, which may wrap, and the rest from Python's.
    sides = _per_side("constant_values", values, array.ndim)
    is_one_pair = values.size == 2 and values.shape != (2, 1)
    return [[cast(value) for value in pair] for pair in (sides if is_one_pair else sides.tolist())]


def _paint_sides(result: NDArray[Any], pairs: Pairs, sides: list[list[NDArray[Any]]]) -> None:
    """Give each side its own constant. Later axes win the corners, as in NumPy."""
    for axis, ((before, after), (first, last)) in enumerate(zip(pairs, sides, strict=True)):
        slabs = np.moveaxis(result, axis, 0)
        slabs[:before] = first
        slabs[len(slabs) - after :] = last


def _is_frozen(widths: Any) -> bool:
    return type(widths) is int or (type(widths) is tuple and all(map(_is_frozen, widths)))


def _is_plain(value: Any) -> bool:
    """Whether `marshal` encodes all of `value`: of an array it keeps the bytes, not the dtype."""
    if type(value) is dict:
        value = tuple(value.items())
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return type(value) in (bool, int, float, complex, str)
