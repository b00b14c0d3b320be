"""The public ops on tensors."""

from __future__ import annotations  # or `help` would spell out each alias

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._errors import ArgumentError, DisposedError
from padengine._ops.gather import gather_to_buffer, run_call
from padengine._ops.in_place import pad_into
from padengine._ops.lazy import is_lazy, lazy_window
from padengine._planning.box import Pairs, pad_box, window_box
from padengine._planning.call import Call
from padengine._planning.fills import Fills, cache_for, zero
from padengine._planning.layout import Order, Shape, dense_strides, order_of
from padengine._planning.paddings import as_pairs, as_window, negated, pair_per_axis
from padengine._planning.plan import make_call
from padengine._planning.quantization import Quantization, check_quantization, requantization_table
from padengine._planning.sides import (
    BoxMaker,
    GivenModes,
    ModeLike,
    Outline,
    as_fills,
    as_modes,
    sided_box,
)
from padengine._planning.sums import Elements
from padengine._planning.values import as_array, check_paddable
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
    mode: ModeLike = "constant",
    constant_value: Any = None,
    *,
    output_quantization: Quantization | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Pad `x` in mode `constant`, `reflect`, `symmetric`, `edge` or `wrap`, by any width.

    `paddings` is an int, one pair, a pair per axis or `{axis: int or pair}`. Negative widths crop
    first. `constant_value` is a scalar, or an array that broadcasts over the unpadded axes: so
    `(0, 100)` is a colour, and not before and after as in NumPy's `constant_values`.

    For sides that differ, `mode` is an entry per axis or `{axis: entry}`, where an entry is a name
    or a (before, after) pair, and `constant_value` is `{axis: value or (before, after)}`.
    `out` is a tensor from `from_native`: the result is written to your own device buffer.

    >>> pad([1, 2, 3], (2, 1), "reflect").tolist()
    [3.0, 2.0, 1.0, 2.0, 3.0, 2.0]
    >>> pad([1, 2, 3], 1, [("constant", "edge")], {0: 9}).tolist()
    [9.0, 1.0, 2.0, 3.0, 3.0]
    """
    x = _operand("pad", x)
    rank = len(x.shape)
    modes, pairs = as_modes("pad", mode, rank), as_pairs("pad", paddings, rank)
    return _gather("pad", x, pad_box, pairs, modes, constant_value, output_quantization, out)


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
    x: Any, paddings: Any, mode: ModeLike, *, output_quantization: Quantization | None = None
) -> Tensor:
    """The strict mirror: on an axis of n cells, `reflect` pads 0 to n - 1 and `symmetric` 0 to n.

    >>> mirror_pad([1, 2, 3], [(2, 2)], "symmetric").tolist()
    [2.0, 1.0, 1.0, 2.0, 3.0, 3.0, 2.0]
    """
    op = "mirror_pad"
    x = _operand(op, x)
    modes = as_modes(op, mode, x.ndim, ("reflect", "symmetric"))
    pairs = as_pairs(op, paddings, x.ndim)
    for axis, (size, pair) in enumerate(zip(x.shape, pairs, strict=True)):
        names = (modes, modes) if isinstance(modes, str) else modes[axis] or ("symmetric",) * 2
        for width, name in zip(pair, names, strict=True):
            widest = max(size - (name == "reflect"), 0)
            if not 0 <= width <= widest:
                raise ArgumentError(
                    f"{op}: 'paddings' is {pair} on axis {axis}, of length {size}; "
                    f"mode {name!r} allows 0 to {widest} a side (pad takes any width)"
                )
    return _gather(op, x, pad_box, pairs, modes, None, output_quantization)


def window(
    x: Any,
    start: Sequence[int],
    shape: Sequence[int],
    mode: ModeLike = "constant",
    constant_value: Any = None,
) -> Tensor:
    """The box of `shape` at `start` in the endlessly padded `x`. It costs the box, not `x`.

    >>> window([1, 2, 3], [-2], [4], "wrap").tolist()
    [2.0, 3.0, 1.0, 2.0]
    """
    op = "window"
    if is_lazy(x):
        return tensor(lazy_window(x, start, shape, mode, constant_value))
    x = _operand(op, x)
    modes = as_modes(op, mode, x.ndim)
    return _gather(op, x, window_box, as_window(start, shape, x.ndim), modes, constant_value)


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
    mode: GivenModes,
    value: Any,
    new: Quantization | None = None,
    out: Tensor | None = None,
) -> Tensor:
    if out is not None and not isinstance(x, Tensor):
        return tidy(lambda: _gather(op, tensor(x), make_box, pairs, mode, value, new, out))
    if isinstance(x, Tensor):
        shape, dtype, strides, order, old = x._shape, x._dtype, None, x._order, x._quantization
    else:
        shape, dtype, strides, order, old = x.shape, x.dtype, x.strides, order_of(x), None
    if new is not None:
        check_quantization(op, "output_quantization", new, dtype)
        if old is None:
            raise ArgumentError(f"{op}: 'output_quantization' needs a quantised 'x'")
    quantization = new or old
    fill = None
    if value is not None or quantization:
        fill = as_fills(
            op, value, dtype, len(shape), mode, quantization and quantization.zero_point
        )
    call = cache_for(fill)(
        _call, op, make_box, shape, pairs, mode, fill, dtype, id(dtype), strides, order
    )
    if not isinstance(x, Tensor):
        buffer = gather_to_buffer(active_device(), call, x)
        result = make_tensor(Storage(buffer), call.shape, dtype, order)
    elif old and new and new != old:
        result = _requantized(call, x, old, new, out)
    else:
        result = run_call(call, x, quantization) if out is None else pad_into(call, x, out)
    if value is not None:
        record_host_reads(value, result)
    return result


def _call(
    op: str,
    make_box: BoxMaker,
    shape: Shape,
    pairs: Pairs,
    mode: GivenModes,
    fill: Fills | None,
    dtype: np.dtype[Any],
    _dtype_id: int,
    strides: Shape | None,
    order: Order,
) -> Call:
    padding = sided_box(op, make_box, Outline(shape, dtype), pairs, mode, fill or zero(dtype))
    return make_call(*padding, dtype, strides or dense_strides(shape, dtype.itemsize, order), order)


def _requantized(
    call: Call, x: Tensor, old: Quantization, new: Quantization, out: Tensor | None
) -> Tensor:
    def convert_and_pad() -> Tensor:
        inputs = (x, tensor(requantization_table(old, new, x.dtype)))
        attrs = Elements(x.size, x.dtype)
        converted = run_kernel("Lookup", inputs, attrs, x.shape, x.dtype, order=x._order)
        return run_call(call, converted, new) if out is None else pad_into(call, converted, out)

    return tidy(convert_and_pad)


chained_ops.update(pad=pad, mirror_pad=mirror_pad)
