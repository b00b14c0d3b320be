"""The short way's entries for many pieces. Each class lists an entry's arguments, in order."""

import numpy as np

from padengine_cpu._native.host import (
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
from padengine_cpu._native.layouts import OBJECTS, PIECE_BYTES, WORD, span_at
from padengine_cpu._native.machine import (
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
    LARGEST,
    MOST_AXES,
    UNREAD,
    array_at,
    cast_between,
    is_same_dtype,
    is_writeable,
    list_source,
    look_up,
    rank_of,
    read_integer,
    read_sequence,
    read_widths,
    tuple_item,
    tuple_length,
    type_of,
)
from padengine_cpu._native.request import (
    Request,
    has_fill,
    result_of,
    run_request,
    set_span,
    take_array,
    take_dtype,
    take_sides,
)
from padengine_cpu._records import Address, Objects, Process, PyObject


class HaloArguments:
    array: PyObject
    widths: PyObject
    mode: PyObject
    value: PyObject


class BatchArguments:
    arrays: PyObject
    mode: PyObject
    value: PyObject
    size: PyObject
    multiple: PyObject
    align: PyObject
    overflow: PyObject
    dtype: PyObject  # a dtype or `None`


_HALO, _BATCH = layout_of(HaloArguments), layout_of(BatchArguments)
_HALO_BYTES = 2 * MOST_AXES * MOST_AXES * PIECE_BYTES
_PAIR_BYTES = 2 * WORD
_LEAVE = -1  # for an axis with no `size` or no `multiple`


@inlined
def _sort_by_stride(request: Request) -> None:
    """Order the axes from the largest stride down. Equal ones keep their order."""
    strides = request.source_strides
    for axis in range(request.rank):
        place, stride = axis, abs(word(strides, axis))
        while place and abs(word(strides, word(request.order, place - 1))) < stride:
            store(np.int64, request.order, place, word(request.order, place - 1))
            place -= 1
        store(np.int64, request.order, place, axis)


@inlined
def _interior(request: Request, axis: int) -> int:
    borders = word(request.widths, 2 * axis) + word(request.widths, 2 * axis + 1)
    return word(request.sizes, axis) - borders


@inlined
def _set_cells(request: Request, axis: int, place: int, length: int) -> None:
    """Make the axis's span write `length` cells at `place`, from the interior."""
    before, at = word(request.widths, 2 * axis), request.spans + axis * PIECE_BYTES
    set_span(request, at, before, _interior(request, axis), place - before, length)
    span_at(at, 0).place = place


@inlined
def _list_sides(request: Request) -> None:
    """List a piece for each side of the halo, as Python's `read_halo` does."""
    rank = request.rank
    for axis in range(rank):
        _set_cells(request, axis, 0, word(request.sizes, axis))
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
        take_array(objects, request, given.array)
        and is_writeable(array_at(given.array))
        and take_sides(objects, request, given.mode, given.value)
        and read_widths(objects, given.widths, request.rank, request.widths)
    )
    for axis in range(request.rank if is_read else 0):
        is_read &= _interior(request, axis) > 0
    if not is_read:
        return 0
    request.pieces, request.strides = stack_memory(_HALO_BYTES), request.source_strides
    _sort_by_stride(request)
    _list_sides(request)
    if request.piece_count and not run_request(process, request, request.source):
        return 0
    add_reference(objects.none)
    return objects.none


@native
def _read_per_axis(objects: Objects, value: PyObject, rank: int, least: int, into: Address) -> bool:
    """Read an integer or `None`, or one of those for each axis."""
    items = read_sequence(objects, value)
    is_read = not items or tuple_length(items) == rank
    for axis in range(rank if is_read else 0):
        entry = tuple_item(items, axis) if items else value
        number = _LEAVE if entry == objects.none else read_integer(objects, entry)
        is_read &= entry == objects.none or (number != UNREAD and number >= least)
        store(np.int64, into, axis, number)
    drop_reference(items)
    return is_read


@inlined
def _list_members(objects: Objects, request: Request, members: PyObject, dtype: PyObject) -> bool:
    """Note each member's sizes, address and strides, and the longest size of each axis."""
    rank, least = request.rank, 0 if has_fill(request) else 1
    for number in range(request.piece_count):
        member = tuple_item(members, number)
        if type_of(member) != objects.array_type:
            return False
        array = array_at(member)
        if rank_of(array) != rank or not is_same_dtype(array.dtype, dtype):
            return False
        list_source(request.sources, number, rank, array)
        for axis in range(rank):
            size = word(array.shape, axis)
            if not least <= size < LARGEST:
                return False
            span_at(request.pieces, number * rank + axis).size = size
            store(np.int64, request.sizes, axis, max(word(request.sizes, axis), size))
    return True


