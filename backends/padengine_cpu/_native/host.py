"""Calls into the process that loads the code: Python's stable ABI and the C library."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from padengine_cpu._native.machine import I32, I64, call, inlined, operation, view
from padengine_cpu._native.records import ARRAY, Array
from padengine_cpu._shared import PyObject

_OBJECT_HEADER = object.__basicsize__


def _function(name: str, result: Any = I64) -> Callable[..., int]:
    """A C function of pointers and integers, which every ABI passes alike."""

    @operation
    def invoke(_: Any, *arguments: Any) -> Any:
        kinds = types.StarArgTuple.from_types([types.int64] * len(arguments))

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            values = [builder.extract_value(args[0], i) for i in range(len(arguments))]
            outcome = call(builder, name, result, *values)
            if result == I32:
                return builder.sext(outcome, I64)
            return outcome if result == I64 else I64(0)

        return types.int64(kinds), emit

    return invoke


_VOID = ir.VoidType()
as_integer = _function("PyLong_AsLongLong")
from_integer = _function("PyLong_FromLongLong")
bytes_data = _function("PyBytes_AsString")
bytes_length = _function("PyBytes_Size")
tuple_item = _function("PyTuple_GetItem")
tuple_length = _function("PyTuple_Size")
raise_no_memory = _function("PyErr_NoMemory")
release_gil = _function("PyEval_SaveThread")
take_gil = _function("PyEval_RestoreThread", _VOID)
# None of the rest needs the GIL.
start_thread = _function("PyThread_start_new_thread", I32)  # -1 if it fails
new_lock = _function("PyThread_allocate_lock")
acquire = _function("PyThread_acquire_lock", I32)
acquire_within = _function("PyThread_acquire_lock_timed", I32)
release = _function("PyThread_release_lock", _VOID)
malloc = _function("malloc")
free = _function("free", _VOID)
memcpy = _function("memcpy")
get_float_mode = _function("fegetenv", I32)
set_float_mode = _function("fesetenv", I32)


@inlined
def integer_at(values: PyObject, index: int) -> int:
    """Entry `index` of a tuple of integers."""
    return as_integer(tuple_item(values, index))


@inlined
def array_at(array: PyObject) -> Array:
    """The fields of a NumPy array. One compiled kernel so serves every dtype, rank and flag."""
    return view(ARRAY, array + _OBJECT_HEADER)
