"""Running a kernel on tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from padengine._planning.layout import Order, Shape, c_order
from padengine._planning.quantization import Quantization
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import new_buffer
from padengine._tensors.tape import record
from padengine._tensors.tensor import Storage, Tensor, buffer_on, make_tensor


def run_kernel(
    kernel_name: str,
    inputs: Sequence[Tensor],
    attrs: Any,
    shape: Shape,
    dtype: DTypeLike,
    *,
    order: Order | None = None,
    quantization: Quantization | None = None,
) -> Tensor:
    """Move `inputs` to the active backend, allocate the result and run a registered kernel.

    The result lies densely in `order`, a tuple of axes from outermost to innermost (row-major by
    default). The call goes on the tape, so `register_gradient` can make it differentiable.

    >>> pe.register_kernel("Scale", "cpu", lambda backend, k, x, out: np.multiply(x, k, out))
    >>> run_kernel("Scale", [pe.tensor([1, 2])], 3, (2,), "float32").tolist()
    [3.0, 6.0]
    >>> pe.unregister_kernel("Scale", "cpu")
    """
    device = active_device()
    device.kernel(kernel_name)
    shape, dtype, order = tuple(shape), np.dtype(dtype), order or c_order(len(shape))
    output = new_buffer(device, shape, dtype, order)
    try:
        # Holding the buffers keeps their memory ours, should another thread dispose an input.
        buffers = [*(buffer_on(x, device) for x in inputs), output]
        natives = tuple(buffer.native for buffer in buffers)
        device.launch(
            kernel_name, attrs, natives, (*(x.shape for x in inputs), shape), output.nbytes
        )
    except BaseException:
        output.release()
        raise
    result = make_tensor(Storage(output), shape, dtype, order, quantization)
    record(kernel_name, attrs, tuple(inputs), result)
    return result
