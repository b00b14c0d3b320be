"""The short way's entries for one box. Each class lists an entry's arguments, in order."""

import numpy as np

from padengine_cpu._native.entry.integers import (
    LARGEST,
    integer_tuple,
    read_integers,
    read_widths,
)
from padengine_cpu._native.entry.request import (
    Request,
    is_apart,
    lay_out_densely,
    result_of,
    run_request,
    set_span,
    take_array,
    take_border,
)
from padengine_cpu._native.layouts import BORDER, OBJECTS, PIECE_BYTES, WORD
from padengine_cpu._native.machine.host import (
    as_integer,
    call_with,
    call_with_one,
    drop_reference,
)
from padengine_cpu._native.machine.objects import (
    dtype_at,
    tuple_item,
    tuple_items,
    tuple_length,
    type_of,
)
from padengine_cpu._native.machine.operations import (
    inlined,
    layout_of,
    native,
    stack_memory,
    store,
    view,
    word,
)
from padengine_cpu._records import Address, Process, PyObject


class PadArguments:
    """Those of `unpad` too."""

    array: PyObject
    widths: PyObject
    reading: PyObject
    out: PyObject


class WindowArguments:
    array: PyObject
    start: PyObject
    shape: PyObject
    reading: PyObject
    out: PyObject


class TorchArguments:
    source: PyObject  # a tuple of a `TorchSource`
    widths: PyObject  # from the last axis backwards
    reading: PyObject
    threads: PyObject
    allocators: PyObject  # a tuple of `TorchAllocators`


class TorchSource:
    """These come from torch, so their types need no checking."""

    tensor: PyObject
    address: PyObject
    shape: PyObject
    strides: PyObject  # in elements
    dtype: PyObject  # NumPy's


class TorchAllocators:
    small: PyObject  # Each of these two takes a tensor of the dtype, a shape and strides.
    large: PyObject
    address_of: PyObject


_PAD, _WINDOW = layout_of(PadArguments), layout_of(WindowArguments)
_TORCH = layout_of(TorchArguments)
_SOURCE, _ALLOCATORS = layout_of(TorchSource), layout_of(TorchAllocators)
_THREE_WORDS = 3 * WORD


@inlined
def _set_axis(request: Request, axis: int, crop: int, size: int, start: int, length: int) -> bool:
    store(np.int64, request.shape, axis, length)
    return set_span(request, axis, request.spans + axis * PIECE_BYTES, crop, size, start, length)


@native
def _set_widths(request: Request, is_undone: int) -> bool:
    """Set the spans that add the request's widths, or that take them away."""
    is_read = True
    for axis in range(request.rank):
        size, before = word(request.sizes, axis), word(request.widths, 2 * axis)
        both = before + word(request.widths, 2 * axis + 1)
        if is_undone:
            is_read &= _set_axis(request, axis, before, size - both, 0, size - both)
        else:
            is_read &= _set_axis(request, axis, 0, size, -before, size + both)
    return is_read


@native
def pad(process: Process, request: Request, arguments: Address, is_undone: int) -> PyObject:
    """`padengine.numpy.pad`, or `unpad`."""
    objects, given = view(OBJECTS, process.objects), view(_PAD, arguments)
    is_read = (
        take_array(process, request, given.array, given.reading)
        and read_widths(objects, given.widths, request.rank, request.widths)
        and _set_widths(request, is_undone)
        and is_apart(objects, given.out, given.array)
    )
    return result_of(process, request, given.out, objects.none) if is_read else 0


@native
def window(process: Process, request: Request, arguments: Address) -> PyObject:
    """`padengine.numpy.window`."""
    objects, given = view(OBJECTS, process.objects), view(_WINDOW, arguments)
    starts, lengths = request.widths, request.shape
    is_read = (
        take_array(process, request, given.array, given.reading)
        and read_integers(objects, given.start, request.rank, starts)
        and read_integers(objects, given.shape, request.rank, lengths)
        and is_apart(objects, given.out, given.array)
    )
    for axis in range(request.rank if is_read else 0):
        size = word(request.sizes, axis)
        is_read &= _set_axis(request, axis, 0, size, word(starts, axis), word(lengths, axis))
    return result_of(process, request, given.out, objects.none) if is_read else 0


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


@inlined
def _into_a_tensor(
    process: Process, request: Request, given: TorchArguments, nbytes: int
) -> PyObject:
    """Run the request into a tensor that torch allocates."""
    allocators = view(_ALLOCATORS, tuple_items(given.allocators))
    shape = integer_tuple(request.shape, request.rank, 1)
    strides = integer_tuple(request.strides, request.rank, view(BORDER, request.border).itemsize)
    arguments = stack_memory(_THREE_WORDS)
    store(np.int64, arguments, 0, view(_SOURCE, tuple_items(given.source)).tensor)
    store(np.int64, arguments, 1, shape)
    store(np.int64, arguments, 2, strides)
    new = allocators.small if nbytes < process.smallest_pooled else allocators.large
    result = call_with(new, arguments, 3, 0) if shape and strides else 0
    address = call_with_one(allocators.address_of, result) if result else 0
    is_done = address != 0 and run_request(process, request, as_integer(address))
    for reference in (shape, strides, address, 0 if is_done else result):
        drop_reference(reference)
    return result if is_done else 0


@native
def torch_pad(process: Process, request: Request, arguments: Address) -> PyObject:
    """`padengine.torch.pad` of a plain tensor on the CPU."""
    objects, given = view(OBJECTS, process.objects), view(_TORCH, arguments)
    source, kind = view(_SOURCE, tuple_items(given.source)), type_of(given.widths)
    request.rank = rank = tuple_length(source.shape)
    request.source, request.threads = as_integer(source.address), as_integer(given.threads)
    # `spans` is spare until `_set_widths`. The reading has the count of widths at place 1.
    listed, count = request.spans, as_integer(tuple_item(given.reading, 1))
    is_read = (
        request.source != 0
        and (kind == objects.tuple_type or kind == objects.list_type)
        and count % 2 == 0
        and count <= 2 * rank
        and take_border(process, request, given.reading, source.dtype)
        and read_integers(objects, given.widths, count, listed)
    )
    for axis in range(rank if is_read else 0):
        stride = as_integer(tuple_item(source.strides, axis)) * dtype_at(source.dtype).itemsize
        store(np.int64, request.sizes, axis, as_integer(tuple_item(source.shape, axis)))
        store(np.int64, request.source_strides, axis, stride)
        is_read &= 0 < word(request.sizes, axis) < LARGEST
        for side in range(2):
            place = 2 * (rank - 1 - axis) + side
            width = word(listed, place) if place < count else 0
            store(np.int64, request.widths, 2 * axis + side, width)
            is_read &= width >= 0
    if not (is_read and _set_widths(request, 0)):
        return 0
    _choose_torch_order(request)
    nbytes = lay_out_densely(request)
    return _into_a_tensor(process, request, given, nbytes) if nbytes else 0
