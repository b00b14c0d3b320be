"""What the short way has read of a call, and the steps from there to its result.

A function that gives a `PyObject` gives a new reference, or 0: then either an exception is set, or
the call is left to Python.
"""

import numpy as np

from padengine_cpu._native.execute import execute
from padengine_cpu._native.fold import rule_for
from padengine_cpu._native.host import (
    add_reference,
    call_with_one,
    drop_reference,
    from_integer,
    new_array,
    set_base,
)
from padengine_cpu._native.layouts import (
    CALL,
    CALL_BYTES,
    CONVERSION,
    JOB,
    OBJECTS,
    PACKED_AXIS_BYTES,
    PIECE_BYTES,
    SIDE,
    WORD,
    packed_axis,
    side_of,
    size_of,
    span_at,
)
from padengine_cpu._native.machine import (
    address_of,
    inlined,
    layout_of,
    move,
    native,
    stack_memory,
    store,
    view,
    word,
)
from padengine_cpu._native.objects import (
    CONTIGUOUS,
    F_CONTIGUOUS,
    LARGEST,
    MOST_AXES,
    WRITEABLE,
    array_at,
    dtype_at,
    flags_of,
    is_plain_bytes,
    is_same_dtype,
    is_writeable,
    rank_of,
    read_fill,
    read_mode,
    type_of,
)
from padengine_cpu._records import (
    CONVERT,
    MOST_THREADS,
    PAD,
    Address,
    Objects,
    Path,
    Process,
    PyObject,
)

_WIDEST_ITEM, _MODE_BYTES = 32, 4 * WORD
_LIST_BYTES = (MOST_AXES + 1) * WORD
_CAST_BYTES, _DOUBTFUL = size_of(CONVERSION), int(Path.DOUBTFUL)
_PACKED_BYTES = CALL_BYTES + MOST_AXES * PACKED_AXIS_BYTES + _WIDEST_ITEM + _CAST_BYTES


class Request:
    """Unless a comment says otherwise, an address is of a list with an entry for each axis."""

    rank: int
    dtype: PyObject  # a reference of its own, or 0
    source: Address  # the first element
    sizes: Address
    source_strides: Address
    widths: Address  # two for each axis; `window` and `pad_batch` use it for other numbers
    spans: Address  # records of dtype `PIECE`
    mode: Address  # a `ModeRow`
    fill: Address  # an item
    cast: Address  # a `PackedConversion` to `dtype`, or 0
    is_stack: int  # if so, the next three lists have the stack's axis first
    order: Address  # the target's axes, from the outermost in memory
    shape: Address
    strides: Address
    pieces: Address  # as in a `Job`, and so are the next two
    sources: Address
    threads: int
    piece_count: int


REQUEST = layout_of(Request)
_FIELDS_BYTES, _JOB_BYTES = size_of(REQUEST), size_of(JOB)
REQUEST_BYTES = _FIELDS_BYTES + 7 * _LIST_BYTES + _WIDEST_ITEM + MOST_AXES * PIECE_BYTES


@inlined
def new_request(memory: Address) -> Request:
    """A request and its lists, in `REQUEST_BYTES` of memory."""
    request, lists = view(REQUEST, memory), memory + _FIELDS_BYTES
    request.sizes, request.source_strides = lists, lists + _LIST_BYTES
    request.order, request.shape = lists + 2 * _LIST_BYTES, lists + 3 * _LIST_BYTES
    request.strides, request.widths = lists + 4 * _LIST_BYTES, lists + 5 * _LIST_BYTES
    request.fill = lists + 7 * _LIST_BYTES
    request.spans = request.fill + _WIDEST_ITEM
    request.dtype = request.is_stack = request.pieces = request.sources = request.piece_count = 0
    request.cast, request.threads = 0, MOST_THREADS
    return request


@inlined
def take_dtype(request: Request, dtype: PyObject) -> bool:
    """Hold on to the source's dtype, and tell whether the short way can move its items."""
    add_reference(dtype)
    request.dtype = dtype
    return is_plain_bytes(dtype) and dtype_at(dtype).itemsize <= _WIDEST_ITEM


@native
def take_array(objects: Objects, request: Request, source: PyObject) -> bool:
    """Copy all that is needed of an exact `ndarray`, before any Python code can reshape it.

    The target's order is NumPy's: Fortran order stays, and anything else becomes row-major.
    """
    if type_of(source) != objects.array_type:
        return False
    array = array_at(source)
    request.rank, request.source = rank_of(array), array.data
    is_read = 1 <= request.rank <= MOST_AXES and take_dtype(request, array.dtype)
    is_fortran = flags_of(array) & CONTIGUOUS == F_CONTIGUOUS
    for axis in range(request.rank if is_read else 0):
        store(np.int64, request.sizes, axis, word(array.shape, axis))
        store(np.int64, request.source_strides, axis, word(array.strides, axis))
        store(np.int64, request.order, axis, request.rank - 1 - axis if is_fortran else axis)
        is_read &= word(array.shape, axis) < LARGEST
    return is_read


@inlined
def has_fill(request: Request) -> bool:
    """Whether the request's mode is one that writes a fill."""
    return rule_for(view(SIDE, request.mode), 1).mirror < 0


