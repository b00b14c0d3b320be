"""Reading the arguments that give shapes.

The readers take exact built-in types alone, so no Python code runs in them. Each tells whether it
could read its argument. A list or a dict is read from a copy, since another thread may change it.
"""

import numpy as np

from padengine_cpu._native.layouts import WORD
from padengine_cpu._native.machine.host import (
    add_reference,
    array_to_list,
    as_integer_or_overflow,
    as_tuple,
    dict_item,
    dict_pairs,
    drop_reference,
    from_integer,
    new_tuple,
    set_tuple_item,
)
from padengine_cpu._native.machine.objects import (
    _OBJECT_HEADER,
    array_at,
    number_code,
    rank_of,
    tuple_item,
    tuple_length,
    type_of,
)
from padengine_cpu._native.machine.operations import (
    divide,
    inlined,
    load,
    native,
    stack_memory,
    store,
    word,
)
from padengine_cpu._records import Address, Objects, PyObject

MOST_AXES = 8
LARGEST = 2**56  # Sums and doubles of smaller numbers cannot overflow.
UNREAD = -(2**63)  # stands for an integer that could not be read
LEAVE = -1  # for an axis that an option says nothing of
_SIGNED = ord("i")


@inlined
def _is_integer(objects: Objects, value: PyObject) -> bool:
    return type_of(value) == objects.int_type or type_of(value) == objects.int64_type


@native
def read_integer(objects: Objects, value: PyObject) -> int:
    """An `int` or `numpy.int64` that is nearer to 0 than `LARGEST`, or else `UNREAD`."""
    number, overflow = UNREAD, stack_memory(WORD)
    if type_of(value) == objects.int_type:
        number = as_integer_or_overflow(value, overflow)
        number = UNREAD if load(np.int32, overflow, 0) else number
    elif type_of(value) == objects.int64_type:
        number = word(value + _OBJECT_HEADER, 0)  # Its `__index__` would allocate, and may fail.
    return number if -LARGEST < number < LARGEST else UNREAD


@native
def read_sequence(objects: Objects, value: PyObject) -> PyObject:
    """A new reference to a tuple of what a tuple, a list or a short integer array holds; or 0."""
    kind = type_of(value)
    if kind == objects.tuple_type:
        add_reference(value)
        return value
    if kind == objects.list_type:
        return as_tuple(value)
    if kind != objects.array_type:
        return 0
    array = array_at(value)
    rank = rank_of(array)
    if number_code(array.dtype) & 0xFF != _SIGNED or not 1 <= rank <= 2:
        return 0
    if max(word(array.shape, 0), word(array.shape, rank - 1)) > MOST_AXES:
        return 0
    listed = array_to_list(value)
    items = as_tuple(listed) if listed else 0
    drop_reference(listed)
    return items


@inlined
def _read_items(objects: Objects, items: PyObject, count: int, into: Address) -> bool:
    is_read = tuple_length(items) == count
    for index in range(count if is_read else 0):
        store(np.int64, into, index, read_integer(objects, tuple_item(items, index)))
        is_read &= word(into, index) != UNREAD
    return is_read


@native
def read_integers(objects: Objects, value: PyObject, count: int, into: Address) -> bool:
    """Read a sequence of exactly `count` integers."""
    items = read_sequence(objects, value)
    is_read = items != 0 and _read_items(objects, items, count, into)
    drop_reference(items)
    return is_read


@native
def read_pairs(value: PyObject) -> PyObject:
    """A new reference to a tuple of a dict's (key, value) pairs, or 0."""
    listed = dict_pairs(value)
    pairs = as_tuple(listed) if listed else 0
    drop_reference(listed)
    return pairs


@inlined
def _read_widths_by_axis(objects: Objects, value: PyObject, rank: int, into: Address) -> bool:
    pairs, seen = read_pairs(value), 0
    for index in range(2 * rank):
        store(np.int64, into, index, 0)
    is_read = pairs != 0
    for index in range(tuple_length(pairs) if is_read else 0):
        key, entry = (
            tuple_item(tuple_item(pairs, index), 0),
            tuple_item(tuple_item(pairs, index), 1),
        )
        axis, width = read_integer(objects, key), read_integer(objects, entry)
        is_read &= -rank <= axis < rank and not seen >> axis % rank & 1
        pair, seen = into + 2 * (axis % rank) * WORD, seen | 1 << axis % rank
        store(np.int64, pair, 0, width)
        store(np.int64, pair, 1, width)
        is_read &= width != UNREAD or read_integers(objects, entry, 2, pair)
        is_read &= min(word(pair, 0), word(pair, 1)) >= 0
    drop_reference(pairs)
    return is_read


@native
def read_widths(objects: Objects, value: PyObject, rank: int, into: Address) -> bool:
    """Read an integer, a pair, a pair for each axis or a dict of axes, as `2 * rank` widths."""
    if type_of(value) == objects.dict_type:
        return _read_widths_by_axis(objects, value, rank, into)
    width, count, items = read_integer(objects, value), 1, 0
    store(np.int64, into, 0, width)
    is_read = width != UNREAD
    if not is_read:
        items = read_sequence(objects, value)
    if items and tuple_length(items) == 2 and _is_integer(objects, tuple_item(items, 0)):
        is_read, count = _read_items(objects, items, 2, into), 2
    elif items and tuple_length(items) == rank:
        is_read, count = True, 2 * rank
        for axis in range(rank):
            pair = into + 2 * axis * WORD
            is_read = is_read and read_integers(objects, tuple_item(items, axis), 2, pair)
    drop_reference(items)
    for index in range(2 * rank if is_read else 0):
        store(np.int64, into, index, word(into, index if index < count else index - count))
        is_read &= word(into, index) >= 0
    return is_read


@inlined
def look_up(objects: Objects, table: PyObject, name: PyObject) -> PyObject:
    """What one of our own dicts has for a `str`, or else 0."""
    return dict_item(table, name) if type_of(name) == objects.str_type else 0


@native
def read_per_axis(objects: Objects, value: PyObject, rank: int, least: int, into: Address) -> bool:
    """Read an integer or `None`: one for all axes, one for each, or a dict of some."""
    is_dict = type_of(value) == objects.dict_type
    items = read_pairs(value) if is_dict else read_sequence(objects, value)
    count, seen = tuple_length(items) if items else rank, 0
    is_read = items != 0 if is_dict else count == rank
    for axis in range(rank):
        store(np.int64, into, axis, LEAVE)
    for index in range(count if is_read else 0):
        axis, entry = index, tuple_item(items, index) if items else value
        if is_dict:
            axis, entry = read_integer(objects, tuple_item(entry, 0)), tuple_item(entry, 1)
        number = LEAVE if entry == objects.none else read_integer(objects, entry)
        is_read &= -rank <= axis < rank and (entry == objects.none or number >= least)
        if is_read:
            is_read, seen = not seen >> axis % rank & 1, seen | 1 << axis % rank
            store(np.int64, into, axis % rank, number)
    drop_reference(items)
    return is_read


@native
def integer_tuple(numbers: Address, count: int, unit: int) -> PyObject:
    """A new tuple of `count` integers, each divided by `unit`; or 0."""
    result = new_tuple(count)
    for index in range(count if result else 0):
        number = from_integer(divide(word(numbers, index), unit)[0])
        if not number:
            drop_reference(result)
            return 0
        set_tuple_item(result, index, number)
    return result
