"""Running a kernel on tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from padengine._arguments.quantization import Quantization
from padengine._call.call import Call, Target, Work
from padengine._call.layout import Order, Shape, c_order
from padengine._runtime.backends import active_device
from padengine._runtime.launch import launch
from padengine._tensors.tape import record, tapes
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
    order = order or c_order(len(shape))
    work = Work(kernel_name, attrs, np.dtype(dtype), Target(tuple(shape), order))
    return run_on_tensors(work, tuple(inputs), quantization)


def run_on_tensors(
    work: Work, inputs: tuple[Tensor, ...], quantization: Quantization | None = None
) -> Tensor:
    """Launch `work` on the active backend, and put it on the tape."""
    device = active_device()
    # Holding the buffers keeps their memory ours, should another thread dispose an input.
    buffers, natives = [], []
    try:
        for x in inputs:
            buffers.append(buffer_on(x, device))
            natives.append(buffers[-1].native)
        source = natives[0] if type(work) is Call else tuple(natives)
        output = launch(device, work, source, None, inputs)
    finally:
        buffers.clear()  # A traceback must not keep them counted.
    result = make_tensor(Storage(output), work.shape, work.dtype, work.order, quantization)
    if tapes.get():
        record(work._kernel_name, work if type(work) is Call else work._attrs, inputs, result)
    return result
