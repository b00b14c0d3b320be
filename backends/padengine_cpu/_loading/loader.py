"""Loading the object file with llvmlite, and making its entries Python functions."""

import ctypes
import struct
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy._core._multiarray_umath import _ARRAY_API  # type: ignore[import-not-found]

from padengine import BackendError, get_num_threads
from padengine.backend import ShortWay, at_fork
from padengine_cpu._cache import Code, cpu_features
from padengine_cpu._packing import packed_border
from padengine_cpu._records import ENTRIES, MOST_THREADS, WORKER_BYTES, Objects, Process, as_struct
from padengine_cpu._tuning import Tuning, suit_cpu

SPIN_SECONDS = 150e-6
_METH_FASTCALL = 0x80
# LLVM's code generator may add calls to these.
_CALLED_BY_LLVM = ["memcpy", "memmove", "memset"]
if sys.platform == "darwin":
    _CALLED_BY_LLVM += ["bzero", "memset_pattern16"]
# Their places in the table of NumPy's C API.
_NUMPY_FUNCTIONS = {
    "PyArray_CopyInto": 50,
    "PyArray_ToList": 86,
    "PyArray_NewFromDescr": 94,
    "PyArray_SetBaseObject": 282,
}
OBJECTS = as_struct(Objects)


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def load(code: Code, short_way: ShortWay) -> Callable[..., None]:
    """Fill in the functions of `short_way`, and return the one that launches a packed call.

    Nothing that the code uses is ever freed: worker threads run until the process exits.
    """
    if not np.__version__.startswith("2."):
        raise BackendError(f"the machine code needs NumPy 2, but this is NumPy {np.__version__}")
    engine = _link(code)
    suit_cpu(llvm.get_host_cpu_name(), cpu_features().split(","))
    process = as_struct(Process)
    workers = ctypes.create_string_buffer((MOST_THREADS + 1) * WORKER_BYTES)
    process.workers = ctypes.addressof(workers) + -ctypes.addressof(workers) % WORKER_BYTES
    process.limits = ctypes.addressof(Tuning)
    process.objects, process.smallest_pooled = ctypes.addressof(OBJECTS), short_way.smallest_pooled
    (process.one,) = struct.unpack("q", struct.pack("d", 1.0))
    process.serve = engine.get_function_address("padengine_serve")
    process.spins = _count_spins(engine.get_function_address("padengine_spin"))
    for name, value in _known_objects(short_way).items():
        setattr(OBJECTS, name, id(_kept(value)))

    def forget_workers() -> None:
        process.worker_count = process.is_busy = process.nap = 0
        ctypes.memset(workers, 0, len(workers))

    at_fork(after_in_child=forget_workers)
    _kept((engine, process, workers, Tuning, OBJECTS))
    for name in ENTRIES[1:]:
        setattr(short_way, name, _function(engine, process, name))
    return _function(engine, process, "launch")


def _known_objects(short_way: ShortWay) -> dict[str, object]:
    kinds = (bool, int, float, str, tuple, list, dict, type)
    dtypes = [np.dtype(code) for code in "?bBhHiIlLqQefdFD"]
    return {
        **{f"{kind.__name__}_type": kind for kind in kinds},
        "array_type": np.ndarray,
        "int64_type": np.int64,
        "int64_dtype": np.dtype(np.int64),
        "none": None,
        "not_implemented": NotImplemented,
        "number_types": {d.type: None for d in dtypes} | {type(d): True for d in dtypes},
        "alignments": {name: halves for halves, name in enumerate(short_way.alignments)},
        "overflows": {name: place for place, name in enumerate(short_way.overflows)},
        "plans": short_way.plans,
        "read_border": _read_border,
        "count_threads": get_num_threads,
        "pooled_bytes": short_way.pooled_bytes,
        "observer": None,
    }


def _read_border(reading: Any, rank: int, dtype: np.dtype[Any]) -> tuple[Any, ...]:
    """The packed border or `None`, the result's dtype, and all that the key may name by address."""
    border, frozen = ShortWay.read(reading, rank, dtype)
    with suppress(ValueError):  # Its colours do not broadcast together.
        return border and border.derived(packed_border), border and border.dtype, frozen, dtype
    return None, None, frozen, dtype


def _function(engine: Any, process: Any, name: str) -> Callable[..., Any]:
    """Entry `name` as a built-in function. A call through ctypes would cost 30 times as much."""
    address = engine.get_function_address(f"padengine_{name}")
    method = _kept(_MethodDef(name.encode(), address, _METH_FASTCALL))
    kind = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new_function = kind(("PyCFunction_NewEx", ctypes.pythonapi))
    return new_function(ctypes.byref(method), ctypes.addressof(process), None)  # type: ignore[no-any-return]


def _kept(value: Any) -> Any:
    """Keep `value` alive until the process exits, since machine code holds its address."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def _link(code: Code) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    c = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    kind = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_void_p)
    numpy_api = kind(("PyCapsule_GetPointer", ctypes.pythonapi))(_ARRAY_API, None)
    # LLVM would abort the process over a missing function; ctypes raises.
    for name in (*code.imports, *_CALLED_BY_LLVM):
        if name in _NUMPY_FUNCTIONS:
            function = numpy_api[_NUMPY_FUNCTIONS[name]]
        else:
            function = (ctypes.pythonapi if name.startswith("Py") else c)[name]
        llvm.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", llvm.create_context()), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
    engine.finalize_object()
    return engine


def _count_spins(address: int, trial: int = 1000) -> int:
    """How many turns of the waiting loop take `SPIN_SECONDS`. CPUs differ by a hundred times."""
    spin = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(address)
    never, fastest = ctypes.c_int64(-1), 1.0
    for _ in range(5):
        began = time.perf_counter()
        spin(ctypes.addressof(never), trial)
        fastest = min(fastest, time.perf_counter() - began)
    return int(trial * SPIN_SECONDS / max(fastest, 1e-7))
