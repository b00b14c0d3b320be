"""The short way's entries for many pieces. Each class lists an entry's arguments, in order."""

import numpy as np

from padengine.backend import ShortWay
from padengine_cpu._native.entry.borders import SOURCE_DTYPE
from padengine_cpu._native.entry.integers import (
    LARGEST,
    LEAVE,
    MOST_AXES,
    look_up,
    read_integers,
    read_per_axis,
    read_widths,
)
from padengine_cpu._native.entry.request import (
    Request,
    is_apart,
    list_source,
    result_of,
    run_request,
    set_span,
    take_array,
    take_layout,
)
from padengine_cpu._native.layouts import OBJECTS, PIECE_BYTES, WORD, span_at
from padengine_cpu._native.machine.host import (
    add_reference,
    as_integer,
    as_tuple,
    drop_reference,
    free,
    malloc,
    new_array,
    new_tuple,
    set_tuple_item,
)
from padengine_cpu._native.machine.objects import (
    array_at,
    is_same_dtype,
    is_writeable,
    rank_of,
    tuple_item,
    tuple_items,
    tuple_length,
    type_of,
)
from padengine_cpu._native.machine.operations import (
    inlined,
    layout_of,
    move,
    native,
    stack_memory,
    store,
    view,
    word,
)
from padengine_cpu._records import Address, Objects, Process, PyObject


class HaloArguments:
    array: PyObject
    widths: PyObject
    reading: PyObject


class BatchArguments:
    arrays: PyObject
    fit: PyObject  # a tuple of a `Fit`
    reading: PyObject
    out: PyObject
    new: PyObject  # as `result_of` takes it


class Fit:
    size: PyObject
    multiple: PyObject
    max_size: PyObject
    align: PyObject
    overflow: PyObject


_HALO, _BATCH, _FIT = layout_of(HaloArguments), layout_of(BatchArguments), layout_of(Fit)
_HALO_BYTES = 2 * MOST_AXES * MOST_AXES * PIECE_BYTES
_PAIR_BYTES = 2 * WORD
_ERROR, _CROP = map(ShortWay.overflows.index, ("error", "crop"))


@inlined
def _interior(request: Request, axis: int) -> int:
    borders = word(request.widths, 2 * axis) + word(request.widths, 2 * axis + 1)
    return word(request.sizes, axis) - borders


@inlined
def _set_cells(request: Request, axis: int, place: int, length: int) -> bool:
    """Make the axis's span write `length` cells at `place`, from the interior."""
    before, at = word(request.widths, 2 * axis), request.spans + axis * PIECE_BYTES
    is_allowed = set_span(
        request, axis, at, before, _interior(request, axis), place - before, length
    )
    span_at(at, 0).place = place
    return is_allowed


@inlined
def _list_sides(request: Request) -> None:
    """List a piece for each side of the halo, as Python's `read_halo` does."""
    rank = request.rank
    for level in range(rank):
        axis = word(request.order, level)
        for side in range(2):
            length = word(request.widths, 2 * axis + side)
            if length:
                _set_cells(request, axis, side * (word(request.sizes, axis) - length), length)
                piece = request.pieces + request.piece_count * rank * PIECE_BYTES
                for offset in range(0, rank * PIECE_BYTES, PIECE_BYTES):
                    move(piece + offset, request.spans + offset, PIECE_BYTES)
                request.piece_count += 1
        _set_cells(request, axis, word(request.widths, 2 * axis), _interior(request, axis))


@native
def fill_halo(process: Process, request: Request, arguments: Address) -> PyObject:
    """`padengine.numpy.fill_halo`."""
    objects, given = view(OBJECTS, process.objects), view(_HALO, arguments)
    is_read = (
        take_array(process, request, given.array, given.reading)
        and rank_of(array_at(given.array)) == request.rank
        and is_writeable(array_at(given.array))
        and read_widths(objects, given.widths, request.rank, request.widths)
    )
    for axis in range(request.rank if is_read else 0):
        is_read &= word(array_at(given.array).shape, axis) == word(request.sizes, axis)
        is_read &= _interior(request, axis) > 0 and _set_cells(
            request, axis, 0, word(request.sizes, axis)
        )
    if not is_read:
        return 0
    request.pieces = stack_memory(_HALO_BYTES)
    take_layout(request, given.array)
    _list_sides(request)
    if request.piece_count and not run_request(process, request, request.source):
        return 0
    add_reference(objects.none)
    return objects.none


@inlined
def _int64_array(objects: Objects, rank: int, rows: int, columns: int) -> PyObject:
    shape = stack_memory(_PAIR_BYTES)
    store(np.int64, shape, 0, rows)
    store(np.int64, shape, 1, columns)
    add_reference(objects.int64_dtype)
    return new_array(objects.array_type, objects.int64_dtype, rank, shape, 0, 0, 0, 0)


@native
def _token_arrays(objects: Objects, lists: PyObject) -> PyObject:
    """A tuple of int64 arrays from one of lists of integers, not all empty; or 0."""
    arrays, total = new_tuple(tuple_length(lists)), 0
    is_read = arrays != 0
    for number in range(tuple_length(lists)):
        is_read = is_read and type_of(tuple_item(lists, number)) == objects.list_type
        tokens = as_tuple(tuple_item(lists, number)) if is_read else 0
        array = _int64_array(objects, 1, tuple_length(tokens), 0) if tokens else 0
        is_read = array != 0 and read_integers(
            objects, tokens, tuple_length(tokens), array_at(array).data
        )
        if array:
            set_tuple_item(arrays, number, array)
            total += tuple_length(tokens)
        drop_reference(tokens)
    drop_reference(0 if is_read and total else arrays)
    return arrays if is_read and total else 0


