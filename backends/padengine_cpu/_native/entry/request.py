"""What the short way has read of a call, and the steps from there to its result.

A function that gives a `PyObject` gives a new reference, or 0: then either an exception is set, or
the call is left to Python.
"""

from typing import Annotated

import numpy as np

from padengine_cpu._native.entry.borders import Found, find_border
from padengine_cpu._native.entry.integers import LARGEST, MOST_AXES, integer_tuple
from padengine_cpu._native.fold import rule_for
from padengine_cpu._native.layouts import SPAN_BYTES
from padengine_cpu._native.machine import host
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.objects import (
    CONTIGUOUS,
    F_CONTIGUOUS,
    WRITEABLE,
    Array,
    DType,
    is_plain_bytes,
    is_same_dtype,
    is_writeable,
    lie_apart,
)
from padengine_cpu._native.machine.ops import move, on_stack, reinterpret
from padengine_cpu._native.schedule.execute import execute
from padengine_cpu._records import (
    CONVERT,
    PAD,
    WORD,
    Address,
    BorderAxis,
    Job,
    Objects,
    PackedAxis,
    PackedBorder,
    PackedCall,
    PackedSpan,
    Process,
    PyObject,
    Words,
    size_of,
)

_List = Annotated[Words, (MOST_AXES + 1) * WORD]  # an entry for each axis
_LARGEST_STAGED = 256 * 2**20  # A cast that may fail is made apart from `out`, up to this size.


class Request(Job):
    """A job whose arguments are still being read. It owns `found` and `sources`."""

    objects: Objects
    rank: int
    piece_count: int
    found: Found  # or 0
    sizes: _List
    source_strides: _List
    order: _List  # the source's axes, from the outermost in the target's memory
    is_stack: int  # if so, the next two lists have the stack's axis first
    shape: _List
    strides: _List
    widths: Annotated[Words, 3 * MOST_AXES * WORD]  # for the entry's own use
    spans: Annotated[PackedSpan, MOST_AXES * size_of(PackedSpan)]
    packed: Annotated[PackedCall, size_of(PackedCall) + MOST_AXES * size_of(PackedAxis)]


@inlined
def list_source(request: Request, number: int, array: Array) -> None:
    """Write the row of piece `number` in `sources`."""
    first = number * (request.rank + 1)
    request.sources[first] = array.data
    for axis in range(request.rank):
        request.sources[first + 1 + axis] = array.strides[axis]


@inlined
def _is_in_ieee_mode(process: Process) -> bool:
    """Whether this thread rounds to nearest and keeps subnormals, as `in_ieee_mode` tests it."""
    one: float = reinterpret(np.float64, process.one)
    return one * 5e-324 != 0 and one + one * 0.75 * 2.0**-52 > one == one + one * 2.0**-54


@native
def take_border(request: Request, reading: PyObject, dtype: DType) -> bool:
    """Find the border for a source of `dtype`, and of the request's rank."""
    if not (1 <= request.rank <= MOST_AXES and is_plain_bytes(dtype)):
        return False
    host.add_reference(dtype)  # Python code may run, and give the array another.
    request.found = find_border(request.objects, reading, request.rank, dtype)
    host.drop_reference(dtype)
    if not request.found or request.found.packed == request.objects.none:
        return False
    request.border = PackedBorder(request.found.packed.data)
    return not request.border.conversion or _is_in_ieee_mode(request.process)


@native
def take_array(request: Request, source: PyObject, reading: PyObject) -> bool:
    """Copy all that is needed of an exact `ndarray`, before any Python code can reshape it.

    The target's order is NumPy's: Fortran order stays, and anything else becomes row-major.
    """
    array = Array(source)
    if array.type != request.objects.array_type:
        return False
    request.rank, request.source = array.rank, array.data
    is_read, is_fortran = array.rank <= MOST_AXES, array.flags & CONTIGUOUS == F_CONTIGUOUS
    for axis in range(array.rank if is_read else 0):
        request.sizes[axis], request.source_strides[axis] = array.shape[axis], array.strides[axis]
        request.order[axis] = array.rank - 1 - axis if is_fortran else axis
        is_read &= array.shape[axis] < LARGEST
    return is_read and take_border(request, reading, array.dtype)


@native
def set_span(span: PackedSpan, rules: BorderAxis, size: int, start: int, length: int) -> bool:
    """Write a span, as a plain crop if it is one. False if the border does not allow it."""
    is_constant = rule_for(rules.before, 1).mirror == rule_for(rules.after, 1).mirror < 0
    is_allowed = length > 0 and (rules.length == 0 or rules.length == length)
    is_allowed &= not rules.is_fixed or 0 <= start <= size - length
    is_allowed &= size > 0 or (size == 0 and is_constant)
    if start + length <= 0 or start >= size:  # It lies in one border, which may repeat the source.
        period = rule_for(rules.before if start < 0 else rules.after, size).period
        start = start % period if period and start % period + length <= size else start
    span.crop = span.place = 0
    if 0 <= start <= size - length:
        span.crop, size, start = start, length, 0
    span.size, span.start, span.length = size, start, length
    return is_allowed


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
def is_apart(objects: Objects, out: Array, source: Array) -> bool:
    """Whether `out` is `None`, or an exact `ndarray` that lies apart from `source`."""
    return out == objects.none or (out.type == objects.array_type and lie_apart(out, source))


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
