"""Blocks: a block is a box in bytes, for one launch.

A call starts as one block for each piece, and a planner halves any that is too large for a launch.
An "output" is a position on an axis of the target. A "plain" axis is neither padded nor cropped.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from padengine.backend import Call, Conversion, Fill, Rule, fold, nearest_start, reads, rule


class Border(NamedTuple):
    """The outputs of an axis that lie before the source (`side` 0) or after it (1)."""

    side: int
    outputs: range
    rule: Rule

    @property
    def is_fill(self) -> bool:
        """Whether they take the fill, and read no cell."""
        return self.rule.mirror < 0


class Axis(NamedTuple):
    """An axis of a block. Its output `i` reads cell `fold(start + i)`. Strides are in bytes."""

    number: int  # its place in the caller's order, or -1 for a plain axis
    size: int
    start: int
    length: int
    stride: int
    target_stride: int
    fill_stride: int = 0
    entry_stride: int = 0  # in a conversion's table
    modes: tuple[str, str] = ("", "")  # A plain axis needs none.

    @property
    def is_plain(self) -> bool:
        """Whether it is neither padded nor cropped."""
        return self.number < 0

    @property
    def strides(self) -> tuple[int, int, int, int]:
        """Its strides in the source, the target, a fill and a conversion's table."""
        return self.stride, self.target_stride, self.fill_stride, self.entry_stride

    @property
    def inside(self) -> range:
        """The outputs that lie in neither border."""
        low = min(max(-self.start, 0), self.length)
        return range(low, max(min(self.size - self.start, self.length), low))

    @property
    def borders(self) -> list[Border]:
        """Those of its two borders that have any output."""
        inside = self.inside
        sides = enumerate((range(inside.start), range(inside.stop, self.length)))
        return [Border(n, part, rule(self.size, self.modes[n])) for n, part in sides if part]

    def cells(self, outputs: NDArray[Any]) -> NDArray[Any]:
        """The cell that each of `outputs` reads, or -1 for a fill."""
        if self.is_plain:
            return outputs
        at, (before, after) = outputs + self.start, self.modes
        if before == after:
            return fold(at, self.size, before)
        return np.where(at < 0, fold(at, self.size, before), fold(at, self.size, after))


class Block(NamedTuple):
    """A box of the target. The axes go from the outermost to the bytes of an element.

    `source` is the byte offset of cell 0. `target`, `fill` and `entry` are the offsets for output 0
    in the target, in a fill, and in a conversion's table.
    """

    axes: tuple[Axis, ...]
    source: int
    target: int
    fills: Sequence[tuple[Fill, Fill]] = ()  # those of the call, or none if all are zeros
    conversion: Conversion | None = None
    fill: int = 0
    entry: int = 0

    @property
    def source_bytes(self) -> range:
        """The range of the source that it may read."""
        return _extent(self.source, [(axis.size, axis.stride) for axis in self.axes])

    @property
    def target_bytes(self) -> range:
        """The range of the target that it may write."""
        return _extent(self.target, [(axis.length, axis.target_stride) for axis in self.axes])

    @property
    def fill_bytes(self) -> range:
        """The range of a fill that it may read."""
        return _extent(self.fill, [(axis.length, axis.fill_stride) for axis in self.axes])

    @property
    def is_dense(self) -> bool:
        """Whether its part of the target has no gaps."""
        return len(self.target_bytes) == math.prod(axis.length for axis in self.axes)

    @property
    def fills_in_use(self) -> set[bytes]:
        """Its part of each fill that it writes."""
        return {self.fill_of(a, b.side) for a in self.axes for b in a.borders if b.is_fill}

    def fill_of(self, axis: Axis, side: int) -> bytes:
        """Its part of the fill on one side of `axis`."""
        if not self.fills:
            return bytes(4)
        return self.fills[axis.number][side].data[self.fill : self.fill_bytes.stop]

    def part(self, place: int, outputs: range) -> Self:
        """The block for some `outputs` of axis `place`, cropped to the cells that they read."""
        axis, skipped = self.axes[place], 0
        start, size, length = axis.start + outputs.start, axis.size, len(outputs)
        modes = axis.modes[start >= 0], axis.modes[start + length > size]
        if 0 <= start <= size - length:
            skipped, size, start = start, length, 0
        elif modes[0] == modes[1]:
            start = nearest_start(start, length, size, modes[0])
            parts, near = reads(start, length, size, modes[0])
            if len(parts) == 1:
                skipped, size = parts[0].start, len(parts[0])
                start = nearest_start(near, length, size, modes[0])
        part = _axis(axis._replace(size=size, start=start, length=length, modes=modes))
        return self._replace(
            axes=(*self.axes[:place], part, *self.axes[place + 1 :]),
            source=self.source + skipped * axis.stride,
            target=self.target + outputs.start * axis.target_stride,
            fill=self.fill + outputs.start * axis.fill_stride,
            entry=self.entry + outputs.start * axis.entry_stride,
        )


