"""Reading Python's and NumPy's objects from their memory, whatever an array's dtype or rank.

The readers take exact built-in types alone, so no Python code runs in them. Each tells whether it
could read its argument. A list is read from a copy, since another thread may change it.
"""

import numpy as np

from padengine_cpu._native.host import (
    add_reference,
    array_to_list,
    as_float,
    as_integer,
    as_integer_or_overflow,
    as_tuple,
    dict_item,
    drop_reference,
)
from padengine_cpu._native.layouts import WORD
from padengine_cpu._native.machine import (
    field,
    inlined,
    layout_of,
    load,
    native,
    reinterpret,
    stack_memory,
    store,
    view,
    word,
)
from padengine_cpu._records import TYPE_NUMBERS, Address, Objects, PyObject

MOST_AXES = 8
LARGEST = 2**56  # Sums and doubles of smaller numbers cannot overflow.
UNREAD = -(2**63)  # stands for an integer that could not be read
F_CONTIGUOUS, CONTIGUOUS, WRITEABLE = 0x2, 0x3, 0x400  # among an array's flags
_WARNS_ON_WRITE = 1 << 31  # a flag of the results of `numpy.broadcast_arrays`
_HOLDS_OBJECTS = 0x1  # among a dtype's flags
_OBJECT_HEADER, _TUPLE_HEADER = object.__basicsize__, tuple.__basicsize__
_BYTES_HEADER = bytes.__basicsize__ - 1  # Its size includes a closing zero.
_BOOL, _SIGNED, _UNSIGNED, _FLOAT, _COMPLEX, _DURATION, _DATE, _NATIVE, _NO_ORDER = b"biufcmM=|"
_FIRST_NOT_A_NUMBER = 17  # among NumPy's type numbers
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Array:
    """NumPy's `PyArrayObject` after the object header: part of its stable ABI."""

    data: Address
    rank: int  # a C int: read it with `rank_of`
    shape: Address
    strides: Address
    base: PyObject
    dtype: PyObject
    flags: int  # a C int


class DType:
    """NumPy 2's `PyArray_Descr` after the object header, as a built-in dtype has it."""

    scalar_type: PyObject
    codes: int  # four characters (kind, type, byte order, unused), and a C int: the type number
    flags: int
    itemsize: int
    alignment: int
    metadata: PyObject
    hash: int
    reserved: int
    also_reserved: int
    subarray: Address  # Another package's dtype may end before this.
    fields: PyObject
    names: PyObject  # of its fields, or 0


_ARRAY, _DTYPE = layout_of(Array), layout_of(DType)


@inlined
def type_of(value: PyObject) -> PyObject:
    """The last field of every object's header."""
    return word(value + _OBJECT_HEADER, -1)


@inlined
def tuple_length(values: PyObject) -> int:
    """The length of a tuple."""
    return word(values + _OBJECT_HEADER, 0)


@inlined
def tuple_item(values: PyObject, index: int) -> PyObject:
    """A borrowed reference to an item that the tuple has."""
    return word(values + _TUPLE_HEADER, index)


@inlined
def bytes_data(value: PyObject) -> Address:
    """The contents of a `bytes`."""
    return value + _BYTES_HEADER


@inlined
def array_at(array: PyObject) -> Array:
    """The fields of a NumPy array."""
    return view(_ARRAY, array + _OBJECT_HEADER)


@inlined
def dtype_at(dtype: PyObject) -> DType:
    """The fields of a dtype."""
    return view(_DTYPE, dtype + _OBJECT_HEADER)


@inlined
def rank_of(array: Array) -> int:
    """The number of axes."""
    return int(load(np.int32, field(array, "rank"), 0))


@inlined
def flags_of(array: Array) -> int:
    """Its contiguity, and whether it may be written."""
    return int(load(np.int32, field(array, "flags"), 0))


@inlined
def is_writeable(array: Array) -> bool:
    """Whether NumPy would let it be written without a warning."""
    return flags_of(array) & (WRITEABLE | _WARNS_ON_WRITE) == WRITEABLE


@inlined
def list_source(sources: Address, number: int, rank: int, array: Array) -> None:
    """Write the row of piece `number` in a job's `sources`."""
    row = sources + number * (rank + 1) * WORD
    store(np.int64, row, 0, array.data)
    for axis in range(rank):
        store(np.int64, row, 1 + axis, word(array.strides, axis))


@inlined
def _type_number(dtype: PyObject) -> int:
    """It is -1 for every dtype that is defined through NumPy 2's DType API."""
    return int(load(np.int32, field(dtype_at(dtype), "codes"), 1))


