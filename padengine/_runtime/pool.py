"""The buffer pool. A block returns to it when the last reference to its lease goes.

There are no locks: the collector can end a lease at any moment, in any thread, and a signal can
arrive between any two calls. Each step is therefore one atomic dict operation.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from padengine._errors import ArgumentError

DEFAULT_LIMIT = 512 * 2**20
MOST_BLOCKS = 64


class Block(NamedTuple):
    """Reusable memory. Only a request with the same `home` and `capacity` can take it."""

    home: object
    capacity: int
    native: Any
    backend_name: str


class Pool:
    """Idle blocks, oldest first."""

    def __init__(self) -> None:
        self.limit = DEFAULT_LIMIT
        self.idle: dict[int, Block] = {}
        # Otherwise the collector, ending a lease in a cycle, would finalise its buffer as well.
        self.lent: dict[int, Block] = {}
        self._serials = itertools.count()

    def take(self, home: object, capacity: int, allocate: Callable[[int], Any]) -> Any:
        """The newest idle block that suits, else a new one. If memory is short, empty and retry."""
        for serial, block in reversed(self.idle.copy().items()):
            suits = block.capacity == capacity and block.home is home
            if suits and self.idle.pop(serial, None) is block:
                return block.native
        try:
            return allocate(capacity)
        except MemoryError:
            self.idle.clear()
            return allocate(capacity)

    def give(self, block: Block) -> None:
        """Keep `block` for reuse, if the limit allows."""
        if block.capacity <= self.limit:
            self.idle[next(self._serials)] = block
            self.trim()

    def trim(self) -> None:
        """Drop the oldest blocks until the rest fit the limits."""
        room, slots = self.limit, MOST_BLOCKS
        for serial, block in reversed(self.idle.copy().items()):
            room -= block.capacity
            slots -= 1
            if room < 0 or slots < 0:
                self.idle.pop(serial, None)


POOL = Pool()


class Lease:
    """Holds a block out of the pool. Setting `block` to `None` means that it never returns."""

    __slots__ = ("__array_interface__", "block")
    __array_interface__: dict[str, Any]
    _pool = POOL  # Module globals may be gone when the last lease ends.

    def __init__(self, block: Block) -> None:
        self._pool.lent[id(self)] = block
        self.block: Block | None = block

    def __del__(self) -> None:
        self._pool.lent.pop(id(self), None)
        block = getattr(self, "block", None)
        if block is not None:
            self._pool.give(block)


def empty_pool() -> None:
    """Give all pooled memory back to the system and the drivers.

    >>> empty_pool()
    """
    POOL.idle.clear()


def set_pool_limit(nbytes: int) -> int:
    """Cap the idle memory kept for reuse (512 MiB at first), and return the previous cap.

    >>> previous = set_pool_limit(0)
    >>> set_pool_limit(previous)
    0
    """
    if not isinstance(nbytes, int | np.integer) or nbytes < 0:
        raise ArgumentError(f"set_pool_limit: 'nbytes' is {nbytes!r}; it must be an int, 0 or more")
    previous, POOL.limit = POOL.limit, int(nbytes)
    POOL.trim()
    return previous
