"""The gradient of a box: the same index map, read backwards."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._ops.gather import array_plan, gather_array, gather_tensor, in_order
from padengine._planning.box import Box, Span, whole_box, window_box
from padengine._planning.layout import Order, Shape, dense_strides, is_dense
from padengine._planning.plan import PLAN_CACHE_SIZE, Plan, plan_for
from padengine._planning.values import zero
from padengine._runtime.backends import active_device
from padengine._tensors.dispatch import run_kernel
from padengine._tensors.scopes import tidy
from padengine._tensors.tensor import Tensor, tensor


def tensor_adjoint(dy: Tensor, shape: Shape, box: Box, mode: str, order: Order) -> Tensor:
    """The gradient for an input of `shape`, given the gradient `dy` of its `box`."""
    plan, placement = _steps(shape, box, mode, dy.dtype, order)
    if plan:
        dy = run_kernel("PadGrad", (in_order(dy, order),), plan, _sizes(box), dy.dtype, order=order)
    if placement:
        dy = gather_tensor(dy, placement, "constant", zero(dy.dtype), order, None)
    return dy


def array_adjoint(
    dy: NDArray[Any], shape: Shape, box: Box, mode: str, order: Order
) -> NDArray[Any]:
    """`tensor_adjoint` for host arrays, which a host backend reads in place."""
    plan, placement = _steps(shape, box, mode, dy.dtype, order)
    device = active_device()
    if plan and not device.is_host:
        result = tidy(lambda: tensor_adjoint(tensor(dy), shape, box, mode, order).numpy())
        return result.copy("K")
    if plan:
        if not is_dense(dy, order):
            dy = gather_array(dy, array_plan(dy, whole_box(dy.shape), "constant", plan.fill, order))
        sizes, nbytes = _sizes(box), plan.source_nbytes
        dx = device.new_array(sizes, dy.dtype, dense_strides(sizes, dy.itemsize, order), nbytes)
        device.launch("PadGrad", plan, (dy, dx), (dy.shape, sizes), nbytes)
        dy = dx
    if placement:
        dy = gather_array(dy, array_plan(dy, placement, "constant", zero(dy.dtype), order))
    return dy


@lru_cache(PLAN_CACHE_SIZE)
def _steps(
    shape: Shape, box: Box, mode: str, dtype: np.dtype[Any], order: Order
) -> tuple[Plan | None, Box | None]:
    """The plan that sums `dy` over the uncropped cells, then the box that puts them among zeros."""
    sizes = _sizes(box)
    if mode == "constant" or not any(span.is_padded for span in box) or 0 in sizes:
        # No cell is read twice, so nothing is summed.
        return None, tuple(_unread(span, size) for span, size in zip(box, shape, strict=True))
    uncropped = tuple(span._replace(crop=0) for span in box)
    strides = dense_strides(sizes, dtype.itemsize, order)
    plan = plan_for(uncropped, mode, zero(dtype), dtype, strides, order)
    if sizes == shape:
        return plan, None
    return plan, window_box("grad", sizes, [-span.crop for span in box], shape, "constant")


def _unread(span: Span, size: int) -> Span:
    """The span that takes a constant-mode span's cells back to where they came from."""
    first = min(max(-span.start, 0), span.length)
    count = max(min(span.length, span.size - span.start) - first, 0)
    return Span(first, count, -(span.crop + max(span.start, 0)), size)


def _sizes(box: Box) -> Shape:
    return tuple(span.size for span in box)
