"""The gradient registry: for each kernel, how `dy` becomes the gradients of its inputs."""

from collections.abc import Callable, Sequence
from typing import Any

from padengine._call.call import Call, dense_call
from padengine._call.layout import dense_outline
from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.adjoint import tensor_adjoint
from padengine._ops.gather import gather_tensor
from padengine._tensors.tensor import Tensor

Gradient = Callable[[Tensor, Sequence[Tensor], Any], Sequence[Tensor | None]]


def _pad(dy: Tensor, inputs: Sequence[Tensor], call: Call) -> list[Tensor]:
    if call.conversion:
        raise ArgumentError(
            "no gradient passes through a pad with 'dtype', 'mean', 'std' or 'table'"
        )
    return [tensor_adjoint(call, dy, inputs[0].shape, inputs[0]._order)]


def _pad_grad(dy: Tensor, inputs: Sequence[Tensor], call: Call) -> list[Tensor]:
    x = dense_outline(dy.shape, dy.dtype, dy._order)  # `call` may have other source strides.
    return [gather_tensor(dense_call(call._padding, x, call.order), dy)]


def _pass_on(dy: Tensor, inputs: Sequence[Tensor], attrs: Any) -> list[Tensor]:
    return [dy] * len(inputs)


gradients: dict[str, Gradient] = {
    "Pad": _pad,
    "PadGrad": _pad_grad,
    "Add": _pass_on,
    "Clone": _pass_on,
}


def register_gradient(kernel_name: str, gradient: Gradient) -> None:
    """Make a kernel differentiable: `gradient(dy, inputs, attrs)` gives a tensor per input.

    >>> register_gradient("Identity", lambda dy, inputs, attrs: [dy])
    """
    if not callable(gradient):
        raise ArgumentTypeError(
            f"register_gradient: 'gradient' is {gradient!r}; it must be callable"
        )
    gradients[kernel_name] = gradient
