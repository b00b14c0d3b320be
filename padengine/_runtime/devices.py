"""A started backend as the engine holds it: its name, its kernels and its allocations."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import asarray, empty, ndarray
from numpy.typing import NDArray

from padengine._compat.kernels import fitted
from padengine._errors import BackendError, OutOfMemoryError
from padengine._planning.call import Work
from padengine._runtime.base import Backend, DeviceBackend, Kernel
from padengine._runtime.forks import inherited_error
from padengine._runtime.pool import POOL, Allocation, Lease, empty_pool
from padengine._runtime.short_way import CLOSED, OPEN

# Below this, malloc recycles memory without page faults, and faster than the pool.
SMALLEST_POOLED_ARRAY = 2**20


class Device:
    """A backend that has started under a name."""

    def __init__(self, name: str, backend: Backend, kernels: dict[str, Kernel]) -> None:
        self.name = name
        self.backend = backend
        self.is_host = not isinstance(backend, DeviceBackend)
        self.is_inherited = False
        self.set_kernels(kernels)

    def set_kernels(self, registered: dict[str, Kernel]) -> None:
        """Launch these from now on."""
        self.kernels = fitted(registered)
        self.short_way = OPEN if self.backend._serves(self.kernels) else CLOSED

    def driver(self) -> DeviceBackend:
        """The backend of a device that is not the host, provided that it is safe to call."""
        if self.is_inherited:
            raise inherited_error(self.name)
        assert isinstance(self.backend, DeviceBackend)
        return self.backend

    def kernel(self, name: str) -> Kernel:
        """The registered kernel. No other backend's ever stands in."""
        if self.is_inherited:
            raise inherited_error(self.name)
        try:
            return self.kernels[name]
        except KeyError:
            raise BackendError(f"backend {self.name!r} has no kernel {name!r}") from None

    def new_array(self, work: Work) -> NDArray[Any]:
        """An uninitialised host array. Its memory is reused once no view can reach it."""
        nbytes = work.nbytes
        if nbytes < SMALLEST_POOLED_ARRAY:
            if work._is_row_major:
                return empty(work.shape, work.dtype)
            return ndarray(work.shape, work.dtype, None, 0, work.strides)
        return ndarray(work.shape, work.dtype, self.pooled_bytes(nbytes), 0, work.strides)

    def pooled_bytes(self, nbytes: int) -> NDArray[np.uint8]:
        """At least `nbytes` of host memory from the pool."""
        lease = self._lease(None, nbytes, range(nbytes, 2 * nbytes), _host_allocation)
        lease.__array_struct__ = lease.allocation.native
        return asarray(lease)

    def new_allocation(self, nbytes: int) -> Lease:
        """An uninitialised device buffer. Its size is exact, since `to_native` may hand it out."""
        capacity, allocate = max(nbytes + -nbytes % 16, 16), self.driver().allocate
        sizes, allowance = range(capacity, capacity + 1), self.backend._pool_bytes
        return self._lease(
            self, nbytes, sizes, lambda n: Allocation(self, n, allocate(n), allowance)
        )

    def retry(self, error: MemoryError, nbytes: int, action: Callable[[], object]) -> None:
        """Run `action` again with the pool emptied: a driver may allocate only at first use."""
        if self.is_host or isinstance(error, OutOfMemoryError):
            raise error
        try:
            empty_pool()
            self.backend.synchronize()
            action()
        except MemoryError as again:
            raise self._no_room(nbytes, again) from None

    def _no_room(self, nbytes: int, error: MemoryError) -> OutOfMemoryError:
        return OutOfMemoryError(
            f"backend {self.name!r} has no room for {nbytes:,} more bytes: {error}"
        )

    def check_fits(self, nbytes: int) -> None:
        """Refuse a tensor that is past the backend's limit."""
        if nbytes > self.backend.info.max_bytes:
            raise OutOfMemoryError(
                f"a tensor of {nbytes:,} bytes is too large for backend {self.name!r}, "
                f"which holds at most {self.backend.info.max_bytes:,} bytes in one tensor"
            )

    def _lease(
        self, home: object, nbytes: int, sizes: range, allocate: Callable[[int], Allocation]
    ) -> Lease:
        self.check_fits(nbytes)
        try:
            return POOL.lend(home, self.name, sizes, allocate)
        except MemoryError as error:
            raise self._no_room(nbytes, error) from None


def _host_allocation(nbytes: int) -> Allocation:
    """Memory that starts on a cache line. It is rounded up, to suit slightly larger arrays."""
    capacity = nbytes + -nbytes % (1 << nbytes.bit_length() - 4)
    memory = np.empty(capacity + 64, np.uint8)
    skip = -memory.ctypes.data % 64
    return Allocation(None, capacity, memory[skip : skip + capacity].__array_struct__)
