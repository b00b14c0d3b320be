"""Bringing a DataLoader's workers to full speed: their shared memory, and their machine code.

New shared memory costs a page fault for each page, which takes far longer than the pad. So a worker
keeps its segments mapped. Each batch leaves through an open file description of its own, which
holds a shared `flock`. The kernel drops that lock with the last descriptor or mapping, in whichever
process and however that ends. Only then may the worker write there again.
"""

import ctypes
import errno
import math
import mmap
import os
import sys
from contextlib import suppress
from multiprocessing.reduction import ForkingPickler
from types import SimpleNamespace
from typing import Any, cast

import torch
from numpy.typing import NDArray
from torch.utils.data import get_worker_info

from padengine._call.call import check_host_fits
from padengine._call.layout import Order, Shape
from padengine._errors import OutOfMemoryError
from padengine._runtime.backends import active_device, start
from padengine._runtime.contexts import at_fork
from padengine._runtime.pool import POOL, Allocation, returned
from padengine.torch._memory import borrow, new_tensor, on_storage, strides_in
from padengine.torch._routes import is_called_from

if sys.platform == "linux":
    import fcntl

_SMALLEST_SEGMENT = 2**16  # so that small batches of any size share the same few
_BATCHES_KEPT = 8  # The pool's default limit grows to this many, however large they are.
_SEGMENT_PATH = "/memfd:padengine"  # as /proc shows it
_CLOSE_ON_EXEC = 1  # Linux's MFD_CLOEXEC
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000  # Linux's, which Python 3.11 does not name
_COLLAPSE = 25  # Linux's advice to turn a range into huge pages now
_HUGE_PAGE = 2**21
_POPULATE_WRITE = 23  # Linux's advice to get the pages now, and report if they cannot be had
_readied: set[int] = set()  # the processes in which `ready_worker` has run
# Gives a storage that maps so many bytes of a descriptor, and keeps a duplicate of that.
_mapped = torch.UntypedStorage._new_shared_fd_cpu  # type: ignore[attr-defined]
_sharing: Any = torch.multiprocessing.reductions


