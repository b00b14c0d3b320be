"""Tracked buffers: the one place where live bytes are counted."""

import itertools
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._planning.layout import Order, Shape, dense_bytes, dense_strides, raw_items
from padengine._runtime.devices import Device
from padengine._runtime.forks import at_fork, never_free
from padengine._runtime.pool import POOL, Lease


class Tally:
    """Live bytes, and their peak since the tally was made."""

    def __init__(self, nbytes: int = 0) -> None:
        self.nbytes = self.peak = nbytes


TOTAL = Tally()
tallies: dict[str, Tally] = {}
observers: ContextVar[tuple[Callable[["Buffer"], None], ...]] = ContextVar("observers", default=())
_live: dict[int, "weakref.ref[Buffer]"] = {}
_serials = itertools.count()


class Buffer:
    """Memory on a device. `native` is an array on the host, or the backend's own buffer object.

    `release()` ends the counting. The memory is reused only when the last reference goes, so a
    kernel in flight on another thread can never lose it.
    """

    __slots__ = ("__weakref__", "_serial", "_tally", "device", "lease", "native", "nbytes")
    _total, _live = TOTAL, _live  # Module globals may be gone when the last buffer dies.

    def __init__(
        self, device: Device, native: Any, nbytes: int, lease: Lease | None = None
    ) -> None:
        self.device = device
        self.native = native
        self.nbytes = nbytes
        self.lease = lease
        self._tally = tally = tallies.get(device.name) or tallies.setdefault(device.name, Tally())
        self._serial = next(_serials)
        # No calls from here to the peaks: threads and signals cannot come between these lines.
        _live[self._serial] = weakref.ref(self)
        tally.nbytes += nbytes
        TOTAL.nbytes += nbytes
        tally.peak = tally.nbytes if tally.nbytes > tally.peak else tally.peak
        TOTAL.peak = TOTAL.nbytes if TOTAL.nbytes > TOTAL.peak else TOTAL.peak
        for observe in observers.get():
            observe(self)

    @property
    def is_live(self) -> bool:
        """Whether the buffer still counts."""
        return self._serial in _live

    def release(self) -> None:
        """Stop counting the buffer."""
        serial = getattr(self, "_serial", None)
        if serial in self._live:
            del self._live[serial]
            self._tally.nbytes -= self.nbytes
            self._total.nbytes -= self.nbytes

    __del__ = release


def live_buffers() -> list[Buffer]:
    """Every buffer that counts."""
    return [buffer for ref in _live.copy().values() if (buffer := ref()) is not None]


def new_buffer(device: Device, shape: Shape, dtype: np.dtype[Any], order: Order) -> Buffer:
    """An uninitialised, dense buffer."""
    strides = dense_strides(shape, dtype.itemsize, order)
    nbytes = strides[order[0]] * shape[order[0]] if shape else dtype.itemsize
    if device.is_host:
        return Buffer(device, device.new_array(shape, dtype, strides, nbytes), nbytes)
    block = device.new_block(nbytes)
    return Buffer(device, block.native, nbytes, Lease(block))


def upload(device: Device, array: NDArray[Any], order: Order) -> Buffer:
    """A buffer that holds a copy of `array`."""
    buffer = new_buffer(device, array.shape, array.dtype, order)
    try:
        if array.nbytes and device.is_host:
            raw_items(buffer.native)[...] = raw_items(array)
        elif array.nbytes:
            device.driver().upload(buffer.native, dense_bytes(array, order))
    except BaseException:
        buffer.release()
        raise
    return buffer


def download(buffer: Buffer, shape: Shape, dtype: np.dtype[Any], order: Order) -> NDArray[Any]:
    """The buffer's contents on the host: the array itself if it is there already."""
    array: NDArray[Any] = buffer.native
    if not buffer.device.is_host:
        strides = dense_strides(shape, dtype.itemsize, order)
        array = buffer.device.new_array(shape, dtype, strides, buffer.nbytes)
        if buffer.nbytes:
            buffer.device.driver().download(buffer.native, dense_bytes(array, order))
    return array


def _abandon_device_memory() -> None:
    for buffer in live_buffers():
        if not buffer.device.is_host:
            buffer.device.is_inherited = True
            never_free((buffer.native, buffer.lease, buffer.device))
    blocks = (*POOL.idle.values(), *POOL.lent.values())
    never_free([block for block in blocks if block.home is not None])
    POOL.idle.clear()


at_fork(after_in_child=_abandon_device_memory)
