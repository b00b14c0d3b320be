"""Tracked buffers: the one place where live bytes are counted."""

import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._call.call import Target, Work
from padengine._call.layout import Order, Shape, c_order, dense_bytes, raw_items
from padengine._runtime.devices import Device
from padengine._runtime.forks import at_fork, never_free
from padengine._runtime.pool import POOL, Lease
from padengine._runtime.results import new_array, returned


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


class Buffer:
    """Memory on a device. `native` is an array on the host, or the backend's own buffer object.

    It counts until it is released or collected. The memory is reused only when the last reference
    goes, so a kernel in flight on another thread can never lose it.
    """

    __slots__ = ("__weakref__", "_count", "device", "lease", "native", "nbytes")

    def __init__(
        self, device: Device, native: Any, nbytes: int, lease: Lease | None = None
    ) -> None:
        self.device = device
        self.native = native
        self.nbytes = nbytes
        self.lease = lease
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


def dense(shape: Shape, dtype: np.dtype[Any], order: Order | None = None) -> Work:
    """The layout of an array that no kernel writes. It is row-major by default."""
    return Work("", None, dtype, Target(shape, order or c_order(len(shape))))


def upload(device: Device, array: NDArray[Any], order: Order, is_exact: bool = True) -> Buffer:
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


def download(buffer: Buffer, shape: Shape, dtype: np.dtype[Any], order: Order) -> NDArray[Any]:
    """The buffer's contents on the host: the array itself if it is there already."""
    array: NDArray[Any] = buffer.native
    if not buffer.device.is_host:
        array = new_array(dense(shape, dtype, order), buffer.device.name)
        if buffer.nbytes:
            buffer.device.driver().download(buffer.native, dense_bytes(array, order))
    return array


def _abandon_device_memory() -> None:
    global _lock
    _lock = threading.RLock()
    for buffer in live_buffers():
        if not buffer.device.is_host:
            buffer.device.is_inherited = True
            never_free((buffer.native, buffer.lease, buffer.device))
    never_free([allocation for allocation in POOL.allocations if allocation.home is not None])
    POOL.allocations.clear()


at_fork(after_in_child=_abandon_device_memory)
