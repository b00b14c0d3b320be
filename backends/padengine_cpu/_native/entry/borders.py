"""Finding the packed border of a reading in the engine's cache, and asking Python on a miss.

The key is bytes that describe the source's rank and dtype, and each of the options by value.
"""

import numpy as np

from padengine.backend import ShortWay
from padengine_cpu._native.entry.integers import UNREAD, read_integer, read_pairs, read_sequence
from padengine_cpu._native.layouts import WORD
from padengine_cpu._native.machine.host import (
    as_bytes,
    as_float,
    as_utf8,
    call_with,
    clear_error,
    dict_item,
    dict_length,
    drop_reference,
    from_integer,
    get_item,
    memcpy,
    new_bytes,
    set_item,
)
from padengine_cpu._native.machine.objects import (
    array_at,
    bytes_data,
    number_code,
    rank_of,
    tuple_item,
    tuple_length,
    type_of,
)
from padengine_cpu._native.machine.operations import (
    inlined,
    native,
    reinterpret,
    stack_memory,
    store,
    word,
)
from padengine_cpu._records import Address, Objects, PyObject

_KEY_BYTES = ShortWay.longest_key
_PACKED, RESULT_DTYPE, _FROZEN, SOURCE_DTYPE = range(4)  # in the tuple that `read_border` gives
_THREE_WORDS = 3 * WORD


@inlined
def _append(at: Address, end: Address, data: Address, nbytes: int) -> Address:
    """Write a length and its bytes. Like `_describe`, it gives where they end, or 0."""
    if not (at and data) or at + WORD + nbytes > end:
        return 0
    store(np.int64, at, 0, nbytes)
    memcpy(at + WORD, data, nbytes)
    return at + WORD + nbytes


@inlined
def _append_cells(value: PyObject, at: Address, end: Address) -> Address:
    data = as_bytes(value) if at else 0
    at = _append(at, end, bytes_data(data), tuple_length(data)) if data else 0
    drop_reference(data)
    return at


@inlined
def _append_array(value: PyObject, at: Address, end: Address) -> Address:
    array, size = array_at(value), 1.0
    for axis in range(rank_of(array)):
        size *= word(array.shape, axis)
    store(np.int64, at, 0, number_code(array.dtype))
    if not number_code(array.dtype) or size > _KEY_BYTES:
        return 0
    at = _append(at + WORD, end, array.shape or at, rank_of(array) * WORD)
    return _append_cells(value, at, end)


@native
def _describe(objects: Objects, value: PyObject, at: Address, end: Address) -> Address:
    """Write `value` at `at`. Return where it ends, or 0 if it is too long or of another type."""
    kind = type_of(value)
    if not at or at + _THREE_WORDS > end:
        return 0
    is_unique = (
        kind == objects.bool_type or kind == objects.type_type or kind == objects.function_type
    )
    if value == objects.none or is_unique:
        store(np.int64, at, 0, value)
        return at + WORD
    store(np.int64, at, 0, kind + 1)  # It is odd, and so no object's address.
    at += WORD
    if kind == objects.str_type:
        text = as_utf8(value, at)
        return _append(at, end, text, word(at, 0))
    if kind == objects.int_type or kind == objects.float_type:
        is_float = kind == objects.float_type
        bits = reinterpret(np.int64, as_float(value)) if is_float else read_integer(objects, value)
        store(np.int64, at, 0, bits)
        return at + WORD if is_float or bits != UNREAD else 0
    if kind == objects.dict_type and not dict_length(value):
        store(np.int64, at, 0, 0)
        return at + WORD
    if kind == objects.tuple_type or kind == objects.list_type or kind == objects.dict_type:
        items = read_pairs(value) if kind == objects.dict_type else read_sequence(objects, value)
        if not items:
            return 0
        store(np.int64, at, 0, tuple_length(items))
        at += WORD
        for index in range(tuple_length(items)):
            at = _describe(objects, tuple_item(items, index), at, end)
        drop_reference(items)
        return at
    if kind == objects.array_type:
        return _append_array(value, at, end)
    is_dtype = dict_item(objects.number_types, kind)
    if is_dtype == objects.none:  # one of NumPy's scalars
        return _append_cells(value, at, end)
    store(np.int64, at, 0, number_code(value) if is_dtype else 0)
    return at + WORD if word(at, 0) else 0


@native
def _key(objects: Objects, reading: PyObject, rank: int, dtype: PyObject) -> PyObject:
    """A new reference to the key, or 0."""
    key = stack_memory(_KEY_BYTES)
    store(np.int64, key, 0, 2 * rank + (number_code(dtype) != 0))
    store(np.int64, key, 1, number_code(dtype) or dtype)
    end = _describe(objects, reading, key + 2 * WORD, key + _KEY_BYTES)
    if not end:
        clear_error()  # Text that is not Unicode is left to Python too.
    return new_bytes(key, end - key) if end else 0


@native
def find_border(objects: Objects, reading: PyObject, rank: int, dtype: PyObject) -> PyObject:
    """A new reference to what `read_border` gives for these, or 0."""
    key = _key(objects, reading, rank, dtype)
    if not key:
        return 0
    found = get_item(objects.plans, key)
    drop_reference(key)
    if not found:
        clear_error()
        arguments = stack_memory(_THREE_WORDS)
        store(np.int64, arguments, 0, reading)
        store(np.int64, arguments, 1, from_integer(rank))  # Python keeps small integers for ever.
        store(np.int64, arguments, 2, dtype)
        found = call_with(objects.read_border, arguments, 3, 0)
        drop_reference(word(arguments, 1))
        key = _key(objects, tuple_item(found, _FROZEN), rank, dtype) if found else 0
        if key and set_item(objects.plans, key, found):
            clear_error()
        drop_reference(key)
    return found


@inlined
def packed_in(objects: Objects, found: PyObject) -> Address:
    """The `PackedBorder` that `find_border` found, or 0 if the call is left to Python."""
    is_packed = found != 0 and tuple_item(found, _PACKED) != objects.none
    return bytes_data(tuple_item(found, _PACKED)) if is_packed else 0