@inlined
def _choose_shape(request: Request, sizes: Address, multiples: Address) -> bool:
    """Set the stack's shape, as Python's `grown` does. False if a member would not fit."""
    store(np.int64, request.shape, 0, request.piece_count)
    store(np.int64, request.order, 0, 0)
    for axis in range(request.rank):
        longest = word(request.sizes, axis)
        size, multiple = word(sizes, axis), word(multiples, axis)
        if _LEAVE < size < longest:
            return False
        length = max(longest, size)
        length += 0 if multiple == _LEAVE else -length % multiple
        store(np.int64, request.shape, axis + 1, length)
        store(np.int64, request.order, axis + 1, axis + 1)
    return True


@inlined
def _stacked(process: Process, request: Request, halves: int) -> PyObject:
    """The batch and the members' shapes. 0, 1 or 2 `halves` of the padding go before each."""
    objects, rank = view(OBJECTS, process.objects), request.rank
    dimensions = stack_memory(_PAIR_BYTES)
    store(np.int64, dimensions, 0, request.piece_count)
    store(np.int64, dimensions, 1, rank)
    add_reference(objects.int64_dtype)
    shapes = new_array(objects.array_type, objects.int64_dtype, 2, dimensions, 0, 0, 0, 0)
    if not shapes:
        return 0
    for first in range(0, request.piece_count * rank, rank):
        for axis in range(rank):
            span = span_at(request.pieces, first + axis)
            span.crop, span.place, span.length = 0, 0, word(request.shape, axis + 1)
            span.start = -((span.length - span.size) * halves >> 1)
            store(np.int64, array_at(shapes).data, first + axis, span.size)
    batch = result_of(process, request, objects.none)
    pair = new_tuple(2) if batch else 0
    if pair:
        set_tuple_item(pair, 0, batch)  # The tuple steals these references.
        set_tuple_item(pair, 1, shapes)
    else:
        drop_reference(batch)
        drop_reference(shapes)
    return pair


@inlined
def _take_cast(objects: Objects, request: Request, dtype: PyObject) -> bool:
    """Make `dtype` the result's, if a loop can cast to it."""
    if dtype == objects.none or is_same_dtype(dtype, request.dtype):
        return True
    request.cast = cast_between(objects, request.dtype, dtype)
    drop_reference(request.dtype)
    return take_dtype(request, dtype) and request.cast != 0


@native
def pad_batch(process: Process, request: Request, arguments: Address) -> PyObject:
    """`padengine.numpy.pad_batch` of arrays."""
    objects, given = view(OBJECTS, process.objects), view(_BATCH, arguments)
    halves, kind = look_up(objects, objects.alignments, given.align), type_of(given.arrays)
    is_listed = kind == objects.list_type or kind == objects.tuple_type
    if not (is_listed and halves and look_up(objects, objects.overflows, given.overflow)):
        return 0
    members = as_tuple(given.arrays)  # It keeps them alive, whatever becomes of the list.
    count = tuple_length(members) if members else 0
    sizes, multiples, result = request.widths, request.widths + MOST_AXES * WORD, 0
    is_read = count > 0 and take_array(objects, request, tuple_item(members, 0))
    own = request.dtype
    add_reference(own)
    is_read = (
        is_read
        and _take_cast(objects, request, given.dtype)
        and take_sides(objects, request, given.mode, given.value)
        and _read_per_axis(objects, given.size, request.rank, 0, sizes)
        and _read_per_axis(objects, given.multiple, request.rank, 1, multiples)
    )
    if is_read:
        spans_bytes = count * request.rank * PIECE_BYTES
        request.pieces = malloc(spans_bytes + count * (request.rank + 1) * WORD)
        request.sources, request.piece_count = request.pieces + spans_bytes, count
        request.is_stack = 1
        is_read = request.pieces != 0 and _list_members(objects, request, members, own)
    if is_read and _choose_shape(request, sizes, multiples):
        result = _stacked(process, request, as_integer(halves))
    free(request.pieces)
    drop_reference(own)
    drop_reference(members)
    return result