@inlined
def _kind(dtype: PyObject) -> int:
    """The kind of a built-in dtype in this machine's byte order and with no fields, or else 0."""
    if not 0 <= _type_number(dtype) < TYPE_NUMBERS or dtype_at(dtype).names:
        return 0
    codes = field(dtype_at(dtype), "codes")
    order = load(np.uint8, codes, 2)
    return int(load(np.uint8, codes, 0)) if order == _NATIVE or order == _NO_ORDER else 0


@inlined
def is_plain_bytes(dtype: PyObject) -> bool:
    """Whether its items can be copied as they are."""
    return not dtype_at(dtype).flags & _HOLDS_OBJECTS and dtype_at(dtype).itemsize > 0


@inlined
def cast_between(objects: Objects, source: PyObject, result: PyObject) -> Address:
    """The `PackedConversion` from one dtype to another, or else 0."""
    if not (_kind(source) and _kind(result)):
        return 0
    cast = tuple_item(objects.casts, _type_number(source) * TYPE_NUMBERS + _type_number(result))
    return 0 if cast == objects.none else bytes_data(cast)


@inlined
def is_same_dtype(a: PyObject, b: PyObject) -> bool:
    """Whether they are one object, or one type of number. An unpickled array has its own dtype."""
    is_number = 0 <= _type_number(a) < _FIRST_NOT_A_NUMBER
    return a == b or (is_number and dtype_at(a).codes == dtype_at(b).codes)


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
    if _kind(array.dtype) != _SIGNED or not 1 <= rank <= 2:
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
def read_widths(objects: Objects, value: PyObject, rank: int, into: Address) -> bool:
    """Read an integer, a pair or a pair for each axis, none negative, as `2 * rank` integers."""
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


@inlined
def read_mode(objects: Objects, name: PyObject) -> Address:
    """The address of the `ModeRow` of that name, or else 0."""
    row = look_up(objects, objects.modes, name)
    return bytes_data(row) if row else 0


@inlined
def _store_integer(number: int, kind: int, itemsize: int, into: Address) -> bool:
    bits = 1 if kind == _BOOL else min(8 * itemsize, 62) - (kind == _SIGNED)
    store(np.int64, into, 0, number)  # Its low bytes come first, on every CPU that numba has.
    return (-(1 << bits) if kind == _SIGNED else 0) <= number < 1 << bits


@inlined
def _store_float(number: float, itemsize: int, into: Address) -> bool:
    if itemsize == 8:
        store(np.float64, into, 0, number)
        return True
    if _LARGEST_FLOAT32 < abs(number) < np.inf:  # torch refuses even one that would round down.
        return False
    narrow, bits = np.float32(number), reinterpret(np.int64, number)
    store(np.float32, into, 0, narrow)
    # Round to nearest even in integers. If the cast differs, the number is subnormal in float32 or
    # the thread has another rounding mode, and Python must cast it.
    nearest = bits + (1 << 28) - 1 + (bits >> 29 & 1) & -(1 << 29)
    return itemsize == 4 and reinterpret(np.int64, np.float64(narrow)) == nearest


@native
def read_fill(objects: Objects, value: PyObject, dtype: PyObject, into: Address) -> bool:
    """Write `value` as an item of `dtype` at `into`, which holds zeros. `None` stands for 0.

    False for any value that the front ends might cast differently, or refuse.
    """
    kind, itemsize = _kind(dtype), dtype_at(dtype).itemsize
    is_integer = kind == _SIGNED or kind == _UNSIGNED or kind == _BOOL
    if value == objects.none:
        return (
            is_integer or kind == _FLOAT or kind == _COMPLEX or kind == _DURATION or kind == _DATE
        )
    if type_of(value) == objects.float_type:
        number = as_float(value)
        whole = int(number) if -LARGEST < number < LARGEST else UNREAD
        # Compare bits: on a thread that flushes subnormals to zero, `==` takes them for 0.
        if reinterpret(np.int64, float(whole)) != reinterpret(np.int64, number):
            whole = UNREAD
    else:
        whole = read_integer(objects, value)
        if type_of(value) == objects.bool_type:
            whole = as_integer(value)
        number = float(whole)
        if whole == UNREAD or (kind == _FLOAT and abs(whole) > 2**53):
            return False
        if kind == _FLOAT and itemsize == 4 and abs(whole) > 2**24:  # It might round twice.
            return False
    if is_integer:
        return whole != UNREAD and _store_integer(whole, kind, itemsize, into)
    is_zero = reinterpret(np.int64, number) == 0
    if kind == _FLOAT and not is_zero:
        return _store_float(number, itemsize, into)
    return is_zero and (kind == _FLOAT or kind == _COMPLEX)