class _Segment(Allocation):
    """A file in memory. `native` holds it open, and `memory` is the mapping that the worker writes.

    Only as many pages exist as its largest batch has needed.
    """

    def __init__(self, nbytes: int) -> None:
        capacity = nbytes + nbytes // 2
        # conda's Python has no `os.memfd_create`. A failure gives -1, which `ftruncate` refuses.
        descriptor = ctypes.CDLL(None).memfd_create(b"padengine", _CLOSE_ON_EXEC)
        try:
            os.ftruncate(descriptor, capacity)
            is_small = capacity < _HUGE_PAGE
            storage = _mapped(descriptor, capacity if is_small else 1)
            self.memory = storage if is_small else _mapped_on_a_boundary(descriptor, capacity)
        finally:
            os.close(descriptor)
        super().__init__(_Segment, capacity, storage, _BATCHES_KEPT * capacity)
        self._reserved = 0

    def is_lent(self) -> bool:
        return super().is_lent() or self._is_locked()

    def _is_locked(self) -> bool:
        try:
            fcntl.flock(self.native._get_shared_fd(), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return True
        fcntl.flock(self.native._get_shared_fd(), fcntl.LOCK_UN)
        return False

    def lent(self, nbytes: int) -> Any:
        """A storage on the first `nbytes`, which holds the lock."""
        own = self.native._get_shared_fd()
        descriptor = os.open(f"/proc/self/fd/{own}", os.O_RDWR)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            if not self._is_locked():  # An emulated kernel may accept a lock and not keep it.
                raise OSError("locks have no effect")
            if nbytes > self._reserved:
                self._reserve(own, nbytes)
            return _mapped(descriptor, nbytes)
        finally:
            os.close(descriptor)

    def _reserve(self, descriptor: int, nbytes: int) -> None:
        """Get the pages now: writing to one that cannot be had would be a SIGBUS."""
        # Huge pages are far cheaper to get, map and free. The kernel skips an empty range, so each
        # gets one small page first. If it gives none, small pages are reserved instead.
        whole = nbytes - nbytes % _HUGE_PAGE
        for at in range(0, whole, _HUGE_PAGE):
            os.posix_fallocate(descriptor, at, 1)
        pages = ctypes.c_void_p(self.memory.data_ptr()), ctypes.c_size_t(whole)
        ctypes.CDLL(None).madvise(*pages, _COLLAPSE)
        os.posix_fallocate(descriptor, 0, nbytes)
        self._reserved = nbytes


def _mapped_on_a_boundary(descriptor: int, nbytes: int) -> Any:
    """A storage that begins with a file, at an address that huge pages can have.

    The file is mapped over part of a larger, unused mapping. The storage keeps that alive, and
    freeing it unmaps both.
    """
    room = mmap.mmap(-1, nbytes + _HUGE_PAGE, mmap.MAP_SHARED | _MAP_NORESERVE)
    skip = -torch.frombuffer(room, dtype=torch.uint8).data_ptr() % _HUGE_PAGE
    storage = torch.frombuffer(room, dtype=torch.uint8, offset=skip).untyped_storage()
    map_file = ctypes.CDLL(None).mmap
    map_file.restype = ctypes.c_void_p
    pages = ctypes.c_void_p(storage.data_ptr()), ctypes.c_size_t(nbytes)
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | _MAP_FIXED
    if map_file(*pages, access, flags, descriptor, ctypes.c_long(0)) != storage.data_ptr():
        raise OSError("the file cannot be mapped")
    return storage


def _sent(storage: Any) -> Any:
    """torch's way to send a storage to another process, except that `_received` gets a segment."""
    rebuild, arguments = _sharing.reduce_storage(storage)
    if rebuild is _sharing.rebuild_storage_fd:
        # A segment is known by its file's name, since torch 2.6 drops a storage's attributes.
        with suppress(OSError):
            if os.readlink(f"/proc/self/fd/{storage._get_shared_fd()}").startswith(_SEGMENT_PATH):
                return _received, arguments
    return rebuild, arguments


def _received(kind: type, handle: Any, nbytes: int) -> Any:
    """torch finds a storage by its file, even an earlier batch that has moved to other memory."""
    key = _sharing.fd_id(descriptor := handle.detach())
    if (known := _sharing.storage_from_cache(kind, key)) is not None:
        is_there = False
        with suppress(OSError, RuntimeError):  # Its memory now has no descriptor.
            is_there = _sharing.fd_id(known._get_shared_fd()) == key
        if not is_there:
            _sharing.shared_cache.pop(key, None)
    return _sharing.rebuild_storage_fd(kind, SimpleNamespace(detach=lambda: descriptor), nbytes)


def _new_shared(nbytes: int) -> Any:
    """torch's shared memory. An older torch does not reserve it, so a write could be a SIGBUS."""
    try:
        mmap.mmap(-1, nbytes).close()  # If torch cannot map its file, it leaves that in /dev/shm.
        storage = torch.UntypedStorage._new_shared(nbytes)
    except (OSError, RuntimeError) as error:
        raise OutOfMemoryError(f"collate_fn: no {nbytes:,} bytes to share: {error}") from None
    if sys.platform == "linux":
        skip, libc = storage.data_ptr() % mmap.PAGESIZE, ctypes.CDLL(None, use_errno=True)
        pages = ctypes.c_void_p(storage.data_ptr() - skip), ctypes.c_size_t(skip + nbytes)
        if libc.madvise(*pages, _POPULATE_WRITE) and ctypes.get_errno() == errno.EFAULT:
            raise OutOfMemoryError(f"collate_fn: /dev/shm has no room for {nbytes:,} more bytes")
    return storage


def _in_a_segment(nbytes: int, layout: tuple[torch.dtype, Shape, Shape]) -> NDArray[Any]:
    least = max(nbytes, _SMALLEST_SEGMENT)
    lease = POOL.lend(_Segment, "cpu", range(least, 4 * least), _Segment)
    segment = cast(_Segment, lease.allocation)
    try:
        batch = on_storage(returned(segment.lent(nbytes)), *layout)
    except (OSError, RuntimeError):
        POOL.forget(segment)  # Other memory may fit only once this is gone.
        raise
    return borrow(on_storage(segment.memory, *layout), batch)


def new_batch(dtype: torch.dtype, shape: Shape, order: Order) -> NDArray[Any]:
    """An uninitialised array to write a batch to, for which `tensor_of` gives the batch."""
    nbytes, layout = math.prod(shape) * dtype.itemsize, (dtype, shape, strides_in(order, shape))
    if not nbytes or get_worker_info() is None:
        return borrow(new_tensor(*layout))
    check_host_fits(shape, dtype.itemsize)
    strategy = torch.multiprocessing.get_sharing_strategy()
    if sys.platform == "linux" and strategy == "file_descriptor":
        with suppress(AttributeError, OSError, RuntimeError):  # such as an old libc, or no /proc
            return _in_a_segment(nbytes, layout)
    # Here nothing tells when the batch is gone. A worker would copy any other memory to send it.
    return borrow(on_storage(returned(_new_shared(nbytes)), *layout))


def ready_worker() -> None:
    """In a worker, load the machine code now, or start its compiler for later epochs."""
    if get_worker_info() is not None and os.getpid() not in _readied:
        _readied.add(os.getpid())
        active_device().backend.warm_up(waits=False)


def _load_for_workers() -> None:
    """Load cached machine code once before the fork, or each worker would stall to load its own."""
    if is_called_from("torch.utils.data.dataloader"):
        start("cpu").backend.warm_up(compiles=False)


at_fork(before=_load_for_workers)
ForkingPickler.register(torch.UntypedStorage, _sent)
