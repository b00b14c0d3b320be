"""What a worker runs: one window of the blocks that it was handed."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._ops.gather import array_plan, gather_array
from padengine._planning.box import Span
from padengine._planning.layout import Shape, c_order, raw_items
from padengine._planning.modes import nearest_start
from padengine._planning.values import Fill
from padengine._runtime.backends import use_backend


@dataclass(slots=True, eq=False)
class Window:
    """A window of a grid of blocks. `slices` gives, per axis, the cells to take from each."""

    slices: tuple[tuple[slice, ...], ...]
    start: Shape
    shape: Shape
    dtype: np.dtype[Any]
    mode: str
    fill: Fill
    backend: str | None

    def __call__(self, *blocks: Any) -> NDArray[Any]:
        """The window, from `blocks` in row-major order. A block is anything that slices."""
        source = self._joined(blocks)
        box = tuple(
            Span(0, size, nearest_start(start, length, size, self.mode), length)
            for size, start, length in zip(source.shape, self.start, self.shape, strict=True)
        )
        plan = array_plan(source, box, self.mode, self.fill, c_order(source.ndim))
        with use_backend(self.backend) if self.backend else nullcontext():
            return gather_array(source, plan)

    def _joined(self, blocks: Sequence[Any]) -> NDArray[Any]:
        pieces = (
            np.asarray(block[cells], self.dtype)
            for block, cells in zip(blocks, product(*self.slices), strict=True)
        )
        if len(blocks) == 1:
            return next(pieces)
        places = [_end_to_end(slices) for slices in self.slices]
        joined = np.empty([axis[-1].stop if axis else 0 for axis in places], self.dtype)
        for piece, place in zip(pieces, product(*places), strict=True):
            raw_items(joined)[place] = raw_items(piece)
        return joined


def _end_to_end(slices: Sequence[slice]) -> list[slice]:
    """Where `slices` lie once they are joined."""
    places, at = [], 0
    for cells in slices:
        places.append(slice(at, at := at + cells.stop - cells.start))
    return places


def fill_of_region(fill: Fill, region: Iterable[slice]) -> Fill:
    """The part of `fill` that lies over `region` of the result."""
    if not fill.shape:
        return fill
    values = np.frombuffer(fill.data, np.uint8).reshape(*fill.shape, -1)
    cells = (part if n > 1 else slice(None) for part, n in zip(region, fill.shape, strict=True))
    values = values[tuple(cells)]
    return Fill(values.tobytes(), values.shape[:-1])
