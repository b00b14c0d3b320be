"""`grad`, `grads` and `value_and_grad`: record a function, then walk its tape backwards."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from padengine._arguments.plan import plan
from padengine._arguments.sides import read_border
from padengine._arguments.values import as_array
from padengine._call.border import Padding
from padengine._call.box import Span
from padengine._call.call import Call, dense_call
from padengine._call.layout import Order, Shape, Strided
from padengine._call.sums import Elements, lane_of
from padengine._errors import ArgumentError, ArgumentTypeError, check_function
from padengine._ops.gather import gather_tensor, in_order
from padengine._ops.gradients import gradients
from padengine._runtime.contexts import pushed
from padengine._tensors.dispatch import run_kernel
from padengine._tensors.scopes import tidy
from padengine._tensors.tape import Step, Tape, record, tapes
from padengine._tensors.tensor import Tensor, make_tensor, tensor


def grad(f: Callable[[Tensor], Any]) -> Callable[..., Tensor]:
    """A function `(x, dy=None)` that gives the gradient of `f` at `x`. `dy` defaults to ones.

    >>> grad(lambda x: x.pad((2, 1), "reflect"))([1, 2, 3], [10, 20, 30, 40, 50, 60]).tolist()
    [30.0, 120.0, 60.0]
    """
    check_function("grad", "f", f)

    def gradient(x: Any, dy: Any = None) -> Tensor:
        return tidy(lambda: _differentiate("grad", f, [x], dy)[1][0])

    return gradient


def grads(f: Callable[..., Any]) -> Callable[..., list[Tensor]]:
    """A function `(xs, dy=None)` that gives the gradient of `f(*xs)` for each of `xs`.

    >>> [g.tolist() for g in grads(lambda a, b: [a.pad(1, "edge"), b.pad(1)])([[5], [6]])]
    [[3.0], [1.0]]
    """
    check_function("grads", "f", f)

    def gradient(xs: Sequence[Any], dy: Any = None) -> list[Tensor]:
        if not isinstance(xs, list | tuple):
            raise ArgumentTypeError(f"grads: 'xs' must be a list of tensors, but got {type(xs)}")
        return tidy(lambda: _differentiate("grads", f, xs, dy)[1])

    return gradient


def value_and_grad(f: Callable[[Tensor], Any]) -> Callable[..., tuple[Any, Tensor]]:
    """A function `(x, dy=None)` that gives `f(x)` and its gradient.

    >>> y, dx = value_and_grad(lambda x: x.pad(1, "wrap"))([1, 2, 3])
    >>> y.tolist(), dx.tolist()
    ([3.0, 1.0, 2.0, 3.0, 1.0], [2.0, 1.0, 2.0])
    """
    check_function("value_and_grad", "f", f)

    def both(x: Any, dy: Any = None) -> tuple[Any, Tensor]:
        value, (dx,) = tidy(lambda: _differentiate("value_and_grad", f, [x], dy))
        return value, dx

    return both


def _differentiate(
    op: str, f: Callable[..., Any], xs: Sequence[Any], dy: Any
) -> tuple[Any, list[Tensor]]:
    # Clones tell the arguments apart when one tensor is passed twice.
    inputs = [_float_tensor(op, "x", x).clone() for x in xs]
    tape = Tape()
    try:
        with pushed(tapes, tape):
            value = f(*inputs)
        return value, _gradients(op, tape, inputs, value, dy)
    finally:
        tape.close()


def _gradients(
    op: str, tape: list[Step], inputs: list[Tensor], value: Any, dy: Any
) -> list[Tensor]:
    many = isinstance(value, list | tuple)
    outputs = list(value) if many else [value]
    if not all(isinstance(y, Tensor) for y in outputs):
        raise ArgumentTypeError(f"{op}: 'f' must return a Tensor or a list of them, not {value!r}")
    seeds = [None] * len(outputs) if dy is None else dy if many else [dy]
    if not isinstance(seeds, list | tuple) or len(seeds) != len(outputs):
        raise ArgumentError(f"{op}: 'dy' must be a list of {len(outputs)}, one per result of 'f'")
    sums: dict[Tensor, Tensor] = {}
    for y, seed in zip(outputs, seeds, strict=True):
        _accumulate(sums, y, _seed(op, y, seed))
    _walk_back(op, tape, inputs, sums)
    if inputs and not any(x in sums for x in inputs):
        raise ArgumentError(f"{op}: the result of 'f' does not come from 'x' through padengine ops")
    return [sums[x].clone() if x in sums else _filled(x, 0) for x in inputs]


def _walk_back(op: str, tape: list[Step], inputs: list[Tensor], sums: dict[Tensor, Tensor]) -> None:
    reached = set(inputs)
    for step in tape:
        if reached.intersection(step.inputs):
            reached.add(step.output)
    for step in reversed(tape):
        if reached.isdisjoint(step.inputs) or step.output not in sums:
            continue
        if step.kernel_name == "ReadAsNumbers":
            raise ArgumentError(
                f"{op}: no gradient passes through a fill, a mean, a std or a list of tensors"
            )
        if step.kernel_name not in gradients:
            raise ArgumentError(
                f"{op}: kernel {step.kernel_name!r} has no gradient; add one with register_gradient"
            )
        parts = gradients[step.kernel_name](sums.pop(step.output), _usable_inputs(step), step.attrs)
        _check_parts(f"{op}: the gradient of kernel {step.kernel_name!r}", parts, step.inputs)
        for x, part in zip(step.inputs, parts, strict=True):
            if part is not None and x in reached:
                _accumulate(sums, x, part)


def _check_parts(what: str, parts: Any, inputs: Sequence[Tensor]) -> None:
    """Kernels trust their operands, so what a registered gradient gives must match exactly."""
    if not isinstance(parts, list | tuple) or len(parts) != len(inputs):
        raise ArgumentError(f"{what} must be a list with an entry for each of {len(inputs)} inputs")
    for x, part in zip(inputs, parts, strict=True):
        if not isinstance(part, Tensor | None):
            raise ArgumentError(f"{what} holds a {type(part).__name__}, not a Tensor or None")
        if part is not None and (part.shape, part.dtype) != (x.shape, x.dtype):
            raise ArgumentError(
                f"{what} has shape {part.shape} and dtype {part.dtype} "
                f"for an input of shape {x.shape} and dtype {x.dtype}"
            )


def _usable_inputs(step: Step) -> list[Tensor]:
    """The step's inputs, with a clone for each that `f` has disposed since."""
    inputs = list(step.inputs)
    for index, x in enumerate(step.inputs):
        if x.is_disposed and step.storages[index]:
            twin = make_tensor(step.storages[index], x.shape, x.dtype, x._order, x.quantization)
            record("Clone", None, (x,), twin)
            inputs[index] = twin
    return inputs


