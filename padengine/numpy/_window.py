"""Windows and crops of arrays, and ghost cells that are refreshed in place."""

from __future__ import annotations  # or `help` would spell out each alias

from collections.abc import Sequence
from typing import Any, Never, overload

from numpy import ndarray
from numpy.typing import ArrayLike, DTypeLike, NDArray

from padengine._arguments.conversions import given_keywords
from padengine._arguments.plan import plan
from padengine._arguments.sides import ModeLike, border_of
from padengine._arguments.spellings import refuse_keywords
from padengine._arguments.values import plain_array, plain_values, readable
from padengine._arguments.widths import negated
from padengine._call.border import Border, Padding
from padengine._call.box import pad_box
from padengine._call.call import Call
from padengine._errors import ArgumentError, check_type
from padengine._ops.gather import array_call, deliver, gather_array
from padengine._ops.in_place import read_halo
from padengine._ops.windows import stacked_windows, window_of
from padengine._runtime.backends import short_way
from padengine.numpy._conventions import Scalar, width_pairs

_NO_BORDER = (border_of, "unpad", "constant", None)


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
    out: Any = ...,
    dtype: DTypeLike | None = ...,
    mean: ArrayLike | None = ...,
    std: ArrayLike | None = ...,
    table: ArrayLike | None = ...,
) -> Any: ...
def window(
    array: ArrayLike,
    start: Sequence[int],
    shape: Sequence[int],
    mode: ModeLike = "constant",
    constant_value: Any = None,
    *,
    out: Any = None,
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
    reading = border_of, "window", mode, constant_value, dtype, mean, std, table
    if (result := short_way().window(array, start, shape, reading, out)) is not NotImplemented:
        return result
    source, keywords = readable("window", "array", array), given_keywords("window", *reading[4:])
    return window_of("window", source, start, shape, out, mode, constant_value, keywords)


@overload
def windows(
    array: NDArray[Scalar],
    starts: ArrayLike,
    shape: Sequence[int] | int,
    mode: ModeLike = ...,
    constant_value: Any = ...,
    *,
    out: NDArray[Any] | None = ...,
    axes: Sequence[int] | int | None = ...,
    flips: ArrayLike | None = ...,
) -> NDArray[Scalar]: ...
@overload
def windows(
    array: ArrayLike,
    starts: ArrayLike,
    shape: Sequence[int] | int,
    mode: ModeLike = ...,
    constant_value: Any = ...,
    *,
    out: Any = ...,
    axes: Sequence[int] | int | None = ...,
    flips: ArrayLike | None = ...,
    dtype: DTypeLike | None = ...,
    mean: ArrayLike | None = ...,
    std: ArrayLike | None = ...,
    table: ArrayLike | None = ...,
) -> Any: ...
def windows(
    array: ArrayLike,
    starts: ArrayLike,
    shape: Sequence[int] | int,
    mode: ModeLike = "constant",
    constant_value: Any = None,
    *,
    out: Any = None,
    axes: Sequence[int] | int | None = None,
    flips: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    table: ArrayLike | None = None,
    **unknown: Never,
) -> Any:
    """A `window` of `shape` at each row of `starts`, stacked: `(len(starts), *shape)`.

    `array` may be a memmap, or lazy: a Zarr, h5py or Dask array. Only the boxes are read.
    `starts` and `shape` apply to `axes`, and the other axes are taken whole; `mode` still covers
    every axis. `flips` holds booleans in the shape of `starts`: each window is reversed along its
    marked axes. The other arguments are those of `window`.

    >>> windows(np.array([1, 2, 3]), [[-1], [2]], [2], "wrap")
    array([[3, 1],
           [3, 1]])
    >>> windows(np.uint8([10, 20, 30]), [[1], [1]], [3], flips=[[False], [True]], std=10)
    array([[2., 3., 0.],
           [0., 3., 2.]], dtype=float32)
    """
    if unknown:
        refuse_keywords("windows", unknown)
    source = readable("windows", "array", array)
    border = border_of(source, "windows", mode, constant_value, dtype, mean, std, table)
    return stacked_windows(source, starts, shape, border, axes, flips, out)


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
    if (result := short_way().unpad(array, pad_width, _NO_BORDER, out)) is not NotImplemented:
        return result  # type: ignore[no-any-return]
    source = plain_array("unpad", "array", array)
    call = plan(_read_unpad, source, pad_width)
    return deliver("unpad", call, source, out)  # type: ignore[no-any-return]


def _read_unpad(x: NDArray[Any], pad_width: Any) -> Call:
    box = pad_box("unpad", x.shape, negated("unpad", width_pairs(pad_width, x.ndim)))
    return array_call(Padding(box, Border.zeros(x.dtype, x.ndim)), x)


def fill_halo(
    array: NDArray[Any],
    widths: Any,
    mode: ModeLike = "constant",
    constant_value: Any = None,
    **unknown: Never,
) -> None:
    """In place, rewrite the outer `widths` cells as a pad of the cells inside them would.

    Only the border is written. `widths`, `mode` and `constant_value` are as in `padengine.pad`.

    >>> grid = np.array([0, 1, 2, 3, 0])
    >>> fill_halo(grid, 1, "wrap")
    >>> grid
    array([3, 1, 2, 3, 1])
    """
    if unknown:
        refuse_keywords("fill_halo", unknown)
    if short_way().fill_halo(array, widths, (border_of, "fill_halo", mode, constant_value)) is None:
        return
    check_type("fill_halo", "array", array, ndarray, "a NumPy array, as it is changed in place")
    array = plain_values("fill_halo", "array", array)
    if not array.flags.writeable:
        raise ArgumentError("fill_halo: 'array' is read-only")
    if call := plan(read_halo, array, "array", widths, mode, constant_value):
        gather_array(call, array, array)
