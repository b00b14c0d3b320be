"""Where a result goes: a new array laid out as NumPy would, or the caller's `out`."""

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import gather_array
from padengine._ops.in_place import gather_into
from padengine._planning.box import whole_box
from padengine._planning.call import Call, Padding, Target, dense_call, retargeted
from padengine._planning.conversion import Conversion
from padengine._planning.layout import Order, Shaped, c_order, is_dense, order_of
from padengine._planning.sides import among_zeros, once_converted
from padengine._tensors.tensor import Tensor

Scalar = TypeVar("Scalar", bound=np.generic)


def result_order(array: NDArray[Any]) -> Order:
    """NumPy's rule: Fortran order stays, anything else becomes row-major."""
    order = c_order(array.ndim)
    return order[::-1] if array.flags.fnc else order


def gather(op: str, array: NDArray[Any], padding: Padding, out: Any) -> NDArray[Any]:
    """`padding` of `array`, in `out` if there is one."""
    return deliver(op, dense_call(padding, array, result_order(array)), array, out)  # type: ignore[no-any-return]


def convert(op: str, array: NDArray[Any], conversion: Conversion | None) -> NDArray[Any]:
    """A converted copy of all of `array`."""
    padding = among_zeros(whole_box(array.shape), once_converted(array, conversion).dtype)
    return gather(op, array, padding._replace(conversion=conversion), None)


def deliver(op: str, call: Call, source: Any, out: Any) -> Any:
    """The result of `call`: in a new array, or in `out`, an array or the user's device buffer."""
    if out is None:
        return gather_array(call, source)
    if isinstance(out, Tensor):
        return gather_into(op, call, source, out)
    check_out(op, out, call, source if type(source) is tuple else (source,))
    if out.strides != call.strides:
        order = order_of(out)
        target = Target(out.shape, order, None if is_dense(out, order) else out.strides)
        call = retargeted(call, target, call.pieces)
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
