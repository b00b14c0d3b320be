"""Turning the caller's values into arrays without losing any. Lazy ones are read box by box."""

import math
import reprlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, product
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from padengine._call.border import Padding, SpanParts, parts_of
from padengine._call.casts import held_in
from padengine._call.layout import Array, Shape, raw_items
from padengine._errors import ArgumentError, ArgumentTypeError, PadEngineError

MOST_AXES = 64
_NUMBERS = frozenset((bool, int, float, complex))
_READ_RIGHTLY = _NUMBERS | {np.ndarray}
_HOST_MEMORY = (1, 3, 11)  # DLPack's codes for plain memory, and for that pinned by CUDA or ROCm
# `_tensors.tensor` adds `on_device_array` to this. Importing it here would be circular.
device_readers: list[Callable[[str, str, Any], Any]] = []
_PLAIN_DISPATCH = np.ndarray.__array_function__
numpy_pad: Any = np.pad  # Still NumPy's own if a program points `numpy.pad` at ours.


def as_array(op: str, name: str, values: Any, dtype: DTypeLike | None = None) -> Array:
    """`values` as an array, a view where possible. Python numbers become float32."""
    array = plain_values(op, name, values)
    is_python = type(values) is not np.ndarray and set(map(type, _leaves(values))) <= _NUMBERS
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


def plain_array(op: str, name: str, values: Any) -> Array:
    """`values` as NumPy reads them, provided that they can be padded."""
    if type(values).__module__.startswith("padengine") and getattr(values, "quantization", None):
        raise ArgumentTypeError(
            f"{op}: '{name}' is quantised, and its scale and zero point would be lost; "
            "use padengine.pad, or pass its numpy() with the zero point as the fill"
        )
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
        if hasattr(kind, "__array__"):
            # JAX copies its array to the host. torch and CuPy refuse to.
            with suppress(RuntimeError, TypeError):
                return np.asarray(values)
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
    # A field of a record array may be called `mask` too.
    may_mask = isinstance(value, np.ndarray) and not isinstance(value, np.recarray)
    mask = getattr(value, "mask", None) if may_mask else None
    if isinstance(mask, np.ndarray | np.bool_) and np.count_nonzero(mask):
        raise ArgumentTypeError(
            f"{op}: '{name}' is a {type(value).__name__} with masked cells, and the mask would be "
            "lost; fill them first, or pad the data and the mask apart"
        )


def overrides_numpy(value: Any) -> bool:
    """Whether NumPy's functions ask `value` for their results."""
    return getattr(type(value), "__array_function__", _PLAIN_DISPATCH) is not _PLAIN_DISPATCH


def plain_values(op: str, name: str, values: Any) -> Array:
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
    except (SyntaxError, TypeError) as error:
        raise ArgumentTypeError(f"{op}: 'dtype' is {dtype!r}: {error}") from None
    if resolved.hasobject:
        raise ArgumentTypeError(f"{op}: 'dtype' is {resolved}; it must be a fixed-size dtype")
    return resolved


def exact_cast(op: str, name: str, values: Any, dtype: np.dtype[Any]) -> Array:
    """`values` in `dtype`. Floats round to a float dtype; any other loss is an error."""
    check_nothing_is_lost(op, name, values)
    if (cast := held_in(values, dtype)) is None:
        raise ArgumentError(f"{op}: '{name}' is {reprlib.repr(values)}, which {dtype} cannot hold")
    return cast


def with_rank(op: str, name: str, values: Array, rank: int) -> Array:
    """`values` with `rank` axes, as broadcasting would add them."""
    if values.ndim > rank:
        raise ArgumentError(f"{op}: '{name}' has shape {values.shape}; its rank is over {rank}")
    return values.reshape((1,) * (rank - values.ndim) + values.shape)


def _leaves(values: Any) -> Iterator[Any]:
    if isinstance(values, list | tuple | range):
        for value in values:
            yield from _leaves(value)
    else:
        yield values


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


def check_sizes_known(op: str, name: str, array: Any) -> None:
    """Refuse a Dask array that does not know its shape."""
    for axis, size in enumerate(array.shape):
        if math.isnan(size):
            raise ArgumentError(
                f"{op}: the chunk sizes of '{name}' on axis {axis} are unknown; "
                f"call {name}.compute_chunk_sizes() first"
            )


def readable(op: str, name: str, array: Any) -> Any:
    """`array` as a plain NumPy array, unless it is lazy: then it stays unread."""
    if type(array) is not np.ndarray and (lazy := as_lazy(array)) is not None:
        check_paddable(op, name, lazy.shape, lazy.dtype)
        check_sizes_known(op, name, lazy)
        return lazy
    return plain_array(op, name, array)


def narrowed(array: Any, padding: Padding) -> tuple[Array, Padding]:
    """Just the cells of `array` that `padding` reads, and the padding that gives its result from
    those. `array` is anything that slices, and the cells may be a view of it.
    """
    axes = list(map(parts_of, padding.box, padding.border.modes))
    chunks = (array[region] for region in product(*[axis.parts for axis in axes]))
    return joined(chunks, axes, array.dtype), Padding(tuple(a.span for a in axes), padding.border)


def joined(chunks: Iterable[Any], axes: Sequence[SpanParts], dtype: np.dtype[Any]) -> Array:
    """One array from a row-major grid of `chunks`, which are as long as the parts of `axes`."""
    op = "reading a box"
    read = (plain_values(op, "array", chunk) for chunk in chunks)
    # A Dask array may declare another dtype than its chunks have.
    arrays = (own if own.dtype == dtype else exact_cast(op, "chunk", own, dtype) for own in read)
    if all(len(axis.parts) == 1 for axis in axes):
        return next(arrays)
    edges = [[0, *accumulate(part.stop - part.start for part in axis.parts)] for axis in axes]
    result = np.empty([own[-1] for own in edges], dtype)
    places = product(*(map(slice, own, own[1:]) for own in edges))
    for array, place in zip(arrays, places, strict=True):
        raw_items(result)[place] = raw_items(array)
    return result


def chunk_of(array: Any) -> Shape:
    """The shape of the least part of a lazy array that is quick to read or write."""
    chunks = getattr(array, "shards", None) or getattr(array, "chunks", None)
    if not isinstance(chunks, tuple):
        return (1,) * len(array.shape)
    return tuple(int(np.max(lengths, initial=1)) for lengths in chunks)  # Dask lists them all.
