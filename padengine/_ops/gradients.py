"""Gradients: record a function, then walk its tape backwards.

The gradient of a call, its adjoint, is the same index map read backwards.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from padengine._arguments.plan import plan
from padengine._arguments.values import as_array
from padengine._call import layout
from padengine._call.border import Border, Padding
from padengine._call.box import Span, sizes_of, window_box
from padengine._call.call import Call, Target, Work, copy_call, dense_call
from padengine._call.layout import Array, Order, Outline, Shape, Strided, check_alike
from padengine._call.sums import Elements, lane_of
from padengine._errors import ArgumentError, ArgumentTypeError, check_function, check_type
from padengine._ops.gather import gather_array, gather_tensor, in_order
from padengine._ops.windows import window_padding
from padengine._runtime.backends import active_device
from padengine._runtime.contexts import pushed
from padengine._runtime.launch import launch
from padengine._tensors import tensor as tensors
from padengine._tensors.accounting import tidy
from padengine._tensors.tensor import Step, Tape, Tensor, run_on_tensors, tensor

Gradient = Callable[[Tensor, Sequence[Tensor], Any], Sequence[Tensor | None]]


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
        check_type("grads", "xs", xs, list | tuple, "a list of tensors")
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
        with pushed(tensors.tapes, tape):
            value = f(*inputs)
        return value, _gradients(op, tape, inputs, value, dy)
    finally:
        tape.close()


def _gradients(op: str, tape: Tape, inputs: list[Tensor], value: Any, dy: Any) -> list[Tensor]:
    many = isinstance(value, list | tuple)
    outputs = list(value) if many else [value]
    if not all(isinstance(y, Tensor) for y in outputs):
        raise ArgumentTypeError(f"{op}: 'f' must return a Tensor or a list of them, not {value!r}")
    seeds = dy if many and dy is not None else [dy] * len(outputs)
    if not isinstance(seeds, list | tuple) or len(seeds) != len(outputs):
        raise ArgumentError(f"{op}: 'dy' must be a list of {len(outputs)}, one per result of 'f'")
    sums: dict[Tensor, Tensor] = {}
    for y, seed in zip(outputs, seeds, strict=True):
        _accumulate(sums, y, _seed(op, y, seed))
    _walk_back(op, tape, inputs, sums)
    if inputs and not any(x in sums for x in inputs):
        raise ArgumentError(f"{op}: the result of 'f' does not come from 'x' through padengine ops")
    return [sums[x].clone() if x in sums else _filled(x, 0) for x in inputs]


def _walk_back(op: str, tape: Tape, inputs: list[Tensor], sums: dict[Tensor, Tensor]) -> None:
    reached = set(inputs)
    for step in tape:
        if reached.intersection(step.inputs):
            reached.add(step.output)
    for step in reversed(tape):
        if reached.isdisjoint(step.inputs) or step.output not in sums:
            continue
        if (name := step.kernel_name) == "ReadAsNumbers":
            sources = "a fill, a mean, a std or a list of tensors"
            raise ArgumentError(f"{op}: no gradient passes through {sources}")
        if name not in gradients:
            raise ArgumentError(f"{op}: kernel {name!r} has no gradient; use register_gradient")
        parts = gradients[name](sums.pop(step.output), _usable_inputs(step), step.attrs)
        _check_parts(f"{op}: the gradient of kernel {name!r}", parts, step.inputs)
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
        if part is not None:
            check_alike(what, part, x)


def _usable_inputs(step: Step) -> list[Tensor]:
    """The step's inputs, with a clone for each that `f` has disposed since."""
    inputs = list(step.inputs)
    for index, (x, storage) in enumerate(zip(step.inputs, step.storages, strict=True)):
        if x.is_disposed and storage:
            inputs[index] = tensors.make_tensor(storage, x.shape, x.dtype, x._order, x.quantization)
            tensors.record("Clone", None, (x,), inputs[index])
    return inputs


def _accumulate(sums: dict[Tensor, Tensor], x: Tensor, part: Tensor) -> None:
    if x in sums:
        work = Work("Add", Elements(x.size, x.dtype), x.dtype, Target(x.shape, part._order))
        part = run_on_tensors(work, (in_order(sums[x], part._order), part))
    sums[x] = part


def _seed(op: str, y: Tensor, dy: Any) -> Tensor:
    if dy is None:
        return _filled(y, 1)
    given = dy if isinstance(dy, Tensor) else as_array(op, "dy", dy, y.dtype)
    check_alike(f"{op}: 'dy'", seed := _float_tensor(op, "dy", given), y)
    return seed


