"""One cell of the endlessly padded array."""

import re
from typing import Any, Never

import numpy as np
from numba import errors

from padengine import PadEngineError
from padengine._arguments.sides import ModeLike
from padengine._arguments.spellings import keyword_hint, refuse_keywords
from padengine._arguments.widths import int_per_axis
from padengine.numba._arguments import Argument, check_array, integers_reader, sides_reader, teach
from padengine.numba._gather import AXIS, FILL, check_side, run_at
from padengine.numba._operations import for_each_axis, for_each_side, uncounted, with_item
from padengine.numpy import window


def at(
    array: Any, index: Any, mode: ModeLike = "constant", constant_value: Any = 0, **unknown: Never
) -> Any:
    """Return the element at `index` of `array`, as if it were padded without end.

    It works inside and outside `@njit`, so a stencil that reads through it needs no padded copy.

    - `array`: a NumPy array. In compiled code it must hold numbers or times.
    - `index`: an integer for each axis, or one integer for all of them. A negative index lies
      before the array, and does not count from its end.
    - `mode`: `constant`, `reflect`, `symmetric`, `edge` or `wrap`. As in `padengine.pad`, it may
      differ by axis and side.
    - `constant_value`: the fill, or `{axis: value or (before, after)}`.

    >>> import numba
    >>> left_of = numba.njit(lambda x, i: at(x, i - 1, "wrap"))
    >>> left_of(np.array([1, 2, 3]), 0), int(at(np.eye(2), (5, 0), constant_value=9))
    (3, 9)
    """
    if unknown:
        refuse_keywords("at", unknown)
    index = int_per_axis("at", "index", index, np.ndim(array))
    try:
        return window(array, index, 1, mode, constant_value).flat[0]  # type: ignore[call-overload]
    except PadEngineError as error:
        error.args = (re.sub("^window", "at", str(error)),)
        raise


def _at(
    array: Any, index: Any, mode: Any = "constant", constant_value: Any = 0, **unknown: Any
) -> Any:
    if unknown:
        name, hint = next(iter(unknown)), keyword_hint(unknown, "constant_value")
        raise errors.TypingError(f"at() got an unexpected keyword argument {name!r}{hint}")
    check_array(Argument("at", "array", array))
    rank, fill = array.ndim, Argument("at", "constant_value", constant_value)
    position = Argument("at", "index", index)
    read_index = integers_reader(position, array, "start", range(-(2**63), 2**63), "under 2**63")
    read_sides = sides_reader(Argument("at", "mode", mode), fill, array.dtype, is_numpys=False)

    @uncounted
    def outside(array: Any, place: Any, mode: Any, constant_value: Any) -> Any:
        modes = for_each_side(np.int64, array)
        fills = for_each_side(array.dtype, array)
        read_sides(mode, constant_value, modes, fills)
        for axis in range(rank):
            if not 0 <= place[axis] < array.shape[axis]:
                check_side(array.shape[axis], modes[axis, int(place[axis] >= 0)])
        for axis in range(rank - 1, -1, -1):  # In a corner, the later axis's fill wins.
            side = int(place[axis] >= 0)
            cell = run_at(place[axis], array.shape[axis], modes[axis, side])[0]
            if cell == FILL:
                return fills[axis, side]
            place = with_item(place, axis, cell)
        return array[place]

    def compiled(array: Any, index: Any, mode: Any = "constant", constant_value: Any = 0) -> Any:
        axes = for_each_axis(AXIS, array)
        read_index(index, axes)
        place, is_inside = array.shape, True
        for axis in range(rank):
            place = with_item(place, axis, axes[axis].start)
            is_inside &= 0 <= place[axis] < array.shape[axis]
        return array[place] if is_inside else outside(array, place, mode, constant_value)

    return compiled


teach(at, _at, _nrt=False, forceinline=True)
