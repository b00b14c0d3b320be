"""What a worker runs: one window of the blocks that it was handed."""

from contextlib import nullcontext
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._ops.gather import gather_array
from padengine._planning.fills import Fills
from padengine._planning.layout import c_order
from padengine._planning.modes import simplest_modes
from padengine._planning.plan import call_for
from padengine._planning.regions import Reading, joined
from padengine._runtime.backends import use_backend


@dataclass(slots=True, eq=False)
class Window:
    """A window of a grid of blocks. Each axis has a part for each block: the cells to take."""

    axes: tuple[Reading, ...]
    dtype: np.dtype[Any]
    fill: Fills
    backend: str | None

    def __call__(self, *blocks: Any) -> NDArray[Any]:
        """The window, from `blocks` in row-major order. A block is anything that slices."""
        parts = [axis.parts for axis in self.axes]
        cut = (block[cells] for block, cells in zip(blocks, product(*parts), strict=True))
        source = joined(cut, parts, self.dtype)
        box = tuple(axis.span for axis in self.axes)
        mode = simplest_modes([axis.modes for axis in self.axes])
        call = call_for(box, mode, self.fill, self.dtype, source.strides, c_order(source.ndim))
        with use_backend(self.backend) if self.backend else nullcontext():
            return gather_array(call, source)
