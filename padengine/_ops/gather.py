"""Running a call: on host arrays or on a tensor, into a new result or into the caller's `out`."""

import math
from itertools import product
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.plan import plan
from padengine._arguments.quantization import Quantization
from padengine._call.call import Call, Target, copy_call
from padengine._call.conversion import Conversion, LossError
from padengine._call.layout import Order, dense_outline
from padengine._call.pieces import parts_of
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import Buffer
from padengine._runtime.launch import launch
from padengine._runtime.results import new_array
from padengine._runtime.transfers import launch_uploaded, run_in_parts, sources_of
from padengine._tensors.dispatch import run_on_tensors
from padengine._tensors.tape import record
from padengine._tensors.tensor import Storage, Tensor, make_tensor

Array = NDArray[Any]
_SCREENED_AT_ONCE = 2**18  # cells


def gather_array(call: Call, source: Any, out: Array | None = None) -> Array:
    """Run `call` on host arrays, into `out`, which has the call's strides, or into a new array."""
    device = active_device()
    if call.conversion and (out is not None or not device.is_host):
        check_holds(call, source)
    if device.is_host and device.can_run(call):
        return launch(device, call, source, out)  # type: ignore[no-any-return]
    if call.pieces is None and out is None:
        device.check_fits(call.nbytes)
    out = new_array(call, device.name) if out is None else out
    run_in_parts(device, call, source, np.asarray(out))
    return out


def gather_tensor(
    call: Call, x: Tensor | Array, quantization: Quantization | None = None
) -> Tensor:
    """Run `call`, whose result is dense, into a new tensor. The host reads an array in place."""
    device = active_device()
    if call.conversion and call.conversion.may_lose and not device.is_host:
        check_holds(call, np.asarray(x))
    if isinstance(x, Tensor) and device.can_run(call):
        return run_on_tensors(call, (x,), quantization)
    if not device.is_host:
        buffer = launch_uploaded(device, call, np.asarray(x), Target(call.shape, call.order))
    elif device.can_run(call):
        buffer = launch(device, call, x, None, (x,))
    else:
        buffer = Buffer(device, gather_array(call, np.asarray(x)), call.nbytes)
    result = make_tensor(Storage(buffer), call.shape, call.dtype, call.order, quantization)
    if isinstance(x, Tensor):
        record("Pad", call, (x,), result)
    return result


def check_holds(call: Call, source: Any) -> None:
    """Refuse a cast that would lose a cell that `call` reads from host arrays."""
    conversion = call.conversion
    if not (conversion and conversion.may_lose):
        return
    if call.pieces is not None and _all_cells_hold(conversion, call, source):
        return
    for array, (box, border), _ in sources_of(call, source):
        for region in product(*(axis.parts for axis in map(parts_of, box, border.modes))):
            conversion.check(array[region])


def _all_cells_hold(conversion: Conversion, call: Call, source: Any) -> bool:
    """Check small arrays whole and many at a time, which is far quicker than piece by piece."""
    arrays = source if type(source) is tuple else (source,)
    largest = max(map(attrgetter("size"), arrays))
    if largest * len(arrays) > 2 * math.prod(call.shape):  # Most of the cells are not read.
        return False
    count = _SCREENED_AT_ONCE // max(largest, 1)
    groups = (
        np.concatenate(arrays[at : at + count], None) for at in range(0, len(arrays), count or 1)
    )
    try:
        for cells in groups if count else arrays:
            conversion.check(cells)
    except LossError:
        return False
    return True


def in_order(x: Tensor, order: Order) -> Tensor:
    """`x` if it lies in `order`, else a copy that does."""
    if x._order == order:
        return x
    call = plan(copy_call, dense_outline(x.shape, x.dtype, x._order), order)
    return gather_tensor(call, x, x.quantization)
