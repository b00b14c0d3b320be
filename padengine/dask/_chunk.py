"""The task that a worker runs: make one output chunk from the input chunks that it reads."""

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.lazy import joined
from padengine._call.border import Border, Padding
from padengine._call.call import dense_call
from padengine._call.layout import c_order
from padengine._call.pieces import SpanParts
from padengine._ops.gather import gather_array
from padengine._runtime.backends import use_backend


@dataclass(slots=True, eq=False)
class Window:
    """A padded window of a grid of chunks. Each of `axes` has a slice for each chunk along it."""

    axes: tuple[SpanParts, ...]
    border: Border
    backend: str | None

    def __call__(self, *chunks: Any) -> NDArray[Any]:
        """Make the window from `chunks`, in row-major order. Each is anything that slices."""
        parts = [axis.parts for axis in self.axes]
        cut = [chunk[cells] for chunk, cells in zip(chunks, product(*parts), strict=True)]
        masked = [chunk for chunk in cut if isinstance(chunk, np.ma.MaskedArray)]
        if not masked:
            return self._padded(cut, self.border)
        data = self._padded(map(np.ma.getdata, cut), self.border)
        unmasked = Border.zeros(np.ma.make_mask_descr(data.dtype), data.ndim)
        mask = self._padded(
            map(np.ma.getmaskarray, cut), replace(unmasked, modes=self.border.modes)
        )
        return np.ma.MaskedArray(data, mask, fill_value=masked[0].fill_value)

    def _padded(self, chunks: Iterable[Any], border: Border) -> NDArray[Any]:
        source = joined(chunks, [axis.parts for axis in self.axes], border.dtype)
        padding = Padding(tuple(axis.span for axis in self.axes), border)
        call = dense_call(padding, source, c_order(source.ndim))
        with use_backend(self.backend) if self.backend else nullcontext():
            return gather_array(call, source)
