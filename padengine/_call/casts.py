"""Casts that lose nothing but a float's last bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._call.float_mode import in_ieee_mode

# Stands in for bfloat16 where NumPy has no such dtype, as for torch tensors.
BFLOAT16_BITS = np.dtype([("bfloat16", np.uint16)])


def held_in(values: Any, dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """`values` in `dtype`, or `None` if it cannot hold them. Floats may round to a float dtype."""
    if isinstance(values, np.ndarray | np.generic) and values.dtype == dtype:
        return np.asarray(values)
    try:
        with np.errstate(all="ignore"):
            cast, holds = in_ieee_mode(_cast, values, dtype)
    except (ArithmeticError, TypeError, ValueError):
        return None
    return cast if holds else None


def assign(out: NDArray[Any], cells: NDArray[Any]) -> None:
    """`out[...] = cells` with no check. Either may have dtype `BFLOAT16_BITS`."""
    cells = as_numbers(cells)
    if out.dtype != BFLOAT16_BITS:
        np.copyto(out, cells.real if out.dtype.kind in "biuf" else cells, "unsafe")
        return
    floats = cells.real.astype(np.float32, copy=False)
    bits = floats.view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    out.view(np.uint16)[...] = np.where(np.isnan(floats), bits >> 16 & 0x8000 | 0x7FC0, rounded)


def as_numbers(cells: NDArray[Any]) -> NDArray[Any]:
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


def _cast(values: Any, dtype: np.dtype[Any]) -> tuple[NDArray[Any], bool]:
    values = as_numbers(values) if isinstance(values, np.ndarray) else values
    if dtype == BFLOAT16_BITS:
        assign(cast := np.empty(np.shape(values), dtype), given := np.asarray(values))
        return cast, _same_class(as_numbers(cast), given) and not given.imag.any()
    if dtype.names:
        return _cast_fields(values, dtype)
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
        parts = (
            [(cast.real, given.real), (cast.imag, given.imag)] if given.dtype.kind == "c" else []
        )
        return cast, all(_same_class(*pair) for pair in parts or [(cast, given)])
    if isinstance(values, np.ndarray):
        cast = given.astype(dtype)
        return cast, bool(((cast == given) & (cast.astype(given.dtype) == given)).all())
    # As Python objects, since NumPy reads a list of mixed integers through doubles.
    cast = np.asarray(np.asarray(values, object).tolist(), dtype)
    return cast, cast.tolist() == np.asarray(values, object).tolist()


def _cast_fields(values: Any, dtype: np.dtype[Any]) -> tuple[NDArray[Any], bool]:
    names = dtype.names or ()
    given = np.asarray(values, [(name, object, dtype[name].shape) for name in names])
    cast = np.zeros(given.shape, dtype)
    for name in names:
        cast[name], holds = _cast(given[name].tolist(), dtype[name].base)
        if not holds:
            return cast, False
    return cast, True


def without_junk(cast: NDArray[Any]) -> NDArray[Any]:
    """An 80-bit long double has spare bytes, which a cast leaves uninitialised."""
    if cast.dtype.char in "gG" and cast.dtype.isnative and np.finfo(cast.dtype).nmant == 63:
        cast.ravel("K").view(np.longdouble)[:, None].view(np.uint8)[:, 10:] = 0
    return cast


def _same_class(cast: NDArray[Any], given: NDArray[Any]) -> bool:
    """Whether rounding made no infinity or NaN, and lost none."""
    return bool(((np.isinf(cast) == np.isinf(given)) & (np.isnan(cast) == np.isnan(given))).all())
