"""The buffer pool, and the host arrays that get their memory from it.

An allocation is idle, and can be lent again, once its lease has been collected. Nothing runs at
that moment, since Python drops a Ctrl-C that lands in a finaliser. The pool therefore decides while
lending which allocations it keeps: any other is freed with its lease. It takes no locks, and each
change is one atomic dict operation.
"""

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from padengine._call.call import Work, dense, physical_memory
from padengine._call.layout import Array, Shape
from padengine._errors import ArgumentError, OutOfMemoryError
from padengine._runtime.contexts import task_local

DEFAULT_LIMIT = 512 * 2**20
MOST_ALLOCATIONS = 64
# The pool holds at most this many times what was lately in use, which fades with each loan.
_SLACK = 2
_FADING = 1 - 1 / 128
# Below this, malloc recycles memory without page faults, and faster than the pool.
SMALLEST_POOLED_ARRAY = 2**20
T = TypeVar("T")
# By the id of an array or a torch storage: the backend and the bytes that it holds of the pool.
holds: dict[int, tuple[str, int, weakref.ref[Any]]] = {}
# Each is told of every new buffer, and of whatever owns the memory of each new result.
observers = task_local("observers", tuple[Callable[[Any], None], ...]())


class Allocation:
    """Reusable memory of one `home`: a device, a kind of torch storage, or `None` for arrays."""

    __slots__ = ("backend_name", "capacity", "charge", "home", "lease", "native")
    backend_name: str
    lease: "weakref.ref[Lease]"

    def __init__(self, home: object, capacity: int, native: Any, allowance: int = 0) -> None:
        self.home, self.capacity, self.native = home, capacity, native
        # What it counts for against the default limit. A home with a larger `allowance` gets a
        # discount, so that it may keep that much.
        self.charge = capacity * DEFAULT_LIMIT // max(allowance, DEFAULT_LIMIT)

    def is_lent(self) -> bool:
        """Whether anything outside the pool can reach the memory."""
        return self.lease() is not None


class Lease:
    """Keeps an allocation alive and out of other hands."""

    __slots__ = ("__array_struct__", "__weakref__", "allocation")
    __array_struct__: object
    allocation: Allocation


class Pool:
    """The allocations that may be reused, lent and idle alike, in the order of their last loans."""

    def __init__(self) -> None:
        self.limit = DEFAULT_LIMIT
        self.allocations: dict[Allocation, bool] = {}
        self._lately_in_use = 0.0

    def lend(
        self, home: object, backend_name: str, sizes: range, allocate: Callable[[int], Allocation]
    ) -> Lease:
        """The smallest idle allocation with one of `sizes`, or else a new one of the least."""
        best, in_use, held = None, 0, 0
        for allocation in tuple(self.allocations):
            capacity = allocation.capacity
            held += capacity
            if allocation.is_lent():
                in_use += capacity
            elif allocation.home is home and capacity in sizes:
                best = allocation if best is None or capacity <= best.capacity else best
        # Another thread may have taken it meanwhile.
        if best is None or not self.allocations.pop(best, False) or best.is_lent():
            try:
                best = allocate(sizes.start)
            except MemoryError:
                best = retried(backend_name, sizes.start, lambda: allocate(sizes.start))
            held += best.capacity
        lease = Lease()
        lease.allocation, best.lease, best.backend_name = best, weakref.ref(lease), backend_name
        if self._charge(best) <= self.limit:
            self.allocations[best] = True
            in_use += best.capacity
        self._lately_in_use = lately = max(in_use, self._lately_in_use * _FADING)
        if held > _SLACK * lately or held > self.limit or len(self.allocations) > MOST_ALLOCATIONS:
            self.trim()
        return lease

    def trim(self) -> None:
        """Forget the oldest allocations until the rest fit: idle ones, and past the limits any."""
        allocations = tuple(self.allocations)
        held = sum(allocation.capacity for allocation in allocations)
        charged = sum(map(self._charge, allocations))
        for allocation in allocations:
            is_spare = held > _SLACK * self._lately_in_use and not allocation.is_lent()
            if is_spare or charged > self.limit or len(self.allocations) > MOST_ALLOCATIONS:
                self.forget(allocation)
                held, charged = held - allocation.capacity, charged - self._charge(allocation)

    def forget(self, allocation: Allocation) -> None:
        """Never lend `allocation` again."""
        self.allocations.pop(allocation, False)

    def idle(self) -> list[Allocation]:
        """The allocations that nothing can reach."""
        return [allocation for allocation in tuple(self.allocations) if not allocation.is_lent()]

    def _charge(self, allocation: Allocation) -> int:
        return allocation.charge if self.limit == DEFAULT_LIMIT else allocation.capacity


POOL = Pool()


def empty_pool() -> None:
    """Give all pooled memory back to the system and the drivers.

    >>> empty_pool()
    """
    for allocation in POOL.idle():
        POOL.forget(allocation)


def set_pool_limit(nbytes: int) -> int:
    """Cap the memory kept for reuse (512 MiB at first), and return the previous cap.

    At that first value, a device may keep more, by the size of its memory.

    >>> previous = set_pool_limit(0)
    >>> set_pool_limit(previous)
    0
    """
    if not isinstance(nbytes, int | np.integer) or nbytes < 0:
        raise ArgumentError(f"set_pool_limit: 'nbytes' is {nbytes!r}; it must be an int, 0 or more")
    previous, POOL.limit = POOL.limit, int(nbytes)
    POOL.trim()
    return previous


def retried(backend_name: str, nbytes: int, action: Callable[[], T]) -> T:
    """Empty the pool, and run again an `action` that found no room for `nbytes`."""
    empty_pool()
    try:
        return action()
    except MemoryError as error:
        problem = f"backend {backend_name!r} has no room for {nbytes:,} more bytes"
        raise OutOfMemoryError(f"{problem}: {error}") from None


def new_array(work: Work, backend_name: str = "cpu") -> Array:
    """An uninitialised host array. Its memory is reused once no view can reach it."""
    is_pooled = work.nbytes >= SMALLEST_POOLED_ARRAY
    memory = pooled_bytes(work.nbytes, backend_name) if is_pooled else None
    return returned(np.ndarray(work.shape, work.dtype, memory, 0, work.strides))


def empty_array(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """A row-major `new_array`."""
    return new_array(dense(shape, dtype))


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
    holds[id(holder)] = backend_name, nbytes, weakref.ref(holder, partial(holds.pop, id(holder)))


def rounded_up(nbytes: int) -> int:
    """A capacity of up to an eighth more, which also suits slightly larger results."""
    return nbytes + -nbytes % (1 << max(nbytes.bit_length() - 4, 0))


def _host_allocation(nbytes: int) -> Allocation:
    """Memory that starts on a cache line."""
    capacity = rounded_up(nbytes)
    memory = np.empty(capacity + 64, np.uint8)
    skip = -memory.ctypes.data % 64
    return Allocation(None, capacity, memory[skip : skip + capacity].__array_struct__)
