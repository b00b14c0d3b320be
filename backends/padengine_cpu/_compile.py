"""Compiling a kernel on first use, or loading it from numba's disk cache."""

import inspect
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

from numba import njit, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from padengine.backend import at_fork
from padengine_cpu._driver import drive
from padengine_cpu._lanes import SAMPLES
from padengine_cpu._machine import OPTIONS

Compiled = Callable[..., int]


@cache
def compiled_kernel(produce: Callable[..., int], lane: str = "float32") -> Compiled:
    """`drive`, bound to one kernel. It depends on no shape, mode or item width."""
    return compiled(drive, f"{produce.__name__}_{lane}", produce=produce, lane=SAMPLES[lane])


def compiled(function: Any, name: str, **bindings: object) -> Compiled:
    """A function of integers as machine code, called directly and without the GIL."""
    bound = FunctionType(function.__code__, {**function.__globals__, **bindings})
    # numba notices edits to one file alone, and two processes that cache different code under one
    # name can swap their results. A name for each source and CPU avoids both.
    bound.__qualname__ = f"{name}_{_fingerprint():08x}"
    signature = types.int64(*[types.int64] * len(inspect.signature(function).parameters))
    try:
        dispatcher = njit(signature, nogil=True, cache=True, **OPTIONS)(bound)
    except (RuntimeError, OSError):  # There is nowhere to keep the cache.
        dispatcher = njit(signature, nogil=True, **OPTIONS)(bound)
    result: Any = dispatcher.overloads[signature.args]
    entry: Compiled = result.entry_point
    _dispatchers.append(dispatcher)
    return entry


@cache
def _fingerprint() -> int:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return zlib.crc32(sources + repr(cpu_target.target_context.codegen().magic_tuple()).encode())


def _release_compiler() -> None:
    if global_compiler_lock.is_locked():  # Not so if this module loaded while the fork waited.
        global_compiler_lock.release()


_dispatchers: list[object] = []  # Their machine code lives only as long as they do.
# A child must not inherit the compiler from a thread that is in the middle of using it.
at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=_release_compiler,
    after_in_child=_release_compiler,
)
