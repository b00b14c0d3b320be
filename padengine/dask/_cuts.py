"""Cutting one padded axis into output chunks, and finding the input chunks that each reads."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from padengine._call.box import Span
from padengine._call.pieces import SpanParts, parts_of


class Cut(NamedTuple):
    """One output chunk along one axis.

    `chunks` are the indices of the input chunks that it reads, and `reading` has a slice for each.
    It `is_unchanged` if it is exactly one input chunk.
    """

    chunks: tuple[int, ...]
    reading: SpanParts
    is_unchanged: bool


def cuts(
    chunks: Sequence[int], pair: tuple[int, int], limit: int, modes: tuple[str, str]
) -> list[Cut]:
    """The output chunks of an axis that has input `chunks` and is padded by `pair`.

    The data keeps its chunks. A border is cut into chunks of at most `limit` cells.
    """
    edges = [0, *accumulate(chunks)]
    crop = max(-pair[0], 0)
    size = edges[-1] - crop - max(-pair[1], 0)
    first, last = -max(pair[0], 0), size + max(pair[1], 0)
    inner = (edge - crop for edge in edges if crop < edge < crop + size)
    bounds = sorted({*range(0, first, -limit), *inner, *range(size, last, limit), first, last, 0})
    whole = {(low - crop, high - crop): i for i, (low, high) in enumerate(pairwise(edges))}
    copies = {n: SpanParts((slice(0, n),), Span(0, n, 0, n)) for n in {0, *chunks}}
    found = []
    for low, high in pairwise(bounds):
        if low >= 0 and high <= size and (low, high) in whole:
            found.append(Cut((whole[low, high],), copies[high - low], True))
            continue
        read = parts_of(Span(crop, size, low, high - low), modes)
        held = [each for part in read.parts for each in _in_chunks(edges, part)]
        indices = tuple(index for index, _ in held)
        read = read._replace(parts=tuple(cells for _, cells in held))
        is_copy = len(held) == 1 and not read.span.is_padded
        is_unchanged = is_copy and chunks[indices[0]] == high - low
        found.append(Cut(indices, read, is_unchanged))
    return found or [Cut((), copies[0], False)]


def _in_chunks(edges: list[int], part: slice) -> Iterator[tuple[int, slice]]:
    """Each input chunk that holds some of `part`, and which of its cells."""
    for index in range(bisect_right(edges, part.start) - 1, bisect_left(edges, part.stop)):
        left, right = edges[index : index + 2]
        low, high = max(part.start, left), min(part.stop, right)
        if low < high:
            yield index, slice(low - left, high - left)
