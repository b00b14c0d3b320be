"""`memory` and `profile`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from padengine._errors import check_function
from padengine._runtime.buffers import TOTAL, Tally, live_buffers, tallies
from padengine._runtime.contexts import pushed
from padengine._runtime.launch import KernelRecord, recorders
from padengine._runtime.pool import POOL
from padengine._runtime.results import holds, observers
from padengine._tensors.tensor import live_tensors


@dataclass(frozen=True)
class MemoryInfo:
    """Counts for the whole process; `backends` has the same counts by backend name.

    `pooled_bytes` waits to be reused. `array_bytes` is the pool's memory that returned arrays and
    torch tensors still hold.
    """

    num_tensors: int
    num_data_buffers: int
    num_bytes: int
    peak_bytes: int
    pooled_bytes: int
    array_bytes: int
    backends: dict[str, "MemoryInfo"] = field(default_factory=dict)


@dataclass(frozen=True)
class Profile:
    """What a function returned, the kernels that it launched, and what it did to the counts."""

    result: Any
    kernels: list[KernelRecord]
    new_tensors: int
    new_bytes: int
    peak_bytes: int


def memory() -> MemoryInfo:
    """Count the live tensors, buffers and bytes. A buffer that clones share counts once.

    >>> before = memory()
    >>> t = pe.tensor([1, 2, 3])
    >>> memory().num_bytes - before.num_bytes
    12
    """
    tensors = [storage.buffer.device.name for x in live_tensors() if (storage := x._storage)]
    buffers = [(buffer.device.name, buffer.nbytes) for buffer in live_buffers()]
    pooled = [(allocation.backend_name, allocation.capacity) for allocation in POOL.idle()]
    internal = held_internally()
    arrays = [(h.backend_name, h.nbytes) for h in tuple(holds) if id(h()) not in internal]

    def counts(names: set[str], tally: Tally) -> tuple[int, int, int, int, int, int]:
        live, idle, held = (
            [nbytes for name, nbytes in sizes if name in names]
            for sizes in (buffers, pooled, arrays)
        )
        count = sum(name in names for name in tensors)
        return count, len(live), sum(live), tally.peak, sum(idle), sum(held)

    names = {*tallies.copy(), *(name for name, _ in pooled + arrays)}
    backends = {
        name: MemoryInfo(*counts({name}, tallies.get(name, Tally()))) for name in sorted(names)
    }
    return MemoryInfo(*counts(names, TOTAL), backends)


def held_internally() -> set[int]:
    """The ids of what owns the host memory of a live buffer, or of an idle one in the pool."""
    arrays = (buffer.native for buffer in live_buffers() if buffer.device.is_host)
    return {*map(id, map(owner_of, arrays)), *(id(idle.native) for idle in POOL.idle())}


def owner_of(result: Any) -> Any:
    """The array that every view of `result` keeps alive. Anything but a view is its own owner."""
    return result.base if isinstance(getattr(result, "base", None), np.ndarray) else result


def profile(fn: Callable[[], Any]) -> Profile:
    """Call `fn` and record each kernel that it launches, waiting for the device after each.

    >>> [(k.name, k.output_shape) for k in profile(lambda: pe.pad([1, 2], 1)).kernels]
    [('Pad', (4,))]
    """
    check_function("profile", "fn", fn)
    before = memory()
    kernels: list[KernelRecord] = []
    tally = Tally(before.num_bytes)

    def note_peak(_: object) -> None:
        tally.peak = max(tally.peak, TOTAL.nbytes)

    with pushed(recorders, kernels), pushed(observers, note_peak):
        result = fn()
    after = memory()
    new_tensors = after.num_tensors - before.num_tensors
    return Profile(result, kernels, new_tensors, after.num_bytes - before.num_bytes, tally.peak)
