"""The gradient of a call: the same index map, read backwards."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from padengine._arguments.plan import plan
from padengine._call.border import Border, Padding
from padengine._call.box import Box, Span, sizes_of, window_box
from padengine._call.call import Call, Target, Work, copy_call, dense_call
from padengine._call.layout import Order, Outline, Shape, dense_outline, is_dense
from padengine._ops.gather import gather_array, gather_tensor, in_order
from padengine._runtime.backends import active_device
from padengine._runtime.launch import launch
from padengine._tensors.dispatch import run_on_tensors
from padengine._tensors.scopes import tidy
from padengine._tensors.tensor import Tensor, tensor


class _Launches(NamedTuple):
    """Sum `dy` over the uncropped cells, then put those among zeros. Either may be needless."""

    summing: Work | None
    placing: Call | None


@dataclass(frozen=True, slots=True)
class _Adjoint:
    """For `Call.derived`: plans the launches from `dy` to a gradient of `shape`, in `order`."""

    dy: Outline
    shape: Shape
    order: Order

    def __call__(self, call: Call) -> _Launches:
        box, sizes = call.box, sizes_of(call.box)
        if not repeats_cells(call):
            return _Launches(None, self._placing(self.dy, tuple(map(_unread, box, self.shape))))
        sums = dense_outline(sizes, self.dy.dtype, self.order)
        uncropped = Padding(tuple(span._replace(crop=0) for span in box), call.border)
        forward = dense_call(uncropped, sums, self.order)
        summing = Work("PadGrad", forward, sums.dtype, Target(sizes, self.order))
        if sizes == self.shape:
            return _Launches(summing, None)
        window = tuple((-span.crop, size) for span, size in zip(box, self.shape, strict=True))
        return _Launches(summing, self._placing(sums, window_box("grad", sizes, window)))

    def _placing(self, x: Outline, box: Box) -> Call:
        return dense_call(Padding(box, Border.zeros(x.dtype, len(box))), x, self.order)


def repeats_cells(call: Call) -> bool:
    """Whether a border of `call` reads the source. If none does, its gradient sums nothing."""
    return 0 not in sizes_of(call.box) and any(
        (start < 0 and before != "constant") or (start + length > size and after != "constant")
        for (_, size, start, length), (before, after) in zip(call.box, call.modes, strict=True)
    )


def tensor_adjoint(call: Call, dy: Tensor, shape: Shape, order: Order) -> Tensor:
    """The gradient for the input of `call`, which has `shape`, given that of its result."""
    summing, placing = call.derived(
        _Adjoint(dense_outline(dy.shape, dy.dtype, dy._order), shape, order)
    )
    if summing:
        dy = run_on_tensors(summing, (in_order(dy, order),))
    return gather_tensor(placing, dy) if placing else dy


def array_adjoint(call: Call, dy: NDArray[Any], dx: NDArray[Any], order: Order) -> None:
    """`tensor_adjoint` for host arrays, into `dx`, which lies densely in `order`."""
    outline, device = Outline(dy.shape, dy.dtype, dy.strides), active_device()
    summing, placing = call.derived(_Adjoint(outline, dx.shape, order))
    if summing and not device.is_host:
        dx[...] = tidy(lambda: tensor_adjoint(call, tensor(dy), dx.shape, order).numpy())
        return
    if summing:
        terms = dy if is_dense(dy, order) else gather_array(plan(copy_call, dy, order), dy)
        dy = launch(device, summing, (terms,), None if placing else dx)
    if placing:
        gather_array(placing, dy, dx)


def _unread(span: Span, size: int) -> Span:
    """The span that takes a constant-mode span's cells back to where they came from."""
    first = min(max(-span.start, 0), span.length)
    count = max(min(span.length, span.size - span.start) - first, 0)
    return Span(first, count, -(span.crop + max(span.start, 0)), size)