def _extent(first: int, steps: list[tuple[int, int]]) -> range:
    if not all(count for count, _ in steps):
        return range(0)
    reaches = [(count - 1) * stride for count, stride in steps]
    backwards = sum(reach for reach in reaches if reach < 0)
    return range(first + backwards, first + sum(reaches) - backwards + 1)


def _axis(axis: Axis) -> Axis:
    is_plain = axis.start == 0 and axis.length == axis.size
    return axis._replace(number=-1) if is_plain else axis


def plain_axis(size: int, stride: int, target_stride: int, fill: int = 0, entry: int = 0) -> Axis:
    """An axis that is not padded. `fill` and `entry` are its other two strides."""
    return Axis(-1, size, 0, size, stride, target_stride, fill, entry)


def merged(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """Join neighbouring plain axes where the strides allow. The last axis is still the bytes."""
    found = [axes[-1]]
    for axis in axes[-2::-1]:
        inner = found[-1]
        follows = axis.strides == tuple(step * inner.size for step in inner.strides)
        if axis.is_plain and inner.is_plain and follows:
            found[-1] = plain_axis(axis.size * inner.size, *inner.strides)
        elif not (axis.is_plain and axis.size == 1):
            found.append(axis)
    return tuple(found[::-1])


def box_block(
    call: Call, box: Sequence[Sequence[int]], source: int, strides: Sequence[int], target: int
) -> Block:
    """The block for one of `call.boxes()`.

    The last axis is an element's bytes. In a conversion its source stride is 0, since all those
    bytes come from one source element.
    """
    itemsize, modes, stacked = call.dtype.itemsize, call.modes, call.is_stack
    has_fill = any(fill.data.strip(b"\0") for pair in call.fills for fill in pair)
    fill_strides = _colour_strides(call.fills[0][0].shape if has_fill else (), itemsize)
    entry_strides = {}
    if call.conversion:
        entries = 256**call.source_dtype.itemsize
        entry_strides = _colour_strides(call.conversion.shape, entries * itemsize)
    axes = []
    for number in (axis - stacked for axis in call.order if axis >= stacked):
        crop, size, start, length = box[number]
        steps = strides[number], call.strides[number + stacked], fill_strides.get(number, 0)
        entry_stride = entry_strides.get(number, 0)
        axes.append(_axis(Axis(number, size, start, length, *steps, entry_stride, modes[number])))
        source += crop * steps[0]
    converts = int(bool(call.conversion))
    axes.append(plain_axis(itemsize, 1 - converts, 1, int(has_fill), converts))
    return Block(merged(axes), source, target, call.fills if has_fill else (), call.conversion)


def _colour_strides(shape: Sequence[int], nbytes: int) -> dict[int, int]:
    """The strides of row-major values of `nbytes`, on the axes along which they vary."""
    return {at: nbytes * math.prod(shape[at + 1 :]) for at, n in enumerate(shape) if n > 1}


def call_blocks(call: Call) -> Iterator[Block]:
    """A block for each piece that has any output."""
    blocks = (box_block(call, *piece) for piece in call.boxes())
    return (block for block in blocks if all(axis.length for axis in block.axes))


def narrowed(block: Block) -> Block:
    """`block`, cropped to the source cells that it reads."""
    for place, axis in enumerate(block.axes):
        if not axis.is_plain:
            block = block.part(place, range(axis.length))
    return block


def cut(block: Block, axis_to_cut: Callable[[Block], int | None]) -> Iterator[Block]:
    """Halve `block`, and then each half, until `axis_to_cut` names no axis."""
    if (place := axis_to_cut(block)) is None:
        yield block
        return
    length = block.axes[place].length
    for half in (range(length // 2), range(length // 2, length)):
        yield from cut(block.part(place, half), axis_to_cut)
