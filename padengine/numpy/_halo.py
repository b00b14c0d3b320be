"""Ghost cells, refreshed in place."""

from marshal import dumps
from typing import Any

from numpy import ndarray
from numpy.typing import NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._planning.cache import cached, is_plain, new_slot
from padengine._planning.call import Call
from padengine._planning.halo import halo_call
from padengine._planning.layout import order_of
from padengine._planning.sides import ModeLike
from padengine._planning.values import plain_array


def fill_halo(
    array: NDArray[Any], widths: Any, mode: ModeLike = "constant", constant_value: Any = None
) -> None:
    """In place, rewrite the outer `widths` cells as a pad of the cells inside them would.

    It costs the border alone. The arguments are those of `padengine.pad`.

    >>> grid = np.array([0, 1, 2, 3, 0])
    >>> fill_halo(grid, 1, "wrap")
    >>> grid
    array([3, 1, 2, 3, 1])
    """
    if type(array) is not ndarray:
        array = _as_base_class(array)
    if not array.flags.writeable:
        raise ArgumentError("fill_halo: 'array' is read-only")
    try:
        arguments = dumps((widths, mode, constant_value), 2)  # type: ignore[arg-type]
    except ValueError:
        arguments = None
    known = cached(new_slot, fill_halo, arguments, array.shape, array.strides, array.dtype)
    call = known[0] if known else _call(array, widths, mode, constant_value, known)
    if call:
        gather_array(call, array, array)


def _as_base_class(array: Any) -> NDArray[Any]:
    if not isinstance(array, ndarray):
        raise ArgumentTypeError(
            f"fill_halo: 'array' is a {type(array).__name__}; it must be a NumPy array, "
            "as it is changed in place"
        )
    return plain_array("fill_halo", "array", array)


def _call(array: NDArray[Any], widths: Any, mode: Any, value: Any, slot: list[Any]) -> Call | None:
    plain_array("fill_halo", "array", array)
    call = halo_call(array, array.strides, order_of(array), widths, mode, value)
    if is_plain((widths, mode, value)):
        slot.append(call)
    return call
