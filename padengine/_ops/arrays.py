"""Where a result goes: a new array laid out as NumPy would, or the caller's `out`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.conversions import given_keywords, read_conversion
from padengine._arguments.values import exact_cast
from padengine._call.border import Padding
from padengine._call.call import Call, Target, copy_call, dense_call, retargeted
from padengine._call.casts import is_number
from padengine._call.conversion import Conversion, LossError
from padengine._call.layout import Order, Shaped, c_order, order_of
from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._ops.in_place import gather_into, is_a_devices
from padengine._runtime.backends import active_device

_FEW_CELLS = 2**14


def result_order(array: NDArray[Any]) -> Order:
    """NumPy's rule: Fortran order stays, anything else becomes row-major."""
    order = c_order(array.ndim)
    return order[::-1] if array.flags.fnc else order


def gather(op: str, array: NDArray[Any], padding: Padding, out: Any = None) -> NDArray[Any]:
    """`padding` of `array`, in `out` if there is one."""
    return deliver(op, dense_call(padding, array, result_order(array)), array, out)  # type: ignore[no-any-return]


def convert(array: NDArray[Any], conversion: Conversion | None) -> NDArray[Any]:
    """A converted copy of all of `array`."""
    return gather_array(copy_call(array, result_order(array), conversion), array)


def cast_to(op: str, name: str, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """`exact_cast`, by a kernel if the array is large."""
    is_quick = array.size > _FEW_CELLS and is_number(array.dtype) and is_number(dtype)
    if array.dtype != dtype and is_quick and active_device().is_host:
        with suppress(LossError):  # `exact_cast` names the argument.
            return convert(array, read_conversion(op, array, given_keywords(op, dtype)))
    return exact_cast(op, name, array, dtype)


def deliver(op: str, call: Call, source: Any, out: Any) -> Any:
    """The result of `call`: in a new array, or in `out`, an array or the user's device buffer."""
    if out is None:
        return gather_array(call, source)
    if is_a_devices(out):
        return gather_into(op, call, source, out)
    check_out(op, out, call, source if type(source) is tuple else (source,))
    if out.strides != call.strides:
        call = retargeted(call, Target(out.shape, order_of(out), out.strides))
    return gather_array(call, source, out)


def check_out(op: str, out: Any, result: Shaped, sources: Iterable[NDArray[Any]]) -> None:
    """Refuse an `out` that cannot take a `result` computed from `sources`."""
    if not isinstance(out, np.ndarray):
        kind = f"{type(out).__module__}.{type(out).__name__}".removeprefix("builtins.")
        raise ArgumentTypeError(f"{op}: 'out' is a {kind}; it must be a NumPy array")
    if out.shape != result.shape:
        raise ArgumentError(
            f"{op}: 'out' has shape {out.shape}; the result has shape {result.shape}"
        )
    if out.dtype != result.dtype:
        raise ArgumentError(
            f"{op}: 'out' has dtype {out.dtype}; the result has dtype {result.dtype}"
        )
    if not out.flags.writeable:
        raise ArgumentError(f"{op}: 'out' is read-only")
    for source in {id(source): source for source in sources}.values():
        if _overlaps(out, source):
            raise ArgumentError(f"{op}: 'out' overlaps the input")


def _overlaps(out: NDArray[Any], array: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(out, array, max_work=100_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
