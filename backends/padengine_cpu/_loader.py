"""Loading the object file with llvmlite, and making its entry a Python function."""

import ctypes
import sys
import time
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from padengine import BackendError
from padengine.backend import at_fork
from padengine_cpu._cache import Code
from padengine_cpu._shared import MOST_THREADS, SEAT_BYTES, Process, as_struct
from padengine_cpu._tuning import Tuning

SPIN_SECONDS = 150e-6
# Their cores stream no faster than they store, so staging short rows first only adds a copy.
_SLOW_TO_STREAM = ("skylake-avx512", "cascadelake", "cooperlake")
_METH_FASTCALL = 0x80
# LLVM's code generator may add calls to these.
_CALLED_BY_LLVM = ["memcpy", "memmove", "memset"]
if sys.platform == "darwin":
    _CALLED_BY_LLVM += ["bzero", "memset_pattern16"]


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def check_executable_memory() -> None:
    """Refuse a process that may not run new code. LLVM would load it, and the first call crash."""
    try:
        llvm.check_jit_execution()
    except OSError:
        raise BackendError("this process may not make memory executable") from None


def load(code: Code) -> Callable[..., int]:
    """The entry of `code`. Nothing that it uses is ever freed: workers run until the very end."""
    engine = _link(code)
    if llvm.get_host_cpu_name() in _SLOW_TO_STREAM:
        Tuning.shortest_streamed_row = Tuning.shortest_direct_run
    process: Any = as_struct(Process)
    seats = ctypes.create_string_buffer((MOST_THREADS + 1) * SEAT_BYTES)
    process.seats = ctypes.addressof(seats) + -ctypes.addressof(seats) % SEAT_BYTES
    process.thresholds = ctypes.addressof(Tuning)  # type: ignore[arg-type]
    process.serve = engine.get_function_address("padengine_serve")
    process.spins = _count_spins(engine.get_function_address("padengine_spin"))

    def forget_workers() -> None:
        process.workers = process.is_busy = process.nap = 0
        ctypes.memset(seats, 0, len(seats))

    at_fork(after_in_child=forget_workers)
    method = _MethodDef(b"launch", engine.get_function_address("padengine_launch"), _METH_FASTCALL)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((engine, process, seats, method, Tuning)))
    # A built-in function costs a thirtieth of a call through ctypes.
    kind = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new_function = kind(("PyCFunction_NewEx", ctypes.pythonapi))
    entry: Callable[..., int] = new_function(ctypes.byref(method), ctypes.addressof(process), None)
    return entry


def _link(code: Code) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    c = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    # LLVM would abort the process over a missing function; ctypes raises.
    for name in (*code.imports, *_CALLED_BY_LLVM):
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
