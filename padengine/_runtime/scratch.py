"""Tracked working memory for kernels."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from padengine._runtime.backends import active_device, started
from padengine._runtime.base import Backend
from padengine._runtime.buffers import dense, new_buffer


@contextmanager
def scratch(backend: Backend, nbytes: int) -> Iterator[Any]:
    """Inside a kernel: a native buffer from the pool, which counts until the block ends.

    >>> with scratch(pe.find_backend("cpu"), 64) as memory:
    ...     memory.nbytes
    64
    """
    # Another thread may have changed the active backend since the kernel began.
    devices = (active_device(), *started.copy().values())
    device = next(device for device in devices if device.backend is backend)
    buffer = new_buffer(device, dense((nbytes,), np.dtype(np.uint8)))
    try:
        yield buffer.native
    finally:
        buffer.release()
