"""The public ops on tensors."""

import reprlib
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from padengine._errors import ArgumentError, DisposedError
from padengine._ops.gather import array_plan, gather_tensor, gather_to_buffer
from padengine._planning.box import Box, pad_box, window_box
from padengine._planning.layout import order_of
from padengine._planning.modes import check_mode
from padengine._planning.paddings import as_pairs, int_per_axis, negated, pair_per_axis
from padengine._planning.plan import Elements
from padengine._planning.quantization import Quantization, check_quantization, requantization_table
from padengine._planning.values import as_array, as_fill
from padengine._runtime.backends import active_device
from padengine._tensors.dispatch import run_kernel
from padengine._tensors.scopes import tidy
from padengine._tensors.tape import tapes
from padengine._tensors.tensor import (
    Storage,
    Tensor,
    chained_ops,
    make_tensor,
    record_host_reads,
    tensor,
)

Operand = Tensor | NDArray[Any]


class _Zero(int):
    """The default fill of `pad1d` to `pad4d`: 0, but a quantised tensor's zero point."""


_ZERO = _Zero()


def pad(
    x: Any,
    paddings: Any,
    mode: str = "constant",
    constant_value: Any = None,
    *,
    output_quantization: Quantization | None = None,
) -> Tensor:
    """Pad `x` in mode `constant`, `reflect`, `symmetric`, `edge` or `wrap`, by any width.

    `paddings` is an int, one pair, a pair per axis or `{axis: int or pair}`. Negative widths crop
    first. `constant_value` is a scalar, or an array that broadcasts over the unpadded axes.

    >>> pad([1, 2, 3], (2, 1), "reflect").tolist()
    [3.0, 2.0, 1.0, 2.0, 3.0, 2.0]
    """
    x = _operand("pad", x)
    check_mode("pad", mode)
    box = pad_box("pad", x.shape, as_pairs("pad", paddings, x.ndim), mode)
    return _gather("pad", x, box, mode, constant_value, output_quantization)


def pad1d(x: Any, paddings: Any, constant_value: Any = _ZERO) -> Tensor:
    """Constant padding of a rank-1 tensor by one (before, after) pair.

    >>> pad1d([1, 2], (1, 2), 9).tolist()
    [9.0, 1.0, 2.0, 9.0, 9.0]
    """
    return _fixed_rank(1, x, [paddings], constant_value)


