"""Reading the arguments that give shapes.

The readers take exact built-in types alone, so no Python code runs in them. Each tells whether it
could read its argument. A list or a dict is read from a copy, since another thread may change it.
"""

import numpy as np

from padengine_cpu._native.machine import host
from padengine_cpu._native.machine.jit import inlined, load, native
from padengine_cpu._native.machine.objects import Array, Int64, Tuple, number_code, type_of
from padengine_cpu._native.machine.ops import divide, on_stack, unpack
from padengine_cpu._records import WORD, Objects, PyObject, Words

MOST_AXES = 8
LARGEST = 2**56  # Sums and doubles of smaller numbers cannot overflow.
UNREAD = -(2**63)  # stands for an integer that could not be read
LEAVE = -1  # for an axis that an option says nothing of
_SIGNED = ord("i")


@inlined
def _is_integer(objects: Objects, value: PyObject) -> bool:
    return type_of(value) == objects.int_type or type_of(value) == objects.int64_type


@inlined
def read_integer(objects: Objects, value: PyObject) -> int:
    """An `int` or `numpy.int64` that is nearer to 0 than `LARGEST`, or else `UNREAD`."""
    number, overflow = UNREAD, on_stack(0)
    if type_of(value) == objects.int_type:
        number = host.as_integer_or_overflow(value, overflow)
    elif type_of(value) == objects.int64_type:
        number = Int64(value).value  # Its `__index__` would allocate, and may fail.
    return number if -LARGEST < number < LARGEST and not load(np.int32, overflow, 0) else UNREAD


@native
def read_sequence(objects: Objects, value: PyObject) -> Tuple:
    """A new reference to a tuple of what a tuple, a list or a short integer array holds; or 0."""
    kind, array = type_of(value), Array(value)
    if kind == objects.tuple_type:
        return Tuple(host.add_reference(value))
    if kind == objects.list_type:
        return host.as_tuple(value)
    is_signed = kind == objects.array_type and number_code(array.dtype) & 0xFF == _SIGNED
    if not (is_signed and 1 <= array.rank <= 2):
        return Tuple(0)
    is_short = max(array.shape[0], array.shape[array.rank - 1]) <= MOST_AXES
    return host.tuple_in_place_of(host.array_to_list(value) if is_short else 0)


@native
def read_integers(objects: Objects, value: PyObject, count: int, into: Words) -> bool:
    """Read a sequence of exactly `count` integers."""
    numbers = read_sequence(objects, value)
    is_read = numbers != 0 and numbers.length == count
    for index in range(count if is_read else 0):
        into[index] = read_integer(objects, numbers.items[index])
        is_read &= into[index] != UNREAD
    host.drop_reference(numbers)
    return is_read


@native
def _read_by_axis(objects: Objects, value: PyObject, rank: int) -> Tuple:
    """`read_sequence`, which also takes a dict of axes. An axis that it omits has the item 0."""
    if type_of(value) != objects.dict_type:
        return read_sequence(objects, value)
    pairs = host.dict_as_tuple(value)
    entries = Tuple(host.new_tuple(rank) if pairs else 0)
    is_read = entries != 0
    for index in range(pairs.length if is_read else 0):
        key, entry = unpack(Tuple(pairs.items[index]).items, 2)
        axis = read_integer(objects, key)
        is_read &= -rank <= axis < rank and not entries.items[axis % rank]
        if is_read:
            entries.items[axis % rank] = host.add_reference(entry)
    host.drop_reference(pairs)
    return Tuple(host.kept_if(is_read, entries))


@native
def read_widths(objects: Objects, value: PyObject, rank: int, into: Words) -> bool:
    """Read an integer, a pair, a pair for each axis or a dict of axes, as `2 * rank` widths."""
    entries, is_dict = _read_by_axis(objects, value, rank), type_of(value) == objects.dict_type
    if not entries:
        width = read_integer(objects, value)
        for index in range(2 * rank):
            into[index] = width
        return width >= 0
    is_pair = not is_dict and entries.length == 2 and _is_integer(objects, entries.items[0])
    is_read = is_pair or entries.length == rank
    for axis in range(rank if is_read else 0):
        entry, pair = entries if is_pair else entries.items[axis], Words(into + 2 * axis * WORD)
        if is_dict and (not entry or _is_integer(objects, entry)):
            pair[0] = pair[1] = read_integer(objects, entry) if entry else 0
        else:
            is_read = is_read and read_integers(objects, entry, 2, pair)
        is_read = is_read and min(pair[0], pair[1]) >= 0
    host.drop_reference(entries)
    return is_read


@native
def read_per_axis(objects: Objects, value: PyObject, rank: int, least: int, into: Words) -> bool:
    """Read an integer or `None`: one for all axes, one for each, or a dict of some."""
    entries = _read_by_axis(objects, value, rank)
    is_read = not entries or entries.length == rank
    for axis in range(rank if is_read else 0):
        entry = entries.items[axis] if entries else value
        is_given = entry != 0 and entry != objects.none
        into[axis] = read_integer(objects, entry) if is_given else LEAVE
        is_read &= not is_given or into[axis] >= least
    host.drop_reference(entries)
    return is_read


@native
def integer_tuple(numbers: Words, count: int, unit: int) -> PyObject:
    """A new tuple of `count` integers, each divided by `unit`; or 0."""
    result = Tuple(host.new_tuple(count))
    for index in range(count if result else 0):
        result.items[index] = host.from_integer(divide(numbers[index], unit)[0])
        if not result.items[index]:
            host.drop_reference(result)
            return 0
    return result
