"""The border, which is the part of a call that does not depend on shapes; and paddings."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from padengine._call.box import Box, Pairs, Span, pad_box, simplest
from padengine._call.conversion import Conversion
from padengine._call.layout import Region, Shape, part_over
from padengine._call.modes import Modes, on_every_side, reads, start_after, start_before
from padengine._errors import ArgumentError

T = TypeVar("T")
_MOST_DERIVED = 64


class Fill(NamedTuple):
    """A fill in the result's dtype: row-major bytes, and a shape that broadcasts to the result."""

    data: bytes
    shape: Shape = ()


Fills = tuple[tuple[Fill, Fill], ...]  # those before and after each axis


class Derives:
    """A frozen object on which backends may keep what they work out from it."""

    _derived: dict[Any, Any]

    def derived(self, derive: Callable[..., T], *arguments: Any) -> T:
        """`derive(self, *arguments)`, computed once for equal arguments."""
        key = (derive, arguments) if arguments else derive
        try:
            return self._derived[key]  # type: ignore[no-any-return]
        except KeyError:
            if len(self._derived) >= _MOST_DERIVED:
                self._derived.clear()
        return self._derived.setdefault(key, derive(self, *arguments))  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Border(Derives):
    """What lies past the ends of each axis, and what becomes of the cells that are read.

    `modes` and `fills` have a (before, after) pair for each axis. Where fills meet, the later axis
    wins. All the fills have one shape, and the result's `dtype`. `conversion`, unless it is `None`,
    applies to each cell that is read. The caller gave no mode for the axes in `left_out`.
    """

    dtype: np.dtype[Any]
    modes: Modes
    fills: Fills
    conversion: Conversion | None = None
    left_out: tuple[int, ...] = ()
    _derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def zeros(cls, dtype: np.dtype[Any], rank: int, conversion: Conversion | None = None) -> Self:
        """The border whose cells have no bit set."""
        dtype = conversion.dtype if conversion else dtype
        fills = on_every_side(Fill(bytes(dtype.itemsize)), rank)
        return cls(dtype, on_every_side("constant", rank), fills, conversion)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave out what was derived, which may be a device's."""
        return type(self), (self.dtype, self.modes, self.fills, self.conversion, self.left_out)

    @cached_property
    def _colours(self) -> dict[str, Shape]:
        """The shape of each argument that varies along some axis, by the argument's name."""
        shapes = {"constant_value": self.fills[0][0].shape} if self.fills else {}
        shapes |= self.conversion._shapes() if self.conversion else {}
        return {name: shape for name, shape in shapes.items() if set(shape) - {1}}


class Padding(NamedTuple):
    """A box, and the border of the array that it is cut from."""

    box: Box
    border: Border


def checked(op: str, box: Box, border: Border) -> Padding:
    """Refuse a box that pads an axis which has no mode, or along which a colour varies."""
    for axis in border.left_out:
        if box[axis].is_padded:
            raise ArgumentError(f"{op}: 'mode' leaves out axis {axis}, which is padded")
    for name, shape in border._colours.items():
        for axis, (count, span) in enumerate(zip(shape, box, strict=True)):
            if count != 1 and (span.is_padded or count != span.length):
                lengths = "1" if span.length == 1 else f"1 or {span.length}"
                allowed = "1, as that axis is padded" if span.is_padded else lengths
                raise ArgumentError(
                    f"{op}: '{name}', read as shape {shape}, has length {count} "
                    f"on axis {axis}; it must be {allowed}{_colour_remedy(count, axis, box)}"
                )
    return Padding(box, border)


def padded(op: str, shape: Shape, pairs: Pairs, border: Border) -> Padding:
    """The padding of an array of `shape` by a pair of widths for each axis."""
    return checked(op, pad_box(op, shape, pairs, border.modes), border)


def _colour_remedy(count: int, axis: int, box: Box) -> str:
    """How to give `count` values, one for each channel, that do not fit `axis`."""
    for channels, span in enumerate(box):
        if span.length == count and not span.is_padded:
            shape = tuple(count if number == channels else 1 for number in range(len(box)))
            return f"; for a value for each cell of axis {channels}, give it shape {shape}"
    if box[axis].size == count:
        return f"; to leave axis {axis} unpadded, give widths for the other axes alone"
    return ""


class SpanParts(NamedTuple):
    """What a span reads. Joined in order, `parts` give its cells through `span`."""

    parts: tuple[slice, ...]
    span: Span


def parts_of(span: Span, modes: tuple[str, str]) -> SpanParts:
    """The parts of its axis that `span` reads."""
    crop, size, start, length = span
    parts = [range(size)]
    # A span that reaches into two sides with unlike modes is taken to read the whole axis.
    if start >= 0 or start + length <= size or modes[0] == modes[1]:
        mode = modes[start >= 0]
        parts, start = reads(start, length, size, mode)
        size = sum(map(len, parts))
        # The new start may reach the side with the other mode. Whole periods move it off that side.
        if mode != modes[0] and start < 0:
            start = start_after(start, size, mode)
        elif mode != modes[1] and start + length > size:
            start = start_before(start, length, size, mode)
    slices = tuple(slice(crop + part.start, crop + part.stop) for part in parts)
    return SpanParts(slices, simplest(Span(0, size, start, length), modes))


def padding_over(padding: Padding, region: Region) -> Padding:
    """The padding that gives `region` of the result of `padding`."""
    box = []
    for span, modes, cells in zip(padding.box, padding.border.modes, region, strict=True):
        part = span._replace(start=span.start + cells.start, length=cells.stop - cells.start)
        box.append(simplest(part, modes))
    return Padding(tuple(box), border_over(padding.border, region))


def border_over(border: Border, region: Region) -> Border:
    """`border`, with the part of each colour that lies over `region` of the result."""
    if not border._colours:
        return border
    fills = tuple((_colour_over(a, region), _colour_over(b, region)) for a, b in border.fills)
    conversion = border.conversion and border.conversion._over(region)
    return replace(border, fills=fills, conversion=conversion)


def _colour_over(fill: Fill, region: Region) -> Fill:
    if not fill.shape:
        return fill
    values = part_over(np.frombuffer(fill.data, np.uint8).reshape(*fill.shape, -1), region)
    return Fill(values.tobytes(), values.shape[:-1])
