"""The box: which part of the endlessly padded input a call asks for."""

from collections.abc import Sequence
from typing import NamedTuple

from padengine._errors import ArgumentError
from padengine._planning.layout import Shape
from padengine._planning.modes import nearest_start

Pairs = tuple[tuple[int, int], ...]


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


def whole_box(shape: Shape) -> Box:
    """The box that copies its input."""
    return tuple(Span(0, size, 0, size) for size in shape)


def pad_box(op: str, shape: Shape, pairs: Pairs, mode: str) -> Box:
    """The box of a pad. Negative widths crop first, then the rest pads."""
    spans = []
    for axis, (size, (before, after)) in enumerate(zip(shape, pairs, strict=True)):
        crop = max(-before, 0)
        kept = size - crop - max(-after, 0)
        if kept < 0:
            raise ArgumentError(
                f"{op}: 'paddings' crops {size - kept} cells from axis {axis}, which has {size}"
            )
        spans.append(_span(op, axis, crop, kept, -max(before, 0), before + size + after, mode))
    return tuple(spans)


def window_box(
    op: str, shape: Shape, start: Sequence[int], lengths: Sequence[int], mode: str
) -> Box:
    """The box of a window."""
    spans = []
    for axis, (size, first, length) in enumerate(zip(shape, start, lengths, strict=True)):
        if length < 0:
            raise ArgumentError(f"{op}: 'shape' is {length} on axis {axis}; it must be 0 or more")
        spans.append(_span(op, axis, 0, size, first, length, mode))
    return tuple(spans)


def _span(op: str, axis: int, crop: int, size: int, start: int, length: int, mode: str) -> Span:
    if length == 0:
        return Span(0, 0, 0, 0)
    if size == 0 and mode != "constant":
        raise ArgumentError(
            f"{op}: axis {axis} of 'x' has no cells for mode {mode!r} to repeat; "
            "only 'constant' can extend an empty axis"
        )
    start = nearest_start(start, length, size, mode)
    if 0 <= start <= size - length:
        return Span(crop + start, length, 0, length)
    return Span(crop, size, start, length)
