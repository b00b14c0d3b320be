"""Running a call on a tensor or a host array: every pad, crop and window comes this way."""

from typing import Any

from numpy.typing import NDArray

from padengine._ops.composed import compose
from padengine._planning.box import Box, whole_box
from padengine._planning.call import Call, Target
from padengine._planning.fills import Fills, zero
from padengine._planning.layout import Order, dense_bytes, dense_strides, order_of
from padengine._planning.modes import Modes
from padengine._planning.plan import Plan, call_for
from padengine._planning.quantization import Quantization
from padengine._planning.regions import narrowed
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import Buffer, upload
from padengine._runtime.devices import Device
from padengine._runtime.launch import launch
from padengine._tensors.dispatch import run_on_tensors
from padengine._tensors.tape import record
from padengine._tensors.tensor import Storage, Tensor, make_tensor

_MOST_UPLOADED = 16  # times the result's size: past that, each piece is uploaded on its own


def gather_tensor(
    x: Tensor,
    box: Box,
    mode: Modes,
    fill: Fills,
    order: Order,
    quantization: Quantization | None = None,
) -> Tensor:
    """`box` of a tensor, as a tensor that lies in `order`."""
    strides = dense_strides(x.shape, x.dtype.itemsize, x._order)
    return run_call(call_for(box, mode, fill, x.dtype, strides, order), x, quantization)


def run_call(call: Call, x: Tensor, quantization: Quantization | None = None) -> Tensor:
    """Run `call`, whose result is dense, on a tensor."""
    if type(call) is Plan or active_device().offers(call._kernel_name):
        return run_on_tensors(call, (x,), quantization)
    storage = Storage(gather_to_buffer(active_device(), call, x.numpy()))
    result = make_tensor(storage, call.shape, call.dtype, call.order, quantization)
    record(call._kernel_name, call, (x,), result)
    return result


def in_order(x: Tensor, order: Order) -> Tensor:
    """`x` if it lies in `order`, else a copy that does."""
    if x._order == order:
        return x
    return gather_tensor(x, whole_box(x.shape), "constant", zero(x.dtype), order, x.quantization)


def gather_array(call: Call, array: Any, out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Run `call` on a host array, into `out`, which has the call's strides, or into a new array."""
    device = active_device()
    is_offered = type(call) is Plan or device.offers(call._kernel_name)
    if device.is_host and is_offered:
        return launch(device, call, array, out)  # type: ignore[no-any-return]
    device.kernel("Pad")
    if not (is_offered and _suits_a_device(call, array)):
        out = device.new_array(call) if out is None else out
        compose(call, array, out, gather_array)
        return out
    result = gather_to_buffer(device, call, array)
    try:
        out = device.new_array(call) if out is None else out
        if call.nbytes:
            device.driver().download(result.native, dense_bytes(out, call.order))
    finally:
        result.release()
    return out


def _suits_a_device(call: Call, array: Any) -> bool:
    """Whether one upload and one download, of little more than is needed, can serve `call`."""
    if call.strides != dense_strides(call.shape, call.dtype.itemsize, call.order):
        return False
    if call.pieces is None:
        return True
    is_stack = len(call.shape) > len(call.box) and type(array) is not tuple
    return is_stack and 0 < array.nbytes <= _MOST_UPLOADED * call.nbytes


def gather_to_buffer(device: Device, call: Call, array: NDArray[Any]) -> Buffer:
    """Run `call` on a host array. The host reads it in place; a device gets the part it needs."""
    if type(call) is not Plan and not device.offers(call._kernel_name):
        return upload(device, gather_array(call, array), call.order)
    if device.is_host or not call.nbytes:
        return launch(device, call, array, None, (array,))  # type: ignore[no-any-return]
    device.check_fits(call.nbytes)
    part, box, mode = array, call.box, call._mode
    if call.pieces is None:
        part, box, mode = narrowed(array, box, mode)
    order = order_of(part)
    request = (box, mode, call._fill, call.dtype, dense_strides(part.shape, part.itemsize, order))
    if call.pieces is None:
        call = call_for(*request, call.order)
    else:
        call = Call(*request, Target(call.shape, call.order), call.pieces)
    uploaded = upload(device, part, order)
    try:
        return launch(device, call, uploaded.native, None, (array,))  # type: ignore[no-any-return]
    finally:
        uploaded.release()
