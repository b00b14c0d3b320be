"""The stand-in for `numpy.pad`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, overload

from numpy import asarray, ndarray
from numpy.typing import ArrayLike, DTypeLike, NDArray

from padengine._arguments import values
from padengine._arguments.conversions import KEYWORDS, Keywords, given_keywords, read_conversion
from padengine._arguments.plan import plan
from padengine._arguments.sides import GivenModes, ModeLike, as_modes, border_from, fill_mode
from padengine._arguments.spellings import COMPUTED_MODES, keyword_hint, mode_hint
from padengine._arguments.values import check_paddable, plain_array
from padengine._call.border import Border, padded
from padengine._call.box import EmptyAxisError
from padengine._call.call import Call, copy_call
from padengine._call.layout import Array, Shaped, c_order, shapeless
from padengine._call.modes import MODES, on_every_side
from padengine._errors import ArgumentError, ArgumentTypeError, OutOfMemoryError
from padengine._ops.gather import array_call, check_out, convert, deliver, is_device_out
from padengine._runtime.backends import short_way
from padengine._runtime.pool import returned
from padengine._tensors.tensor import Tensor
from padengine.numpy import _conventions, _foreign
from padengine.numpy._conventions import KEYWORD_OF_MODE, Scalar, conversion_under, width_pairs

_ArrayOf = NDArray[Scalar] | Sequence[NDArray[Scalar]]
_Widths = ArrayLike | Mapping[int, int | Sequence[int]]
_Mode = ModeLike | Literal["linear_ramp", "maximum", "minimum", "mean", "median", "empty"]
_KINDS_THAT_ZERO_CLEARS = "biufcmM"


class _TooBigError(OutOfMemoryError, ValueError):
    """NumPy reports a size that overflows as a `ValueError`."""


@overload
def pad(
    array: _ArrayOf[Scalar],
    pad_width: _Widths,
    mode: _Mode = ...,
    *,
    out: NDArray[Any] | None = ...,
    stat_length: ArrayLike | None = ...,
    constant_values: ArrayLike | Mapping[int, Any] = ...,
    end_values: ArrayLike = ...,
    reflect_type: Literal["even", "odd"] = ...,
) -> NDArray[Scalar]: ...
@overload
def pad(
    array: ArrayLike,
    pad_width: _Widths,
    mode: _Mode = ...,
    *,
    out: NDArray[Any] | None = ...,
    stat_length: ArrayLike | None = ...,
    constant_values: ArrayLike | Mapping[int, Any] = ...,
    end_values: ArrayLike = ...,
    reflect_type: Literal["even", "odd"] = ...,
    dtype: DTypeLike | None = ...,
    mean: ArrayLike | None = ...,
    std: ArrayLike | None = ...,
    table: ArrayLike | None = ...,
) -> NDArray[Any]: ...
@overload
def pad(
    array: ArrayLike, pad_width: _Widths, mode: _Mode = ..., *, out: Tensor, **kwargs: Any
) -> Tensor: ...
@overload
def pad(
    array: _ArrayOf[Scalar], pad_width: _Widths, mode: Callable[..., Any], **kwargs: Any
) -> NDArray[Scalar]: ...
@overload
def pad(
    array: ArrayLike, pad_width: _Widths, mode: Callable[..., Any], **kwargs: Any
) -> NDArray[Any]: ...
def pad(
    array: Any, pad_width: Any, mode: Any = "constant", *, out: Any = None, **kwargs: Any
) -> Any:
    """`numpy.pad`, on the active backend.

    ==============================  ===================
    mode                            keyword
    ==============================  ===================
    constant                        constant_values=0
    reflect, symmetric              reflect_type="even"
    edge, wrap, empty               none
    linear_ramp                     end_values=0
    maximum, minimum, mean, median  stat_length=None
    a function                      any
    ==============================  ===================

    Modes constant, reflect, symmetric, edge and wrap can be combined: `mode` may be an entry per
    axis or `{axis: entry}`, each a name or a (before, after) pair. With any mode but a function,
    `dtype`, `mean`, `std` and `table` convert the cells, as in `padengine.pad`.

    `out` is an array or memmap with any strides, or a tensor from `from_native`. One with the wrong
    shape or dtype, a read-only one and one that overlaps `array` are refused.

    An array that overrides `numpy.pad`, such as a quantity, gives its own result. A Dask array
    stays lazy, unless there is an `out`.

    >>> pad(np.array([1, 2, 3]), (2, 1), "reflect")
    array([3, 2, 1, 2, 3, 2])
    """
    entry = short_way().pad
    if (result := entry(array, pad_width, (_border, mode, kwargs), out)) is not NotImplemented:
        return result
    return _long_way(array, pad_width, mode, out, kwargs)


def _long_way(array: Any, pad_width: Any, mode: Any, out: Any, kwargs: Keywords) -> Any:
    if _foreign.is_traced():
        return _foreign.traced_pad(pad, array, pad_width, mode, out, kwargs)
    kwargs, keywords = _split_keywords(mode, kwargs)
    if type(array) is not ndarray:
        is_dask = isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))
        if is_dask and out is None and array.ndim:
            array = _foreign.lazily_converted(array, pad_width, keywords)
            return _lazy_pad(array, pad_width, mode, kwargs)
        if not is_dask and values.overrides_numpy(array):
            if keywords or out is not None:
                kind, name = type(array).__name__, next(iter(keywords or ["out"]))
                raise ArgumentTypeError(f"pad: a {kind} has its own pad, with no {name!r}")
            return _foreign.its_own_pad(pad, array, (pad_width, mode), kwargs)
        is_numpys = not keywords and not values.needs_loading(array)
        array = asarray(array) if is_numpys else plain_array("pad", "array", array)
    if type(pad_width) is ndarray and pad_width.size and pad_width.dtype.kind == "i":
        pad_width = pad_width.tolist()
    if call := plan(_read, array, pad_width, mode, kwargs, keywords):
        return deliver("pad", call, array, out)
    if keywords:  # A mode that computes its borders needs the cells converted first.
        check_paddable("pad", "array", array.shape, array.dtype)
        array = convert(array, conversion_under(array, pad_width, keywords))
    return _hand_to_numpy(array, pad_width, mode, out, kwargs)


# What an ndarray subclass reaches through `super().__array_function__`.
pad._implementation = getattr(values.numpy_pad, "_implementation", values.numpy_pad)  # type: ignore[attr-defined]


def _split_keywords(mode: Any, kwargs: Keywords) -> tuple[Keywords, Keywords | None]:
    """NumPy's keywords, and ours. A function as the mode gets them all."""
    if callable(mode) or kwargs.keys().isdisjoint(KEYWORDS):
        return kwargs, None
    numpys = {name: value for name, value in kwargs.items() if name not in KEYWORDS}
    return numpys, given_keywords("pad", *map(kwargs.get, KEYWORDS))


