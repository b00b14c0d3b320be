"""Cutting one padded axis into output chunks, and finding the input chunks that each reads."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from padengine._planning.modes import reads


class Cut(NamedTuple):
    """One output chunk along one axis: a window at `start` in `slices` of `chunks`, joined."""

    chunks: tuple[int, ...]
    slices: tuple[slice, ...]
    start: int
    length: int
    is_unchanged: bool


def cuts(chunks: Sequence[int], pair: tuple[int, int], limit: int, mode: str) -> list[Cut]:
    """The output chunks of an axis. The data keeps its boundaries; borders break at `limit`."""
    edges = [0, *accumulate(chunks)]
    crop = max(-pair[0], 0)
    size = edges[-1] - crop - max(-pair[1], 0)
    first, last = -max(pair[0], 0), size + max(pair[1], 0)
    inner = (edge - crop for edge in edges if crop < edge < crop + size)
    bounds = sorted({*range(0, first, -limit), *inner, *range(size, last, limit), first, last, 0})
    whole = {(low - crop, high - crop): i for i, (low, high) in enumerate(pairwise(edges))}
    found = []
    for low, high in pairwise(bounds):
        if low >= 0 and high <= size and (low, high) in whole:
            found.append(Cut((whole[low, high],), (slice(0, high - low),), 0, high - low, True))
            continue
        parts, start = reads(low, high - low, size, mode)
        pieces = [piece for part in parts if part for piece in _pieces(edges, part, crop)]
        indices = tuple(index for index, _ in pieces)
        slices = tuple(cells for _, cells in pieces)
        is_unchanged = (
            start == 0 and slices == (slice(0, high - low),) and chunks[indices[0]] == high - low
        )
        found.append(Cut(indices, slices, start, high - low, is_unchanged))
    return found or [Cut((), (), 0, 0, False)]


def _pieces(edges: list[int], part: range, crop: int) -> Iterator[tuple[int, slice]]:
    """Each input chunk that holds some of `part`, and which of its cells."""
    low, high = part.start + crop, part.stop + crop
    for index in range(bisect_right(edges, low) - 1, bisect_left(edges, high)):
        left, right = edges[index : index + 2]
        if left < right:
            yield index, slice(max(low, left) - left, min(high, right) - left)
