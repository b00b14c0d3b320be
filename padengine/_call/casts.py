"""Exact casts, and IEEE arithmetic whatever the floating-point mode of the caller's thread."""

import ctypes
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from padengine._call.layout import Array

# Stands in for bfloat16 where NumPy has no such dtype, as for torch tensors.
BFLOAT16_BITS = np.dtype([("bfloat16", np.uint16)])
T = TypeVar("T")
_ENVIRONMENT_BYTES = 256  # more than any fenv_t
_WINDOWS_ROUNDING_AND_SUBNORMALS = 0x0300_0300
# Variables, so that the compiler cannot work the probes out in advance.
_subnormal, _one, _over_half_a_step, _under_half_a_step = 5e-324, 1.0, 0.75 * 2**-52, 2**-54


def held_in(values: Any, dtype: np.dtype[Any]) -> Array | None:
    """`values` in `dtype`, or `None` if it cannot hold them. Floats may round to a float dtype."""
    if isinstance(values, np.ndarray | np.generic) and values.dtype == dtype:
        return np.asarray(values)
    try:
        with np.errstate(all="ignore"):
            cast, holds = in_ieee_mode(_cast, values, dtype)
    except (ArithmeticError, TypeError, ValueError):
        return None
    return cast if holds else None


def assign(out: Array, cells: Array) -> None:
    """`out[...] = cells` with no check. Either may have dtype `BFLOAT16_BITS`."""
    cells = as_numbers(cells)
    if out.dtype != BFLOAT16_BITS:
        np.copyto(out, cells.real if out.dtype.kind in "biuf" else cells, "unsafe")
        return
    floats = cells.real.astype(np.float32, copy=False)
    bits = floats.view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    out.view(np.uint16)[...] = np.where(np.isnan(floats), bits >> 16 & 0x8000 | 0x7FC0, rounded)


def as_numbers(cells: Array) -> Array:
    """`cells`, as float32 if they have dtype `BFLOAT16_BITS`."""
    if cells.dtype != BFLOAT16_BITS:
        return cells
    return (cells.view(np.uint16).astype(np.uint32) << 16).view(np.float32)


def is_number(dtype: np.dtype[Any]) -> bool:
    """Whether `dtype` holds booleans, integers or floats, real or complex."""
    return dtype.kind in "biu" or is_float(dtype)


def is_float(dtype: np.dtype[Any]) -> bool:
    """Whether `dtype` is a real or complex float, those of ml_dtypes included."""
    return dtype.kind in "fc" or "float" in dtype.name or dtype == BFLOAT16_BITS


def _cast(values: Any, dtype: np.dtype[Any]) -> tuple[Array, bool]:
    values = as_numbers(values) if isinstance(values, np.ndarray) else values
    if dtype == BFLOAT16_BITS:
        assign(cast := np.empty(np.shape(values), dtype), given := np.asarray(values))
        return cast, _same_class(as_numbers(cast), given) and not given.imag.any()
    if dtype.names:
        given = np.asarray(values, [(name, object, dtype[name].shape) for name in dtype.names])
        cast = np.zeros(given.shape, dtype)
        for name in dtype.names:
            cast[name], holds = _cast(given[name].tolist(), dtype[name].base)
            if not holds:
                break
        return cast, holds
    if dtype.kind in "SUV" and not is_float(dtype) and "int" not in dtype.name:
        cast, uncut = np.asarray(values, dtype), np.asarray(values, dtype.kind)
        return cast, bool((cast.astype(uncut.dtype) == uncut).all())
    given = np.asarray(values)
    if dtype.kind in "mM":
        if given.dtype.kind in "mM" and given.dtype.kind != dtype.kind:
            return given, False
        if given.dtype.kind in "SU" and (np.strings.lower(given.astype(str)) == "nat").all():
            return np.asarray(values, dtype), True  # It has no unit to compare in.
        given = given if given.dtype.kind in "iub" else np.asarray(values, dtype.kind + "8")
        cast = given.astype(dtype)
        return cast, bool(((cast.astype(given.dtype) == given) | (given != given)).all())
    if given.dtype.kind in "SUmM":
        return given, False
    if given.dtype.kind == "c" and dtype.kind != "c":
        return _cast(given.real, dtype)[0], not given.imag.any() and _cast(given.real, dtype)[1]
    if is_float(dtype):
        if given.dtype.hasobject:  # integers beyond 64 bits
            given = np.asarray(given + 0, np.longdouble)
        cast = without_junk(given.astype(dtype))
        if given.dtype.kind != "c":
            return cast, _same_class(cast, given)
        return cast, _same_class(cast.real, given.real) and _same_class(cast.imag, given.imag)
    if isinstance(values, np.ndarray):
        cast = given.astype(dtype)
        return cast, bool(((cast == given) & (cast.astype(given.dtype) == given)).all())
    # As Python objects, since NumPy reads a list of mixed integers through doubles.
    cast = np.asarray(np.asarray(values, object).tolist(), dtype)
    return cast, cast.tolist() == np.asarray(values, object).tolist()


def without_junk(cast: Array) -> Array:
    """Zero the spare bytes of 80-bit long doubles, which a cast leaves uninitialised."""
    if cast.dtype.char in "gG" and cast.dtype.isnative and np.finfo(cast.dtype).nmant == 63:
        cast.ravel("K").view(np.longdouble)[:, None].view(np.uint8)[:, 10:] = 0
    return cast


def _same_class(cast: Array, given: Array) -> bool:
    """Whether rounding made no infinity or NaN, and lost none."""
    return bool(((np.isinf(cast) == np.isinf(given)) & (np.isnan(cast) == np.isnan(given))).all())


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
