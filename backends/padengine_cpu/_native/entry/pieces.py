"""The short way's entries for many pieces."""

from padengine.backend import ShortWay
from padengine_cpu._native.entry import integers
from padengine_cpu._native.entry.request import Request, list_source, set_span, take_array
from padengine_cpu._native.entry.results import is_apart, result_of, run_request, take_layout
from padengine_cpu._native.layouts import SPAN_BYTES
from padengine_cpu._native.machine import host
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.objects import Array, Tuple, is_same_dtype, is_writeable, type_of
from padengine_cpu._native.machine.ops import move, on_stack, stack_memory, unpack
from padengine_cpu._records import WORD, Address, Objects, PackedSpan, PyObject, Words

_HALO_BYTES = 2 * integers.MOST_AXES * integers.MOST_AXES * SPAN_BYTES
_ERROR, _CROP = map(ShortWay.overflows.index, ("error", "crop"))


@inlined
def _interior(request: Request, axis: int) -> int:
    return request.sizes[axis] - request.widths[2 * axis] - request.widths[2 * axis + 1]


@inlined
def _set_cells(request: Request, axis: int, place: int, length: int) -> bool:
    """Make the axis's span write `length` cells at `place`, from the interior."""
    before, span, rules = request.widths[2 * axis], request.spans[axis], request.border.axes[axis]
    is_allowed = set_span(span, rules, _interior(request, axis), place - before, length)
    span.crop, span.place = span.crop + before, place
    return is_allowed


@inlined
def _list_sides(request: Request) -> None:
    """List a piece for each side of the halo, as Python's `read_halo` does."""
    rank = request.rank
    for level in range(rank):
        axis = request.order[level]
        for side in range(2):
            length = request.widths[2 * axis + side]
            if length:
                _set_cells(request, axis, side * (request.sizes[axis] - length), length)
                piece = request.pieces[request.piece_count * rank]
                for number in range(rank):
                    move(piece[number], request.spans[number], SPAN_BYTES)
                request.piece_count += 1
        _set_cells(request, axis, request.widths[2 * axis], _interior(request, axis))


@native
def fill_halo(request: Request, arguments: Address) -> PyObject:
    """`padengine.numpy.fill_halo`."""
    array, widths, reading = unpack(arguments, 3)
    is_read = (
        take_array(request, array, reading)
        and Array(array).rank == request.rank
        and is_writeable(array)
        and integers.read_widths(request.objects, widths, request.rank, request.widths)
    )
    for axis in range(request.rank if is_read else 0):
        is_read &= Array(array).shape[axis] == request.sizes[axis] and _interior(request, axis) > 0
        is_read = is_read and _set_cells(request, axis, 0, request.sizes[axis])
    if not is_read:
        return 0
    request.pieces = PackedSpan(stack_memory(_HALO_BYTES))
    take_layout(request, array)
    _list_sides(request)
    is_done = not request.piece_count or run_request(request, request.source)
    return host.add_reference(request.objects.none) if is_done else 0


@inlined
def _int64_array(objects: Objects, rank: int, rows: int, columns: int) -> Array:
    shape, dtype = on_stack(rows, columns), host.add_reference(objects.int64_dtype)
    return Array(host.new_array(objects.array_type, dtype, rank, shape, 0, 0, 0, 0))


@native
def _token_arrays(objects: Objects, lists: Tuple) -> Tuple:
    """A tuple of int64 arrays from one of lists of integers, not all empty; or 0."""
    arrays, total = Tuple(host.new_tuple(lists.length)), 0
    is_read = arrays != 0
    for number in range(lists.length):
        is_read = is_read and type_of(lists.items[number]) == objects.list_type
        tokens = host.as_tuple(lists.items[number]) if is_read else Tuple(0)
        array = _int64_array(objects, 1, tokens.length, 0) if tokens else Array(0)
        is_read = array != 0
        if array:
            arrays.items[number] = array
            is_read = integers.read_integers(objects, tokens, tokens.length, Words(array.data))
            total += tokens.length
        host.drop_reference(tokens)
    return Tuple(host.kept_if(is_read and total > 0, arrays))


@inlined
def _members(objects: Objects, arrays: PyObject) -> Tuple:
    """A new tuple of the members, which keeps them alive whatever becomes of a list; or 0."""
    is_listed = type_of(arrays) == objects.list_type or type_of(arrays) == objects.tuple_type
    members = host.as_tuple(arrays) if is_listed else Tuple(0)
    if members and members.length and type_of(members.items[0]) == objects.list_type:
        lists, members = members, _token_arrays(objects, members)
        host.drop_reference(lists)
    return members


