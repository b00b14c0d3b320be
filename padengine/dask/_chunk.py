"""The task that a worker runs: make one output chunk from the input chunks that it reads."""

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
    """A padded window of a grid of chunks. Each of `axes` has a slice for each chunk along it."""

    axes: tuple[Reading, ...]
    dtype: np.dtype[Any]
    fills: Fills
    backend: str | None

    def __call__(self, *chunks: Any) -> NDArray[Any]:
        """Make the window from `chunks`, in row-major order. Each is anything that slices."""
        parts = [axis.parts for axis in self.axes]
        cut = [chunk[cells] for chunk, cells in zip(chunks, product(*parts), strict=True)]
        masked = [chunk for chunk in cut if isinstance(chunk, np.ma.MaskedArray)]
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