@native
def take_sides(objects: Objects, request: Request, mode: PyObject, value: PyObject) -> bool:
    """Read one mode's name and one fill, which is `None` unless the mode has a fill."""
    request.mode = read_mode(objects, mode)
    for index in range(_WIDEST_ITEM // WORD):
        store(np.int64, request.fill, index, 0)
    if request.mode and has_fill(request):
        return read_fill(objects, value, request.dtype, request.fill)
    return request.mode != 0 and value == objects.none


@native
def set_span(request: Request, at: Address, crop: int, size: int, start: int, length: int) -> None:
    """Write at `at` the span that Python's `simplest` would give, with a `place` of 0."""
    span, mode = span_at(at, 0), view(SIDE, request.mode)
    if not mode.period_scale:
        start = min(max(start, -length), size)
    elif not -size < start < size or start <= -length:
        period = max(mode.period_scale * size + mode.period_shift, 1)
        phase = start % period
        is_before = phase >= size or (phase > 0 and period - phase < length and start < 0)
        start = phase - period if is_before else phase
    if 0 <= start <= size - length:
        crop, size, start = crop + start, length, 0
    span.crop, span.size, span.start, span.length, span.place = crop, size, start, length, 0


@inlined
def _lay_out_densely(request: Request) -> int:
    """Set the strides of the target, and return its bytes: 0 if it is empty or too large."""
    nbytes = dtype_at(request.dtype).itemsize
    for place in range(request.rank + request.is_stack - 1, -1, -1):
        axis = word(request.order, place)
        if float(nbytes) * word(request.shape, axis) >= LARGEST:
            return 0
        store(np.int64, request.strides, axis, nbytes)
        nbytes *= word(request.shape, axis)
    return nbytes


@inlined
def _pack(request: Request, into: Address) -> None:
    """Write the record that `_packing.packed` would make of the same call."""
    call, rank, stacked = view(CALL, into), request.rank, request.is_stack
    fill_at = CALL_BYTES + rank * PACKED_AXIS_BYTES
    call.rank, call.itemsize = rank, dtype_at(request.dtype).itemsize
    call.nbytes, call.piece_count = fill_at + call.itemsize, request.piece_count
    call.slot_stride = word(request.strides, 0) if stacked else 0
    call.has_side_fills = call.has_colour = call.conversion = 0
    move(into + fill_at, request.fill, _WIDEST_ITEM)
    if request.cast:
        call.conversion = call.nbytes + WORD - 1 & -WORD
        call.nbytes = call.conversion + _CAST_BYTES
        move(into + call.conversion, request.cast, _CAST_BYTES)
    for level in range(rank):
        axis = packed_axis(into, level)
        axis.number = number = word(request.order, rank + stacked - 1 - level) - stacked
        axis.crop = axis.size = axis.start = axis.length = axis.fill_stride = 0
        if not request.pieces:
            span = span_at(request.spans, number)
            axis.crop, axis.size, axis.start = span.crop, span.size, span.start
            axis.length = span.length
        axis.stride = word(request.source_strides, number)
        axis.target_stride = word(request.strides, number + stacked)
        for side in range(2):
            move(address_of(side_of(axis, side)), request.mode, _MODE_BYTES)
            side_of(axis, side).fill = fill_at


@native
def run_request(process: Process, request: Request, target: Address) -> bool:
    """Pack the request and run it. False after an exception, or if a cast may have lost a value."""
    job = view(JOB, stack_memory(_JOB_BYTES))
    job.kernel, job.call = CONVERT if request.cast else PAD, stack_memory(_PACKED_BYTES)
    job.lane_type = job.second = 0
    job.pieces, job.source, job.sources = request.pieces, request.source, request.sources
    job.target, job.threads = target, request.threads
    _pack(request, job.call)
    return execute(process, job) and not job.paths & _DOUBTFUL


@inlined
def _allocate(process: Process, request: Request, nbytes: int) -> PyObject:
    """The array that `Device.new_array` would give."""
    objects, rank, base = view(OBJECTS, process.objects), request.rank + request.is_stack, 0
    if nbytes >= process.smallest_pooled:
        size = from_integer(nbytes)
        base = call_with_one(objects.pooled_bytes, size) if size else 0
        drop_reference(size)
        if not base:
            return 0
    data, flags = (array_at(base).data, WRITEABLE) if base else (0, 0)
    # `new_array` steals this reference, and `set_base` steals the one to `base`.
    add_reference(request.dtype)
    kind, dtype = objects.array_type, request.dtype
    strides = request.strides if rank > 1 else 0  # NumPy is quicker if it works them out.
    array = new_array(kind, dtype, rank, request.shape, strides, data, flags, 0)
    if not array:
        drop_reference(base)
    elif base and set_base(array, base):
        drop_reference(array)
        return 0
    return array


@inlined
def _suits(objects: Objects, request: Request, out: PyObject, nbytes: int) -> bool:
    """Whether `out` is laid out as a new result would be, and lies apart from the source."""
    if type_of(out) != objects.array_type:
        return False
    array, low = array_at(out), request.source
    is_alike = rank_of(array) == request.rank and is_same_dtype(array.dtype, request.dtype)
    high = low + dtype_at(request.dtype).itemsize
    for axis in range(request.rank if is_alike else 0):
        is_alike &= word(array.shape, axis) == word(request.shape, axis)
        is_alike &= word(array.strides, axis) == word(request.strides, axis)
        reach = (word(request.sizes, axis) - 1) * word(request.source_strides, axis)
        low, high = low + min(reach, 0), high + max(reach, 0)
    is_apart = high <= array.data or array.data + nbytes <= low
    return is_alike and is_apart and is_writeable(array)


@native
def result_of(process: Process, request: Request, out: PyObject) -> PyObject:
    """Run a request whose `shape` and `order` are set, into `out` or else a new array."""
    objects, nbytes = view(OBJECTS, process.objects), _lay_out_densely(request)
    if not nbytes or not (out == objects.none or _suits(objects, request, out, nbytes)):
        return 0
    if out == objects.none:
        out = _allocate(process, request, nbytes)
    else:
        add_reference(out)
    if out and not run_request(process, request, array_at(out).data):
        drop_reference(out)
        return 0
    return out
