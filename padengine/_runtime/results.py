"""Host memory for results, and what `memory` and the leak check know of them."""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from padengine._call.call import Work, physical_memory
from padengine._errors import OutOfMemoryError
from padengine._runtime.contexts import task_local
from padengine._runtime.pool import POOL, Allocation

# Below this, malloc recycles memory without page faults, and faster than the pool.
SMALLEST_POOLED_ARRAY = 2**20
T = TypeVar("T")


class _Held(weakref.ref[Any]):
    """An array's or a torch storage's hold on memory from the pool."""

    __slots__ = ("backend_name", "nbytes")
    backend_name: str
    nbytes: int
    __hash__ = object.__hash__  # An array has none.


holds: set[_Held] = set()
# Each is told of every new buffer, and of whatever owns the memory of each new result.
observers = task_local("observers", tuple[Callable[[Any], None], ...]())


def new_array(work: Work, backend_name: str = "cpu") -> NDArray[Any]:
    """An uninitialised host array. Its memory is reused once no view can reach it."""
    is_pooled = work.nbytes >= SMALLEST_POOLED_ARRAY
    memory = pooled_bytes(work.nbytes, backend_name) if is_pooled else None
    return returned(np.ndarray(work.shape, work.dtype, memory, 0, work.strides))


def returned(result: T) -> T:
    """Tell each leak check of an array or a torch storage that the caller may keep."""
    for observe in observers.get():
        observe(result)
    return result


def pooled_bytes(nbytes: int, backend_name: str = "cpu") -> NDArray[np.uint8]:
    """At least `nbytes` of host memory from the pool."""
    check_fits(backend_name, nbytes, physical_memory())
    lease = POOL.lend(None, backend_name, range(nbytes, 2 * nbytes), _host_allocation)
    lease.__array_struct__ = lease.allocation.native
    note_hold(memory := np.asarray(lease), lease.allocation.capacity, backend_name)
    return memory


def check_fits(backend_name: str, nbytes: int, most: int) -> None:
    """Refuse a tensor that is past a backend's limit."""
    if nbytes > most:
        raise OutOfMemoryError(
            f"a tensor of {nbytes:,} bytes is too large for backend {backend_name!r}, "
            f"which holds at most {most:,} bytes in one tensor"
        )


def note_hold(holder: object, nbytes: int, backend_name: str) -> None:
    """Count `nbytes` in `memory().array_bytes` for as long as `holder` lives."""
    hold = _Held(holder, holds.discard)
    hold.nbytes, hold.backend_name = nbytes, backend_name
    holds.add(hold)


def rounded_up(nbytes: int) -> int:
    """A capacity of up to an eighth more, which also suits slightly larger results."""
    return nbytes + -nbytes % (1 << max(nbytes.bit_length() - 4, 0))


def _host_allocation(nbytes: int) -> Allocation:
    """Memory that starts on a cache line."""
    capacity = rounded_up(nbytes)
    memory = np.empty(capacity + 64, np.uint8)
    skip = -memory.ctypes.data % 64
    return Allocation(None, capacity, memory[skip : skip + capacity].__array_struct__)