def _filled(like: Tensor, value: int) -> Tensor:
    """A constant tensor, made on the device by padding nothing."""
    if not like.ndim:
        return tensor(np.asarray(value, like.dtype))
    nothing = np.empty((0,) * like.ndim, like.dtype)
    call = plan(_read_filled, nothing, like.shape, like._order, value)
    return gather_tensor(call, tensor(nothing))


def _read_filled(nothing: Strided, shape: Shape, order: Order, value: int) -> Call:
    return dense_call(window_padding(nothing, "grad", 0, shape, "constant", value), nothing, order)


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


def _pad(dy: Tensor, inputs: Sequence[Tensor], call: Call) -> list[Tensor]:
    if call.conversion:
        raise ArgumentError("no gradient passes through 'dtype', 'mean', 'std' or 'table'")
    return [tensor_adjoint(call, dy, inputs[0].shape, inputs[0]._order)]


def _pad_grad(dy: Tensor, inputs: Sequence[Tensor], call: Call) -> list[Tensor]:
    x = layout.dense_outline(dy.shape, dy.dtype, dy._order)  # `call` may have other source strides.
    return [gather_tensor(dense_call(call._padding, x, call.order), dy)]


gradients: dict[str, Gradient] = {"Pad": _pad, "PadGrad": _pad_grad}
gradients |= dict.fromkeys(("Add", "Clone"), lambda dy, inputs, attrs: [dy] * len(inputs))


def register_gradient(kernel_name: str, gradient: Gradient) -> None:
    """Make a kernel differentiable: `gradient(dy, inputs, attrs)` gives a tensor per input.

    >>> register_gradient("Identity", lambda dy, inputs, attrs: [dy])
    """
    check_function("register_gradient", "gradient", gradient)
    gradients[kernel_name] = gradient


def _steps(call: Call, dy: Outline, shape: Shape, order: Order) -> tuple[Work | None, Call | None]:
    """The launches from `dy` to a gradient of `shape`, in `order`. Either may be needless.

    The first sums `dy` over the uncropped cells, and the second puts those among zeros.
    """
    box, sizes, zeros = call.box, sizes_of(call.box), Border.zeros(dy.dtype, len(shape))
    if not repeats_cells(call):
        return None, dense_call(Padding(tuple(map(_unread, box, shape)), zeros), dy, order)
    sums = layout.dense_outline(sizes, dy.dtype, order)
    uncropped = Padding(tuple(span._replace(crop=0) for span in box), call.border)
    summing = Work("PadGrad", dense_call(uncropped, sums, order), dy.dtype, Target(sizes, order))
    if sizes == shape:
        return summing, None
    window = tuple((-span.crop, size) for span, size in zip(box, shape, strict=True))
    return summing, dense_call(Padding(window_box("grad", sizes, window), zeros), sums, order)


def repeats_cells(call: Call) -> bool:
    """Whether a border of `call` reads the source. If none does, its gradient sums nothing."""
    return 0 not in sizes_of(call.box) and any(
        (start < 0 and before != "constant") or (start + length > size and after != "constant")
        for (_, size, start, length), (before, after) in zip(call.box, call.modes, strict=True)
    )


def tensor_adjoint(call: Call, dy: Tensor, shape: Shape, order: Order) -> Tensor:
    """The gradient for the input of `call`, which has `shape`, given that of its result."""
    outline = layout.dense_outline(dy.shape, dy.dtype, dy._order)
    summing, placing = call.derived(_steps, outline, shape, order)
    if summing:
        dy = run_on_tensors(summing, (in_order(dy, order),))
    return gather_tensor(placing, dy) if placing else dy


def array_adjoint(call: Call, dy: Array, dx: Array, order: Order) -> None:
    """`tensor_adjoint` for host arrays, into `dx`, which lies densely in `order`."""
    outline, device = Outline(dy.shape, dy.dtype, dy.strides), active_device()
    summing, placing = call.derived(_steps, outline, dx.shape, order)
    if summing and not device.is_host:
        dx[...] = tidy(lambda: tensor_adjoint(call, tensor(dy), dx.shape, order).numpy())
        return
    if summing:
        terms = dy if layout.is_dense(dy, order) else gather_array(plan(copy_call, dy, order), dy)
        dy = launch(device, summing, (terms,), None if placing else dx)
    if placing:
        gather_array(placing, dy, dx)


def _unread(span: Span, size: int) -> Span:
    """The span that takes a constant-mode span's cells back to where they came from."""
    first = min(max(-span.start, 0), span.length)
    count = max(min(span.length, span.size - span.start) - first, 0)
    return Span(first, count, -(span.crop + max(span.start, 0)), size)
