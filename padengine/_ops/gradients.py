"""The gradient registry: for each kernel, how `dy` becomes the gradients of its inputs."""

from collections.abc import Callable, Sequence
from typing import Any

from padengine._errors import ArgumentTypeError
from padengine._ops.adjoint import tensor_adjoint
from padengine._ops.gather import gather_tensor
from padengine._planning.plan import Plan
from padengine._tensors.tensor import Tensor

Gradient = Callable[[Tensor, Sequence[Tensor], Any], Sequence[Tensor | None]]


def _pad(dy: Tensor, inputs: Sequence[Tensor], plan: Plan) -> list[Tensor]:
    return [tensor_adjoint(dy, inputs[0].shape, plan.box, plan.mode, inputs[0]._order)]


def _pad_grad(dy: Tensor, inputs: Sequence[Tensor], plan: Plan) -> list[Tensor]:
    return [gather_tensor(dy, plan.box, plan.mode, plan.fill, plan.order, None)]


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
