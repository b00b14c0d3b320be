"""Where a result goes: a new array laid out as NumPy would, or the caller's `out`."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._planning.call import Call, Padding, Target, dense_call
from padengine._planning.layout import Order, Shape, c_order, is_dense, order_of

Scalar = TypeVar("Scalar", bound=np.generic)


def result_order(array: NDArray[Any]) -> Order:
    """NumPy's rule: Fortran order stays, anything else becomes row-major."""
    order = c_order(array.ndim)
    return order[::-1] if array.flags.fnc else order


def gather(op: str, array: NDArray[Any], padding: Padding, out: Any) -> NDArray[Any]:
    """`padding` of `array`, in `out` if there is one."""
    call = dense_call(padding, array, result_order(array))
    return gather_array(aimed_at(op, call, array, out), array, out)


def aimed_at(op: str, call: Call, array: NDArray[Any], out: Any) -> Call:
    """The call that writes the result of `call` to `out`, whatever its strides, if there is one."""
    if out is None:
        return call
    check_out(op, out, array, call.shape)
    if out.strides == call.strides:
        return call
    order = order_of(out)
    target = Target(out.shape, order, None if is_dense(out, order) else out.strides)
    return Call(*call._padding, call.dtype, call.source_strides, target, call.pieces)


def check_out(op: str, out: Any, array: NDArray[Any], shape: Shape) -> None:
    """Refuse an `out` that cannot take a result of `shape` computed from `array`."""
    if not isinstance(out, np.ndarray):
        raise ArgumentTypeError(f"{op}: 'out' is a {type(out).__name__}; it must be a NumPy array")
    if out.shape != shape:
        raise ArgumentError(f"{op}: 'out' has shape {out.shape}; the result has shape {shape}")
    if out.dtype != array.dtype:
        raise ArgumentError(
            f"{op}: 'out' has dtype {out.dtype}; the result has dtype {array.dtype}"
        )
    if not out.flags.writeable:
        raise ArgumentError(f"{op}: 'out' is read-only")
    if _overlaps(out, array):
        raise ArgumentError(f"{op}: 'out' overlaps the input")


def _overlaps(out: NDArray[Any], array: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(out, array, max_work=100_000))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
