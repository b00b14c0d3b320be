"""NumPy arrays in, NumPy arrays out, on the active backend."""

from padengine.numpy._batch import batch_mask, pad_batch
from padengine.numpy._pad import pad
from padengine.numpy._window import unpad, window

__all__ = ["batch_mask", "pad", "pad_batch", "unpad", "window"]
