"""The box: which part of the endlessly padded input a call asks for."""

from operator import attrgetter
from typing import NamedTuple

from padengine._call.layout import Shape
from padengine._call.modes import Modes, nearest_start, start_after, start_before
from padengine._errors import ArgumentError

Pairs = tuple[tuple[int, int], ...]
# Kernels add and double positions in 64-bit integers. Only a broadcast axis can be longer.
LONGEST_AXIS = 2**60


class Span(NamedTuple):
    """One axis of a box: output `i` reads `crop + fold(start + i, size, mode)`."""

    crop: int
    size: int
    start: int
    length: int

    @property
    def is_padded(self) -> bool:
        """Whether the output is anything but the `size` source cells, in order."""
        return self.start != 0 or self.length != self.size


Box = tuple[Span, ...]
_length, _size = attrgetter("length"), attrgetter("size")
_new = tuple.__new__  # Span's own constructor takes twice as long, which shows in a small pad.


def lengths_of(box: Box) -> Shape:
    """The shape of the result."""
    return tuple(map(_length, box))


def sizes_of(box: Box) -> Shape:
    """The shape of the cells that the box can read."""
    return tuple(map(_size, box))


def whole_box(shape: Shape) -> Box:
    """The box that copies its input."""
    return tuple(Span(0, size, 0, size) for size in shape)


def pad_box(op: str, shape: Shape, pairs: Pairs, modes: Modes = ()) -> Box:
    """The box of a pad, by default a constant one. Negative widths crop first."""
    spans = []
    for axis, (before, after) in enumerate(pairs):
        size = shape[axis]
        length = before + size + after
        if 0 <= before < size <= LONGEST_AXIS and after >= 0:
            spans.append(_new(Span, (0, size, -before, length)))
            continue
        crop = max(-before, 0)
        kept = size - crop - max(-after, 0)
        check_crop(op, axis, size, size - kept)
        spans.append(_span(op, axis, Span(crop, kept, -max(before, 0), length), modes))
    return tuple(spans)


def window_box(op: str, shape: Shape, window: Pairs, modes: Modes = ()) -> Box:
    """The box of a window, which has a (start, length) pair for each axis."""
    spans = []
    for axis, (size, (first, length)) in enumerate(zip(shape, window, strict=True)):
        if length < 0:
            raise ArgumentError(f"{op}: 'shape' is {length} on axis {axis}; it must be 0 or more")
        spans.append(_span(op, axis, _new(Span, (0, size, first, length)), modes))
    return tuple(spans)


def check_crop(op: str, axis: int, size: int, count: int) -> None:
    """Refuse to crop `count` cells from an axis that has fewer."""
    if count > size:
        raise ArgumentError(
            f"{op}: 'paddings' crops {count} cells from axis {axis}, more than its {size} cells"
        )


def simplest(span: Span, modes: tuple[str, str]) -> Span:
    """A span that reads the same cells: a plain crop if it can be, and else near to the source."""
    crop, size, start, length = span
    before, after = modes
    if length == 0:
        return Span(0, 0, 0, 0)
    if before == after:
        start = nearest_start(start, length, size, before)
    elif start >= size:  # It must stay on its own side.
        start = start_after(start, size, after)
    elif start <= -length:
        start = start_before(start, length, size, before)
    if 0 <= start <= size - length:
        return _new(Span, (crop + start, length, 0, length))
    return _new(Span, (crop, size, start, length))


def _span(op: str, axis: int, span: Span, all_modes: Modes) -> Span:
    modes = all_modes[axis] if all_modes else ("constant", "constant")
    if span.length and not span.size:
        reached = (span.start < 0, span.start + span.length > 0)
        for side, is_reached in zip(modes, reached, strict=True):
            if is_reached and side != "constant":
                raise EmptyAxisError(op, axis, side)
    if span.size > LONGEST_AXIS:
        raise ArgumentError(
            f"{op}: axis {axis} has {span.size:,} cells; the most allowed is {LONGEST_AXIS:,}"
        )
    return simplest(span, modes)


class EmptyAxisError(ArgumentError):
    """A mode that repeats cells was asked to extend an axis that has none."""

    def __init__(self, op: str, axis: int, mode: str) -> None:
        super().__init__(op, axis, mode)
        self.op, self.axis, self.mode = op, axis, mode

    def __str__(self) -> str:
        return (
            f"{self.op}: axis {self.axis} has no cells for mode {self.mode!r} to repeat; "
            "only 'constant' can extend an empty axis"
        )
