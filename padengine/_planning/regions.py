"""Parts of a result and parts of a source, so that work costs what it touches and no more."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._planning.box import Span, simplest, sole_mode
from padengine._planning.call import Padding
from padengine._planning.fills import Fill, Fills
from padengine._planning.layout import Region, raw_items
from padengine._planning.modes import is_uniform, on_every_side, reads
from padengine._planning.values import plain_values


class Reading(NamedTuple):
    """What a span reads. Joined in order, `parts` give its cells through `span` and `modes`."""

    parts: tuple[slice, ...]
    span: Span
    modes: tuple[str, str]


class Narrowed(NamedTuple):
    """Just the cells that a box reads, and the padding of those that gives the same result."""

    array: NDArray[Any]
    padding: Padding


def reading(span: Span, modes: tuple[str, str]) -> Reading:
    """The parts of its axis that `span` reads."""
    parts, start = [range(span.size)], span.start
    if mode := sole_mode(span, modes):
        parts, start = reads(span.start, span.length, span.size, mode)
        modes = (mode, mode)
    slices = tuple(slice(span.crop + part.start, span.crop + part.stop) for part in parts)
    return Reading(
        slices, simplest(Span(0, sum(map(len, parts)), start, span.length), modes), modes
    )


def narrowed(array: Any, padding: Padding) -> Narrowed:
    """Read what `padding` needs of `array`, which is anything that slices. It may be a view."""
    axes = list(map(reading, padding.box, padding.modes))
    parts = [axis.parts for axis in axes]
    cells = joined((array[region] for region in product(*parts)), parts, array.dtype)
    parts_padding = padding_of_parts(axes, padding.fills)
    return Narrowed(cells, parts_padding._replace(conversion=padding.conversion))


def converted(array: Any, padding: Padding) -> Narrowed:
    """`narrowed`, with any conversion done by NumPy, so that the padding only moves bytes."""
    cells, padding = narrowed(array, padding)
    if not padding.conversion:
        return Narrowed(cells, padding)
    result = np.empty(cells.shape, padding.conversion.dtype)
    padding.conversion.write(cells, result)
    return Narrowed(result, padding._replace(conversion=None))


def padding_of_parts(axes: Sequence[Reading], fills: Fills) -> Padding:
    """The padding to apply to the joined parts that `axes` read."""
    return Padding(tuple(axis.span for axis in axes), tuple(axis.modes for axis in axes), fills)


def joined(
    chunks: Iterable[Any], parts: Sequence[Sequence[slice]], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """One array from a row-major grid of `chunks`, which are as long as `parts` on each axis."""
    if all(len(slices) == 1 for slices in parts):
        (chunk,) = chunks
        return _plain(chunk, dtype)
    places = list(map(_end_to_end, parts))
    result = np.empty([axis[-1].stop if axis else 0 for axis in places], dtype)
    for chunk, place in zip(chunks, product(*places), strict=True):
        raw_items(result)[place] = raw_items(_plain(chunk, dtype))
    return result


def _plain(chunk: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    return np.asarray(plain_values("reading a box", "array", chunk), dtype)


def _end_to_end(slices: Sequence[slice]) -> list[slice]:
    places, at = [], 0
    for cells in slices:
        places.append(slice(at, at := at + cells.stop - cells.start))
    return places


def padding_over(padding: Padding, region: Region) -> Padding:
    """The padding that gives `region` of the result of `padding`."""
    box = tuple(
        simplest(
            span._replace(start=span.start + cells.start, length=cells.stop - cells.start), pair
        )
        for span, pair, cells in zip(padding.box, padding.modes, region, strict=True)
    )
    conversion = padding.conversion and padding.conversion._over(region)
    return Padding(box, padding.modes, fills_over(padding.fills, region), conversion)


def fills_over(fills: Fills, region: Region) -> Fills:
    """The part of each fill that lies over `region` of the result."""
    if not fills[0][0].shape:
        return fills
    if is_uniform(fills):
        return on_every_side(_colour_over(fills[0][0], region), len(fills))
    return tuple((_colour_over(a, region), _colour_over(b, region)) for a, b in fills)


def _colour_over(fill: Fill, region: Region) -> Fill:
    values = np.frombuffer(fill.data, np.uint8).reshape(*fill.shape, -1)
    cells = (part if n > 1 else slice(None) for part, n in zip(region, fill.shape, strict=True))
    values = values[tuple(cells)]
    return Fill(values.tobytes(), values.shape[:-1])
