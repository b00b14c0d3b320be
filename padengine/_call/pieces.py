"""Parts of a result and parts of a source, so that work costs what it touches and no more."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from padengine._call.border import Border, Fill, Padding
from padengine._call.box import Span, simplest, sole_mode
from padengine._call.layout import Region
from padengine._call.modes import reads, start_after, start_before


class SpanParts(NamedTuple):
    """What a span reads. Joined in order, `parts` give its cells through `span`."""

    parts: tuple[slice, ...]
    span: Span


def parts_of(span: Span, modes: tuple[str, str]) -> SpanParts:
    """The parts of its axis that `span` reads."""
    crop, size, start, length = span
    parts = [range(size)]
    if mode := sole_mode(span, modes):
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
    box = tuple(
        simplest(Span(crop, size, start + cells.start, cells.stop - cells.start), modes)
        for (crop, size, start, _), modes, cells in zip(
            padding.box, padding.border.modes, region, strict=True
        )
    )
    return Padding(box, border_over(padding.border, region))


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
    values = np.frombuffer(fill.data, np.uint8).reshape(*fill.shape, -1)
    cells = (part if n > 1 else slice(None) for part, n in zip(region, fill.shape, strict=True))
    values = values[tuple(cells)]
    return Fill(values.tobytes(), values.shape[:-1])
