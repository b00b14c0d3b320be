"""Tensors as arrays and back, with no copy."""

import ctypes
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from padengine._planning.layout import Shape
from padengine._planning.sums import BFLOAT16_BITS
from padengine._runtime.contexts import holding
from padengine._runtime.threads import front_end_limit

SUMMED_DTYPES: dict[torch.dtype, np.dtype[Any]] = {
    torch.float16: np.dtype(np.float16),
    torch.bfloat16: BFLOAT16_BITS,
    torch.float32: np.dtype(np.float32),
    torch.float64: np.dtype(np.float64),
    torch.complex64: np.dtype(np.complex64),
    torch.complex128: np.dtype(np.complex128),
}
_INTEGERS = ("bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
# The dtypes that a conversion can read and write.
NUMBER_DTYPES = {getattr(torch, name): np.dtype(name) for name in _INTEGERS} | SUMMED_DTYPES
# The dtypes that the short way takes. bfloat16 moves as its bits.
_NAMES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
SHORT_WAY_DTYPES = {getattr(torch, name): np.dtype(name) for name in _NAMES}
SHORT_WAY_DTYPES[torch.bfloat16] = np.dtype(np.uint16)
# Any address as a buffer: the shape and strides say how much of it is read.
_Memory: Any = ctypes.c_char * 2**62
_at_address = _Memory.from_address


def array_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    """What the engine sees: floats that it can sum as themselves, all else as bits."""
    return SUMMED_DTYPES[dtype] if dtype in SUMMED_DTYPES else np.dtype(f"u{dtype.itemsize}")


def byte_strides(strides: Shape, dtype: torch.dtype) -> Shape:
    """NumPy's strides, from torch's."""
    return tuple(map(dtype.itemsize.__mul__, strides))


def borrow(x: torch.Tensor, shape: Shape, dtype: np.dtype[Any], strides: Shape) -> NDArray[Any]:
    """A view of `x`, valid while the caller holds `x`.

    `x.numpy()` would refuse bfloat16, and forbid resizing the user's tensor ever after.
    """
    address = x.data_ptr()
    if not address:
        return np.zeros(shape, dtype)
    return np.ndarray(shape, dtype, _at_address(address), 0, strides)


def adopt(array: NDArray[Any], dtype: torch.dtype) -> torch.Tensor:
    """A tensor that owns `array`."""
    if not array.size:
        return torch.empty(array.shape, dtype=dtype, device="cpu")
    result = torch.from_numpy(array.view(np.uint16) if dtype is torch.bfloat16 else array)
    return result if result.dtype is dtype else result.view(dtype)


def on_torchs_threads() -> AbstractContextManager[None]:
    """For a block, use no more threads than torch does."""
    return holding(front_end_limit, torch.get_num_threads())
