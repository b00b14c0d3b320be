"""What the short way has read of a call, and the steps from there to its result.

A function that gives a `PyObject` gives a new reference, or 0: then either an exception is set, or
the call is left to Python.
"""

import numpy as np

from padengine_cpu._native.entry.borders import RESULT_DTYPE, find_border, packed_in
from padengine_cpu._native.entry.integers import LARGEST, MOST_AXES, integer_tuple
from padengine_cpu._native.fold import rule_for
from padengine_cpu._native.layouts import (
    BORDER,
    CALL_BYTES,
    JOB,
    OBJECTS,
    PACKED_AXIS_BYTES,
    PIECE_BYTES,
    WORD,
    border_axis,
    border_of,
    call_of,
    packed_axis,
    side_of,
    size_of,
    span_at,
)
from padengine_cpu._native.machine.host import (
    add_reference,
    call_with,
    call_with_one,
    copy_into,
    drop_reference,
    from_integer,
    new_array,
    set_base,
)
from padengine_cpu._native.machine.objects import (
    CONTIGUOUS,
    F_CONTIGUOUS,
    WRITEABLE,
    Array,
    array_at,
    flags_of,
    is_plain_bytes,
    is_same_dtype,
    is_writeable,
    lie_apart,
    rank_of,
    tuple_item,
    type_of,
)
from padengine_cpu._native.machine.operations import (
    inlined,
    layout_of,
    native,
    reinterpret,
    stack_memory,
    store,
    view,
    word,
)
from padengine_cpu._native.schedule.execute import execute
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

_LIST_BYTES = (MOST_AXES + 1) * WORD
_PACKED_BYTES = CALL_BYTES + MOST_AXES * PACKED_AXIS_BYTES
_DOUBTFUL = int(Path.DOUBTFUL)
_LARGEST_STAGED = 256 * 2**20  # A cast that may fail is made apart from `out`, up to this size.
_TWO_WORDS = 2 * WORD


class Request:
    """Unless a comment says otherwise, an address is of a list with an entry for each axis."""

    rank: int
    found: PyObject  # a reference of its own to what `find_border` gave, or 0
    border: Address  # a `PackedBorder`
    source: Address  # the first element
    sizes: Address
    source_strides: Address
    widths: Address  # three for each axis, for the entry's own use
    spans: Address  # records of dtype `PIECE`
    order: Address  # the source's axes, from the outermost in the target's memory
    is_stack: int  # if so, the next two lists have the stack's axis first
    shape: Address
    strides: Address
    pieces: Address  # as in a `Job`, and so are the next two
    sources: Address
    threads: int
    piece_count: int


REQUEST = layout_of(Request)
_FIELDS_BYTES, _JOB_BYTES = size_of(REQUEST), size_of(JOB)
REQUEST_BYTES = _FIELDS_BYTES + 8 * _LIST_BYTES + MOST_AXES * PIECE_BYTES


@inlined
def new_request(memory: Address) -> Request:
    """A request and its lists, in `REQUEST_BYTES` of memory."""
    request, lists = view(REQUEST, memory), memory + _FIELDS_BYTES
    request.sizes, request.source_strides = lists, lists + _LIST_BYTES
    request.order, request.shape = lists + 2 * _LIST_BYTES, lists + 3 * _LIST_BYTES
    request.strides, request.widths = lists + 4 * _LIST_BYTES, lists + 5 * _LIST_BYTES
    request.spans, request.threads = lists + 8 * _LIST_BYTES, MOST_THREADS
    request.found = request.is_stack = request.pieces = request.sources = request.piece_count = 0
    return request


@inlined
def list_source(sources: Address, number: int, rank: int, array: Array) -> None:
    """Write the row of piece `number` in a job's `sources`."""
    row = sources + number * (rank + 1) * WORD
    store(np.int64, row, 0, array.data)
    for axis in range(rank):
        store(np.int64, row, 1 + axis, word(array.strides, axis))


@inlined
def _is_in_ieee_mode(process: Process) -> bool:
    """Whether this thread rounds to nearest and keeps subnormals, as `in_ieee_mode` tests it."""
    one = reinterpret(np.float64, process.one)
    return one * 5e-324 != 0 and one + one * 0.75 * 2.0**-52 > one == one + one * 2.0**-54  # type: ignore[no-any-return]


