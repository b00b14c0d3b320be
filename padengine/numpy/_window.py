"""Windows and crops of arrays."""

from __future__ import annotations  # or `help` would spell out each alias

from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padengine._ops.lazy import is_lazy
from padengine._planning.box import pad_box, window_box
from padengine._planning.fills import zero
from padengine._planning.paddings import as_window, negated
from padengine._planning.regions import narrowed
from padengine._planning.sides import ModeLike, padding_of
from padengine._planning.values import check_lazy, plain_array
from padengine.numpy._conventions import width_pairs
from padengine.numpy._out import Scalar, gather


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
) -> NDArray[Any]: ...
def window(
    array: ArrayLike,
    start: Sequence[int],
    shape: Sequence[int],
    mode: ModeLike = "constant",
    constant_value: Any = None,
    *,
    out: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """The box of `shape` at `start` in the endlessly padded `array`. It reads only that box.

    `array` may be a memmap, or lazy: a Zarr, h5py or Dask array.

    >>> window(np.array([1, 2, 3]), [-2], [4], "edge")
    array([1, 1, 1, 2])
    """
    op = "window"
    source = readable(op, array)
    pairs = as_window(start, shape, len(source.shape))
    box, modes, fill = padding_of(op, window_box, source, pairs, mode, constant_value)
    if type(source) is not np.ndarray:
        source, box, modes = narrowed(source, box, modes)
    return gather(op, source, box, modes, fill, out)


def readable(op: str, array: Any) -> Any:
    """`array` as a plain NumPy array, unless it is lazy: then it stays unread."""
    if type(array) is not np.ndarray and is_lazy(array):
        check_lazy(op, "array", array)
        return array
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
    source = plain_array("unpad", "array", array)
    pairs = negated("unpad", width_pairs(pad_width, source.ndim))
    box = pad_box("unpad", source.shape, pairs, "constant")
    return gather("unpad", source, box, "constant", zero(source.dtype), out)