def _border(x: Shaped, mode: Any, kwargs: Keywords) -> Border | None:
    """The reader for the short way."""
    return plan(_read_border, shapeless(x), mode, *_split_keywords(mode, kwargs))


def _read_border(x: Shaped, mode: Any, kwargs: Keywords, ours: Keywords | None) -> Border | None:
    """The border, if it only moves bytes."""
    if not (modes := _copying_modes(x, mode, kwargs)):
        return None
    conversion, rank = read_conversion("pad", x, ours), len(x.shape)
    dtype = conversion.dtype if conversion else x.dtype
    fills = Border.zeros(dtype, rank).fills
    if (kwargs or dtype.kind not in _KINDS_THAT_ZERO_CLEARS) and fill_mode(modes) == "constant":
        fills = _conventions.constant_fills(kwargs.get("constant_values", 0), dtype, rank)
    return border_from(dtype, modes, fills, conversion)


def _read(array: Array, pad_width: Any, *sides: Any) -> Call | None:
    """The call, if its border only moves bytes."""
    if not (border := plan(_read_border, shapeless(array), *sides)):
        return None
    try:
        pairs = width_pairs(pad_width, array.ndim)
        return array_call(padded("pad", array.shape, pairs, border), array)
    except EmptyAxisError as error:
        problem = f"can't extend empty axis {error.axis}"
        raise ArgumentError(f"{problem} using modes other than 'constant' or 'empty'") from None
    except OutOfMemoryError as error:
        raise _TooBigError(*error.args) from None