@native
def take_border(process: Process, request: Request, reading: PyObject, dtype: PyObject) -> bool:
    """Find the border for a source of `dtype`, and of the request's rank."""
    objects = view(OBJECTS, process.objects)
    if not (1 <= request.rank <= MOST_AXES and is_plain_bytes(dtype)):
        return False
    add_reference(dtype)  # Python code may run, and give the array another.
    request.found = find_border(objects, reading, request.rank, dtype)
    drop_reference(dtype)
    request.border = packed_in(objects, request.found)
    if not request.border:
        return False
    return not view(BORDER, request.border).conversion or _is_in_ieee_mode(process)


@native
def take_array(process: Process, request: Request, source: PyObject, reading: PyObject) -> bool:
    """Copy all that is needed of an exact `ndarray`, before any Python code can reshape it.

    The target's order is NumPy's: Fortran order stays, and anything else becomes row-major.
    """
    if type_of(source) != view(OBJECTS, process.objects).array_type:
        return False
    array = array_at(source)
    request.rank, request.source = rank_of(array), array.data
    is_read, is_fortran = request.rank <= MOST_AXES, flags_of(array) & CONTIGUOUS == F_CONTIGUOUS
    for axis in range(request.rank if is_read else 0):
        store(np.int64, request.sizes, axis, word(array.shape, axis))
        store(np.int64, request.source_strides, axis, word(array.strides, axis))
        store(np.int64, request.order, axis, request.rank - 1 - axis if is_fortran else axis)
        is_read &= word(array.shape, axis) < LARGEST
    return is_read and take_border(process, request, reading, array.dtype)


@native
def set_span(
    request: Request, axis: int, at: Address, crop: int, size: int, start: int, length: int
) -> bool:
    """Write a span at `at`, as a plain crop if it is one. False if the border does not allow it."""
    span, rules = span_at(at, 0), border_axis(request.border, axis)
    before, after = side_of(request.border, axis, 0), side_of(request.border, axis, 1)
    is_allowed = length > 0 and (rules.length == 0 or rules.length == length)
    is_allowed &= not rules.is_fixed or 0 <= start <= size - length
    is_allowed &= size > 0 or (
        size == 0 and rule_for(before, 1).mirror == rule_for(after, 1).mirror < 0
    )
    if start + length <= 0 or start >= size:  # It lies in one border, which may repeat the source.
        period = rule_for(before if start < 0 else after, size).period
        start = start % period if period and start % period + length <= size else start
    if 0 <= start <= size - length:
        crop, size, start = crop + start, length, 0
    span.crop, span.size, span.start, span.length, span.place = crop, size, start, length, 0
    return is_allowed


@native
def take_layout(request: Request, target: PyObject) -> None:
    """Take the strides of an array to write to, and order the axes from the largest stride down."""
    for axis in range(request.rank + request.is_stack):
        store(np.int64, request.strides, axis, word(array_at(target).strides, axis))
    strides = request.strides + request.is_stack * WORD
    for axis in range(request.rank):
        place, stride = axis, abs(word(strides, axis))
        while place and abs(word(strides, word(request.order, place - 1))) < stride:
            store(np.int64, request.order, place, word(request.order, place - 1))
            place -= 1
        store(np.int64, request.order, place, axis)


@native
def lay_out_densely(request: Request) -> int:
    """Set the strides of a new target, and return its bytes: 0 if it is too large."""
    nbytes, stacked = view(BORDER, request.border).itemsize, request.is_stack
    for place in range(request.rank - 1, -1 - stacked, -1):
        axis = word(request.order, place) + stacked if place >= 0 else 0
        if float(nbytes) * word(request.shape, axis) >= LARGEST:
            return 0
        store(np.int64, request.strides, axis, nbytes)
        nbytes *= word(request.shape, axis)
    return nbytes


