"""The gradient of a box: the same index map, read backwards."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._errors import BackendError
from padengine._ops.gather import gather_array, gather_tensor, in_order
from padengine._planning.box import Box, Span, sizes_of, whole_box, window_box
from padengine._planning.cache import cached
from padengine._planning.call import KernelWork
from padengine._planning.fills import zero
from padengine._planning.layout import Order, Shape, dense_strides, is_dense
from padengine._planning.modes import Modes
from padengine._planning.plan import call_for, make_call
from padengine._runtime.backends import active_device
from padengine._runtime.launch import launch
from padengine._tensors.dispatch import run_on_tensors
from padengine._tensors.scopes import tidy
from padengine._tensors.tensor import Tensor, tensor


class _Steps(NamedTuple):
    """Sum `dy` over the uncropped cells, then put those among zeros. Either may be needless."""

    summing: KernelWork | None
    placement: Box | None


def tensor_adjoint(dy: Tensor, shape: Shape, box: Box, mode: Modes, order: Order) -> Tensor:
    """The gradient for an input of `shape`, given the gradient `dy` of its `box`."""
    summing, placement = _steps_here(shape, box, mode, dy.dtype, order)
    if summing:
        dy = run_on_tensors(summing, (in_order(dy, order),))
    if placement:
        dy = gather_tensor(dy, placement, "constant", zero(dy.dtype), order)
    return dy


def array_adjoint(
    dy: NDArray[Any], shape: Shape, box: Box, mode: Modes, order: Order
) -> NDArray[Any]:
    """`tensor_adjoint` for host arrays, which a host backend reads in place."""

    def placed(array: NDArray[Any], box: Box) -> NDArray[Any]:
        call = call_for(box, "constant", zero(dy.dtype), dy.dtype, array.strides, order)
        return gather_array(call, array)

    summing, placement = _steps_here(shape, box, mode, dy.dtype, order)
    device = active_device()
    if summing and not device.is_host:
        result = tidy(lambda: tensor_adjoint(tensor(dy), shape, box, mode, order).numpy())
        return result.copy("K")
    if summing:
        terms = dy if is_dense(dy, order) else placed(dy, whole_box(dy.shape))
        dy = launch(device, summing, (terms,))
    return placed(dy, placement) if placement else dy


def _steps_here(shape: Shape, box: Box, mode: Modes, dtype: np.dtype[Any], order: Order) -> _Steps:
    steps: _Steps = cached(_steps, shape, box, mode, dtype, order)
    if steps.summing and not isinstance(mode, str):
        device = active_device()
        if not device.offers(steps.summing._kernel_name):
            raise BackendError(
                f"backend {device.name!r} has no kernel {steps.summing._kernel_name!r}, "
                "which the gradient of mixed modes needs"
            )
    return steps


def _steps(shape: Shape, box: Box, mode: Modes, dtype: np.dtype[Any], order: Order) -> _Steps:
    sizes = sizes_of(box)
    if mode == "constant" or not any(span.is_padded for span in box) or 0 in sizes:
        # No cell is read twice, so nothing is summed.
        return _Steps(None, tuple(map(_unread, box, shape)))
    uncropped = tuple(span._replace(crop=0) for span in box)
    strides = dense_strides(sizes, dtype.itemsize, order)
    call = make_call(uncropped, mode, zero(dtype), dtype, strides, order)
    summing = KernelWork(f"{call._kernel_name}Grad", call, sizes, dtype, order)
    if sizes == shape:
        return _Steps(summing, None)
    window = tuple((-span.crop, size) for span, size in zip(box, shape, strict=True))
    return _Steps(summing, window_box("grad", sizes, window, "constant"))


def _unread(span: Span, size: int) -> Span:
    """The span that takes a constant-mode span's cells back to where they came from."""
    first = min(max(-span.start, 0), span.length)
    count = max(min(span.length, span.size - span.start) - first, 0)
    return Span(first, count, -(span.crop + max(span.start, 0)), size)
