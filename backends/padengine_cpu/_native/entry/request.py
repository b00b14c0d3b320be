"""What the short way has read of a call."""

from typing import Annotated

import numpy as np

from padengine_cpu import _records
from padengine_cpu._native.entry.borders import Found, find_border
from padengine_cpu._native.entry.integers import LARGEST, MOST_AXES
from padengine_cpu._native.fold import rule_for
from padengine_cpu._native.layouts import SPAN_BYTES
from padengine_cpu._native.machine import host
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.objects import Array, DType
from padengine_cpu._native.machine.ops import reinterpret
from padengine_cpu._records import WORD, BorderAxis, PackedSpan, PyObject, Words, size_of

_List = Annotated[Words, (MOST_AXES + 1) * WORD]  # an entry for each axis
_CALL_BYTES = size_of(_records.PackedCall) + MOST_AXES * size_of(_records.PackedAxis)
_F_CONTIGUOUS, _CONTIGUOUS = 0x2, 0x3  # among an array's flags
_HOLDS_OBJECTS = 0x1  # among a dtype's flags


class Request(_records.Job):
    """A job whose arguments are still being read. It owns `found` and `sources`."""

    objects: _records.Objects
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
    spans: Annotated[PackedSpan, MOST_AXES * SPAN_BYTES]
    packed: Annotated[_records.PackedCall, _CALL_BYTES]


@inlined
def list_source(request: Request, number: int, array: Array) -> None:
    """Write the row of piece `number` in `sources`."""
    first = number * (request.rank + 1)
    request.sources[first] = array.data
    for axis in range(request.rank):
        request.sources[first + 1 + axis] = array.strides[axis]


@inlined
def _is_in_ieee_mode(request: Request) -> bool:
    """Whether this thread rounds to nearest and keeps subnormals, as `in_ieee_mode` tests it."""
    one: float = reinterpret(np.float64, request.process.one)
    return one * 5e-324 != 0 and one + one * 0.75 * 2.0**-52 > one == one + one * 2.0**-54


@native
def take_border(request: Request, reading: PyObject, dtype: DType) -> bool:
    """Find the border for a source of `dtype`, and of the request's rank."""
    if not 1 <= request.rank <= MOST_AXES or dtype.flags & _HOLDS_OBJECTS or dtype.itemsize <= 0:
        return False
    host.add_reference(dtype)  # Python code may run, and give the array another.
    request.found = find_border(request.objects, reading, request.rank, dtype)
    host.drop_reference(dtype)
    if not request.found or request.found.packed == request.objects.none:
        return False
    request.border = _records.PackedBorder(request.found.packed.data)
    return not request.border.conversion or _is_in_ieee_mode(request)


@native
def take_array(request: Request, source: PyObject, reading: PyObject) -> bool:
    """Copy all that is needed of an exact `ndarray`, before any Python code can reshape it.

    The target's order is NumPy's: Fortran order stays, and anything else becomes row-major.
    """
    array = Array(source)
    if array.type != request.objects.array_type:
        return False
    request.rank, request.source = array.rank, array.data
    is_read, is_fortran = array.rank <= MOST_AXES, array.flags & _CONTIGUOUS == _F_CONTIGUOUS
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
