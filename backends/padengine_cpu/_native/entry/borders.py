"""Finding the packed border of a reading in the engine's cache, and asking Python on a miss.

The key is bytes that describe the source's rank and dtype, and each of the options by value. A
function that writes part of it at `at` returns where that ends, or 0 if it cannot.
"""

import numpy as np

from padengine.backend import ShortWay
from padengine_cpu._native.entry.integers import UNREAD, read_integer, read_sequence
from padengine_cpu._native.machine import host
from padengine_cpu._native.machine.jit import inlined, native
from padengine_cpu._native.machine.objects import Array, Bytes, DType, Tuple, number_code, type_of
from padengine_cpu._native.machine.ops import on_stack, reinterpret, stack_memory
from padengine_cpu._records import WORD, Address, Objects, PyObject, Words

_KEY_BYTES = ShortWay.longest_key


class Found(Tuple):
    """The tuple that `read_border` gives."""

    packed: Bytes  # `None` if the call is left to Python
    dtype: DType  # the result's
    reading: Tuple  # the copy that was read
    source_dtype: DType


@inlined
def _append_word(at: Address, end: Address, number: int) -> Address:
    if not at or at + WORD > end:
        return 0
    Words(at)[0] = number
    return at + WORD


@inlined
def _append(at: Address, end: Address, data: Address, nbytes: int) -> Address:
    at = _append_word(at, end, nbytes)
    if not (at and data) or at + nbytes > end:
        return 0
    return host.memcpy(at, data, nbytes) + nbytes


@inlined
def _append_cells(at: Address, end: Address, value: PyObject) -> Address:
    cells = Bytes(host.as_bytes(value) if at else 0)
    at = _append(at, end, cells.data, cells.length) if cells else 0
    host.drop_reference(cells)
    return at


@inlined
def _append_array(at: Address, end: Address, array: Array) -> Address:
    size = 1.0
    for axis in range(array.rank):
        size *= array.shape[axis]
    if not number_code(array.dtype) or size > _KEY_BYTES:
        return 0
    at = _append_word(at, end, number_code(array.dtype))
    return _append_cells(_append(at, end, array.shape or at, array.rank * WORD), end, array)


@native
def _describe(objects: Objects, at: Address, end: Address, value: PyObject) -> Address:
    kind = type_of(value)
    if value == objects.none or kind == objects.bool_type or kind == objects.type_type:
        return _append_word(at, end, value)
    at = _append_word(at, end, kind + 1)  # It is odd, and so no object's address.
    if not at:
        return 0
    if kind == objects.str_type:
        length = Words(on_stack(0))
        return _append(at, end, host.as_utf8(value, length), length[0])
    if kind == objects.float_type:
        return _append_word(at, end, reinterpret(np.int64, host.as_float(value)))
    if kind == objects.int_type:
        number = read_integer(objects, value)
        return _append_word(at, end, number) if number != UNREAD else 0
    is_dict = kind == objects.dict_type
    if is_dict and not host.dict_length(value):
        return _append_word(at, end, 0)
    if is_dict or kind == objects.tuple_type or kind == objects.list_type:
        parts = host.dict_as_tuple(value) if is_dict else read_sequence(objects, value)
        at = _append_word(at, end, parts.length) if parts else 0
        for index in range(parts.length if at else 0):
            at = _describe(objects, at, end, parts.items[index])
        host.drop_reference(parts)
        return at
    if kind == objects.array_type:
        return _append_array(at, end, Array(value))
    is_dtype = host.dict_item(objects.number_types, kind)
    if is_dtype == objects.none:  # one of NumPy's scalars
        return _append_cells(at, end, value)
    code = number_code(DType(value)) if is_dtype else 0
    return _append_word(at, end, code) if code else 0


@native
def _key(objects: Objects, reading: Tuple, rank: int, dtype: DType) -> PyObject:
    """A new reference to the key, or 0.

    The reader is the only function in a key. The cache would keep a caller's closure alive.
    """
    key, code = Words(stack_memory(_KEY_BYTES)), number_code(dtype)
    key[0], key[1], key[2] = 2 * rank + (code != 0), code or dtype, reading.items[0]
    end = key + 3 * WORD
    for index in range(1, reading.length):
        end = _describe(objects, end, key + _KEY_BYTES, reading.items[index])
    if not end:
        host.clear_error()  # Text that is not Unicode is left to Python too.
    return host.new_bytes(key, end - key) if end else 0


@native
def find_border(objects: Objects, reading: PyObject, rank: int, dtype: DType) -> Found:
    """A new reference to what `read_border` gives for these, or 0."""
    key = _key(objects, Tuple(reading), rank, dtype)
    if not key:
        return Found(0)
    found = Found(host.get_item(objects.plans, key))
    host.drop_reference(key)
    if not found:
        host.clear_error()
        boxed_rank = host.from_integer(rank)  # It cannot fail: Python keeps small integers.
        arguments = on_stack(reading, boxed_rank, dtype)
        found = Found(host.call_with(objects.read_border, arguments, 3, 0))
        host.drop_reference(boxed_rank)
        key = _key(objects, found.reading, rank, dtype) if found else 0
        if key and host.set_item(objects.plans, key, found):
            host.clear_error()
        host.drop_reference(key)
    return found
