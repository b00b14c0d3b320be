"""Memory for results. It is torch's own, so that a result can grow as any tensor can."""

import ctypes
import math
import mmap
import sys
from typing import Any

import torch
from torch.compiler import is_compiling

from padengine._call.call import check_host_fits
from padengine._call.layout import Order, Shape, dense_strides
from padengine._runtime.pool import (
    POOL,
    SMALLEST_POOLED_ARRAY,
    Allocation,
    note_hold,
    observers,
    returned,
    rounded_up,
)


class _PooledStorage(Allocation):
    """A storage that results use one after another."""

    def __init__(self, nbytes: int) -> None:
        super().__init__(_PooledStorage, rounded_up(nbytes), None)
        try:
            self.native = torch.UntypedStorage(self.capacity, device="cpu")
        except RuntimeError as error:
            raise MemoryError(error) from None
        if sys.platform == "linux":  # As for NumPy's large arrays: this saves most page faults.
            page = self.native.data_ptr() & -mmap.PAGESIZE
            ctypes.CDLL(None).madvise(
                ctypes.c_void_p(page), ctypes.c_size_t(self.capacity), mmap.MADV_HUGEPAGE
            )
        self._own_references = sys.getrefcount(self.native)
        note_hold(self.native, self.capacity, "cpu")

    def is_lent(self) -> bool:
        if super().is_lent() or torch._C._storage_Use_Count(self.native._cdata) > 1:
            return True
        if sys.getrefcount(self.native) > self._own_references:
            return True
        # `numpy()` and `share_memory_()` leave a storage that can never grow again.
        if is_changed := not self.native.resizable() or self.native.nbytes() != self.capacity:
            POOL.forget(self)
        return is_changed


def new_tensor(dtype: torch.dtype, shape: Shape, strides: Shape) -> torch.Tensor:
    """An uninitialised, dense tensor on the CPU. A large one has its memory from the pool."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < SMALLEST_POOLED_ARRAY:
        result = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    else:
        check_host_fits(shape, dtype.itemsize)
        lease = POOL.lend(_PooledStorage, "cpu", range(nbytes, 2 * nbytes), _PooledStorage)
        storage = lease.allocation.native
        result = on_storage(storage, dtype, shape, strides)
        # `torch.save` writes a whole storage, so its end must hold nothing of an earlier result.
        ctypes.memset(storage.data_ptr() + nbytes, 0, storage.nbytes() - nbytes)
    returned(result.untyped_storage())
    return result


def on_storage(storage: Any, dtype: torch.dtype, shape: Shape, strides: Shape) -> torch.Tensor:
    """A tensor that begins where `storage` does."""
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def strides_in(order: Order, shape: Shape) -> Shape:
    """torch's strides for a dense tensor. It counts an empty axis as one cell."""
    return dense_strides(tuple(max(length, 1) for length in shape), 1, order)


def noted(result: torch.Tensor) -> torch.Tensor:
    """Tell each leak check of a result that torch's own ops made."""
    if (
        not is_compiling()
        and observers.get()
        and isinstance(result, torch.Tensor)
        and torch._C._has_storage(result)
    ):
        returned(result.untyped_storage())
    return result
