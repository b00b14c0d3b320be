"""`pad`, `window` and `fill_halo`, as numba compiles them."""

from typing import Any

import numpy as np
from numba.core.registry import cpu_target

from padengine._errors import ArgumentError
from padengine._ops.overrides import numpy_pad
from padengine.numba._arguments import (
    LONGEST,
    Argument,
    check_array,
    integers_reader,
    sides_reader,
    teach,
    widths_reader,
)
from padengine.numba._gather import AXIS, check_sides, gather, write_halo
from padengine.numba._operations import (
    Compiled,
    address,
    ask_for_huge_pages,
    counted,
    for_each_axis,
    for_each_side,
    inlined,
    with_item,
)
from padengine.numpy import fill_halo, pad, window


@inlined
def _describe(axes: Any, array: Any) -> None:
    for number in range(array.ndim):
        axis = axes[number]
        axis.size = axis.length = array.shape[number]
        axis.stride = axis.target_stride = array.strides[number]


@inlined
def _aim_at(axes: Any, out: Any) -> None:
    for number in range(out.ndim):
        axes[number].target_stride = out.strides[number]


@inlined
def _extent(array: Any) -> tuple[int, int]:
    low = high = address(array)
    for number in range(array.ndim):
        reach = (array.shape[number] - 1) * array.strides[number]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high + array.itemsize


def _result_maker(array: Argument, out: Argument) -> Compiled:
    """`make(axes, array, out)`: `out` once it is checked, or an array laid out as NumPy's is."""
    kind = array.kind
    rank, is_fortran = kind.ndim, kind.layout == "F"
    wrong_shape, overlapping = (
        f"{out.label} {fault}" for fault in ("must have the result's shape", "overlaps the input")
    )

    def new(axes: Any, array: Any, out: Any) -> Any:
        shape = array.shape
        for number in range(rank):
            shape = with_item(shape, number, axes[number].length)
        if is_fortran:
            result = np.empty(shape[::-1], array.dtype).T
        else:
            result = np.empty(shape, array.dtype)
        ask_for_huge_pages(result)
        return result

    def checked(axes: Any, array: Any, out: Any) -> Any:
        for number in range(rank):
            if out.shape[number] != axes[number].length:
                raise ArgumentError(wrong_shape)
        (low, high), (out_low, out_high) = _extent(array), _extent(out)
        if array.size and out.size and low < out_high and out_low < high:
            raise ArgumentError(overlapping)
        return out

    if not out.is_given:
        return counted(new)
    check_array(out, is_written=True)
    if (out.kind.dtype, out.kind.ndim) != (kind.dtype, rank):
        raise out.refused(f"an array of {kind.dtype} and rank {rank}")
    return counted(checked)


def _pad(
    array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = None, out: Any = None
) -> Any:
    source = Argument("pad", "array", array)
    check_array(source)
    rank, make_result = array.ndim, _result_maker(source, Argument("pad", "out", out))
    read_widths = widths_reader(Argument("pad", "pad_width", pad_width), may_broadcast=True)
    fill = Argument("pad", "constant_values", constant_values)
    read_sides = sides_reader(Argument("pad", "mode", mode), fill, array.dtype, is_numpys=True)

    def compiled(
        array: Any,
        pad_width: Any,
        mode: Any = "constant",
        constant_values: Any = None,
        out: Any = None,
    ) -> Any:
        axes = for_each_axis(AXIS, array)
        widths = for_each_side(np.int64, array)
        modes = for_each_side(np.int64, array)
        fills = for_each_side(array.dtype, array)
        read_widths(pad_width, widths)
        read_sides(mode, constant_values, modes, fills)
        _describe(axes, array)
        for number in range(rank):
            axis = axes[number]
            axis.start = -widths[number, 0]
            axis.length += widths[number, 0] + widths[number, 1]
        check_sides(axes, modes)
        result = make_result(axes, array, out)
        _aim_at(axes, result)
        if result.size:
            gather(axes, modes, fills, address(result), address(array))
        return result

    return compiled


def _window(
    array: Any,
    start: Any,
    shape: Any,
    mode: Any = "constant",
    constant_value: Any = None,
    out: Any = None,
) -> Any:
    source = Argument("window", "array", array)
    check_array(source)
    rank, make_result = array.ndim, _result_maker(source, Argument("window", "out", out))
    read_start = integers_reader(Argument("window", "start", start), rank)
    read_length = integers_reader(Argument("window", "shape", shape), rank)
    fill = Argument("window", "constant_value", constant_value)
    read_sides = sides_reader(Argument("window", "mode", mode), fill, array.dtype, is_numpys=False)

    def compiled(
        array: Any,
        start: Any,
        shape: Any,
        mode: Any = "constant",
        constant_value: Any = None,
        out: Any = None,
    ) -> Any:
        axes = for_each_axis(AXIS, array)
        modes = for_each_side(np.int64, array)
        fills = for_each_side(array.dtype, array)
        read_sides(mode, constant_value, modes, fills)
        _describe(axes, array)
        for number in range(rank):
            axis = axes[number]
            axis.start, axis.length = read_start(start, number), read_length(shape, number)
            if not -LONGEST <= axis.start <= LONGEST:
                raise ArgumentError("window: in compiled code, 'start' must be within 2**60 of 0")
            if not 0 <= axis.length <= LONGEST:
                raise ArgumentError("window: 'shape' must be from 0 to 2**60")
        check_sides(axes, modes)
        result = make_result(axes, array, out)
        _aim_at(axes, result)
        if result.size:
            gather(axes, modes, fills, address(result), address(array))
        return result

    return compiled


def _fill_halo(array: Any, widths: Any, mode: Any = "constant", constant_value: Any = None) -> Any:
    op = "fill_halo"
    check_array(Argument(op, "array", array), is_written=True)
    rank, fill = array.ndim, Argument(op, "constant_value", constant_value)
    read_widths = widths_reader(Argument(op, "widths", widths), may_broadcast=False)
    read_sides = sides_reader(Argument(op, "mode", mode), fill, array.dtype, is_numpys=False)

    def compiled(
        array: Any, widths: Any, mode: Any = "constant", constant_value: Any = None
    ) -> Any:
        axes = for_each_axis(AXIS, array)
        pairs = for_each_side(np.int64, array)
        modes = for_each_side(np.int64, array)
        fills = for_each_side(array.dtype, array)
        read_widths(widths, pairs)
        read_sides(mode, constant_value, modes, fills)
        _describe(axes, array)
        for number in range(rank):
            axis = axes[number]
            axis.start, axis.size = (
                -pairs[number, 0],
                axis.size - pairs[number, 0] - pairs[number, 1],
            )
            if axis.size <= 0 and axis.size != axis.length:
                raise ArgumentError("fill_halo: 'widths' leaves an axis no cell as its interior")
        check_sides(axes, modes)
        if array.size:
            write_halo(axes, modes, fills, address(array))

    return compiled


def _numba_has(function: Any) -> bool:
    cpu_target.target_context.refresh()  # It imports numba's own overloads.
    cpu_target.typing_context.refresh()
    try:
        cpu_target.typing_context.resolve_value_type(function)
    except ValueError:
        return False
    return True


teach(pad, _pad)
teach(window, _window)
teach(fill_halo, _fill_halo, _nrt=False)
if not _numba_has(numpy_pad):
    teach(numpy_pad, _pad)
