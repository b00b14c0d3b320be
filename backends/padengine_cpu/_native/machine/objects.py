"""The fields of Python's and NumPy's objects, whatever an array's dtype or rank."""

import numpy as np

from padengine_cpu._native.machine.operations import (
    field,
    inlined,
    layout_of,
    load,
    native,
    view,
    word,
)
from padengine_cpu._records import Address, PyObject

F_CONTIGUOUS, CONTIGUOUS, WRITEABLE = 0x2, 0x3, 0x400  # among an array's flags
_WARNS_ON_WRITE = 1 << 31  # a flag of the results of `numpy.broadcast_arrays`
_HOLDS_OBJECTS = 0x1  # among a dtype's flags
_OBJECT_HEADER, _TUPLE_HEADER = object.__basicsize__, tuple.__basicsize__
_BYTES_HEADER = bytes.__basicsize__ - 1  # Its size includes a closing zero.
_FIRST_NOT_A_NUMBER, _FLOAT16 = 17, 23  # among NumPy's type numbers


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
    """The length of a tuple, or of a `bytes`."""
    return word(values + _OBJECT_HEADER, 0)


@inlined
def tuple_items(values: PyObject) -> Address:
    """Where a tuple's items lie, to `view` them as a record."""
    return values + _TUPLE_HEADER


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
def number_code(dtype: PyObject) -> int:
    """What tells a built-in number dtype from any other, or 0 if `dtype` is not a plain one."""
    fields = dtype_at(dtype)
    number = load(np.int32, field(fields, "codes"), 1)  # -1 if it was made by NumPy 2's DType API
    is_number = 0 <= number < _FIRST_NOT_A_NUMBER or number == _FLOAT16
    return fields.codes if is_number and not (fields.names or fields.metadata) else 0


@inlined
def is_plain_bytes(dtype: PyObject) -> bool:
    """Whether its items can be copied as they are."""
    return not dtype_at(dtype).flags & _HOLDS_OBJECTS and dtype_at(dtype).itemsize > 0


@inlined
def is_same_dtype(a: PyObject, b: PyObject) -> bool:
    """Whether they are one object, or one type of number. An unpickled array has its own dtype."""
    return a == b or (number_code(a) != 0 and number_code(a) == number_code(b))


@inlined
def _extent(array: Array) -> tuple[Address, Address]:
    low, high = array.data, array.data + dtype_at(array.dtype).itemsize
    for axis in range(rank_of(array)):
        reach = max(word(array.shape, axis) - 1, 0) * word(array.strides, axis)
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


@native
def lie_apart(a: PyObject, b: PyObject) -> bool:
    """Whether the ranges of memory that two arrays span have no byte in common."""
    (a_low, a_high), (b_low, b_high) = _extent(array_at(a)), _extent(array_at(b))
    return a_high <= b_low or b_high <= a_low
