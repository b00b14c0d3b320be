"""Tensors as arrays, with no copy, and memory for results.

That memory is torch's own, so that a result can grow as any tensor can.
"""

import ctypes
import math
import mmap
import sys
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from padengine._call.call import check_host_fits
from padengine._call.layout import Order, Outline, Shape, dense_strides
from padengine._errors import ArgumentTypeError
from padengine._runtime import pool
from padengine._runtime.contexts import holding
from padengine._runtime.pool import POOL, Allocation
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
# CPU builds of torch 2.6 lack this function. There the count follows the storage's vtable pointer.
_use_count = getattr(
    torch._C, "_storage_Use_Count", lambda at: ctypes.c_uint32.from_address(at + 8).value
)


def torch_dtype(op: str, what: str, dtype: np.dtype[Any]) -> torch.dtype:
    """torch's dtype for NumPy's. An error says that `what` has it."""
    if dtype not in _TORCH_DTYPES and dtype.name != "bfloat16":
        raise ArgumentTypeError(f"{op}: {what} {dtype}, which no tensor holds")
    return _TORCH_DTYPES.get(dtype, torch.bfloat16)


def outline_of(x: torch.Tensor) -> Outline:
    """What the engine sees of `x`."""
    strides = tuple(map(x.itemsize.__mul__, x.stride()))
    return Outline(tuple(x.shape), ARRAY_DTYPES[x.dtype], strides)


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


class _PooledStorage(Allocation):
    """A storage that results use one after another."""

    def __init__(self, nbytes: int) -> None:
        super().__init__(_PooledStorage, pool.rounded_up(nbytes), None)
        try:
            self.native = torch.UntypedStorage(self.capacity, device="cpu")
        except RuntimeError as error:
            raise MemoryError(error) from None
        if sys.platform == "linux":  # As for NumPy's large arrays: this saves most page faults.
            page = ctypes.c_void_p(self.native.data_ptr() & -mmap.PAGESIZE)
            ctypes.CDLL(None).madvise(page, ctypes.c_size_t(self.capacity), mmap.MADV_HUGEPAGE)
        self._own_references = sys.getrefcount(self.native)
        pool.note_hold(self.native, self.capacity, "cpu")

    def is_lent(self) -> bool:
        if super().is_lent() or _use_count(self.native._cdata) > 1:
            return True
        if sys.getrefcount(self.native) > self._own_references:
            return True
        # Another process may read a shared storage, and after `numpy()` one can never grow again.
        is_private = not self.native.is_shared() and self.native.resizable()
        if is_changed := not is_private or self.native.nbytes() != self.capacity:
            POOL.forget(self)
        return is_changed


def new_tensor(dtype: torch.dtype, shape: Shape, strides: Shape) -> torch.Tensor:
    """An uninitialised, dense tensor on the CPU. A large one has its memory from the pool."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < pool.SMALLEST_POOLED_ARRAY:
        result = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    else:
        check_host_fits(shape, dtype.itemsize)
        lease = POOL.lend(_PooledStorage, "cpu", range(nbytes, 2 * nbytes), _PooledStorage)
        storage = lease.allocation.native
        result = on_storage(storage, dtype, shape, strides)
        # `torch.save` writes a whole storage, so its end must hold nothing of an earlier result.
        ctypes.memset(storage.data_ptr() + nbytes, 0, storage.nbytes() - nbytes)
    pool.returned(result.untyped_storage())
    return result


def new_array(dtype: torch.dtype, shape: Shape, order: Order) -> NDArray[Any]:
    """An uninitialised array to write a result to, for which `tensor_of` gives the result."""
    return borrow(new_tensor(dtype, shape, strides_in(order, shape)))


def on_storage(storage: Any, dtype: torch.dtype, shape: Shape, strides: Shape) -> torch.Tensor:
    """A tensor that begins where `storage` does."""
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def strides_in(order: Order, shape: Shape) -> Shape:
    """torch's strides for a dense tensor. It counts an empty axis as one cell."""
    return dense_strides(tuple(max(length, 1) for length in shape), 1, order)


def noted(result: torch.Tensor) -> torch.Tensor:
    """Tell each leak check of a result that torch's own ops made."""
    is_checked = not torch.compiler.is_compiling() and pool.observers.get()
    if is_checked and isinstance(result, torch.Tensor) and torch._C._has_storage(result):
        pool.returned(result.untyped_storage())
    return result
