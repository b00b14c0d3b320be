"""The public ops on tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._errors import ArgumentError, DisposedError
from padengine._ops.gather import gather_to_buffer
from padengine._planning.box import Box, Pairs, pad_box, window_box
from padengine._planning.call import Call
from padengine._planning.fills import Fill, cache_for, cast_fill, check_colour, zero
from padengine._planning.layout import Order, Shape, dense_strides, order_of
from padengine._planning.modes import check_mode
from padengine._planning.paddings import as_pairs, as_window, negated, pair_per_axis
from padengine._planning.plan import make_call
from padengine._planning.quantization import Quantization, check_quantization, requantization_table
from padengine._planning.sums import Elements
from padengine._planning.values import as_array, check_paddable
from padengine._runtime.backends import active_device
from padengine._tensors.dispatch import run_kernel, run_on_tensors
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
BoxMaker = Callable[[str, Shape, Pairs, str], Box]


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
    pairs = as_pairs("pad", paddings, len(x.shape))
    return _gather("pad", x, pad_box, pairs, mode, constant_value, output_quantization)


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
    return _gather(op, x, pad_box, pairs, mode, None, output_quantization)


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
    check_mode("window", mode)
    return _gather("window", x, window_box, as_window(start, shape, x.ndim), mode, constant_value)


def unpad(x: Any, paddings: Any) -> Tensor:
    """Undo `pad`: remove `paddings` from each side.

    >>> unpad(pad([1, 2], (1, 3)), (1, 3)).tolist()
    [1.0, 2.0]
    """
    x = _operand("unpad", x)
    pairs = negated("unpad", as_pairs("unpad", paddings, x.ndim))
    return _gather("unpad", x, pad_box, pairs, "constant", None)


def _fixed_rank(rank: int, x: Any, paddings: Any, constant_value: Any) -> Tensor:
    op = f"pad{rank}d"
    x = _operand(op, x)
    if x.ndim != rank:
        raise ArgumentError(f"{op}: 'x' has shape {x.shape}; it must have rank {rank}")
    value = None if constant_value is _ZERO else constant_value
    return _gather(op, x, pad_box, pair_per_axis(op, paddings, rank), "constant", value)


def _operand(op: str, x: Any) -> Operand:
    if isinstance(x, Tensor):
        if x._storage is None:
            raise DisposedError(f"{op}: 'x' is a disposed tensor")
        check_paddable(op, "x", x._shape, x._dtype)
        return x
    operand: Operand = as_array(op, "x", x)
    if tapes.get() and isinstance(x, list | tuple):
        operand = tensor(x)  # It may hold tensors, which the tape must hear of.
    check_paddable(op, "x", operand.shape, operand.dtype)
    return operand


def _gather(
    op: str,
    x: Operand,
    make_box: BoxMaker,
    pairs: Pairs,
    mode: str,
    value: Any,
    new: Quantization | None = None,
) -> Tensor:
    if isinstance(x, Tensor):
        shape, dtype, strides, order, old = x._shape, x._dtype, None, x._order, x._quantization
    else:
        shape, dtype, strides, order, old = x.shape, x.dtype, x.strides, order_of(x), None
    if new is not None:
        check_quantization(op, "output_quantization", new, dtype)
        if old is None:
            raise ArgumentError(f"{op}: 'output_quantization' needs a quantised 'x'")
    quantization = new or old
    if value is None and quantization and mode == "constant":
        value = quantization.zero_point
    fill = None if value is None else cast_fill(op, value, dtype, len(shape), mode)
    call = cache_for(fill)(
        _call, op, make_box, shape, pairs, mode, fill, dtype, id(dtype), strides, order
    )
    if not isinstance(x, Tensor):
        buffer = gather_to_buffer(active_device(), call, x)
        result = make_tensor(Storage(buffer), call.shape, dtype, order)
    elif old and new and new != old:
        result = _requantized(call, x, old, new)
    else:
        result = run_on_tensors(call, (x,), quantization)
    if value is not None:
        record_host_reads(value, result)
    return result


def _call(
    op: str,
    make_box: BoxMaker,
    shape: Shape,
    pairs: Pairs,
    mode: str,
    fill: Fill | None,
    dtype: np.dtype[Any],
    _dtype_id: int,
    strides: Shape | None,
    order: Order,
) -> Call:
    box, fill = make_box(op, shape, pairs, mode), fill or zero(dtype)
    check_colour(op, fill, box)
    strides = strides or dense_strides(shape, dtype.itemsize, order)
    return make_call(box, mode, fill, dtype, strides, order)


def _requantized(call: Call, x: Tensor, old: Quantization, new: Quantization) -> Tensor:
    def convert_and_pad() -> Tensor:
        inputs = (x, tensor(requantization_table(old, new, x.dtype)))
        attrs = Elements(x.size, x.dtype)
        converted = run_kernel("Lookup", inputs, attrs, x.shape, x.dtype, order=x._order)
        return run_on_tensors(call, (converted,), new)

    return tidy(convert_and_pad)


chained_ops.update(pad=pad, mirror_pad=mirror_pad)
