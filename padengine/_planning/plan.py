"""The plan: one pad, reduced to what a kernel needs, for any backend."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from padengine._errors import OutOfMemoryError
from padengine._planning.box import Box
from padengine._planning.layout import Order, Shape, dense_bytes, dense_strides, raw_items
from padengine._planning.values import Fill

PLAN_CACHE_SIZE = 1024
# A fill that varies between blocks wider than this gets a stride, and is not written out.
_WIDEST_SPELLED_FILL = 2048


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


class Elements(NamedTuple):
    """The attrs of an elementwise kernel, whose operands share one dense layout."""

    size: int
    dtype: np.dtype[Any]


class Plan:
    """One pad, in two equivalent forms. Plans are shared: treat them as frozen.

    As the caller sees it: `box`, `mode`, `fill`, `dtype`, and the result's `shape`, `order`,
    `strides` and `nbytes`.

    As bytes: the result is a row-major grid over `axes` (at least one) of items that are `item`
    bytes wide. An item comes from the source at `offset` plus each axis's index times its stride.
    Byte `b` of a filled item is `pattern[sum(i * fill_stride) + b % pattern_period]`.
    """

    def __init__(
        self,
        box: Box,
        mode: str,
        fill: Fill,
        dtype: np.dtype[Any],
        source_strides: Shape,
        order: Order,
    ) -> None:
        self.box = box
        self.mode = mode
        self.fill = fill
        self.dtype = dtype
        self.order = order
        self.shape = tuple(span.length for span in box)
        self.strides = dense_strides(self.shape, dtype.itemsize, order)
        self.nbytes = math.prod(self.shape) * dtype.itemsize
        if math.prod(max(length, 1) for length in self.shape) * max(dtype.itemsize, 1) >= 2**62:
            raise OutOfMemoryError(
                f"the widths ask for a result of shape {self.shape}, which no machine can address"
            )
        self.offset = sum(s.crop * stride for s, stride in zip(box, source_strides, strict=True))
        self.item, outer = self._inner_block(source_strides)
        self.pattern, self.pattern_period, fill_strides = self._pattern(outer)
        self.axes = self._merged_axes(outer, source_strides, fill_strides)
        self._derived: dict[Callable[[Plan], Any], Any] = {}

    @property
    def source_nbytes(self) -> int:
        """The size of the cells that the box can read: for `PadGrad`, that of its output."""
        return math.prod(span.size for span in self.box) * self.dtype.itemsize

    def split_items(self, widest: int, unit: int) -> tuple[tuple[Axis, ...], int]:
        """`axes` and `item`, with an item past `widest` turned into a last axis of `unit` bytes."""
        if self.item <= widest:
            return self.axes, self.item
        return (*self.axes, Axis(self.item // unit, self.item // unit, 0, unit)), unit

    def derived(self, derive: Callable[["Plan"], Any]) -> Any:
        """`derive(self)`, computed once: where a backend keeps its own tables for this plan."""
        try:
            return self._derived[derive]
        except KeyError:
            return self._derived.setdefault(derive, derive(self))

    def _inner_block(self, strides: Shape) -> tuple[int, Order]:
        """Fold the unpadded, contiguous inner axes into one item."""
        item, outer = self.dtype.itemsize, list(self.order)
        while outer:
            span = self.box[outer[-1]]
            if span.is_padded or (span.size > 1 and strides[outer[-1]] != item):
                break
            if self.fill.shape and self.fill.shape[outer[-1]] > 1 and item > _WIDEST_SPELLED_FILL:
                break
            item *= span.size
            outer.pop()
        return item, tuple(outer)

    def _pattern(self, outer: Order) -> tuple[bytes, int, Shape]:
        """The fill in the result's order, written out over the inner axes that it varies across."""
        itemsize = self.dtype.itemsize
        if not self.fill.shape or not self.nbytes:
            return self.fill.data, itemsize, (0,) * len(self.box)
        shape, cycle = list(self.fill.shape), itemsize
        varies = False
        for axis in self.order[len(outer) :]:
            varies = varies or shape[axis] > 1
            if varies:
                shape[axis] = self.shape[axis]
                cycle *= shape[axis]
        values = raw_items(np.frombuffer(self.fill.data, self.dtype)).reshape(self.fill.shape)
        pattern = dense_bytes(np.broadcast_to(values, shape), self.order).tobytes()
        strides = dense_strides(tuple(shape), itemsize, self.order)
        return pattern, cycle, tuple(s * (n > 1) for s, n in zip(strides, shape, strict=True))

    def _merged_axes(self, outer: Order, strides: Shape, fill_strides: Shape) -> tuple[Axis, ...]:
        axes: list[Axis] = []
        for index in outer:
            span = self.box[index]
            axis = Axis(span.size, span.length, span.start, strides[index], fill_strides[index])
            if axis.size == 1 and not axis.is_padded:
                continue
            if axes and _joins(axes[-1], axis):
                size = axes.pop().size * axis.size
                axis = axis._replace(size=size, length=size)
            axes.append(axis)
        return tuple(axes) or (Axis(1, 1, 0, self.item),)


def _joins(outer: Axis, inner: Axis) -> bool:
    return (
        not (outer.is_padded or inner.is_padded)
        and outer.stride == inner.stride * inner.size
        and outer.fill_stride == inner.fill_stride * inner.size
    )


_cached_plan = lru_cache(PLAN_CACHE_SIZE)(Plan)


def plan_for(
    box: Box, mode: str, fill: Fill, dtype: np.dtype[Any], source_strides: Shape, order: Order
) -> Plan:
    """The plan that writes `box` densely in `order`, from a source with `source_strides`."""
    # A large colour table must not live in the cache.
    make = Plan if fill.shape and _pattern_bound(box, fill, order) > 1024 else _cached_plan
    return make(box, mode, fill, dtype, source_strides, order)


def _pattern_bound(box: Box, fill: Fill, order: Order) -> int:
    """At most how many elements the plan's pattern will hold."""
    count, varies = math.prod(fill.shape), False
    for axis in order:
        if box[axis].is_padded:
            count, varies = math.prod(fill.shape), False
        elif fill.shape[axis] > 1:
            varies = True
        elif varies:
            count *= box[axis].length
    return count
