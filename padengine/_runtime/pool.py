"""The buffer pool. An allocation is idle, and can be lent again, once its lease has been collected.

Nothing runs when a lease ends, since Python drops a Ctrl-C that lands in a finaliser. The pool
therefore decides while lending which allocations it keeps: any other is freed with its lease. It
takes no locks, and each change is one atomic dict operation.
"""

import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from padengine._errors import ArgumentError, OutOfMemoryError

DEFAULT_LIMIT = 512 * 2**20
MOST_ALLOCATIONS = 64
# The pool holds at most this many times what was lately in use, which fades with each loan.
_SLACK = 2
_FADING = 1 - 1 / 128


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
            best = _new_allocation(backend_name, sizes.start, allocate)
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


def _new_allocation(name: str, nbytes: int, allocate: Callable[[int], Allocation]) -> Allocation:
    with suppress(MemoryError):
        return allocate(nbytes)
    empty_pool()
    try:
        return allocate(nbytes)
    except MemoryError as error:
        raise no_room(name, nbytes, error) from None


def no_room(backend_name: str, nbytes: int, error: MemoryError) -> OutOfMemoryError:
    """The error for an allocation that failed even with the pool emptied."""
    return OutOfMemoryError(
        f"backend {backend_name!r} has no room for {nbytes:,} more bytes: {error}"
    )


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
