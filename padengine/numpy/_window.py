"""Windows and crops of arrays."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from padengine._planning.box import pad_box, window_box
from padengine._planning.fills import as_fill, zero
from padengine._planning.modes import check_mode
from padengine._planning.paddings import as_window, negated
from padengine._planning.values import plain_array
from padengine.numpy._conventions import width_pairs
from padengine.numpy._out import gather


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
    check_mode("window", mode)
    box = window_box("window", source.shape, as_window(start, shape, source.ndim), mode)
    fill = as_fill("window", constant_value, source.dtype, box, mode)
    return gather("window", source, box, mode, fill, out)


def unpad(array: ArrayLike, pad_width: Any, *, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Undo `pad`: a copy of `array` with `pad_width` removed from each side.

    >>> unpad(np.array([0, 1, 2, 0, 0]), (1, 2))
    array([1, 2])
    """
    source = plain_array("unpad", "array", array)
    pairs = negated("unpad", width_pairs(pad_width, source.ndim))
    box = pad_box("unpad", source.shape, pairs, "constant")
    return gather("unpad", source, box, "constant", zero(source.dtype), out)
