"""The short way's entries for one box. Each class lists an entry's arguments, in order."""

import numpy as np

from padengine_cpu._native.host import as_integer, dict_item, dict_length
from padengine_cpu._native.layouts import OBJECTS, PIECE_BYTES
from padengine_cpu._native.machine import inlined, layout_of, native, store, view, word
from padengine_cpu._native.objects import (
    LARGEST,
    MOST_AXES,
    dtype_at,
    read_integers,
    read_widths,
    tuple_item,
    tuple_length,
)
from padengine_cpu._native.request import (
    Request,
    result_of,
    set_span,
    take_array,
    take_dtype,
    take_sides,
)
from padengine_cpu._records import Address, Process, PyObject


class PadArguments:
    array: PyObject
    widths: PyObject
    mode: PyObject
    out: PyObject
    keywords: PyObject  # a dict that no other thread has


class UnpadArguments:
    array: PyObject
    widths: PyObject
    out: PyObject


class WindowArguments:
    array: PyObject
    start: PyObject
    shape: PyObject
    mode: PyObject
    value: PyObject
    out: PyObject


class TorchArguments:
    """The first four and the last come from torch, so their types need no checking."""

    address: PyObject
    shape: PyObject
    strides: PyObject  # in elements
    dtype: PyObject  # NumPy's
    widths: PyObject  # from the last axis backwards
    mode: PyObject  # the engine's name
    value: PyObject
    threads: PyObject


_PAD, _UNPAD = layout_of(PadArguments), layout_of(UnpadArguments)
_WINDOW, _TORCH = layout_of(WindowArguments), layout_of(TorchArguments)


@inlined
def _set_axis(request: Request, axis: int, crop: int, size: int, start: int, length: int) -> bool:
    """False if the axis or its output is empty."""
    store(np.int64, request.shape, axis, length)
    if size <= 0 or length <= 0:
        return False
    set_span(request, request.spans + axis * PIECE_BYTES, crop, size, start, length)
    return True


@native
def _padded(process: Process, request: Request, out: PyObject) -> PyObject:
    for axis in range(request.rank):
        size, before = word(request.sizes, axis), word(request.widths, 2 * axis)
        length = before + size + word(request.widths, 2 * axis + 1)
        if not _set_axis(request, axis, 0, size, -before, length):
            return 0
    return result_of(process, request, out)


@native
def pad(process: Process, request: Request, arguments: Address) -> PyObject:
    """`padengine.numpy.pad`."""
    objects, given = view(OBJECTS, process.objects), view(_PAD, arguments)
    value = objects.none
    if dict_length(given.keywords):
        value = dict_item(given.keywords, objects.constant_values)
        if dict_length(given.keywords) > 1 or not value or value == objects.none:
            return 0
    is_read = (
        take_array(objects, request, given.array)
        and take_sides(objects, request, given.mode, value)
        and read_widths(objects, given.widths, request.rank, request.widths)
    )
    return _padded(process, request, given.out) if is_read else 0


@native
def unpad(process: Process, request: Request, arguments: Address) -> PyObject:
    """`padengine.numpy.unpad`."""
    objects, given = view(OBJECTS, process.objects), view(_UNPAD, arguments)
    is_read = (
        take_array(objects, request, given.array)
        and take_sides(objects, request, objects.constant, objects.none)
        and read_widths(objects, given.widths, request.rank, request.widths)
    )
    for axis in range(request.rank if is_read else 0):
        before = word(request.widths, 2 * axis)
        size = word(request.sizes, axis) - before - word(request.widths, 2 * axis + 1)
        is_read &= _set_axis(request, axis, before, size, 0, size)
    return result_of(process, request, given.out) if is_read else 0


@native
def window(process: Process, request: Request, arguments: Address) -> PyObject:
    """`padengine.numpy.window`."""
    objects, given = view(OBJECTS, process.objects), view(_WINDOW, arguments)
    starts, lengths = request.widths, request.shape
    is_read = (
        take_array(objects, request, given.array)
        and take_sides(objects, request, given.mode, given.value)
        and read_integers(objects, given.start, request.rank, starts)
        and read_integers(objects, given.shape, request.rank, lengths)
    )
    for axis in range(request.rank if is_read else 0):
        size = word(request.sizes, axis)
        is_read &= _set_axis(request, axis, 0, size, word(starts, axis), word(lengths, axis))
    return result_of(process, request, given.out) if is_read else 0


@inlined
def _choose_torch_order(request: Request) -> None:
    """`result_order` of the torch front end: channels-last stays, and all else is row-major."""
    rank, strides = request.rank, request.source_strides
    is_channels_last = 4 <= rank <= 5 and word(request.sizes, 1) > 1
    is_channels_last = is_channels_last and 0 < word(strides, 1) < word(strides, rank - 1)
    last = 2 * LARGEST
    for place in range(rank if is_channels_last else 0):
        axis = 1 if place == rank - 1 else place + (place > 0)
        store(np.int64, request.order, place, axis)
        if word(request.sizes, axis) > 1:
            is_channels_last &= word(strides, axis) <= last
            last = word(strides, axis)
    for axis in range(0 if is_channels_last else rank):
        store(np.int64, request.order, axis, axis)


@native
def torch_pad(process: Process, request: Request, arguments: Address) -> PyObject:
    """`padengine.torch.pad` of a plain tensor on the CPU, as an array."""
    objects, given = view(OBJECTS, process.objects), view(_TORCH, arguments)
    request.rank = rank = tuple_length(given.shape)
    request.source, request.threads = as_integer(given.address), as_integer(given.threads)
    listed, count = request.spans, tuple_length(given.widths)  # scratch until `_padded`
    is_read = (
        request.source != 0
        and 1 <= rank <= MOST_AXES
        and count % 2 == 0
        and count <= 2 * rank
        and take_dtype(request, given.dtype)
        and take_sides(objects, request, given.mode, given.value)
        and read_integers(objects, given.widths, count, listed)
    )
    for axis in range(rank if is_read else 0):
        stride = as_integer(tuple_item(given.strides, axis)) * dtype_at(given.dtype).itemsize
        store(np.int64, request.sizes, axis, as_integer(tuple_item(given.shape, axis)))
        store(np.int64, request.source_strides, axis, stride)
        is_read &= word(request.sizes, axis) < LARGEST
        for side in range(2):
            place = 2 * (rank - 1 - axis) + side
            width = word(listed, place) if place < count else 0
            store(np.int64, request.widths, 2 * axis + side, width)
            is_read &= width >= 0
    if not is_read:
        return 0
    _choose_torch_order(request)
    return _padded(process, request, objects.none)
