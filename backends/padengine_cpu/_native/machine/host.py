"""Calls into the process that loads the code: Python, NumPy and the C library."""

import sys
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types

from padengine_cpu._native.machine.jit import I32, I64, INT, call, inlined, operation
from padengine_cpu._native.machine.objects import Tuple
from padengine_cpu._records import PyObject

_VOID, _DOUBLE = ir.VoidType(), ir.DoubleType()
_COLLECTS_WHILE_ALLOCATING = sys.version_info < (3, 12)


def _function(name: str, result: Any = I64) -> Callable[..., Any]:
    """A C function of pointers and integers, which every ABI passes alike."""
    if name.startswith("PyArray_"):
        llvm.add_symbol(name, 1)  # numba links what it compiles, though this process never runs it.

    def emit(builder: Any, *values: Any) -> Any:
        outcome = call(builder, name, result, *values)
        if result == I32:
            return builder.sext(outcome, I64)
        return I64(0) if result == _VOID else outcome

    returned = types.float64 if result == _DOUBLE else INT
    return operation(lambda *given: returned(*[INT] * len(given)))(emit)


Function = Callable[..., int]
# These return 0 or -1 and set an exception if they fail.
as_integer: Function = _function("PyLong_AsSsize_t")
as_integer_or_overflow: Function = _function("PyLong_AsLongLongAndOverflow")
from_integer: Function = _function("PyLong_FromLongLong")
as_float: Callable[[int], float] = _function("PyFloat_AsDouble", _DOUBLE)
new_tuple: Function = _function("PyTuple_New")
_as_tuple: Function = _function("PySequence_Tuple")
dict_item: Function = _function("PyDict_GetItem")
dict_length: Function = _function("PyDict_Size")
_dict_pairs: Function = _function("PyDict_Items")
get_item: Function = _function("PyObject_GetItem")
set_item: Function = _function("PyObject_SetItem", I32)
as_bytes: Function = _function("PyObject_Bytes")
new_bytes: Function = _function("PyBytes_FromStringAndSize")
as_utf8: Function = _function("PyUnicode_AsUTF8AndSize")
call_with: Function = _function("PyObject_Vectorcall")
copy_into: Function = _function("PyArray_CopyInto", I32)
call_with_one: Function = _function("PyObject_CallOneArg")
new_array: Function = _function("PyArray_NewFromDescr")
set_base: Function = _function("PyArray_SetBaseObject", I32)
array_to_list: Function = _function("PyArray_ToList")
# The next two accept a null pointer.
add_reference: Function = _function("Py_XNewRef")  # It returns its argument.
drop_reference: Function = _function("Py_DecRef", _VOID)
_pause_collector: Function = _function("PyGC_Disable", I32)  # 1 if it was running
_resume_collector: Function = _function("PyGC_Enable", I32)
raised_error: Function = _function("PyErr_Occurred")
clear_error: Function = _function("PyErr_Clear", _VOID)
raise_no_memory: Function = _function("PyErr_NoMemory")
release_gil: Function = _function("PyEval_SaveThread")
take_gil: Function = _function("PyEval_RestoreThread", _VOID)
# None of the rest needs the GIL.
start_thread: Function = _function("PyThread_start_new_thread", I32)  # -1 if it fails
new_lock: Function = _function("PyThread_allocate_lock")
acquire: Function = _function("PyThread_acquire_lock", I32)
acquire_within: Function = _function("PyThread_acquire_lock_timed", I32)
release: Function = _function("PyThread_release_lock", _VOID)
malloc: Function = _function("malloc")
free: Function = _function("free", _VOID)
memcpy: Function = _function("memcpy")
get_float_mode: Function = _function("fegetenv", I32)
set_float_mode: Function = _function("fesetenv", I32)


@inlined
def as_tuple(values: PyObject) -> Tuple:
    """A new reference to a tuple of the items of a list or a tuple, or 0 with an exception set.

    Python 3.11 may collect garbage after it has found a list's items and before it copies them. A
    finaliser, or another thread, could then free them.
    """
    was_running = _pause_collector() if _COLLECTS_WHILE_ALLOCATING else 0
    items = _as_tuple(values)
    if was_running:
        _resume_collector()
    return Tuple(items)


@inlined
def tuple_in_place_of(values: PyObject) -> Tuple:
    """`as_tuple` of a new list or of 0. It drops the reference to the list."""
    items = as_tuple(values) if values else Tuple(0)
    drop_reference(values)
    return items


@inlined
def dict_as_tuple(values: PyObject) -> Tuple:
    """A new reference to a tuple of a dict's (key, value) pairs, or 0."""
    return tuple_in_place_of(_dict_pairs(values))


@inlined
def kept_if(is_wanted: bool, reference: PyObject) -> PyObject:
    """`reference`, or else 0 after dropping it."""
    drop_reference(0 if is_wanted else reference)
    return reference if is_wanted else 0


@inlined
def call_with_integer(function: PyObject, number: int) -> PyObject:
    """A new reference to `function(number)`, or 0."""
    argument = from_integer(number)
    result = call_with_one(function, argument) if argument else 0
    drop_reference(argument)
    return result
