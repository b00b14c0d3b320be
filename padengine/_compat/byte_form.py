"""A box as bytes: axes in memory order and merged, and the unpadded inner ones as one item."""

import math
from typing import Any, NamedTuple

import numpy as np

from padengine._planning.box import Box
from padengine._planning.fills import Fill
from padengine._planning.layout import Order, Shape, dense_bytes, dense_strides

# A colour is written out over the inner axes only while that makes it no longer than this.
_LONGEST_SPELLED_FILL = 4096


class Axis(NamedTuple):
    """A merged axis: output `i` reads item `fold(start + i, size, mode)`. Strides are in bytes."""

    size: int
    length: int
    start: int
    stride: int
    fill_stride: int = 0

    @property
    def is_padded(self) -> bool:
        """Whether the output is anything but the source items, in order."""
        return self.start != 0 or self.length != self.size


class ByteForm(NamedTuple):
    """The fields that `Plan` describes."""

    axes: tuple[Axis, ...]
    item: int
    offset: int
    pattern: bytes
    pattern_period: int


def byte_form(box: Box, fill: Fill, dtype: np.dtype[Any], strides: Shape, order: Order) -> ByteForm:
    """The byte form of `box`, read from a source with `strides` and written densely in `order`."""
    item, outer = _inner_item(box, fill, dtype.itemsize, strides, order)
    pattern, period, fill_strides = fill.data, dtype.itemsize, (0,) * len(box)
    if fill.shape and all(span.length for span in box):
        pattern, period, fill_strides = _spelled(box, fill, order, order[len(outer) :])
    axes = _merged(box, outer, strides, fill_strides) or (Axis(1, 1, 0, item),)
    offset = sum(span.crop * stride for span, stride in zip(box, strides, strict=True))
    return ByteForm(axes, item, offset, pattern, period)


def _inner_item(box: Box, fill: Fill, item: int, strides: Shape, order: Order) -> tuple[int, Order]:
    """The bytes of the unpadded, contiguous inner axes, and the axes outside them."""
    outer, repeats, longest = list(order), 1, max(_LONGEST_SPELLED_FILL, len(fill.data))
    while outer:
        span = box[outer[-1]]
        if span.is_padded or (span.size > 1 and strides[outer[-1]] != item):
            break
        if not fill.shape or fill.shape[outer[-1]] == 1:
            repeats *= span.size
        elif len(fill.data) * repeats > longest:
            break
        item *= span.size
        outer.pop()
    return item, tuple(outer)


def _spelled(box: Box, fill: Fill, order: Order, inner: Order) -> tuple[bytes, int, Shape]:
    """A colour in the result's order, written out over the inner axes that it varies across."""
    itemsize = len(fill.data) // math.prod(fill.shape)
    shape, period, varies = list(fill.shape), itemsize, False
    for axis in inner:
        varies = varies or shape[axis] > 1
        if varies:
            shape[axis] = box[axis].length
            period *= shape[axis]
    values = np.frombuffer(fill.data, f"V{itemsize}").reshape(fill.shape)
    pattern = dense_bytes(np.broadcast_to(values, shape), order).tobytes()
    strides = dense_strides(tuple(shape), itemsize, order)
    return pattern, period, tuple(s * (n > 1) for s, n in zip(strides, shape, strict=True))


def _merged(box: Box, outer: Order, strides: Shape, fill_strides: Shape) -> tuple[Axis, ...]:
    axes: list[Axis] = []
    for index in outer:
        span = box[index]
        axis = Axis(span.size, span.length, span.start, strides[index], fill_strides[index])
        if axis.size == 1 and not axis.is_padded:
            continue
        if axes and _joins(axes[-1], axis):
            size = axes.pop().size * axis.size
            axis = axis._replace(size=size, length=size)
        axes.append(axis)
    return tuple(axes)


def _joins(outer: Axis, inner: Axis) -> bool:
    return (
        not (outer.is_padded or inner.is_padded)
        and outer.stride == inner.stride * inner.size
        and outer.fill_stride == inner.fill_stride * inner.size
    )