def pad2d(x: Any, paddings: Any, constant_value: Any = _ZERO) -> Tensor:
    """Constant padding of a rank-2 tensor by two pairs.

    >>> pad2d([[1]], [(0, 1), (1, 0)]).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    return _fixed_rank(2, x, paddings, constant_value)


def pad3d(x: Any, paddings: Any, constant_value: Any = _ZERO) -> Tensor:
    """Constant padding of a rank-3 tensor by three pairs.

    >>> pad3d([[[1]]], [(1, 1)] * 3).shape
    (3, 3, 3)
    """
    return _fixed_rank(3, x, paddings, constant_value)


def pad4d(x: Any, paddings: Any, constant_value: Any = _ZERO) -> Tensor:
    """Constant padding of a rank-4 tensor by four pairs.

    >>> pad4d([[[[9]]]], [(0, 0), (1, 1), (1, 1), (0, 0)]).shape
    (1, 3, 3, 1)
    """
    return _fixed_rank(4, x, paddings, constant_value)


def mirror_pad(
    x: Any, paddings: Any, mode: str, *, output_quantization: Quantization | None = None
) -> Tensor:
    """The strict mirror: on an axis of n cells, `reflect` pads 0 to n - 1 and `symmetric` 0 to n.

    >>> mirror_pad([1, 2, 3], [(2, 2)], "symmetric").tolist()
    [2.0, 1.0, 1.0, 2.0, 3.0, 3.0, 2.0]
    """
    op = "mirror_pad"
    x = _operand(op, x)
    check_mode(op, mode, ("reflect", "symmetric"))
    pairs = as_pairs(op, paddings, x.ndim)
    for axis, (size, pair) in enumerate(zip(x.shape, pairs, strict=True)):
        widest = max(size - (mode == "reflect"), 0)
        if min(pair) < 0 or max(pair) > widest:
            raise ArgumentError(
                f"{op}: 'paddings' is {pair} on axis {axis}, of length {size}; "
                f"mode {mode!r} allows 0 to {widest} a side (pad takes any width)"
            )
    return _gather(op, x, pad_box(op, x.shape, pairs, mode), mode, None, output_quantization)


def window(
    x: Any,
    start: Sequence[int],
    shape: Sequence[int],
    mode: str = "constant",
    constant_value: Any = None,
) -> Tensor:
    """The box of `shape` at `start` in the endlessly padded `x`. It costs the box, not `x`.

    >>> window([1, 2, 3], [-2], [4], "wrap").tolist()
    [2.0, 3.0, 1.0, 2.0]
    """
    x = _operand("window", x)
    return _gather("window", x, box_of_window(x.shape, start, shape, mode), mode, constant_value)


def unpad(x: Any, paddings: Any) -> Tensor:
    """Undo `pad`: remove `paddings` from each side.

    >>> unpad(pad([1, 2], (1, 3)), (1, 3)).tolist()
    [1.0, 2.0]
    """
    x = _operand("unpad", x)
    return _gather("unpad", x, box_of_unpad(x.shape, paddings), "constant", None)


def box_of_window(source: tuple[int, ...], start: Any, shape: Any, mode: str) -> Box:
    """Validate the arguments of a window."""
    check_mode("window", mode)
    first = int_per_axis("window", "start", start, len(source))
    lengths = int_per_axis("window", "shape", shape, len(source))
    return window_box("window", source, first, lengths, mode)


def box_of_unpad(source: tuple[int, ...], paddings: Any) -> Box:
    """Validate the arguments of `unpad`."""
    pairs = negated("unpad", as_pairs("unpad", paddings, len(source)))
    return pad_box("unpad", source, pairs, "constant")


def _fixed_rank(rank: int, x: Any, paddings: Any, constant_value: Any) -> Tensor:
    op = f"pad{rank}d"
    x = _operand(op, x)
    if x.ndim != rank:
        raise ArgumentError(f"{op}: 'x' has shape {x.shape}; it must have rank {rank}")
    box = pad_box(op, x.shape, pair_per_axis(op, paddings, rank), "constant")
    return _gather(op, x, box, "constant", None if constant_value is _ZERO else constant_value)


def _operand(op: str, x: Any) -> Operand:
    operand = x if isinstance(x, Tensor) else as_array(op, "x", x)
    if tapes.get() and isinstance(x, list | tuple):
        operand = tensor(x)  # It may hold tensors, which the tape must hear of.
    if isinstance(operand, Tensor) and operand.is_disposed:
        raise DisposedError(f"{op}: 'x' is a disposed tensor")
    if operand.ndim == 0:
        raise ArgumentError(f"{op}: 'x' is the scalar {reprlib.repr(x)}; it needs rank 1 or more")
    return operand


def _gather(
    op: str, x: Operand, box: Box, mode: str, value: Any, new: Quantization | None = None
) -> Tensor:
    old = x.quantization if isinstance(x, Tensor) else None
    if new is not None:
        check_quantization(op, "output_quantization", new, x.dtype)
        if old is None:
            raise ArgumentError(f"{op}: 'output_quantization' needs a quantised 'x'")
    quantization = new or old
    if value is None and quantization and mode == "constant":
        value = quantization.zero_point
    fill = as_fill(op, value, x.dtype, box, mode)
    if not isinstance(x, Tensor):
        plan = array_plan(x, box, mode, fill, order_of(x))
        result = make_tensor(
            Storage(gather_to_buffer(active_device(), x, plan)), plan.shape, x.dtype, plan.order
        )
    elif old and new and new != old:
        result = tidy(
            lambda: gather_tensor(_requantized(x, old, new), box, mode, fill, x._order, new)
        )
    else:
        result = gather_tensor(x, box, mode, fill, x._order, quantization)
    record_host_reads(value, result)
    return result


def _requantized(x: Tensor, old: Quantization, new: Quantization) -> Tensor:
    inputs = (x, tensor(requantization_table(old, new, x.dtype)))
    return run_kernel("Lookup", inputs, Elements(x.size, x.dtype), x.shape, x.dtype, order=x._order)


chained_ops.update(pad=pad, mirror_pad=mirror_pad)
