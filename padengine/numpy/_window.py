"""Windows and crops of arrays."""

from __future__ import annotations  # or `help` would spell out each alias

from collections.abc import Sequence
from typing import Any, Never, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from padengine._planning.box import pad_box, window_box
from padengine._planning.call import Call, Padding, dense_call
from padengine._planning.conversion import given_keywords
from padengine._planning.paddings import as_window, negated
from padengine._planning.plan import plan
from padengine._planning.regions import narrowed
from padengine._planning.sides import ModeLike, among_zeros, padding_of
from padengine._planning.spellings import refuse_keywords
from padengine._planning.values import as_lazy, check_lazy, plain_array
from padengine._runtime.backends import short_way
from padengine._tensors.tensor import Tensor
from padengine.numpy._conventions import width_pairs
from padengine.numpy._out import Scalar, deliver, gather, result_order


@overload
def window(
    array: NDArray[Scalar],
    start: Sequence[int],
    shape: Sequence[int],
    mode: ModeLike = ...,
    constant_value: Any = ...,
    *,
    out: NDArray[Any] | None = ...,
) -> NDArray[Scalar]: ...
@overload
def window(
    array: ArrayLike,
    start: Sequence[int],
    shape: Sequence[int],
    mode: ModeLike = ...,
    constant_value: Any = ...,
    *,
    out: NDArray[Any] | None = ...,
    dtype: DTypeLike | None = ...,
    mean: ArrayLike | None = ...,
    std: ArrayLike | None = ...,
    table: ArrayLike | None = ...,
) -> NDArray[Any]: ...
@overload
def window(
    array: ArrayLike,
    start: Sequence[int],
    shape: Sequence[int],
    mode: ModeLike = ...,
    constant_value: Any = ...,
    *,
    out: Tensor,
    dtype: DTypeLike | None = ...,
    mean: ArrayLike | None = ...,
    std: ArrayLike | None = ...,
    table: ArrayLike | None = ...,
) -> Tensor: ...
def window(
    array: ArrayLike,
    start: Sequence[int],
    shape: Sequence[int],
    mode: ModeLike = "constant",
    constant_value: Any = None,
    *,
    out: NDArray[Any] | Tensor | None = None,
    dtype: DTypeLike | None = None,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    table: ArrayLike | None = None,
    **unknown: Never,
) -> Any:
    """The box of `shape` at `start` in the endlessly padded `array`. It reads only that box.

    `array` may be a memmap, or lazy: a Zarr, h5py, netCDF4 or Dask array. `mode`, `constant_value`,
    `dtype`, `mean`, `std` and `table` are as in `padengine.pad`, and `out` as in `pad`.

    >>> window(np.array([1, 2, 3]), [-2], [4], "edge")
    array([1, 1, 1, 2])
    """
    if unknown:
        refuse_keywords("window", unknown)
    keywords = None
    if dtype is None and mean is None and std is None and table is None:
        result = short_way().window(array, start, shape, mode, constant_value, out)
        if result is not NotImplemented:
            return result
    else:
        keywords = given_keywords("window", dtype, mean, std, table)
    source = readable("window", array)
    if type(source) is not np.ndarray:
        padding = _window_padding(source, start, shape, mode, constant_value, keywords)
        return gather("window", *narrowed(source, padding), out)
    call = plan(_read_window, source, start, shape, mode, constant_value, keywords)
    return deliver("window", call, source, out)


def _window_padding(x: Any, start: Any, shape: Any, *arguments: Any) -> Padding:
    return padding_of("window", window_box, x, as_window(start, shape, len(x.shape)), *arguments)


def _read_window(x: NDArray[Any], *arguments: Any) -> Call:
    return dense_call(_window_padding(x, *arguments), x, result_order(x))


def readable(op: str, array: Any) -> Any:
    """`array` as a plain NumPy array, unless it is lazy: then it stays unread."""
    if type(array) is not np.ndarray and (lazy := as_lazy(array)) is not None:
        check_lazy(op, "array", lazy)
        return lazy
    return plain_array(op, "array", array)


@overload
def unpad(
    array: NDArray[Scalar], pad_width: Any, *, out: NDArray[Any] | None = ...
) -> NDArray[Scalar]: ...
@overload
def unpad(array: ArrayLike, pad_width: Any, *, out: NDArray[Any] | None = ...) -> NDArray[Any]: ...
def unpad(array: ArrayLike, pad_width: Any, *, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Undo `pad`: a copy of `array` with `pad_width` removed from each side.

    >>> unpad(np.array([0, 1, 2, 0, 0]), (1, 2))
    array([1, 2])
    """
    result = short_way().unpad(array, pad_width, out)
    if result is not NotImplemented:
        return result  # type: ignore[no-any-return]
    source = plain_array("unpad", "array", array)
    call = plan(_read_unpad, source, pad_width)
    return deliver("unpad", call, source, out)  # type: ignore[no-any-return]


def _read_unpad(x: NDArray[Any], pad_width: Any) -> Call:
    box = pad_box("unpad", x.shape, negated("unpad", width_pairs(pad_width, x.ndim)))
    return dense_call(among_zeros(box, x.dtype), x, result_order(x))
