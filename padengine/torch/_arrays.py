"""Tensors as arrays, with no copy."""

import ctypes
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from padengine._call.layout import Outline
from padengine._errors import ArgumentTypeError
from padengine._runtime.contexts import holding
from padengine._runtime.threads import front_end_limit

_SUMMED = ("float16", "float32", "float64", "complex64", "complex128")
_INTEGERS = ("bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
SUMMED_DTYPES = {torch.bfloat16, *(getattr(torch, name) for name in _SUMMED)}
# NumPy's dtype for each of torch's. One that NumPy lacks moves as bits, in a record of its name.
ARRAY_DTYPES: dict[torch.dtype, np.dtype[Any]] = {
    dtype: np.dtype(name if name in _SUMMED + _INTEGERS else [(name, f"u{dtype.itemsize}")])
    for dtype in vars(torch).values()
    if type(dtype) is torch.dtype and (name := str(dtype).removeprefix("torch."))
}
_TORCH_DTYPES = {numpys: torchs for torchs, numpys in ARRAY_DTYPES.items()}
# Any address as a buffer: the shape and strides say how much of it is read.
_Memory: Any = ctypes.c_char * 2**62


def torch_dtype(op: str, what: str, dtype: np.dtype[Any]) -> torch.dtype:
    """torch's dtype for NumPy's. An error says that `what` has it."""
    if dtype not in _TORCH_DTYPES and dtype.name != "bfloat16":
        raise ArgumentTypeError(f"{op}: {what} {dtype}, which no tensor holds")
    return _TORCH_DTYPES.get(dtype, torch.bfloat16)


def outline_of(x: torch.Tensor) -> Outline:
    """What the engine sees of `x`."""
    return Outline(
        tuple(x.shape), ARRAY_DTYPES[x.dtype], tuple(map(x.itemsize.__mul__, x.stride()))
    )


def borrow(x: torch.Tensor, owner: torch.Tensor | None = None) -> NDArray[Any]:
    """A view of `x`, for which `tensor_of` gives `owner`, by default `x`.

    `x.numpy()` would refuse bfloat16, and forbid resizing the tensor ever after.
    """
    shape, dtype, strides = outline_of(x)
    address = x.data_ptr()
    memory: Any = _Memory.from_address(address) if address else (ctypes.c_char * dtype.itemsize)()
    memory.tensors = x, x if owner is None else owner
    return np.ndarray(shape, dtype, memory, 0, strides if address else (0,) * len(shape))


def tensor_of(array: Any) -> torch.Tensor:
    """The owner of an array from `borrow`."""
    return array.base.tensors[1]  # type: ignore[no-any-return]


def on_the_host(x: torch.Tensor) -> NDArray[Any]:
    """The values of any strided tensor as an array: a view, if it is plain data on the CPU."""
    return borrow(x.detach().cpu().resolve_conj().resolve_neg())


def on_torchs_threads() -> AbstractContextManager[None]:
    """For a block, use no more threads than torch does."""
    return holding(front_end_limit, torch.get_num_threads())
