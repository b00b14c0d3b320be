"""Where a result goes: a new array laid out as NumPy would, or the caller's `out`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import array_plan, gather_array
from padengine._planning.box import Box
from padengine._planning.layout import Order, Shape, c_order, is_dense, order_of, raw_items
from padengine._planning.plan import Plan
from padengine._planning.values import Fill


def result_order(array: NDArray[Any]) -> Order:
    """NumPy's rule: Fortran order stays, anything else becomes row-major."""
    order = c_order(array.ndim)
    return order[::-1] if array.flags.fnc else order


def gather(op: str, array: NDArray[Any], box: Box, mode: str, fill: Fill, out: Any) -> NDArray[Any]:
    """`box` of `array`, in `out` if there is one."""
    return run(op, array, array_plan(array, box, mode, fill, result_order(array)), out)


def run(op: str, array: NDArray[Any], plan: Plan, out: Any) -> NDArray[Any]:
    """Run `plan` on `array`, into `out` if there is one, whatever its strides."""
    if out is None:
        return gather_array(array, plan)
    check_out(op, out, array, plan.shape)
    if out.strides == plan.strides:
        return gather_array(array, plan, out)
    if is_dense(out, order := order_of(out)):
        return gather_array(array, array_plan(array, plan.box, plan.mode, plan.fill, order), out)
    raw_items(out)[...] = raw_items(gather_array(array, plan))
    return out  # type: ignore[no-any-return]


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