@inlined
def _members(objects: Objects, arrays: PyObject) -> PyObject:
    """A new tuple of the members, which keeps them alive whatever becomes of a list; or 0."""
    is_listed = type_of(arrays) == objects.list_type or type_of(arrays) == objects.tuple_type
    members = as_tuple(arrays) if is_listed else 0
    if members and tuple_length(members) and type_of(tuple_item(members, 0)) == objects.list_type:
        lists, members = members, _token_arrays(objects, members)
        drop_reference(lists)
    return members


@inlined
def _list_members(objects: Objects, request: Request, members: PyObject, out: PyObject) -> bool:
    """Note each member's sizes, address and strides, and the longest size of each axis."""
    rank, dtype = request.rank, tuple_item(request.found, SOURCE_DTYPE)
    for number in range(request.piece_count):
        member = tuple_item(members, number)
        if type_of(member) != objects.array_type or not is_apart(objects, out, member):
            return False
        array = array_at(member)
        if rank_of(array) != rank or not is_same_dtype(array.dtype, dtype):
            return False
        list_source(request.sources, number, rank, array)
        for axis in range(rank):
            size = word(array.shape, axis)
            if size >= LARGEST:
                return False
            span_at(request.pieces, number * rank + axis).size = size
            store(np.int64, request.sizes, axis, max(word(request.sizes, axis), size))
    return True


@inlined
def _choose_shape(objects: Objects, request: Request, fit: Fit) -> bool:
    """Set the stack's shape, as Python's `grown` does. False if a member would not fit."""
    rank, overflow = request.rank, look_up(objects, objects.overflows, fit.overflow)
    sizes, caps, multiples = (
        request.widths,
        request.widths + rank * WORD,
        request.widths + 2 * rank * WORD,
    )
    is_read = (
        overflow != 0
        and read_per_axis(objects, fit.size, rank, 0, sizes)
        and read_per_axis(objects, fit.max_size, rank, 0, caps)
        and read_per_axis(objects, fit.multiple, rank, 1, multiples)
    )
    store(np.int64, request.shape, 0, request.piece_count)
    for axis in range(rank if is_read else 0):
        longest, size, cap = word(request.sizes, axis), word(sizes, axis), word(caps, axis)
        length, limit, multiple = max(longest, size), max(size, cap), word(multiples, axis)
        is_read &= min(size, cap) == LEAVE
        if LEAVE < limit < longest:
            is_read &= as_integer(overflow) != _ERROR
            length = limit if as_integer(overflow) == _CROP else longest
        length += 0 if multiple == LEAVE else -length % multiple
        store(np.int64, request.shape, axis + 1, length)
        store(np.int64, request.order, axis, axis)
    return is_read


@inlined
def _stacked(process: Process, request: Request, given: BatchArguments, halves: int) -> PyObject:
    """The batch and the members' shapes. 0, 1 or 2 `halves` of the padding go before each."""
    rank = request.rank
    shapes = _int64_array(view(OBJECTS, process.objects), 2, request.piece_count, rank)
    is_read = shapes != 0
    for first in range(0, request.piece_count * rank if is_read else 0, rank):
        for axis in range(rank):
            at, length = (
                request.pieces + (first + axis) * PIECE_BYTES,
                word(request.shape, axis + 1),
            )
            size = span_at(at, 0).size
            before = (length - size) * halves + (length < size) >> 1
            is_read &= set_span(request, axis, at, 0, size, -before, length)
            store(np.int64, array_at(shapes).data, first + axis, min(size, length))
    batch = result_of(process, request, given.out, given.new) if is_read else 0
    pair = new_tuple(2) if batch else 0
    if pair:
        set_tuple_item(pair, 0, batch)  # The tuple steals these references.
        set_tuple_item(pair, 1, shapes)
    else:
        drop_reference(batch)
        drop_reference(shapes)
    return pair


@native
def pad_batch(process: Process, request: Request, arguments: Address) -> PyObject:
    """`padengine.numpy.pad_batch` of arrays, or of lists of integers."""
    objects, given = view(OBJECTS, process.objects), view(_BATCH, arguments)
    fit, result = view(_FIT, tuple_items(given.fit)), 0
    halves = look_up(objects, objects.alignments, fit.align)
    members = _members(objects, given.arrays) if halves else 0
    count = tuple_length(members) if members else 0
    if count and take_array(process, request, tuple_item(members, 0), given.reading):
        spans_bytes = count * request.rank * PIECE_BYTES
        request.pieces = malloc(spans_bytes + count * (request.rank + 1) * WORD)
        request.sources, request.piece_count, request.is_stack = (
            request.pieces + spans_bytes,
            count,
            1,
        )
        is_read = request.pieces != 0 and _list_members(objects, request, members, given.out)
        if is_read and _choose_shape(objects, request, fit):
            result = _stacked(process, request, given, as_integer(halves))
    free(request.pieces)
    drop_reference(members)
    return result
