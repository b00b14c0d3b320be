"""IEEE arithmetic, whatever the host has done to its thread's floating-point mode."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_ENVIRONMENT_BYTES = 256  # more than any fenv_t
_WINDOWS_ROUNDING_AND_SUBNORMALS = 0x0300_0300
# Variables, so that the compiler cannot work the probes out in advance.
_subnormal, _one, _over_half_a_step, _under_half_a_step = 5e-324, 1.0, 0.75 * 2**-52, 2**-54


def in_ieee_mode(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, rounding to nearest even and keeping subnormals."""
    if _subnormal * _one and _one + _over_half_a_step > _one == _one + _under_half_a_step:
        return function(*arguments)
    c = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    saved = ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    c.fegetenv(saved)
    try:
        if sys.platform == "win32":
            c._controlfp(0, _WINDOWS_ROUNDING_AND_SUBNORMALS)
        elif sys.platform == "linux":
            c.fesetenv(ctypes.c_void_p(-1))  # FE_DFL_ENV
        else:
            name = "_FE_DFL_ENV" if sys.platform == "darwin" else "__fe_dfl_env"
            c.fesetenv(ctypes.byref(ctypes.c_char.in_dll(c, name)))
        return function(*arguments)
    finally:
        c.fesetenv(saved)