def _lazy_pad(array: Any, pad_width: Any, mode: Any, kwargs: Keywords) -> Any:
    from padengine import dask  # Dask is optional, but here it is installed.

    pairs, border = width_pairs(pad_width, array.ndim), _read_border(array, mode, kwargs, None)
    has_plain_chunks = isinstance(array._meta, ndarray) and not values.overrides_numpy(array._meta)
    if not (border and has_plain_chunks):
        return _foreign.by_whole_axes(pad, array, pairs, mode, kwargs)
    fills = {
        axis: [ndarray((), array.dtype, fill.data) for fill in border.fills[axis]]
        for axis, pair in enumerate(border.modes)
        if "constant" in pair
    }
    return dask.pad(array, pairs, mode, fills)


def _copying_modes(x: Shaped, mode: Any, kwargs: Keywords) -> GivenModes | None:
    """The modes, if the call only moves bytes and so suits the kernels."""
    if isinstance(mode, str) and mode in MODES and kwargs.keys() <= {KEYWORD_OF_MODE.get(mode)}:
        is_copy = x.dtype.itemsize and not x.dtype.hasobject and kwargs.get("reflect_type") != "odd"
        return on_every_side(mode, len(x.shape)) if is_copy else None
    if not isinstance(mode, list | tuple | Mapping):
        return None
    # NumPy has no mixed modes, so whatever the kernels cannot do is refused here.
    check_paddable("pad", "array", x.shape, x.dtype)
    modes = as_modes("pad", mode, len(x.shape))
    for keyword, value in kwargs.items():
        is_fill = keyword == "constant_values" and fill_mode(modes) == "constant"
        if not (is_fill or (keyword, str(value)) == ("reflect_type", "even")):
            hint = keyword_hint([keyword], "constant_values")
            raise ArgumentError(f"pad: {keyword}={value!r} does not go with mode {mode!r}{hint}")
    return modes


def _hand_to_numpy(array: Array, pad_width: Any, mode: Any, out: Any, kwargs: Keywords) -> Any:
    """Statistics, ramps, odd reflection, `empty`, callables, objects, 0-d input, bad keywords."""
    if isinstance(mode, str):  # Raise NumPy's own error, with the name to write instead.
        if mode not in MODES and mode not in COMPUTED_MODES and (hint := mode_hint(mode, MODES)):
            raise ArgumentError(f"mode {mode!r} is not supported{hint}")
        if mode == "constant" and (hint := keyword_hint(kwargs, "constant_values")):
            problem = f"unsupported keyword arguments for mode {mode!r}"
            raise ArgumentError(f"{problem}: {set(kwargs)}{hint}")
    if isinstance(pad_width, dict) and array.ndim:  # NumPy takes one only from 2.4 on.
        pad_width = width_pairs(pad_width, array.ndim)
    if (result := _conventions.computed_pad(array, pad_width, mode, kwargs)) is None:
        result = values.numpy_pad(array, pad_width, mode, **kwargs)
    if out is None:
        return returned(result)
    if is_device_out(out):
        return deliver("pad", copy_call(result, c_order(result.ndim)), result, out)
    check_out("pad", out, result, [array])
    out[...] = result
    return out
