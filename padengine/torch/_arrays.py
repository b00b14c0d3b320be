"""Tensors as arrays and back, with no copy."""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from padengine._planning.layout import Shape
from padengine._planning.sums import BFLOAT16_BITS
from padengine._runtime.threads import front_end_limit

T = TypeVar("T")
_NEVER_SHARED = 64 * 1024
SUMMED_DTYPES: dict[torch.dtype, np.dtype[Any]] = {
    torch.float16: np.dtype(np.float16),
    torch.bfloat16: BFLOAT16_BITS,
    torch.float32: np.dtype(np.float32),
    torch.float64: np.dtype(np.float64),
    torch.complex64: np.dtype(np.complex64),
    torch.complex128: np.dtype(np.complex128),
}
# Any address as a buffer: the shape and strides say how much of it is read.
_Memory: Any = ctypes.c_char * 2**62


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
    return np.ndarray(shape, dtype, _Memory.from_address(address), 0, strides)


def adopt(array: NDArray[Any], dtype: torch.dtype) -> torch.Tensor:
    """A tensor that owns `array`."""
    if not array.size:
        return torch.empty(array.shape, dtype=dtype, device="cpu")
    result = torch.from_numpy(array.view(np.uint16) if dtype is torch.bfloat16 else array)
    return result if result.dtype is dtype else result.view(dtype)


def on_torchs_threads(nbytes: int, function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, which writes `nbytes`, on no more threads than torch uses."""
    if nbytes < _NEVER_SHARED:
        return function(*arguments)
    token = front_end_limit.set(torch.get_num_threads())
    try:
        return function(*arguments)
    finally:
        front_end_limit.reset(token)
