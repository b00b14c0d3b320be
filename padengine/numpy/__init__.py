"""NumPy arrays in, NumPy arrays out, on the active backend."""

from padengine._planning.paddings import same_paddings
from padengine.numpy._batch import batch_mask, pad_batch
from padengine.numpy._halo import fill_halo
from padengine.numpy._pad import pad
from padengine.numpy._tiles import stitch, tile_starts
from padengine.numpy._window import unpad, window
from padengine.numpy._windows import windows

__all__ = [
    "batch_mask",
    "fill_halo",
    "pad",
    "pad_batch",
    "same_paddings",
    "stitch",
    "tile_starts",
    "unpad",
    "window",
    "windows",
]
