"""A started backend as the engine holds it: its name, kernels, allocations and launches."""

import time
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._errors import BackendError, OutOfMemoryError
from padengine._planning.layout import Shape
from padengine._runtime.base import Backend, DeviceBackend, Kernel
from padengine._runtime.forks import inherited_error
from padengine._runtime.pool import POOL, Block, Lease

# Below this, malloc recycles memory without page faults, and faster than the pool.
SMALLEST_POOLED_ARRAY = 256 * 1024


class KernelRecord(NamedTuple):
    """One kernel launch. `nbytes` is the size of its output; `seconds` includes the device's."""

    name: str
    backend: str
    input_shapes: tuple[Shape, ...]
    output_shape: Shape
    nbytes: int
    seconds: float


recorders: ContextVar[tuple[list[KernelRecord], ...]] = ContextVar("recorders", default=())


class Device:
    """A backend that has started under a name."""

    def __init__(self, name: str, backend: Backend, kernels: dict[str, Kernel]) -> None:
        self.name = name
        self.backend = backend
        self.kernels = kernels
        self.is_host = not isinstance(backend, DeviceBackend)
        self.is_inherited = False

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

    def launch(
        self,
        name: str,
        attrs: Any,
        natives: tuple[Any, ...],
        shapes: tuple[Shape, ...],
        nbytes: int,
    ) -> None:
        """Run a kernel. `natives` and `shapes` list its inputs, then its output of `nbytes`."""
        kernel = self.kernel(name)
        records = recorders.get()
        if records:
            self.backend.synchronize()
        began = time.perf_counter()
        if nbytes:
            kernel(self.backend, attrs, *natives)
        if records:
            self.backend.synchronize()
            seconds = time.perf_counter() - began
            for record in records:
                record.append(
                    KernelRecord(name, self.name, shapes[:-1], shapes[-1], nbytes, seconds)
                )

    def new_array(
        self, shape: Shape, dtype: np.dtype[Any], strides: Shape, nbytes: int
    ) -> NDArray[Any]:
        """An uninitialised host array. Its memory is reused once no view can reach it."""
        if nbytes < SMALLEST_POOLED_ARRAY:
            return np.ndarray(shape, dtype, None, 0, strides if nbytes else None)
        # Eight size classes per power of two, so that nearby shapes share blocks.
        capacity = nbytes + -nbytes % (1 << nbytes.bit_length() - 4)
        block = self._take(None, nbytes, capacity, _host_block)
        lease = Lease(block)
        lease.__array_interface__ = {
            "version": 3,
            "data": (block.native[1], False),
            "shape": (nbytes,),
            "typestr": "|u1",
        }
        return np.ndarray(shape, dtype, np.asarray(lease), 0, strides)

    def new_block(self, nbytes: int) -> Block:
        """An uninitialised device buffer."""
        return self._take(self, nbytes, max(nbytes + -nbytes % 16, 16), self.driver().allocate)

    def check_fits(self, nbytes: int) -> None:
        """Refuse a tensor that is past the backend's limit."""
        if nbytes > self.backend.info.max_bytes:
            raise OutOfMemoryError(
                f"a tensor of {nbytes:,} bytes is too large for backend {self.name!r}, "
                f"which holds at most {self.backend.info.max_bytes:,} bytes in one tensor"
            )

    def _take(self, home: object, nbytes: int, capacity: int, allocate: Any) -> Block:
        self.check_fits(nbytes)
        try:
            return Block(home, capacity, POOL.take(home, capacity, allocate), self.name)
        except MemoryError as error:
            raise OutOfMemoryError(
                f"backend {self.name!r} has no room for {nbytes:,} more bytes: {error}"
            ) from None


def _host_block(capacity: int) -> tuple[NDArray[np.uint8], int]:
    """Memory, and its first address on a cache line."""
    memory = np.empty(capacity + 64, np.uint8)
    address = memory.ctypes.data
    return memory, address + -address % 64