@inlined
def _list_members(request: Request, members: Tuple, out: Array) -> bool:
    """Note each member's sizes, address and strides, and the longest size of each axis."""
    objects, rank = request.objects, request.rank
    for number in range(members.length):
        array = Array(members.items[number])
        if array.type != objects.array_type or not is_apart(objects, out, array):
            return False
        if array.rank != rank or not is_same_dtype(array.dtype, request.found.source_dtype):
            return False
        list_source(request, number, array)
        for axis in range(rank):
            if array.shape[axis] >= integers.LARGEST:
                return False
            request.pieces[number * rank + axis].size = array.shape[axis]
            request.sizes[axis] = max(request.sizes[axis], array.shape[axis])
    return True


@inlined
def _choose_shape(request: Request, fit: Tuple, overflow: int) -> bool:
    """Set the stack's shape, as Python's `grown` does. False if a member would not fit."""
    objects, rank, sizes = request.objects, request.rank, request.widths
    caps, multiples = Words(sizes + rank * WORD), Words(sizes + 2 * rank * WORD)
    given_size, given_multiple, max_size = unpack(fit.items, 3)
    is_read = (
        integers.read_per_axis(objects, given_size, rank, 0, sizes)
        and integers.read_per_axis(objects, max_size, rank, 0, caps)
        and integers.read_per_axis(objects, given_multiple, rank, 1, multiples)
    )
    request.shape[0] = request.piece_count
    for axis in range(rank if is_read else 0):
        longest, size, cap = request.sizes[axis], sizes[axis], caps[axis]
        length, limit = max(longest, size), max(size, cap)
        is_read &= min(size, cap) == integers.LEAVE
        if integers.LEAVE < limit < longest:
            is_read &= overflow != _ERROR
            length = limit if overflow == _CROP else longest
        length += 0 if multiples[axis] == integers.LEAVE else -length % multiples[axis]
        request.shape[axis + 1], request.order[axis] = length, axis
    return is_read


@inlined
def _stacked(request: Request, out: Array, new: PyObject, halves: int) -> PyObject:
    """The batch and the members' shapes. 0, 1 or 2 `halves` of the padding go before each."""
    rank = request.rank
    shapes = _int64_array(request.objects, 2, request.piece_count, rank)
    is_read = shapes != 0
    for first in range(0, request.piece_count * rank if is_read else 0, rank):
        for axis in range(rank):
            span, length = request.pieces[first + axis], request.shape[axis + 1]
            before = (length - span.size) * halves + (length < span.size) >> 1
            Words(shapes.data)[first + axis] = min(span.size, length)
            is_read &= set_span(span, request.border.axes[axis], span.size, -before, length)
    batch = result_of(request, out, new) if is_read else 0
    pair = Tuple(host.new_tuple(2) if batch else 0)
    if pair:
        pair.items[0], pair.items[1] = batch, shapes  # The tuple takes over these references.
    else:
        host.drop_reference(batch)
        host.drop_reference(shapes)
    return pair


@inlined
def _number_of(objects: Objects, table: PyObject, name: PyObject) -> int:
    """The number that one of our own dicts has for a `str`, or else -1."""
    number = host.dict_item(table, name) if type_of(name) == objects.str_type else 0
    return host.as_integer(number) if number else -1


@native
def pad_batch(request: Request, arguments: Address) -> PyObject:
    """`padengine.numpy.pad_batch` of arrays, or of lists of integers."""
    arrays, fit, reading, out, new = unpack(arguments, 5)
    objects, result = request.objects, 0
    halves = _number_of(objects, objects.alignments, Tuple(fit).items[3])
    overflow = _number_of(objects, objects.overflows, Tuple(fit).items[4])
    members = _members(objects, arrays) if min(halves, overflow) >= 0 else Tuple(0)
    count = members.length if members else 0
    if count and take_array(request, members.items[0], reading):
        nbytes = count * (request.rank + 1) * WORD  # The pieces follow the sources in one block.
        request.sources = Words(host.malloc(nbytes + count * request.rank * SPAN_BYTES))
        request.pieces = PackedSpan(request.sources + nbytes)
        request.piece_count, request.is_stack = count, 1
        is_read = request.sources != 0 and _list_members(request, members, out)
        if is_read and _choose_shape(request, fit, overflow):
            result = _stacked(request, out, new, halves)
    host.drop_reference(members)
    return result
