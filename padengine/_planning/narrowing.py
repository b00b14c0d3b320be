"""Cutting a source down to what a box reads, so that a window costs the box and not the source."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._planning.box import Box, Span
from padengine._planning.layout import raw_items
from padengine._planning.modes import nearest_start, reads


def narrowed(array: NDArray[Any], box: Box, mode: str) -> tuple[NDArray[Any], Box]:
    """The cells of `array` that `box` reads, and the box that gives the same result from them."""
    spans, pieces = [], []
    for span in box:
        parts, start = reads(span.start, span.length, span.size, mode)
        size = sum(map(len, parts))
        spans.append(Span(0, size, nearest_start(start, span.length, size, mode), span.length))
        pieces.append([slice(span.crop + part.start, span.crop + part.stop) for part in parts])
    if all(len(slices) == 1 for slices in pieces):
        return array[tuple(slices[0] for slices in pieces)], tuple(spans)
    joined = np.empty([span.size for span in spans], array.dtype)
    for corner in product(*map(enumerate, pieces)):
        place = tuple(
            slice(piece.start - piece.stop, None) if index else slice(piece.stop - piece.start)
            for index, piece in corner
        )
        raw_items(joined)[place] = raw_items(array)[tuple(piece for _, piece in corner)]
    return joined, tuple(spans)
