"""The buffer pool. A block is idle, and can be lent again, once its lease has been collected.

Nothing runs when a lease ends, since Python drops a Ctrl-C that lands in a finaliser. The pool
therefore decides while lending which blocks it keeps: any other is freed with its lease. It takes
no locks, and each change is one atomic dict operation.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from padengine._errors import ArgumentError

DEFAULT_LIMIT = 512 * 2**20
MOST_BLOCKS = 64
# The pool holds at most this many times what was lately in use, which fades with each loan.
_SLACK = 2
_FADING = 1 - 1 / 128


class Block:
    """Reusable memory of one `home`: a device, or `None` for the host."""

    __slots__ = ("backend_name", "capacity", "charge", "home", "lease", "native")
    backend_name: str
    lease: "weakref.ref[Lease]"

    def __init__(self, home: object, capacity: int, native: Any, allowance: int = 0) -> None:
        self.home, self.capacity, self.native = home, capacity, native
        # Under the default limit, a roomy device's whole `allowance` counts as just that limit.
        self.charge = capacity * DEFAULT_LIMIT // max(allowance, DEFAULT_LIMIT)


class Lease:
    """Keeps a block alive and out of other hands."""

    __slots__ = ("__array_struct__", "__weakref__", "block")
    __array_struct__: object
    block: Block


class Pool:
    """The blocks that may be reused, lent and idle alike, in the order of their last loans."""

    def __init__(self) -> None:
        self.limit = DEFAULT_LIMIT
        self.blocks: dict[Block, bool] = {}
        self._lately_in_use = 0.0

    def lend(
        self, home: object, backend_name: str, sizes: range, allocate: Callable[[int], Block]
    ) -> Lease:
        """The smallest idle block with one of `sizes`, else a new one from `allocate(least)`."""
        best, in_use, held = None, 0, 0
        for block in tuple(self.blocks):
            capacity = block.capacity
            held += capacity
            if block.lease() is not None:
                in_use += capacity
            elif block.home is home and capacity in sizes:
                best = block if best is None or capacity <= best.capacity else best
        # Another thread may have taken it meanwhile.
        if best is None or not self.blocks.pop(best, False) or best.lease() is not None:
            best = self._new_block(sizes.start, allocate)
            held += best.capacity
        lease = Lease()
        lease.block, best.lease, best.backend_name = best, weakref.ref(lease), backend_name
        if self._charge(best) <= self.limit:
            self.blocks[best] = True
            in_use += best.capacity
        self._lately_in_use = lately = max(in_use, self._lately_in_use * _FADING)
        if held > _SLACK * lately or held > self.limit or len(self.blocks) > MOST_BLOCKS:
            self.trim()
        return lease

    def trim(self) -> None:
        """Forget the oldest blocks until the rest fit: idle ones, and past the limits any."""
        blocks = tuple(self.blocks)
        held, charged = sum(block.capacity for block in blocks), sum(map(self._charge, blocks))
        for block in blocks:
            is_spare = held > _SLACK * self._lately_in_use and block.lease() is None
            if is_spare or charged > self.limit or len(self.blocks) > MOST_BLOCKS:
                self.forget(block)
                held, charged = held - block.capacity, charged - self._charge(block)

    def forget(self, block: Block) -> None:
        """Never lend `block` again."""
        self.blocks.pop(block, False)

    def idle(self) -> list[Block]:
        """The blocks that nothing can reach."""
        return [block for block in tuple(self.blocks) if block.lease() is None]

    def _charge(self, block: Block) -> int:
        return block.charge if self.limit == DEFAULT_LIMIT else block.capacity

    def _new_block(self, nbytes: int, allocate: Callable[[int], Block]) -> Block:
        try:
            return allocate(nbytes)
        except MemoryError:
            empty_pool()
            return allocate(nbytes)


POOL = Pool()


def empty_pool() -> None:
    """Give all pooled memory back to the system and the drivers.

    >>> empty_pool()
    """
    for block in POOL.idle():
        POOL.forget(block)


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
