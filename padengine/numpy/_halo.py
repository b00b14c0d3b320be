"""Ghost cells, refreshed in place."""

from __future__ import annotations  # or `help` would spell out each alias

from typing import Any, Never

from numpy import ndarray
from numpy.typing import NDArray

from padengine._arguments.plan import plan
from padengine._arguments.sides import ModeLike, border_of
from padengine._arguments.spellings import refuse_keywords
from padengine._arguments.values import plain_array
from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._ops.halo import read_halo
from padengine._runtime.backends import short_way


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
    if type(array) is not ndarray:
        array = _as_base_class(array)
    if not array.flags.writeable:
        raise ArgumentError("fill_halo: 'array' is read-only")
    if call := plan(read_halo, array, "array", widths, mode, constant_value):
        gather_array(call, array, array)


def _as_base_class(array: Any) -> NDArray[Any]:
    if not isinstance(array, ndarray):
        raise ArgumentTypeError(
            f"fill_halo: 'array' is a {type(array).__name__}; it must be a NumPy array, "
            "as it is changed in place"
        )
    return plain_array("fill_halo", "array", array)
