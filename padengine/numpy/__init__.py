"""NumPy arrays in, NumPy arrays out, on the active backend."""

from padengine._arguments.fits import same_paddings
from padengine.numpy._batch import batch_mask, batch_offsets, pad_batch
from padengine.numpy._pad import pad
from padengine.numpy._tiles import map_tiles, stitch, tile_starts
from padengine.numpy._window import fill_halo, unpad, window, windows

__all__ = [
    "batch_mask",
    "batch_offsets",
    "fill_halo",
    "map_tiles",
    "pad",
    "pad_batch",
    "same_paddings",
    "stitch",
    "tile_starts",
    "unpad",
    "window",
    "windows",
]
