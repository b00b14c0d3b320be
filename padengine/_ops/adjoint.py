"""The gradient of a call: the same index map, read backwards."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from padengine._errors import BackendError
from padengine._ops.gather import gather_array, gather_tensor, in_order, read_copy
from padengine._planning.box import Box, Span, sizes_of, window_box
from padengine._planning.call import Call, KernelWork, dense_call
from padengine._planning.layout import Order, Outline, Shape, dense_outline, is_dense
from padengine._planning.modes import on_every_side
from padengine._planning.plan import plan
from padengine._planning.sides import among_zeros
from padengine._runtime.backends import active_device
from padengine._runtime.launch import launch
from padengine._tensors.dispatch import run_on_tensors
from padengine._tensors.scopes import tidy
from padengine._tensors.tensor import Tensor, tensor


class _Launches(NamedTuple):
    """Sum `dy` over the uncropped cells, then put those among zeros. Either may be needless."""

    summing: KernelWork | None
    placing: Call | None


@dataclass(frozen=True, slots=True)
class _Adjoint:
    """For `Call.derived`: plans the launches from `dy` to a gradient of `shape`, in `order`."""

    dy: Outline
    shape: Shape
    order: Order

    def __call__(self, call: Call) -> _Launches:
        box, sizes = call.box, sizes_of(call.box)
        is_constant = call.modes == on_every_side("constant", len(box))
        if is_constant or not any(span.is_padded for span in box) or 0 in sizes:
            # No cell is read twice, so nothing is summed.
            return _Launches(None, self._placing(self.dy, tuple(map(_unread, box, self.shape))))
        sums = dense_outline(sizes, self.dy.dtype, self.order)
        uncropped = among_zeros(tuple(span._replace(crop=0) for span in box), sums.dtype)
        forward = dense_call(uncropped._replace(modes=call.modes), sums, self.order)
        summing = KernelWork(f"{forward._kernel_name}Grad", forward, sizes, sums.dtype, self.order)
        if sizes == self.shape:
            return _Launches(summing, None)
        window = tuple((-span.crop, size) for span, size in zip(box, self.shape, strict=True))
        return _Launches(summing, self._placing(sums, window_box("grad", sizes, window)))

    def _placing(self, x: Outline, box: Box) -> Call:
        return dense_call(among_zeros(box, x.dtype), x, self.order)


def tensor_adjoint(call: Call, dy: Tensor, shape: Shape, order: Order) -> Tensor:
    """The gradient for the input of `call`, which has `shape`, given that of its result."""
    summing, placing = _launches(call, dense_outline(dy.shape, dy.dtype, dy._order), shape, order)
    if summing:
        dy = run_on_tensors(summing, (in_order(dy, order),))
    return gather_tensor(placing, dy) if placing else dy


def array_adjoint(call: Call, dy: NDArray[Any], shape: Shape, order: Order) -> NDArray[Any]:
    """`tensor_adjoint` for host arrays, which a host backend reads in place."""
    summing, placing = _launches(call, Outline(dy.shape, dy.dtype, dy.strides), shape, order)
    device = active_device()
    if summing and not device.is_host:
        return tidy(lambda: tensor_adjoint(call, tensor(dy), shape, order).numpy()).copy("K")
    if summing:
        terms = dy if is_dense(dy, order) else gather_array(plan(read_copy, dy, order), dy)
        dy = launch(device, summing, (terms,))
    return gather_array(placing, dy) if placing else dy


def _launches(call: Call, dy: Outline, shape: Shape, order: Order) -> _Launches:
    steps, device = call.derived(_Adjoint(dy, shape, order)), active_device()
    name = steps.summing and steps.summing._kernel_name
    if name == "PadRegionsGrad" and name not in device.kernels:
        raise BackendError(
            f"backend {device.name!r} has no kernel {name!r}, "
            "which the gradient of mixed modes needs"
        )
    return steps


def _unread(span: Span, size: int) -> Span:
    """The span that takes a constant-mode span's cells back to where they came from."""
    first = min(max(-span.start, 0), span.length)
    count = max(min(span.length, span.size - span.start) - first, 0)
    return Span(first, count, -(span.crop + max(span.start, 0)), size)
