"""What a worker runs: one window of the blocks that it was handed."""

from contextlib import nullcontext
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._ops.gather import gather_array
from padengine._planning.call import dense_call
from padengine._planning.fills import Fills, zero
from padengine._planning.layout import c_order
from padengine._planning.modes import on_every_side
from padengine._planning.regions import Reading, joined, padding_of_parts
from padengine._runtime.backends import use_backend


@dataclass(slots=True, eq=False)
class Window:
    """A window of a grid of blocks. Each axis has a part for each block: the cells to take."""

    axes: tuple[Reading, ...]
    dtype: np.dtype[Any]
    fills: Fills
    backend: str | None

    def __call__(self, *blocks: Any) -> NDArray[Any]:
        """The window, from `blocks` in row-major order. A block is anything that slices."""
        parts = [axis.parts for axis in self.axes]
        cut = [block[cells] for block, cells in zip(blocks, product(*parts), strict=True)]
        masked = [block for block in cut if isinstance(block, np.ma.MaskedArray)]
        if not masked:
            return self._padded(joined(cut, parts, self.dtype), self.fills)
        data = self._padded(joined(map(np.ma.getdata, cut), parts, self.dtype), self.fills)
        masks = joined(map(np.ma.getmaskarray, cut), parts, np.ma.make_mask_descr(self.dtype))
        mask = self._padded(masks, on_every_side(zero(masks.dtype), masks.ndim))
        return np.ma.MaskedArray(data, mask, fill_value=masked[0].fill_value)

    def _padded(self, source: NDArray[Any], fills: Fills) -> NDArray[Any]:
        call = dense_call(padding_of_parts(self.axes, fills), source, c_order(source.ndim))
        with use_backend(self.backend) if self.backend else nullcontext():
            return gather_array(call, source)
