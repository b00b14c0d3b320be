"""Turning the caller's values into arrays without losing any."""

import reprlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from padengine._call.casts import held_in
from padengine._call.layout import Shape
from padengine._errors import ArgumentError, ArgumentTypeError, PadEngineError

MOST_AXES = 64
_NUMBERS = frozenset((bool, int, float, complex))
_READ_RIGHTLY = _NUMBERS | {np.ndarray}
_HOST_MEMORY = (1, 3, 11)  # DLPack's codes for plain memory, and for that pinned by CUDA or ROCm
# The function that makes a tensor of a device's array. The tensors add it, as they import this.
device_readers: list[Callable[[str, str, Any], Any]] = []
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


def needs_loading(values: Any) -> bool:
    """Whether `numpy.asarray` would get `values` wrong.

    It drops the mask of a Dask array or a netCDF4 variable, and takes an array on a device, or one
    that has only DLPack, for an object.
    """
    kind = type(values)
    is_dask = hasattr(kind, "__dask_graph__") and hasattr(values, "_meta")
    is_only_dlpack = hasattr(kind, "__dlpack__") and not hasattr(kind, "__array__")
    return is_dask or is_only_dlpack or hasattr(kind, "set_auto_mask") or is_on_a_device(values)


def loaded(values: Any, op: str, name: str, depth: int = MOST_AXES) -> Any:
    """`values`, with each array read that `needs_loading`."""
    if (kind := type(values)) in (list, tuple):
        is_plain = not depth or set(map(type, values)) <= _READ_RIGHTLY
        return values if is_plain else kind(loaded(v, op, name, depth - 1) for v in values)
    if not needs_loading(values):
        return values
    if is_on_a_device(values):
        return device_readers[0](op, name, values).numpy()
    if hasattr(kind, "__dask_graph__"):
        return values.compute()
    return np.from_dlpack(values) if hasattr(kind, "__dlpack__") else values[...]


def is_on_a_device(values: Any) -> bool:
    """Whether `values` is another library's array in a device's memory."""
    if type(values).__module__.startswith("padengine"):
        return False
    if hasattr(values, "__dlpack_device__") and not isinstance(values, np.ndarray):
        with suppress(BufferError, RuntimeError, ValueError):
            return values.__dlpack_device__()[0] not in _HOST_MEMORY
    return hasattr(values, "__cuda_array_interface__") or hasattr(values, "base_data")


def check_nothing_is_lost(op: str, name: str, values: Any) -> None:
    """Refuse an array, or a list of them, with a unit or masked cells, which NumPy would drop."""
    level = [values]
    for _ in range(MOST_AXES):
        if not (kinds := set(map(type, level)) - _READ_RIGHTLY):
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
    check_nothing_is_lost(op, name, values := loaded(values, op, name))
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
    if (cast := held_in(values, dtype)) is None:
        raise ArgumentError(f"{op}: '{name}' is {reprlib.repr(values)}, which {dtype} cannot hold")
    return cast


def with_rank(op: str, name: str, values: NDArray[Any], rank: int) -> NDArray[Any]:
    """`values` with `rank` axes, as broadcasting would add them."""
    if values.ndim > rank:
        raise ArgumentError(
            f"{op}: '{name}' has shape {values.shape}; its rank must be {rank} or less"
        )
    return values.reshape((1,) * (rank - values.ndim) + values.shape)


def _is_python_numbers(values: Any) -> bool:
    return all(type(leaf) in _NUMBERS for leaf in _leaves(values))


def _leaves(values: Any) -> Iterator[Any]:
    if isinstance(values, list | tuple | range):
        for value in values:
            yield from _leaves(value)
    else:
        yield values
