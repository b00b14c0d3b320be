"""What a backend must provide."""

import math
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._errors import BackendError, OutOfMemoryError
from padengine._runtime.short_way import OPEN

Kernel = Callable[..., object]


class DeviceInfo(NamedTuple):
    """What `padengine devices` shows. `max_bytes` is the size of the largest tensor."""

    name: str
    is_hardware: bool
    max_bytes: int
    limits: Mapping[str, int] = {}


class Backend(ABC):
    """A device and its kernels. Subclass `HostBackend` or `DeviceBackend`."""

    info: DeviceInfo
    kernels: Mapping[str, Kernel] = {}
    _pool_bytes = 0  # what the pool may keep of its memory, if that is more than the default
    # `cpu` stores its entries here on loading. It is on the base class since any backend may borrow
    # `cpu`'s kernels.
    _short_way = OPEN

    def synchronize(self) -> None:  # noqa: B027
        """Wait for all the work sent so far."""

    def _warm_up(self) -> None:  # noqa: B027
        """Reach the fastest stage now."""

    def _describe_stage(self) -> str:
        return ""

    def _serves(self, kernels: Mapping[str, Kernel]) -> bool:
        """Whether the short way may be taken in place of `kernels`."""
        return False


class HostBackend(Backend):
    """A backend whose kernels take NumPy arrays. The engine allocates them."""

    def __init__(self, name: str = "host memory") -> None:
        self.info = DeviceInfo(name, True, _physical_memory())


class DeviceBackend(Backend):
    """A backend with its own buffers. The engine frees one by dropping its last reference."""

    @abstractmethod
    def allocate(self, nbytes: int) -> Any:
        """A new buffer of `nbytes`, a positive multiple of 16. Raises `MemoryError` if full."""

    @abstractmethod
    def upload(self, buffer: Any, data: NDArray[np.uint8]) -> None:
        """Copy `data` to the start of `buffer`. The caller may change `data` afterwards."""

    @abstractmethod
    def download(self, buffer: Any, data: NDArray[np.uint8]) -> None:
        """Fill `data` from the start of `buffer`, after all earlier work."""

    def check_buffer(self, buffer: Any, nbytes: int) -> None:
        """Raise unless kernels can read `nbytes` from the user's `buffer`."""
        raise BackendError(f"{type(self).__name__} cannot wrap native buffers")

    def _check_writable(self, op: str, name: str, buffer: Any) -> None:
        """Raise unless kernels can write to the user's `buffer`."""


def _physical_memory() -> int:
    if sys.platform == "win32":
        return sys.maxsize  # Windows never overcommits, so the allocation itself refuses.
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_host_fits(shape: tuple[int, ...], itemsize: int) -> None:
    """Refuse an array that is larger than the machine's memory, before NumPy is asked for it."""
    if math.prod(max(length, 1) for length in shape) * itemsize > _physical_memory():
        raise OutOfMemoryError(f"an array of shape {shape} would not fit in this machine's memory")