@native
def run_request(process: Process, request: Request, target: Address) -> bool:
    """Pack the request and run it. False after an exception, or if a cast may have lost a value."""
    job, rank, stacked = view(JOB, stack_memory(_JOB_BYTES)), request.rank, request.is_stack
    job.border, job.call = request.border, stack_memory(_PACKED_BYTES)
    job.kernel, job.lane_type, job.second = CONVERT if border_of(job).conversion else PAD, 0, 0
    job.pieces, job.source, job.sources = request.pieces, request.source, request.sources
    job.target, job.threads = target, request.threads
    call = call_of(job)
    call.rank, call.piece_count = rank, request.piece_count
    call.slot_stride = word(request.strides, 0) if stacked else 0
    for level in range(rank):
        axis = packed_axis(job.call, level)
        axis.number = number = word(request.order, rank - 1 - level)
        span = span_at(request.spans, number)  # With pieces it is not used.
        axis.crop, axis.size, axis.start, axis.length = (
            span.crop,
            span.size,
            span.start,
            span.length,
        )
        axis.stride, axis.wraps = word(request.source_strides, number), 0
        axis.target_stride = word(request.strides, number + stacked)
    return execute(process, job) and not job.paths & _DOUBTFUL


@inlined
def _allocate(process: Process, request: Request, nbytes: int) -> PyObject:
    """The array that Python's `new_array` would give."""
    objects, rank, base = view(OBJECTS, process.objects), request.rank + request.is_stack, 0
    if nbytes >= process.smallest_pooled:
        size = from_integer(nbytes)
        base = call_with_one(objects.pooled_bytes, size) if size else 0
        drop_reference(size)
        if not base:
            return 0
    data, flags = (array_at(base).data, WRITEABLE) if base else (0, 0)
    kind, dtype = objects.array_type, tuple_item(request.found, RESULT_DTYPE)
    add_reference(dtype)  # `new_array` steals this reference, and `set_base` the one to `base`.
    strides = request.strides if rank > 1 else 0  # NumPy is quicker if it works them out.
    array = new_array(kind, dtype, rank, request.shape, strides, data, flags, 0)
    if not array:
        drop_reference(base)
    elif base and set_base(array, base):
        drop_reference(array)
        return 0
    return array


@inlined
def _made_by(new: PyObject, request: Request) -> PyObject:
    """`new(shape, dtype)`."""
    arguments = stack_memory(_TWO_WORDS)
    shape = integer_tuple(request.shape, request.rank + request.is_stack, 1)
    store(np.int64, arguments, 0, shape)
    store(np.int64, arguments, 1, tuple_item(request.found, RESULT_DTYPE))
    array = call_with(new, arguments, 2, 0) if shape else 0
    drop_reference(shape)
    return array


@inlined
def _suits(request: Request, out: PyObject) -> bool:
    array, rank = array_at(out), request.rank + request.is_stack
    is_alike = rank_of(array) == rank
    for axis in range(rank if is_alike else 0):
        is_alike &= word(array.shape, axis) == word(request.shape, axis)
    dtype = tuple_item(request.found, RESULT_DTYPE)
    return is_alike and is_same_dtype(array.dtype, dtype) and is_writeable(array)


@inlined
def is_apart(objects: Objects, out: PyObject, source: PyObject) -> bool:
    """Whether `out` is `None`, or an exact `ndarray` that lies apart from the array `source`."""
    return out == objects.none or (type_of(out) == objects.array_type and lie_apart(out, source))


@native
def result_of(process: Process, request: Request, out: PyObject, new: PyObject) -> PyObject:
    """Run a request whose `shape` and `order` are set.

    It writes to an `out` that `is_apart`, or to an array from `new`. Either may be `None`.
    """
    none, nbytes = view(OBJECTS, process.objects).none, lay_out_densely(request)
    is_staged = out != none and view(BORDER, request.border).may_lose != 0
    if (
        not nbytes
        or not (out == none or _suits(request, out))
        or (is_staged and nbytes > _LARGEST_STAGED)
    ):
        return 0
    if new == none and (out == none or is_staged):
        result = _allocate(process, request, nbytes)
    else:
        result = out if new == none else _made_by(new, request)
        add_reference(out if new == none else 0)
        if result:
            take_layout(request, result)
    is_done = result != 0 and run_request(process, request, array_at(result).data)
    if is_done and not is_staged:
        return result
    is_done = is_done and copy_into(out, result) == 0
    drop_reference(result)
    add_reference(out if is_done else 0)
    return out if is_done else 0
