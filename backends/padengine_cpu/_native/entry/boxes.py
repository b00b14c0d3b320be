"""The short way's entries for one box."""

from collections.abc import Callable

from padengine_cpu._native.entry.integers import LARGEST, integer_tuple, read_integers, read_widths
from padengine_cpu._native.entry.request import Request, set_span, take_array, take_border
from padengine_cpu._native.entry.results import is_apart, lay_out_densely, result_of, run_request
from padengine_cpu._native.machine import host
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.objects import DType, Tuple, type_of
from padengine_cpu._native.machine.ops import on_stack, unpack
from padengine_cpu._records import Address, PyObject, Words


@inlined
def _set_axis(request: Request, axis: int, size: int, start: int, length: int) -> bool:
    request.shape[axis] = length
    return set_span(request.spans[axis], request.border.axes[axis], size, start, length)


@native
def _set_widths(request: Request, sign: int) -> bool:
    """Set the spans that add the request's widths, or with a `sign` of -1 take them away."""
    is_read = True
    for axis in range(request.rank):
        size, before = request.sizes[axis], sign * request.widths[2 * axis]
        length = size + before + sign * request.widths[2 * axis + 1]
        is_read &= _set_axis(request, axis, size, -before, length)
    return is_read


def _changing_widths(sign: int) -> Callable[[Request, Address], PyObject]:
    def entry(request: Request, arguments: Address) -> PyObject:
        array, widths, reading, out = unpack(arguments, 4)
        is_read = (
            take_array(request, array, reading)
            and read_widths(request.objects, widths, request.rank, request.widths)
            and _set_widths(request, sign)
            and is_apart(request.objects, out, array)
        )
        return result_of(request, out, request.objects.none) if is_read else 0

    return native(entry)


pad, unpad = _changing_widths(1), _changing_widths(-1)  # those of `padengine.numpy`


@native
def window(request: Request, arguments: Address) -> PyObject:
    """`padengine.numpy.window`."""
    array, start, shape, reading, out = unpack(arguments, 5)
    objects, starts, lengths = request.objects, request.widths, request.shape
    is_read = (
        take_array(request, array, reading)
        and read_integers(objects, start, request.rank, starts)
        and read_integers(objects, shape, request.rank, lengths)
        and is_apart(objects, out, array)
    )
    for axis in range(request.rank if is_read else 0):
        is_read &= _set_axis(request, axis, request.sizes[axis], starts[axis], lengths[axis])
    return result_of(request, out, objects.none) if is_read else 0


@inlined
def _choose_torch_order(request: Request) -> None:
    """`result_order` of the torch front end: channels-last stays, and all else is row-major."""
    rank, sizes, strides = request.rank, request.sizes, request.source_strides
    is_channels_last = 4 <= rank <= 5 and sizes[1] > 1 and 0 < strides[1] < strides[rank - 1]
    last = 2 * LARGEST
    for place in range(rank if is_channels_last else 0):
        axis = request.order[place] = 1 if place == rank - 1 else place + (place > 0)
        if sizes[axis] > 1:
            is_channels_last &= strides[axis] <= last
            last = strides[axis]
    for axis in range(0 if is_channels_last else rank):
        request.order[axis] = axis


@inlined
def _into_a_tensor(request: Request, tensor: PyObject, allocators: Tuple, nbytes: int) -> PyObject:
    """Run the request into a new tensor. An allocator takes `tensor`, a shape and strides."""
    small, large, address_of = unpack(allocators.items, 3)
    shape = integer_tuple(request.shape, request.rank, 1)
    strides = integer_tuple(request.strides, request.rank, request.border.itemsize)
    new = small if nbytes < request.process.smallest_pooled else large
    result = host.call_with(new, on_stack(tensor, shape, strides), 3, 0) if shape and strides else 0
    address = host.call_with_one(address_of, result) if result else 0
    is_done = address != 0 and run_request(request, host.as_integer(address))
    host.drop_reference(shape)
    host.drop_reference(strides)
    host.drop_reference(address)
    return host.kept_if(is_done, result)


@native
def torch_pad(request: Request, arguments: Address) -> PyObject:
    """`padengine.torch.pad` of a plain tensor on the CPU. `widths` begin at the last axis."""
    source, widths, reading, threads, allocators = unpack(arguments, 5)
    # These come from torch, so their types need no checking. The strides are in elements.
    tensor, address, shape, strides, dtype = unpack(Tuple(source).items, 5)
    request.rank = rank = Tuple(shape).length
    request.source, request.threads = host.as_integer(address), host.as_integer(threads)
    # `spans` is spare until `_set_widths`. The reading has the count of widths at place 1.
    listed, count = Words(request.spans), host.as_integer(Tuple(reading).items[1])
    is_read = (
        request.source != 0
        and type_of(widths) != request.objects.array_type
        and count % 2 == 0
        and count <= 2 * rank
        and take_border(request, reading, dtype)
        and read_integers(request.objects, widths, count, listed)
    )
    for axis in range(rank if is_read else 0):
        request.sizes[axis] = host.as_integer(Tuple(shape).items[axis])
        stride = host.as_integer(Tuple(strides).items[axis])
        request.source_strides[axis] = stride * DType(dtype).itemsize
        is_read &= 0 < request.sizes[axis] < LARGEST
        for side in range(2):
            place = 2 * (rank - 1 - axis) + side
            request.widths[2 * axis + side] = listed[place] if place < count else 0
            is_read &= request.widths[2 * axis + side] >= 0
    if not (is_read and _set_widths(request, 1)):
        return 0
    _choose_torch_order(request)
    nbytes = lay_out_densely(request)
    return _into_a_tensor(request, tensor, allocators, nbytes) if nbytes else 0
