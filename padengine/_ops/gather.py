"""Running a box: every pad, crop and window of every front end ends here."""

from typing import Any

from numpy.typing import NDArray

from padengine._planning.box import Box, whole_box
from padengine._planning.layout import Order, dense_bytes, dense_strides, order_of
from padengine._planning.narrowing import narrowed
from padengine._planning.plan import Plan, plan_for
from padengine._planning.quantization import Quantization
from padengine._planning.values import Fill, zero
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import Buffer, new_buffer, upload
from padengine._runtime.devices import Device
from padengine._tensors.dispatch import run_kernel
from padengine._tensors.tensor import Tensor


def gather_tensor(
    x: Tensor, box: Box, mode: str, fill: Fill, order: Order, quantization: Quantization | None
) -> Tensor:
    """`box` of a tensor, as a tensor that lies in `order`."""
    strides = dense_strides(x.shape, x.dtype.itemsize, x._order)
    plan = plan_for(box, mode, fill, x.dtype, strides, order)
    return run_kernel(
        "Pad", (x,), plan, plan.shape, x.dtype, order=order, quantization=quantization
    )


def in_order(x: Tensor, order: Order) -> Tensor:
    """`x` if it lies in `order`, else a copy that does."""
    if x._order == order:
        return x
    return gather_tensor(x, whole_box(x.shape), "constant", zero(x.dtype), order, x.quantization)


def gather_to_buffer(device: Device, array: NDArray[Any], plan: Plan) -> Buffer:
    """Run `plan` on a host array. The host reads it in place; a device gets the part it needs."""
    device.kernel("Pad")
    output = new_buffer(device, plan.shape, array.dtype, plan.order)
    uploaded = None
    try:
        source: Any = array
        if plan.nbytes and not device.is_host:
            part, box = narrowed(array, plan.box, plan.mode)
            order = order_of(part)
            strides = dense_strides(part.shape, part.itemsize, order)
            plan = plan_for(box, plan.mode, plan.fill, plan.dtype, strides, plan.order)
            uploaded = upload(device, part, order)
            source = uploaded.native
        device.launch("Pad", plan, (source, output.native), (array.shape, plan.shape), plan.nbytes)
    except BaseException:
        output.release()
        raise
    finally:
        if uploaded:
            uploaded.release()
    return output


def gather_array(array: NDArray[Any], plan: Plan, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Run `plan` on a host array, into a new array or `out`, which lies densely in `plan.order`."""
    device = active_device()
    if device.is_host:
        if out is None:
            out = device.new_array(plan.shape, array.dtype, plan.strides, plan.nbytes)
        device.launch("Pad", plan, (array, out), (array.shape, plan.shape), plan.nbytes)
        return out
    result = gather_to_buffer(device, array, plan)
    try:
        if out is None:
            out = device.new_array(plan.shape, array.dtype, plan.strides, plan.nbytes)
        if plan.nbytes:
            device.driver().download(result.native, dense_bytes(out, plan.order))
    finally:
        result.release()
    return out


def array_plan(array: NDArray[Any], box: Box, mode: str, fill: Fill, order: Order) -> Plan:
    """The plan that reads `array` where it lies."""
    return plan_for(box, mode, fill, array.dtype, array.strides, order)
