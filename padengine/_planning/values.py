"""Turning the caller's values into arrays without losing any."""

import math
import reprlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from padengine._errors import ArgumentError, ArgumentTypeError, PadEngineError
from padengine._planning.float_mode import in_ieee_mode
from padengine._planning.layout import Shape

_MOST_AXES = 64
_NUMBERS = frozenset((bool, int, float, complex))
_PLAIN_DISPATCH = np.ndarray.__array_function__


def as_array(op: str, name: str, values: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`values` as an array, a view where possible. Python numbers become float32."""
    array = plain_values(op, name, values)
    is_python = type(values) is not np.ndarray and _is_python_numbers(values)
    is_text = array.dtype.kind in "SU" and not hasattr(values, "dtype")
    if (array.dtype.hasobject and not is_python) or (is_text and dtype is None):
        got = f"dtype {array.dtype}" if hasattr(values, "dtype") else reprlib.repr(values)
        raise ArgumentTypeError(
            f"Argument '{name}' passed to '{op}' must be a Tensor, numbers, "
            f"or an array of a fixed-size dtype, but got {got}"
        )
    if dtype is not None:
        given = array if hasattr(values, "dtype") else values
        return exact_cast(op, name, given, fixed_dtype(op, dtype))
    if not is_python or array.dtype.kind == "b":
        return array
    narrow = exact_cast(op, name, values, np.dtype("c8" if array.dtype.kind == "c" else "f4"))
    if (np.abs(narrow) >= 2**24).any():
        for given, stored in zip(_leaves(values), narrow.ravel().tolist(), strict=True):
            if isinstance(given, int) and given != stored:
                raise ArgumentError(
                    f"{op}: '{name}' holds {given}, which float32 cannot hold exactly; "
                    "give a dtype, as in tensor(values, dtype='int64')"
                )
    return narrow


def plain_array(op: str, name: str, values: Any) -> NDArray[Any]:
    """`values` as NumPy reads them, provided that they can be padded."""
    array = plain_values(op, name, values)
    check_paddable(op, name, array.shape, array.dtype)
    return array


def check_paddable(op: str, name: str, shape: Shape, dtype: np.dtype[Any]) -> None:
    """Refuse an operand that has no axes, or whose elements are not plain bytes."""
    if dtype.hasobject:
        raise ArgumentTypeError(f"{op}: '{name}' has dtype {dtype}; it must be a fixed-size dtype")
    if not shape:
        raise ArgumentError(f"{op}: '{name}' is a scalar; it needs rank 1 or more")


class _Unpacked:
    """A netCDF4 variable with the dtype of the cells that it gives, which may be scaled."""

    chunks = None

    def __init__(self, variable: Any) -> None:
        self.shape, self.ndim, self._variable = variable.shape, variable.ndim, variable
        self.dtype = np.asarray(variable[(slice(0),) * len(self.shape)]).dtype

    def __getitem__(self, region: Any) -> Any:
        return self._variable[region]


def as_lazy(array: Any) -> Any:
    """`array`, if `numpy.asarray` might read all of it from a disk or compute it. Else `None`."""
    if hasattr(array, "chunking") and hasattr(array, "set_auto_mask"):
        return _Unpacked(array)
    return array if hasattr(array, "chunks") and hasattr(array, "dtype") else None


def loaded(values: Any, depth: int = _MOST_AXES) -> Any:
    """`values`, with each Dask array or netCDF4 variable read. `numpy.asarray` would drop masks."""
    if type(values) in (list, tuple):
        is_plain = not depth or set(map(type, values)) <= _NUMBERS
        return values if is_plain else type(values)(loaded(value, depth - 1) for value in values)
    if hasattr(type(values), "__dask_graph__") and hasattr(values, "_meta"):
        return values.compute()
    return values[...] if hasattr(type(values), "set_auto_mask") else values


def check_lazy(op: str, name: str, array: Any) -> None:
    """`check_paddable`, for an array that has not been read."""
    check_paddable(op, name, array.shape, array.dtype)
    check_sizes_known(op, name, array)


def check_sizes_known(op: str, name: str, array: Any) -> None:
    """Refuse a Dask array that does not know its shape."""
    for axis, size in enumerate(array.shape):
        if math.isnan(size):
            raise ArgumentError(
                f"{op}: the chunk sizes of '{name}' on axis {axis} are unknown; "
                f"call {name}.compute_chunk_sizes() first"
            )


def check_nothing_is_lost(op: str, name: str, values: Any) -> None:
    """Refuse an array, or a list of them, with a unit or masked cells, which NumPy would drop."""
    level = [values]
    for _ in range(_MOST_AXES):
        if not (kinds := set(map(type, level)) - _NUMBERS - {np.ndarray}):
            return
        for value in level if kinds - {list, tuple} else ():
            _check_bare(op, name, value)
        level = [*chain.from_iterable(value for value in level if type(value) in (list, tuple))]


def _check_bare(op: str, name: str, value: Any) -> None:
    unit = getattr(value, "unit", getattr(value, "units", None)) if overrides_numpy(value) else None
    if unit is not None:
        raise ArgumentTypeError(
            f"{op}: '{name}' has the unit {str(unit)!r}, which would be lost; "
            "pass its plain numbers, or use padengine.numpy.pad"
        )
    if isinstance(value, np.ndarray) and _has_masked_cells(value):
        raise ArgumentTypeError(
            f"{op}: '{name}' is a {type(value).__name__} with masked cells, and the mask would be "
            "lost; fill them first, or pad the data and the mask apart"
        )


def overrides_numpy(value: Any) -> bool:
    """Whether NumPy's functions ask `value` for their results."""
    return getattr(type(value), "__array_function__", _PLAIN_DISPATCH) is not _PLAIN_DISPATCH


def _has_masked_cells(array: Any) -> bool:
    mask = getattr(array, "mask", None)
    is_a_mask = isinstance(mask, np.ndarray | np.bool_) and not isinstance(array, np.recarray)
    return is_a_mask and bool(np.count_nonzero(mask))  # type: ignore[arg-type]


def plain_values(op: str, name: str, values: Any) -> NDArray[Any]:
    """`values` as NumPy reads them, provided that they are rectangular and nothing is lost."""
    if type(values) is np.ndarray:
        return values
    check_nothing_is_lost(op, name, values := loaded(values))
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ArgumentError(f"{op}: '{name}' is not rectangular: {error}") from None
    except (RuntimeError, TypeError) as error:  # such as a tensor that needs a gradient
        if isinstance(error, PadEngineError):
            raise
        raise ArgumentTypeError(f"{op}: '{name}' cannot be read as an array: {error}") from None


def fixed_dtype(op: str, dtype: DTypeLike) -> np.dtype[Any]:
    """`dtype`, provided that its items are plain bytes."""
    try:
        resolved = np.dtype(dtype)
    except TypeError as error:
        raise ArgumentTypeError(f"{op}: 'dtype' is {dtype!r}: {error}") from None
    if resolved.hasobject:
        raise ArgumentTypeError(f"{op}: 'dtype' is {resolved}; it must be a fixed-size dtype")
    return resolved


def exact_cast(op: str, name: str, values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`values` in `dtype`. Floats round to a float dtype; any other loss is an error."""
    check_nothing_is_lost(op, name, values)
    if isinstance(values, np.ndarray | np.generic) and values.dtype == dtype:
        return np.asarray(values)
    try:
        with np.errstate(all="ignore"):
            cast, holds = in_ieee_mode(_cast, values, dtype)
    except (ArithmeticError, TypeError, ValueError):
        holds = False
    if not holds:
        raise ArgumentError(f"{op}: '{name}' is {reprlib.repr(values)}, which {dtype} cannot hold")
    return cast


def is_float(dtype: np.dtype[Any]) -> bool:
    """Whether `dtype` is a real or complex float, those of ml_dtypes included."""
    return dtype.kind in "fc" or "float" in dtype.name


def _cast(values: Any, dtype: np.dtype[Any]) -> tuple[NDArray[Any], bool]:
    if dtype.names:
        return _cast_fields(values, dtype)
    if dtype.kind in "SUV" and not is_float(dtype) and "int" not in dtype.name:
        cast, uncut = np.asarray(values, dtype), np.asarray(values, dtype.kind)
        return cast, bool((cast.astype(uncut.dtype) == uncut).all())
    given = np.asarray(values)
    if dtype.kind in "mM":
        if given.dtype.kind in "mM" and given.dtype.kind != dtype.kind:
            return given, False
        if given.dtype.kind in "SU" and (np.strings.lower(given.astype(str)) == "nat").all():
            return np.asarray(values, dtype), True  # It has no unit to compare in.
        given = given if given.dtype.kind in "iub" else np.asarray(values, dtype.kind + "8")
        cast = given.astype(dtype)
        return cast, bool(((cast.astype(given.dtype) == given) | (given != given)).all())
    if given.dtype.kind in "SUmM":
        return given, False
    if given.dtype.kind == "c" and dtype.kind != "c":
        return _cast(given.real, dtype)[0], not given.imag.any() and _cast(given.real, dtype)[1]
    if is_float(dtype):
        if given.dtype.hasobject:  # integers beyond 64 bits
            given = np.asarray(given + 0, np.longdouble)
        cast = without_junk(given.astype(dtype))
        parts = (
            [(cast.real, given.real), (cast.imag, given.imag)] if given.dtype.kind == "c" else []
        )
        return cast, all(_same_class(*pair) for pair in parts or [(cast, given)])
    if isinstance(values, np.ndarray):
        cast = given.astype(dtype)
        return cast, bool(((cast == given) & (cast.astype(given.dtype) == given)).all())
    # As Python objects, since NumPy reads a list of mixed integers through doubles.
    cast = np.asarray(np.asarray(values, object).tolist(), dtype)
    return cast, cast.tolist() == np.asarray(values, object).tolist()


def _cast_fields(values: Any, dtype: np.dtype[Any]) -> tuple[NDArray[Any], bool]:
    names = dtype.names or ()
    given = np.asarray(values, [(name, object, dtype[name].shape) for name in names])
    cast = np.zeros(given.shape, dtype)
    for name in names:
        cast[name], holds = _cast(given[name].tolist(), dtype[name].base)
        if not holds:
            return cast, False
    return cast, True


def without_junk(cast: NDArray[Any]) -> NDArray[Any]:
    """An 80-bit long double has spare bytes, which a cast leaves uninitialised."""
    if cast.dtype.char in "gG" and cast.dtype.isnative and np.finfo(cast.dtype).nmant == 63:
        cast.ravel("K").view(np.longdouble)[:, None].view(np.uint8)[:, 10:] = 0
    return cast


def _same_class(cast: NDArray[Any], given: NDArray[Any]) -> bool:
    """Whether rounding made no infinity or NaN, and lost none."""
    return bool(((np.isinf(cast) == np.isinf(given)) & (np.isnan(cast) == np.isnan(given))).all())


def _is_python_numbers(values: Any) -> bool:
    return all(type(leaf) in _NUMBERS for leaf in _leaves(values))


def _leaves(values: Any) -> Iterator[Any]:
    if isinstance(values, list | tuple | range):
        for value in values:
            yield from _leaves(value)
    else:
        yield values
