"""Blur an image on disk one tile at a time, and get the same result as blurring it whole.

`window` hands each tile its halo, mirrored where it hangs over an edge, and reads nothing else.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from padengine.numpy import window

WEIGHTS = np.array([1, 4, 6, 4, 1], np.uint16)
RADIUS = len(WEIGHTS) // 2
TILE = 512


def blur(padded):
    """A binomial blur. The result is `RADIUS` smaller on every side."""
    for axis in (0, 1):
        padded = sliding_window_view(padded, len(WEIGHTS), axis) @ WEIGHTS
    return (padded // WEIGHTS.sum() ** 2).astype(np.uint8)


def blur_in_tiles(image, result):
    for top, left in itertools.product(*(range(0, n, TILE) for n in image.shape)):
        tile = result[top : top + TILE, left : left + TILE]
        with_halo = [n + 2 * RADIUS for n in tile.shape]
        tile[...] = blur(window(image, (top - RADIUS, left - RADIUS), with_halo, "reflect"))


def main():
    pixels = np.random.default_rng(0).integers(0, 256, (3000, 4100), np.uint8)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        np.save(Path(folder, "image.npy"), pixels)
        image = np.load(Path(folder, "image.npy"), mmap_mode="r")
        result = np.lib.format.open_memmap(Path(folder, "blurred.npy"), "w+", "u1", image.shape)
        blur_in_tiles(image, result)
        assert np.array_equal(result, blur(np.pad(pixels, RADIUS, "reflect")))
    print(f"A {pixels.shape} image blurred in tiles of {TILE} equals the one blurred whole.")


if __name__ == "__main__":
    main()
