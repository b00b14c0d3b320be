"""The public ops on tensors."""

from __future__ import annotations  # or `help` would spell out each alias

from collections.abc import Sequence
from typing import Any, Never

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from padengine._arguments import conversions, values
from padengine._arguments.conversions import Keywords, Quantization, given_keywords
from padengine._arguments.plan import plan
from padengine._arguments.sides import ModeLike, as_modes, read_border
from padengine._arguments.spellings import refuse_keywords
from padengine._arguments.widths import as_pairs, negated, pair_per_axis
from padengine._call.border import padded
from padengine._call.call import Call, dense_call
from padengine._call.casts import in_ieee_mode
from padengine._call.layout import Order, Outline, Strided, c_order, dense_outline, order_of
from padengine._errors import ArgumentError, DisposedError
from padengine._ops.gather import Operand, gather_into, gather_tensor
from padengine._ops.windows import window_padding
from padengine._tensors import tensor as tensors
from padengine._tensors.tensor import Tensor, record_host_reads, tensor

Sides = tuple[Any, Any, Keywords | None]  # the mode, the fill and the conversion


def pad(
    x: Any,
    paddings: Any,
    mode: ModeLike = "constant",
    constant_value: Any = None,
    *,
    output_quantization: Quantization | None = None,
    out: Any = None,
    dtype: DTypeLike | None = None,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    table: ArrayLike | None = None,
    **unknown: Never,
) -> Tensor:
    """Pad `x` in mode `constant`, `reflect`, `symmetric`, `edge` or `wrap`, by any width.

    `paddings` is an int, one pair, a pair per axis or `{axis: int or pair}`. Negative widths crop
    first. `constant_value` is a scalar, or an array that broadcasts over the unpadded axes, such
    as a colour.

    For sides that differ, `mode` is an entry per axis or `{axis: entry}`, where an entry is a name
    or a (before, after) pair, and `constant_value` is `{axis: value or (before, after)}`.
    `out` is a device's array or a tensor from `from_native`: the result is written to your buffer.

    The cells can be converted in the same pass: cast to a `dtype` that holds them, normalised to
    `(x - mean) / std`, or looked up as `table[..., x]`. The fill is not converted: give it in the
    result's dtype and scale. For a quantised `x`, `output_quantization` requantises the result.

    >>> pad(np.uint8([10, 30]), 1, mean=20, std=10).tolist()
    [0.0, -1.0, 1.0, 0.0]
    >>> pad([1, 2, 3], (2, 1), "reflect").tolist()
    [3.0, 2.0, 1.0, 2.0, 3.0, 2.0]
    >>> pad([1, 2, 3], 1, [("constant", "edge")], {0: 9}).tolist()
    [9.0, 1.0, 2.0, 3.0, 3.0]
    """
    if unknown:
        refuse_keywords("pad", unknown)
    keywords = given_keywords("pad", dtype, mean, std, table)
    x = _operand("pad", x, keywords)
    return _gather("pad", x, paddings, (mode, constant_value, keywords), output_quantization, out)


def pad1d(x: Any, paddings: Any, constant_value: Any = None, **unknown: Never) -> Tensor:
    """Constant padding of a rank-1 tensor by one (before, after) pair.

    >>> pad1d([1, 2], (1, 2), 9).tolist()
    [9.0, 1.0, 2.0, 9.0, 9.0]
    """
    return _fixed_rank(1, x, [paddings], constant_value, unknown)


def pad2d(x: Any, paddings: Any, constant_value: Any = None, **unknown: Never) -> Tensor:
    """Constant padding of a rank-2 tensor by two pairs.

    >>> pad2d([[1]], [(0, 1), (1, 0)]).tolist()
    [[0.0, 1.0], [0.0, 0.0]]
    """
    return _fixed_rank(2, x, paddings, constant_value, unknown)


def pad3d(x: Any, paddings: Any, constant_value: Any = None, **unknown: Never) -> Tensor:
    """Constant padding of a rank-3 tensor by three pairs.

    >>> pad3d([[[1]]], [(1, 1)] * 3).shape
    (3, 3, 3)
    """
    return _fixed_rank(3, x, paddings, constant_value, unknown)


def pad4d(x: Any, paddings: Any, constant_value: Any = None, **unknown: Never) -> Tensor:
    """Constant padding of a rank-4 tensor by four pairs.

    >>> pad4d([[[[9]]]], [(0, 0), (1, 1), (1, 1), (0, 0)]).shape
    (1, 3, 3, 1)
    """
    return _fixed_rank(4, x, paddings, constant_value, unknown)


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
        names = modes[axis] or ("symmetric",) * 2
        for width, name in zip(pair, names, strict=True):
            widest = max(size - (name == "reflect"), 0)
            if not 0 <= width <= widest:
                raise ArgumentError(
                    f"{op}: 'paddings' is {pair} on axis {axis}, of length {size}; "
                    f"mode {name!r} allows 0 to {widest} a side (pad takes any width)"
                )
    return _gather(op, x, pairs, (mode, None, None), output_quantization)


