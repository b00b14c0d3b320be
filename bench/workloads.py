"""What is measured."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass
class Workload:
    shape: tuple
    dtype: str
    widths: dict
    mode: str
    fill: int = 0

    @cached_property
    def pairs(self):
        sides = (self.widths.get(axis, 0) for axis in range(len(self.shape)))
        return tuple(side if isinstance(side, tuple) else (side, side) for side in sides)

    @property
    def nbytes(self):
        """The size of the result."""
        lengths = np.add(self.shape, np.sum(self.pairs, axis=1))
        return int(np.prod(lengths)) * np.dtype(self.dtype).itemsize

    @property
    def options(self):
        return {"constant_values": self.fill} if self.fill else {}

    def gradient(self, x):
        """With the padded `x` as `dy`, each cell's gradient is a count of its readers times `x`."""
        readers = np.ones((), x.dtype)
        for size, pair in zip(x.shape, self.pairs, strict=True):
            counts = np.bincount(np.pad(np.arange(1, size + 1), pair, self.mode))[1:]
            readers = np.multiply.outer(readers, counts.astype(x.dtype))
        return readers * x

    def data(self):
        return np.random.default_rng(0).integers(1, 100, self.shape, np.uint8).astype(self.dtype)


HEADLINE = {
    "small image": Workload((32, 32, 3), "uint8", {0: 4, 1: 4}, "reflect"),
    "1080p": Workload((1080, 1920, 3), "uint8", {0: 16, 1: 16}, "reflect"),
    "4K": Workload((2160, 3840, 3), "float32", {0: 32, 1: 32}, "symmetric"),
    "RGB to RGBA": Workload((1080, 1920, 3), "uint8", {2: (0, 1)}, "constant", 255),
    "style transfer": Workload((1, 3, 512, 512), "float32", {2: 3, 3: 3}, "reflect"),
    "conv 56 reflect": Workload((32, 64, 56, 56), "float32", {2: 1, 3: 1}, "reflect"),
    "conv 56 constant": Workload((32, 64, 56, 56), "float32", {2: 1, 3: 1}, "constant"),
    "conv 7": Workload((64, 512, 7, 7), "float32", {2: 1, 3: 1}, "reflect"),
    "mobile": Workload((8, 112, 112, 96), "int8", {1: (0, 1), 2: (0, 1)}, "constant"),
    "audio": Workload((16, 480000), "float32", {1: 200}, "reflect"),
    "volume": Workload((256, 256, 256), "float32", {0: 8, 1: 8, 2: 8}, "edge"),
    "stencil": Workload((2048, 2048), "float64", {0: 1, 1: 1}, "wrap"),
}
OTHERS = {
    "long signal": Workload((8_000_000,), "float32", {0: 1024}, "reflect"),
    "wide borders": Workload((700, 700), "float32", {0: 699, 1: 699}, "reflect"),
    "3 to 5 channels": Workload((720, 1280, 3), "float32", {2: 1}, "constant"),
    "conv 14": Workload((64, 256, 14, 14), "float32", {2: 1, 3: 1}, "reflect"),
    "video": Workload((16, 360, 640, 3), "uint8", {0: 1, 1: 8, 2: 8}, "edge"),
    "4K, a tenth": Workload((216, 3840, 3), "float32", {0: 3, 1: 32}, "symmetric"),
}
# Only a real GPU runs these: its caches would hide anything smaller.
HUGE = {
    "8K": Workload((4320, 7680, 3), "float32", {0: 32, 1: 32}, "reflect"),
    "conv 56 x 512": Workload((512, 64, 56, 56), "float32", {2: 1, 3: 1}, "reflect"),
    "1080p x 64": Workload((64, 1080, 1920, 3), "uint8", {1: 16, 2: 16}, "reflect"),
    "volume 512": Workload((512, 512, 512), "float32", {0: 8, 1: 8, 2: 8}, "edge"),
}
ALL = HEADLINE | OTHERS | HUGE
