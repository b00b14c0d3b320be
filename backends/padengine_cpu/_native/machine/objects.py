"""The fields of Python's and NumPy's objects, whatever an array's dtype or rank."""

from typing import Annotated

from padengine_cpu._native.machine.jit import inlined
from padengine_cpu._records import WORD, Address, CInt, PyObject, Record, Words

WRITEABLE = 0x400  # among an array's flags
_WARNS_ON_WRITE = 1 << 31  # a flag of the results of `numpy.broadcast_arrays`
_FIRST_NOT_A_NUMBER, _FLOAT16 = 17, 23  # among NumPy's type numbers


class Object(Record):
    """The header of every object."""

    counts: Annotated[Address, object.__basicsize__ - WORD]
    type: PyObject


class Int64(Object):
    value: int


class Tuple(Object):
    length: int
    hash: Annotated[Address, tuple.__basicsize__ - object.__basicsize__ - WORD]  # from Python 3.14
    items: Annotated[Words, 0]  # borrowed references


class Bytes(Object):
    length: int
    hash: Annotated[Address, bytes.__basicsize__ - object.__basicsize__ - WORD - len(b"\0")]
    data: Annotated[Address, 0]


class DType(Object):
    """NumPy 2's `PyArray_Descr`, as a built-in dtype has it."""

    scalar_type: PyObject
    codes: int  # four characters (kind, type, byte order, unused), and a C int: the type number
    flags: int
    itemsize: int
    alignment: int
    metadata: PyObject
    hash_and_reserved: Annotated[Address, 3 * WORD]
    subarray: Address  # Another package's dtype may end before this.
    fields: PyObject
    names: PyObject  # of its fields, or 0


class Array(Object):
    """NumPy's `PyArrayObject`: part of its stable ABI."""

    data: Address
    rank: CInt
    shape: Words
    strides: Words
    base: PyObject
    dtype: DType
    flags: CInt


@inlined
def type_of(value: PyObject) -> PyObject:
    """A borrowed reference to the object's type."""
    return Object(value).type


@inlined
def is_writeable(array: Array) -> bool:
    """Whether NumPy would let it be written without a warning."""
    return array.flags & (WRITEABLE | _WARNS_ON_WRITE) == WRITEABLE


@inlined
def number_code(dtype: DType) -> int:
    """What tells a built-in number dtype from any other, or 0 if `dtype` is not a plain one."""
    number = dtype.codes >> 32  # -1 if it was made by NumPy 2's DType API
    is_number = 0 <= number < _FIRST_NOT_A_NUMBER or number == _FLOAT16
    return dtype.codes if is_number and not (dtype.names or dtype.metadata) else 0


@inlined
def is_same_dtype(a: DType, b: DType) -> bool:
    """Whether they are one object, or one type of number. An unpickled array has its own dtype."""
    return a == b or (number_code(a) != 0 and number_code(a) == number_code(b))
