"""Padding an array a region at a time, so that it need not fit in memory."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine import ArgumentError, PadEngineError
from padengine.numpy import window

Shape = tuple[int, ...]
Region = tuple[slice, ...]
Pairs = tuple[tuple[int, int], ...]
Reader = Callable[[Region], Any]
TILE_BYTES = 32 * 2**20
_MOST_CHUNKS_IN_A_TILE = 128  # Ctrl-C waits while a tile is read.
FLAGS = {
    "'paddings'": "--width",
    "'constant_value'": "--value",
    **{f"'{name}'": f"--{name}" for name in ("size", "multiple", "overflow", "mode")},
}
IMAGE_AXES = {
    "axis 0": "the height",
    "axis 1": "the width",
    "shape (2, 2)": "as in '(top,bottom),(left,right)'",
}


@dataclass
class _Cropped:
    """The cells that a crop leaves, from `start` on. They are read when they are sliced."""

    read: Reader
    start: list[int]
    shape: Shape
    dtype: np.dtype[Any]
    chunks = None  # This tells `window` that the array is lazy.

    def __getitem__(self, region: Region) -> Any:
        parts = zip(self.start, region, strict=True)
        return self.read(tuple(slice(at + part.start, at + part.stop) for at, part in parts))


class Padding(NamedTuple):
    """How to pad an array of `dtype` into one of `shape`."""

    shape: Shape
    dtype: np.dtype[Any]
    pairs: Pairs
    mode: Any
    value: Any  # An array has a number for each cell of the last axis.

    def of(self, read: Reader, region: Region = (), out: Any = None) -> NDArray[Any]:
        """`region` of the result, or all of it. `read` gives a region of the source."""
        region = region or tuple(slice(0, length) for length in self.shape)
        added = np.maximum(self.pairs, 0)
        kept = tuple((self.shape - added.sum(axis=1)).tolist())
        source = _Cropped(read, [max(-before, 0) for before, _ in self.pairs], kept, self.dtype)
        start = [part.start for part in region] - added[:, 0]
        shape, value = [part.stop - part.start for part in region], self.value
        if isinstance(value, np.ndarray):
            value = value[region[-1]].tolist()
        with naming(FLAGS):
            return window(source, start, shape, self.mode, value, out=out)  # type: ignore[call-overload,no-any-return]

    def tile_of(self, chunk: Shape) -> Shape:
        """The shape of a tile of whole chunks that fits in memory.

        It is close to a cube, which has the fewest chunks on its faces, where two tiles read them.
        """
        most = min(TILE_BYTES // (math.prod(chunk) * self.dtype.itemsize), _MOST_CHUNKS_IN_A_TILE)
        counts = [1] * len(chunk)
        while short := [a for a, length in enumerate(self.shape) if counts[a] * chunk[a] < length]:
            axis = min(short, key=counts.__getitem__)
            if math.prod(counts) // counts[axis] * (counts[axis] + 1) > most:
                break
            counts[axis] += 1
        return tuple(count * length for count, length in zip(counts, chunk, strict=True))


@contextmanager
def naming(names: dict[str, str]) -> Iterator[None]:
    """Reword the engine's errors by `names`, so they name options, not Python arguments."""
    try:
        yield
    except PadEngineError as error:
        text = re.sub(r"^(pad|paddings_for|window)[:,] ", "", str(error))
        text = re.sub("|".join(map(re.escape, names)), lambda name: names[name[0]], text)
        raise ArgumentError(text) from None
