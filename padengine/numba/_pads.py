"""`pad`, `window`, `fill_halo` and `at`, as numba compiles them."""

import re
from typing import Any, Never

import numpy as np
from numba import errors
from numba.core.registry import cpu_target

from padengine import ArgumentError, PadEngineError
from padengine._arguments.sides import ModeLike
from padengine._arguments.spellings import keyword_hint, refuse_keywords
from padengine._arguments.values import numpy_pad
from padengine._arguments.widths import int_per_axis
from padengine.numba import _arguments as arguments
from padengine.numba import _operations as operations
from padengine.numba._arguments import Argument, check_array, integers_reader, sides_reader, teach
from padengine.numba._gather import AXIS, FILL, check_side, check_sides, gather, run_at, write_halo
from padengine.numba._operations import Compiled, address, inlined, pasted, uncounted, with_item
from padengine.numpy import fill_halo, pad, window


@pasted
def _axes_of(array: Any) -> Any:
    """A table of axes for the box that copies `array`."""
    axes = operations.stack_table(AXIS, array)
    for number in range(array.ndim):
        axis = axes[number]
        axis.size = axis.length = array.shape[number]
        axis.stride = axis.target_stride = array.strides[number]
    return axes


@inlined
def _extent(array: Any) -> tuple[int, int]:
    low = high = address(array)
    for number in range(array.ndim):
        reach = (array.shape[number] - 1) * array.strides[number]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high + array.itemsize


def _box_writer(array: Any, out: Any, mode: Any, fill: Argument) -> Compiled:
    """`write(axes, array, mode, fill, out)`, which returns the box that `axes` describes.

    It is written to `out`, or else to a new array that is laid out as NumPy's is.
    """
    check_array(Argument(fill.op, "array", array))
    rank, dtype, is_fortran = array.ndim, array.dtype, array.layout == "F"
    target = Argument(fill.op, "out", out)
    if has_out := target.is_given:
        check_array(target, is_written=True)
        if (out.dtype, out.ndim) != (dtype, rank):
            raise target.refused(f"an array of {dtype} and rank {rank}")
    read_sides = sides_reader(mode, fill, dtype)
    wrong_shape = f"{target.label} must have the result's shape"
    overlapping = f"{target.label} overlaps the input"

    def write(axes: Any, array: Any, mode: Any, fill: Any, out: Any) -> Any:
        modes, fills = read_sides(array, mode, fill)
        check_sides(axes, modes)
        shape = array.shape
        for number in range(rank):
            shape = with_item(shape, number, axes[number].length)
        if has_out:
            if out.shape != shape:
                raise ArgumentError(wrong_shape)
            (low, high), (out_low, out_high) = _extent(array), _extent(out)
            if array.size and out.size and low < out_high and out_low < high:
                raise ArgumentError(overlapping)
            result = out
        else:
            result = np.empty(shape[::-1], dtype).T if is_fortran else np.empty(shape, dtype)
            operations.ask_for_huge_pages(result)
        for number in range(rank):
            axes[number].target_stride = result.strides[number]
        if result.size:
            gather(axes, modes, fills, address(result), address(array))
        return result

    return pasted(write)


def _pad(
    array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = None, out: Any = None
) -> Any:
    write = _box_writer(array, out, mode, Argument("pad", "constant_values", constant_values))
    read_widths = arguments.widths_reader(Argument("pad", "pad_width", pad_width), is_halo=False)

    def compiled(
        array: Any,
        pad_width: Any,
        mode: Any = "constant",
        constant_values: Any = None,
        out: Any = None,
    ) -> Any:
        axes = _axes_of(array)
        read_widths(pad_width, axes)
        return write(axes, array, mode, constant_values, out)

    return compiled


def _window(
    array: Any,
    start: Any,
    shape: Any,
    mode: Any = "constant",
    constant_value: Any = None,
    out: Any = None,
) -> Any:
    write = _box_writer(array, out, mode, Argument("window", "constant_value", constant_value))
    starts, lengths = range(-arguments.LONGEST, arguments.LONGEST + 1), range(arguments.LONGEST + 1)
    first, size = Argument("window", "start", start), Argument("window", "shape", shape)
    read_start = integers_reader(first, array, "start", starts, "within 2**60 of 0")
    read_shape = integers_reader(size, array, "length", lengths, "from 0 to 2**60")

    def compiled(
        array: Any,
        start: Any,
        shape: Any,
        mode: Any = "constant",
        constant_value: Any = None,
        out: Any = None,
    ) -> Any:
        axes = _axes_of(array)
        read_start(start, axes)
        read_shape(shape, axes)
        return write(axes, array, mode, constant_value, out)

    return compiled


def _fill_halo(array: Any, widths: Any, mode: Any = "constant", constant_value: Any = None) -> Any:
    check_array(Argument("fill_halo", "array", array), is_written=True)
    read_widths = arguments.widths_reader(Argument("fill_halo", "widths", widths), is_halo=True)
    fill = Argument("fill_halo", "constant_value", constant_value)
    read_sides = sides_reader(mode, fill, array.dtype)

    def compiled(
        array: Any, widths: Any, mode: Any = "constant", constant_value: Any = None
    ) -> Any:
        axes = _axes_of(array)
        read_widths(widths, axes)
        modes, fills = read_sides(array, mode, constant_value)
        check_sides(axes, modes)
        if array.size:
            write_halo(axes, modes, fills, address(array))

    return compiled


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
    read_sides = sides_reader(mode, fill, array.dtype)

    @uncounted
    def outside(array: Any, place: Any, mode: Any, constant_value: Any) -> Any:
        modes, fills = read_sides(array, mode, constant_value)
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
        axes = _axes_of(array)
        read_index(index, axes)
        place, is_inside = array.shape, True
        for axis in range(rank):
            place = with_item(place, axis, axes[axis].start)
            is_inside &= 0 <= place[axis] < array.shape[axis]
        return array[place] if is_inside else outside(array, place, mode, constant_value)

    return compiled


teach(at, _at, _nrt=False, forceinline=True)
teach(pad, _pad)
teach(window, _window)
teach(fill_halo, _fill_halo, _nrt=False)
cpu_target.target_context.refresh()  # It imports numba's own overloads.
cpu_target.typing_context.refresh()
try:
    cpu_target.typing_context.resolve_value_type(numpy_pad)
except ValueError:  # numba has no `numpy.pad` of its own.
    teach(numpy_pad, _pad)
