"""The steps from a request that has been read to its result.

A function that gives a `PyObject` gives a new reference, or 0: then either an exception is set, or
the call is left to Python.
"""

from padengine_cpu._native.entry.integers import LARGEST, integer_tuple
from padengine_cpu._native.entry.request import Request
from padengine_cpu._native.layouts import SPAN_BYTES
from padengine_cpu._native.machine import host
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.objects import WRITEABLE, Array, is_same_dtype, is_writeable
from padengine_cpu._native.machine.ops import move, on_stack
from padengine_cpu._native.schedule.execute import execute
from padengine_cpu._records import CONVERT, PAD, WORD, Address, Objects, PyObject, Words

_LARGEST_STAGED = 256 * 2**20  # A cast that may fail is made apart from `out`, up to this size.


@native
def take_layout(request: Request, target: Array) -> None:
    """Take the strides of an array to write to, and order the axes from the largest stride down."""
    for axis in range(request.rank + request.is_stack):
        request.strides[axis] = target.strides[axis]
    strides, order = Words(request.strides + request.is_stack * WORD), request.order
    for axis in range(request.rank):
        place = axis
        while place and abs(strides[order[place - 1]]) < abs(strides[axis]):
            order[place] = order[place - 1]
            place -= 1
        order[place] = axis


@native
def lay_out_densely(request: Request) -> int:
    """Set the strides of a new target, and return its bytes: 0 if it is too large."""
    nbytes, stacked = request.border.itemsize, request.is_stack
    for place in range(request.rank - 1, -1 - stacked, -1):
        axis = request.order[place] + stacked if place >= 0 else 0
        if float(nbytes) * request.shape[axis] >= LARGEST:
            return 0
        request.strides[axis] = nbytes
        nbytes *= request.shape[axis]
    return nbytes


@native
def run_request(request: Request, target: Address) -> bool:
    """Pack the request's call, and `execute` it."""
    request.kernel, request.target = CONVERT if request.border.conversion else PAD, target
    request.call = call = request.packed
    call.rank, call.piece_count = request.rank, request.piece_count
    call.slot_stride = request.strides[0] if request.is_stack else 0
    for level in range(call.rank):
        axis, number = call.axes[level], request.order[call.rank - 1 - level]
        move(axis, request.spans[number], SPAN_BYTES)
        axis.number, axis.stride, axis.wraps = number, request.source_strides[number], 0
        axis.target_stride = request.strides[number + request.is_stack]
    return execute(request)


@inlined
def _allocate(request: Request, nbytes: int) -> PyObject:
    """The array that Python's `new_array` would give."""
    objects, rank, base = request.objects, request.rank + request.is_stack, 0
    if nbytes >= request.process.smallest_pooled:
        base = host.call_with_integer(objects.pooled_bytes, nbytes)
        if not base:
            return 0
    data, flags = (Array(base).data, WRITEABLE) if base else (0, 0)
    # `new_array` steals this reference, and `set_base` the one to `base`.
    dtype = host.add_reference(request.found.dtype)
    strides = request.strides if rank > 1 else 0  # NumPy is quicker if it works them out.
    array = host.new_array(objects.array_type, dtype, rank, request.shape, strides, data, flags, 0)
    if not array:
        host.drop_reference(base)
        return 0
    return host.kept_if(not base or host.set_base(array, base) == 0, array)


@inlined
def _made_by(new: PyObject, request: Request) -> PyObject:
    """`new(shape, dtype)`."""
    shape = integer_tuple(request.shape, request.rank + request.is_stack, 1)
    array = host.call_with(new, on_stack(shape, request.found.dtype), 2, 0) if shape else 0
    host.drop_reference(shape)
    return array


@inlined
def _suits(request: Request, out: Array) -> bool:
    is_alike = out.rank == request.rank + request.is_stack
    for axis in range(out.rank if is_alike else 0):
        is_alike &= out.shape[axis] == request.shape[axis]
    return is_alike and is_same_dtype(out.dtype, request.found.dtype) and is_writeable(out)


@inlined
def _extent(array: Array) -> tuple[Address, Address]:
    low, high = array.data, array.data + array.dtype.itemsize
    for axis in range(array.rank):
        reach = max(array.shape[axis] - 1, 0) * array.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


@inlined
def is_apart(objects: Objects, out: Array, source: Array) -> bool:
    """Whether `out` is `None`, or an exact `ndarray` that lies apart from `source`."""
    if out.type != objects.array_type:
        return out == objects.none
    (out_low, out_high), (low, high) = _extent(out), _extent(source)
    return out_high <= low or high <= out_low


@native
def result_of(request: Request, out: Array, new: PyObject) -> PyObject:
    """Run a request whose `shape` and `order` are set.

    It writes to an `out` that `is_apart`, or to an array from `new`. Either may be `None`.
    """
    none, nbytes = request.objects.none, lay_out_densely(request)
    is_staged = out != none and request.border.may_lose != 0
    is_too_large = not nbytes or (is_staged and nbytes > _LARGEST_STAGED)
    if is_too_large or not (out == none or _suits(request, out)):
        return 0
    if new == none and (out == none or is_staged):
        result = _allocate(request, nbytes)
    else:
        result = host.add_reference(out) if new == none else _made_by(new, request)
        if result:
            take_layout(request, Array(result))
    result = host.kept_if(result != 0 and run_request(request, Array(result).data), result)
    if not (result and is_staged):
        return result
    is_copied = host.copy_into(out, result) == 0
    host.drop_reference(result)
    return host.add_reference(out) if is_copied else 0