def window(
    x: Any,
    start: Sequence[int],
    shape: Sequence[int],
    mode: ModeLike = "constant",
    constant_value: Any = None,
    **unknown: Never,
) -> Tensor:
    """The box of `shape` at `start` in the endlessly padded `x`. Only that box is read.

    `x` may be a Zarr, h5py or Dask array. A tensor on another backend is first moved as a whole.

    >>> window([1, 2, 3], [-2], [4], "wrap").tolist()
    [2.0, 3.0, 1.0, 2.0]
    """
    if unknown:
        refuse_keywords("window", unknown)
    op, sides = "window", (mode, constant_value, None)
    if values.as_lazy(x) is None:
        return _gather(op, _operand(op, x), (start, shape), sides)
    lazy = values.readable(op, "x", x)
    cells, padding = values.narrowed(lazy, window_padding(lazy, op, start, shape, *sides))
    result = gather_tensor(dense_call(padding, cells, c_order(cells.ndim)), cells)
    record_host_reads(constant_value, result)
    return result


def unpad(x: Any, paddings: Any) -> Tensor:
    """Undo `pad`: remove `paddings` from each side.

    >>> unpad(pad([1, 2], (1, 3)), (1, 3)).tolist()
    [1.0, 2.0]
    """
    x = _operand("unpad", x)
    pairs = negated("unpad", as_pairs("unpad", paddings, x.ndim))
    return _gather("unpad", x, pairs, ("constant", None, None))


def _fixed_rank(rank: int, x: Any, paddings: Any, value: Any, unknown: dict[str, Never]) -> Tensor:
    op = f"pad{rank}d"
    if unknown:
        refuse_keywords(op, unknown)
    x = _operand(op, x)
    if x.ndim != rank:
        raise ArgumentError(f"{op}: 'x' has shape {x.shape}; it must have rank {rank}")
    return _gather(op, x, pair_per_axis(op, paddings, rank), ("constant", value, None))


def _operand(op: str, x: Any, keywords: Keywords | None = None) -> Operand:
    if type(x) is not np.ndarray and values.is_on_a_device(x):
        x = tensors.on_device_array(op, "x", x)
    if isinstance(x, Tensor):
        if x._storage is None:
            raise DisposedError(f"{op}: 'x' is a disposed tensor")
        values.check_paddable(op, "x", x._shape, x._dtype)
        return x
    # Python numbers that are about to be converted must not be rounded to float32 first.
    operand: Operand = values.plain_array(op, "x", x) if keywords else values.as_array(op, "x", x)
    if tensors.tapes.get() and isinstance(x, list | tuple):
        operand = tensor(x, operand.dtype)  # It may hold tensors, which the tape must hear of.
    values.check_paddable(op, "x", operand.shape, operand.dtype)
    return operand


def _gather(
    op: str, x: Operand, where: Any, sides: Sides, new: Quantization | None = None, out: Any = None
) -> Tensor:
    """`where` is the widths, or for a window its start and its shape."""
    mode, value, keywords = sides
    if isinstance(x, Tensor):
        source: Strided = Outline(x._shape, x._dtype)
        order, old = x._order, x._quantization
    else:
        source, order, old = x, order_of(x), None
    if new is not None:
        conversions.check_quantization(op, "output_quantization", new, x.dtype)
        if old is None:
            raise ArgumentError(f"{op}: 'output_quantization' needs a quantised 'x'")
    quantization = new or old
    default = quantization and quantization.zero_point
    call = plan(_read, source, op, order, where, mode, value, keywords, default)
    if call.conversion and quantization:
        raise ArgumentError(
            f"{op}: '{next(iter(keywords or ()))}' would drop the quantisation of 'x'; "
            "to convert its stored values, pass x.numpy()"
        )
    if old and new and new != old:
        requantizing = {"table": in_ieee_mode(conversions.requantization_table, old, new, x.dtype)}
        call = plan(_read, source, op, order, where, mode, value, requantizing, default)
    result = gather_tensor(call, x, quantization) if out is None else gather_into(op, call, x, out)
    if value is not None or keywords:
        record_host_reads((value, keywords), result)
    return result


def _read(x: Strided, op: str, order: Order, where: Any, *sides: Any) -> Call:
    """`sides` are as `read_border` takes them. An `x` with no strides lies densely in `order`."""
    if op == "window":
        padding = window_padding(x, op, *where, *sides)
    else:
        border = read_border(op, x, *sides)
        padding = padded(op, x.shape, as_pairs(op, where, len(x.shape)), border)
    return dense_call(padding, x if x.strides else dense_outline(x.shape, x.dtype, order), order)


tensors.chained_ops.update(pad=pad, mirror_pad=mirror_pad)