def _accumulate(sums: dict[Tensor, Tensor], x: Tensor, part: Tensor) -> None:
    if x in sums:
        order = part._order
        terms = (in_order(sums[x], order), part)
        part = run_kernel(
            "Add", terms, Elements(x.size, part.dtype), x.shape, part.dtype, order=order
        )
    sums[x] = part


def _seed(op: str, y: Tensor, dy: Any) -> Tensor:
    if dy is None:
        return _filled(y, 1)
    seed = _float_tensor(
        op, "dy", dy if isinstance(dy, Tensor) else as_array(op, "dy", dy, y.dtype)
    )
    if seed.shape != y.shape or seed.dtype != y.dtype:
        raise ArgumentError(
            f"{op}: 'dy' has shape {seed.shape} and dtype {seed.dtype}; "
            f"it must match the result of 'f', {y.shape} and {y.dtype}"
        )
    return seed


def _filled(like: Tensor, value: int) -> Tensor:
    """A constant tensor, made on the device by padding nothing."""
    if not like.ndim:
        return tensor(np.asarray(value, like.dtype))
    nothing = np.empty((0,) * like.ndim, like.dtype)
    call = plan(_read_filled, nothing, like.shape, like._order, value)
    return gather_tensor(call, tensor(nothing))


def _read_filled(nothing: Strided, shape: Shape, order: Order, value: int) -> Call:
    box = tuple(Span(0, 0, 0, length) for length in shape)
    return dense_call(Padding(box, read_border("grad", nothing, "constant", value)), nothing, order)


def _float_tensor(op: str, name: str, values: Any) -> Tensor:
    """`values` as a tensor that kernels can sum: a float type in native byte order."""
    x = values if isinstance(values, Tensor) else as_array(op, name, values)
    try:
        lane_of(x.dtype)
    except ArgumentTypeError as error:
        raise ArgumentTypeError(f"{op}: '{name}': {error}") from None
    if isinstance(x, Tensor) and x.dtype.isnative:
        return x
    return tensor(x, x.dtype.newbyteorder("="))
