"""`pad`, `window` and `fill_halo`, as numba compiles them."""

from functools import partial
from typing import Any

import numpy as np
from numba.core.registry import cpu_target

from padengine import ArgumentError
from padengine._arguments.values import numpy_pad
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
    for_each_axis,
    for_each_side,
    inlined,
    pasted,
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
def _extent(array: Any) -> tuple[int, int]:
    low = high = address(array)
    for number in range(array.ndim):
        reach = (array.shape[number] - 1) * array.strides[number]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high + array.itemsize


def _box_writer(source: Argument, out: Argument, mode: Argument, fill: Argument) -> Compiled:
    """`write(axes, array, mode, fill, out)`, which returns the box that `axes` describes.

    It is written to `out`, or else to a new array that is laid out as NumPy's is.
    """
    check_array(source)
    rank, dtype, is_fortran = source.kind.ndim, source.kind.dtype, source.kind.layout == "F"
    if has_out := out.is_given:
        check_array(out, is_written=True)
        if (out.kind.dtype, out.kind.ndim) != (dtype, rank):
            raise out.refused(f"an array of {dtype} and rank {rank}")
    read_sides = sides_reader(mode, fill, dtype, is_numpys=source.op == "pad")
    wrong_shape = f"{out.label} must have the result's shape"
    overlapping = f"{out.label} overlaps the input"

    def write(axes: Any, array: Any, mode: Any, fill: Any, out: Any) -> Any:
        modes = for_each_side(np.int64, array)
        fills = for_each_side(array.dtype, array)
        read_sides(mode, fill, modes, fills)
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
            ask_for_huge_pages(result)
        for number in range(rank):
            axes[number].target_stride = result.strides[number]
        if result.size:
            gather(axes, modes, fills, address(result), address(array))
        return result

    return pasted(write)


def _pad(
    array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = None, out: Any = None
) -> Any:
    named = partial(Argument, "pad")
    fill = named("constant_values", constant_values)
    write = _box_writer(named("array", array), named("out", out), named("mode", mode), fill)
    read_widths = widths_reader(named("pad_width", pad_width), is_halo=False)

    def compiled(
        array: Any,
        pad_width: Any,
        mode: Any = "constant",
        constant_values: Any = None,
        out: Any = None,
    ) -> Any:
        axes = for_each_axis(AXIS, array)
        _describe(axes, array)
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
    named = partial(Argument, "window")
    fill = named("constant_value", constant_value)
    write = _box_writer(named("array", array), named("out", out), named("mode", mode), fill)
    starts, lengths = range(-LONGEST, LONGEST + 1), range(LONGEST + 1)
    read_start = integers_reader(named("start", start), array, "start", starts, "within 2**60 of 0")
    read_shape = integers_reader(named("shape", shape), array, "length", lengths, "from 0 to 2**60")

    def compiled(
        array: Any,
        start: Any,
        shape: Any,
        mode: Any = "constant",
        constant_value: Any = None,
        out: Any = None,
    ) -> Any:
        axes = for_each_axis(AXIS, array)
        _describe(axes, array)
        read_start(start, axes)
        read_shape(shape, axes)
        return write(axes, array, mode, constant_value, out)

    return compiled


def _fill_halo(array: Any, widths: Any, mode: Any = "constant", constant_value: Any = None) -> Any:
    named = partial(Argument, "fill_halo")
    check_array(named("array", array), is_written=True)
    read_widths = widths_reader(named("widths", widths), is_halo=True)
    fill = named("constant_value", constant_value)
    read_sides = sides_reader(named("mode", mode), fill, array.dtype, is_numpys=False)

    def compiled(
        array: Any, widths: Any, mode: Any = "constant", constant_value: Any = None
    ) -> Any:
        axes = for_each_axis(AXIS, array)
        modes = for_each_side(np.int64, array)
        fills = for_each_side(array.dtype, array)
        _describe(axes, array)
        read_widths(widths, axes)
        read_sides(mode, constant_value, modes, fills)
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
