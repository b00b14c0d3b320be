"""The launch, and the buffers that it allocates.

This is the one place that finds a kernel, runs it and records it, and that counts live bytes.
"""

import threading
import time
import weakref
from collections.abc import MutableSequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from padengine._call.call import Call, Work, dense
from padengine._call.casts import in_ieee_mode
from padengine._call.layout import Array, Order, Shape, dense_bytes, raw_items
from padengine._errors import BackendError
from padengine._runtime.base import Device, Kernel
from padengine._runtime.contexts import at_fork, inherited_error, never_free, task_local
from padengine._runtime.pool import POOL, Lease, new_array, returned


class Tally:
    """Live bytes, and their peak since the tally was made."""

    def __init__(self, nbytes: int = 0) -> None:
        self.nbytes = self.peak = nbytes


class _Count(weakref.ref["Buffer"]):
    """A buffer's share of a tally, which outlives the buffer until it has been subtracted."""

    __slots__ = ("nbytes", "tally")
    nbytes: int
    tally: Tally
    __hash__ = object.__hash__  # A weak reference's own fails once its buffer has gone.


TOTAL = Tally()
tallies: dict[str, Tally] = {}
_counts: dict[_Count, None] = {}
# The counts of collected buffers wait here to be subtracted. Doing that in a finaliser would run
# Python code, which could swallow a Ctrl-C.
_collected: set[_Count] = set()
_on_collection = _collected.add
_lock = threading.RLock()
recorders = task_local("recorders", tuple[MutableSequence["KernelRecord"], ...]())


class Buffer:
    """Memory on a device. `native` is an array on the host, or the backend's own buffer object.

    It counts until it is released or collected. The memory is reused only when the last reference
    goes, so a kernel in flight on another thread can never lose it.
    """

    __slots__ = ("__weakref__", "_count", "device", "lease", "native", "nbytes")

    def __init__(
        self, device: Device, native: Any, nbytes: int, lease: Lease | None = None
    ) -> None:
        self.device, self.native, self.nbytes, self.lease = device, native, nbytes, lease
        self._count = count = _Count(self, _on_collection)
        count.tally = tally = tallies.get(device.name) or tallies.setdefault(device.name, Tally())
        count.nbytes = nbytes
        with _lock:
            for ended in tuple(_collected):
                _subtract(ended)
            # No calls from here to the peaks: a signal cannot come between these lines.
            _counts[count] = None
            tally.nbytes += nbytes
            TOTAL.nbytes += nbytes
            tally.peak = tally.nbytes if tally.nbytes > tally.peak else tally.peak
            TOTAL.peak = TOTAL.nbytes if TOTAL.nbytes > TOTAL.peak else TOTAL.peak
        returned(self)

    @property
    def is_live(self) -> bool:
        """Whether the buffer still counts."""
        return self._count in _counts

    def release(self) -> None:
        """Stop counting the buffer."""
        with _lock:
            _subtract(self._count)


def _subtract(count: _Count) -> None:
    if count in _counts:
        del _counts[count]
        count.tally.nbytes -= count.nbytes
        TOTAL.nbytes -= count.nbytes
    _collected.discard(count)


def live_buffers() -> list[Buffer]:
    """Every buffer that counts."""
    return [buffer for count in tuple(_counts) if (buffer := count()) is not None]


def new_buffer(device: Device, work: Work, is_exact: bool = True) -> Buffer:
    """An uninitialised buffer for the result of `work`."""
    if device.is_host:
        device.check_fits(work.nbytes)
        return Buffer(device, new_array(work, device.name), work.nbytes)
    lease = device.new_allocation(work.nbytes, is_exact)
    return Buffer(device, lease.allocation.native, work.nbytes, lease)


