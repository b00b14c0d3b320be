"""Keeping track of memory: scopes that dispose tensors, the counts, profiles and the leak check."""

import gc
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from types import FrameType
from typing import Any, TypeVar

import numpy as np

from padengine._errors import LeakError, check_function, check_type
from padengine._runtime import launch
from padengine._runtime.contexts import pushed
from padengine._runtime.launch import Buffer, KernelRecord, Tally, live_buffers, tallies
from padengine._runtime.pool import POOL, holds, observers
from padengine._tensors.tensor import Tensor, live_tensors, storage_of, watchers

T = TypeVar("T")
# By id, each thing that was made in a block, and a text that says what it is and where it was made.
_Origins = dict[int, tuple[weakref.ref[Any], str]]
_PASSED_OVER = ("padengine", "contextlib", "torch")  # No user's line is in these.


def tidy(fn: Callable[[], T]) -> T:
    """Call `fn`, then dispose each tensor it made, except those it returned or passed to `keep`.

    >>> tidy(lambda: pe.pad([1], 1).pad(1)).shape
    (5,)
    """
    check_function("tidy", "fn", fn)
    made: set[weakref.ref[Tensor]] = set()  # A WeakSet's callbacks would swallow a Ctrl-C.
    result: Any = None
    try:
        with pushed(watchers, lambda x: made.add(weakref.ref(x, made.discard))):
            result = fn()
        return result  # type: ignore[no-any-return]
    finally:
        for x in {ref() for ref in tuple(made)}.difference(_tensors_in(result)):
            if x is not None and not x._kept:
                x.dispose()
        made.clear()  # Its references point back to it.


def keep(t: Tensor) -> Tensor:
    """Shield `t` from every `tidy`, and return it.

    >>> held = []
    >>> tidy(lambda: held.append(keep(pe.tensor([1]))))
    >>> held[0].is_disposed
    False
    """
    check_type("keep", "t", t, Tensor, "a Tensor")
    storage_of(t)
    t._kept = True
    return t


def dispose(nested: object) -> None:
    """Dispose each tensor in any nest of lists, tuples, sets, dicts and dataclasses.

    >>> t = pe.tensor([1])
    >>> dispose({"a": [t]})
    >>> t.is_disposed
    True
    """
    for x in _tensors_in(nested):
        x.dispose()


def _tensors_in(nested: object) -> Iterator[Tensor]:
    """Each tensor in a nest of containers, which may hold cycles."""
    pending, seen = [nested], {}
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, Mapping):
            pending.extend(value.values())
        elif isinstance(value, list | tuple | set | frozenset):
            pending.extend(value)
        else:
            fields = getattr(type(value), "__dataclass_fields__", ())
            pending.extend(getattr(value, field, None) for field in fields)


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
    internal = _held_internally()
    arrays = [hold[:2] for key, hold in holds.copy().items() if key not in internal]

    def counts(names: set[str], tally: Tally) -> tuple[int, int, int, int, int, int]:
        kinds = buffers, pooled, arrays
        live, idle, held = ([size for name, size in kind if name in names] for kind in kinds)
        count = sum(name in names for name in tensors)
        return count, len(live), sum(live), tally.peak, sum(idle), sum(held)

    names = {*tallies.copy(), *(name for name, _ in pooled + arrays)}
    each = {name: MemoryInfo(*counts({name}, tallies.get(name, Tally()))) for name in sorted(names)}
    return MemoryInfo(*counts(names, launch.TOTAL), each)


def _held_internally() -> set[int]:
    """The ids of what owns the host memory of a live buffer, or of an idle one in the pool."""
    arrays = (buffer.native for buffer in live_buffers() if buffer.device.is_host)
    return {*map(id, map(_owner_of, arrays)), *(id(idle.native) for idle in POOL.idle())}


def _owner_of(result: Any) -> Any:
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
        tally.peak = max(tally.peak, launch.TOTAL.nbytes)

    with pushed(launch.recorders, kernels), pushed(observers, note_peak):
        result = fn()
    after = memory()
    new_tensors = after.num_tensors - before.num_tensors
    return Profile(result, kernels, new_tensors, after.num_bytes - before.num_bytes, tally.peak)


@contextmanager
def assert_no_leaks(*, arrays: bool = False) -> Iterator[None]:
    """Raise `LeakError` if a tensor or kernel buffer made in the block is alive at its end.

    With `arrays`, so is an array or a torch tensor that padengine returned in the block, or a view
    of one.

    >>> with assert_no_leaks():
    ...     pe.pad([1, 2], 1).dispose()
    >>> with assert_no_leaks(arrays=True):
    ...     total = pe.numpy.pad([1, 2], 1).sum()
    """
    origins: _Origins = {}

    def note(made: Any) -> None:
        if arrays or isinstance(made, Tensor | Buffer):
            owner = _owner_of(made)
            forget = partial(origins.pop, id(owner))  # A built-in cannot swallow a Ctrl-C.
            origins[id(owner)] = weakref.ref(owner, forget), f"{_kind(made)}, made at {_caller()}"

    # The short way makes its arrays in machine code, unseen. Recording launches closes it.
    recording = pushed(launch.recorders, deque(maxlen=0)) if arrays else nullcontext()
    with pushed(watchers, note), pushed(observers, note), recording:
        yield
    if _leaks(origins):
        gc.collect()  # What only a dead cycle holds is no leak.
        if leaks := _leaks(origins):
            raise LeakError("\n  ".join([f"{len(leaks)} still alive:", *leaks]))


def _kind(made: Any) -> str:
    if isinstance(made, Buffer):
        return f"buffer of {made.nbytes} bytes that a kernel left on backend {made.device.name!r}"
    if isinstance(made, Tensor):
        return f"tensor of shape {made.shape} and dtype {made.dtype} on backend {made.backend!r}"
    if isinstance(made, np.ndarray):
        return f"array of shape {made.shape} and dtype {made.dtype}"
    return f"torch tensor with a storage of {made.nbytes()} bytes"


def _leaks(origins: _Origins) -> list[str]:
    # A tensor's buffer is not listed beside the tensor, which may be older and have moved here.
    owned = {id(storage.buffer) for x in live_tensors() if (storage := x._storage)}
    owned |= _held_internally()
    made = list(origins.items())
    return [text for key, (ref, text) in made if key not in owned and _is_alive(ref())]


def _is_alive(made: Any) -> bool:
    if isinstance(made, Buffer):
        return made.is_live
    return not made.is_disposed if isinstance(made, Tensor) else made is not None


def _caller() -> str:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _PASSED_OVER:
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return "an unknown line"
