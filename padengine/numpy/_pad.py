"""The stand-in for `numpy.pad`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import asarray
from numpy.typing import ArrayLike, NDArray

from padengine._errors import ArgumentError, OutOfMemoryError
from padengine._ops.gather import gather_array
from padengine._planning.box import EmptyAxisError, Pairs, pad_box
from padengine._planning.cache import cached
from padengine._planning.call import Call
from padengine._planning.fills import Fills, zero
from padengine._planning.layout import Shape
from padengine._planning.modes import MODES
from padengine._planning.plan import make_call
from padengine.numpy._conventions import constant_fills, width_pairs
from padengine.numpy._out import aimed_at, check_out, result_order

_numpy_pad = np.pad  # Still NumPy's own if a program points `numpy.pad` at ours.
_KEYWORDS = {"constant": "constant_values", "reflect": "reflect_type", "symmetric": "reflect_type"}
_KINDS_THAT_ZERO_CLEARS = "biufcmM"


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
    array = asarray(array)
    shape, dtype = array.shape, array.dtype
    is_a_copy = isinstance(mode, str) and mode in MODES and (not kwargs or _only_copy(mode, kwargs))
    if not (is_a_copy and shape and dtype.itemsize) or dtype.hasobject:
        return _hand_to_numpy(array, pad_width, mode, out, kwargs)
    pairs = width_pairs(pad_width, len(shape))
    fill = None
    if kwargs and mode == "constant":
        fill = constant_fills(kwargs["constant_values"], dtype, pairs)
    call = cached(_call, shape, array.strides, array.flags.fnc, dtype, id(dtype), pairs, mode, fill)
    return gather_array(call if out is None else aimed_at("pad", call, array, out), array, out)


def _call(
    shape: Shape,
    strides: Shape,
    is_fortran: bool,
    dtype: np.dtype[Any],
    _dtype_id: int,
    pairs: Pairs,
    mode: str,
    fill: Fills | None,
) -> Call:
    if fill is None:
        is_clear = mode != "constant" or dtype.kind in _KINDS_THAT_ZERO_CLEARS
        fill = zero(dtype) if is_clear else constant_fills(0, dtype, pairs)
    try:
        box = pad_box("pad", shape, pairs, mode)
        return make_call(box, mode, fill, dtype, strides, result_order(len(shape), is_fortran))
    except EmptyAxisError as error:
        raise ArgumentError(
            f"can't extend empty axis {error.axis} using modes other than 'constant' or 'empty'"
        ) from None
    except OutOfMemoryError as error:
        raise _TooBigError(*error.args) from None


def _only_copy(mode: str, kwargs: dict[str, Any]) -> bool:
    """Whether the keywords leave a call that only moves bytes, and so suits the kernels."""
    return (
        len(kwargs) == 1 and _KEYWORDS.get(mode) in kwargs and kwargs.get("reflect_type") != "odd"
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