def upload(device: Device, array: Array, order: Order, is_exact: bool = True) -> Buffer:
    """A buffer that starts with a copy of `array`. Unless it `is_exact`, it may be far longer."""
    buffer = new_buffer(device, dense(array.shape, array.dtype, order), is_exact)
    try:
        if array.nbytes and device.is_host:
            raw_items(buffer.native)[...] = raw_items(array)
        elif array.nbytes:
            data = dense_bytes(array, order)
            try:
                device.driver().upload(buffer.native, data)
            except MemoryError as error:
                device.retry(error, len(data), lambda: device.driver().upload(buffer.native, data))
    except BaseException:
        buffer.release()
        raise
    return buffer


def download(buffer: Buffer, shape: Shape, dtype: np.dtype[Any], order: Order) -> Array:
    """The buffer's contents on the host: the array itself if it is there already."""
    array: Array = buffer.native
    if not buffer.device.is_host:
        array = new_array(dense(shape, dtype, order), buffer.device.name)
        if buffer.nbytes:
            buffer.device.driver().download(buffer.native, dense_bytes(array, order))
    return array


@dataclass(frozen=True)
class KernelRecord:
    """One kernel launch. `nbytes` is the size of its output; `seconds` includes the device's.

    `stage` is the text that the kernel returned, if any.
    """

    name: str
    backend: str
    input_shapes: tuple[Shape, ...]
    output_shape: Shape
    nbytes: int
    seconds: float
    stage: str | None


def launch(
    device: Device, work: Work, source: Any, target: Any = None, operands: Any = None
) -> Any:
    """Run `work`, and return `target`, which by default is a new host array.

    `source` is what the kernel reads: one source for a call, and a tuple for any other work. If it
    belongs to tensors or uploaded arrays, `operands` has those, and the default is a `Buffer`.
    """
    if device.is_inherited:
        raise inherited_error(device.name)
    if (kernel := device.kernels.get(work._kernel_name)) is None:
        raise BackendError(f"backend {device.name!r} has no kernel {work._kernel_name!r}")
    if type(source) is tuple and type(work) is Call:
        work._arrays = source  # Such a call is never cached, so it has no other launch.
    buffer = None
    if target is None and operands is None:
        target = new_array(work, device.name)
    elif target is None:
        buffer = new_buffer(device, work)
        target = buffer.native
    try:
        try:
            if work._rounds or recorders.get():
                _run(device, kernel, work, source, target, operands)
            elif work.nbytes:
                kernel(device.backend, work, source, target)
        except MemoryError as error:
            again = partial(_run, device, kernel, work, source, target, operands)
            device.retry(error, work.nbytes, again)
    except BaseException:
        if buffer:
            buffer.release()
        raise
    return buffer or target


def _run(
    device: Device, kernel: Kernel, work: Work, source: Any, target: Any, operands: Any
) -> None:
    """Run in IEEE mode, as a kernel that rounds must, and for each profile time the device too."""
    records, stage = recorders.get(), None
    attrs, sources = (work, (source,)) if type(work) is Call else (work._attrs, source)
    if records:
        device.backend.synchronize()
    began = time.perf_counter()
    if work.nbytes:
        stage = in_ieee_mode(kernel, device.backend, attrs, *sources, target)
    if records:
        device.backend.synchronize()
        seconds = time.perf_counter() - began
        inputs = sources if operands is None else operands
        shapes = tuple(x.shape for own in inputs for x in (own if type(own) is tuple else (own,)))
        name, stage = work._kernel_name, stage if isinstance(stage, str) else None
        record = KernelRecord(name, device.name, shapes, work.shape, work.nbytes, seconds, stage)
        for kernels in records:
            kernels.append(record)


def _abandon_device_memory() -> None:
    global _lock
    _lock = threading.RLock()
    for buffer in live_buffers():
        if not buffer.device.is_host:
            buffer.device.is_inherited = True
            never_free((buffer.native, buffer.lease, buffer.device))
    never_free([kept for kept in POOL.allocations if isinstance(kept.home, Device)])
    POOL.allocations.clear()


at_fork(after_in_child=_abandon_device_memory)
