"""Windows and crops of arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.padding import box_of_unpad, box_of_window
from padengine._planning.values import as_fill, zero
from padengine.numpy._out import gather
from padengine.numpy._pad import width_pairs


def window(
    array: ArrayLike,
    start: Sequence[int],
    shape: Sequence[int],
    mode: str = "constant",
    constant_value: Any = None,
    *,
    out: NDArray[Any] | None = None,
) -> NDArray[Any]:
    """The box of `shape` at `start` in the endlessly padded `array`. It reads only that box.

    >>> window(np.array([1, 2, 3]), [-2], [4], "edge")
    array([1, 1, 1, 2])
    """
    source = plain_array("window", "array", array)
    box = box_of_window(source.shape, start, shape, mode)
    fill = as_fill("window", constant_value, source.dtype, box, mode)
    return gather("window", source, box, mode, fill, out)


def unpad(array: ArrayLike, pad_width: Any, *, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Undo `pad`: a copy of `array` with `pad_width` removed from each side.

    >>> unpad(np.array([0, 1, 2, 0, 0]), (1, 2))
    array([1, 2])
    """
    source = plain_array("unpad", "array", array)
    box = box_of_unpad(source.shape, width_pairs(pad_width, source.ndim))
    return gather("unpad", source, box, "constant", zero(source.dtype), out)


def plain_array(op: str, name: str, values: Any) -> NDArray[Any]:
    """`values` as NumPy reads them, provided that they have axes and a fixed-size dtype."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ArgumentError(f"{op}: '{name}' is not rectangular: {error}") from None
    if array.dtype.hasobject:
        raise ArgumentTypeError(
            f"{op}: '{name}' has dtype {array.dtype}; it must be an array of a fixed-size dtype"
        )
    if array.ndim == 0:
        raise ArgumentError(f"{op}: '{name}' is a scalar; it needs rank 1 or more")
    return array
