"""What a backend must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._call.call import Call, physical_memory
from padengine._call.layout import Shape
from padengine._errors import BackendError

Kernel = Callable[..., object]


class DeviceInfo(NamedTuple):
    """What `padengine devices` shows. `max_bytes` is the size of the largest tensor."""

    name: str
    is_hardware: bool
    max_bytes: int
    limits: Mapping[str, int] = {}


class DeviceArray(NamedTuple):
    """Where the cells of a device library's own array lie in a buffer, in bytes."""

    buffer: Any
    shape: Shape
    dtype: np.dtype[Any]
    strides: Shape
    offset: int


class Backend(ABC):
    """A device and its kernels. Subclass `HostBackend` or `DeviceBackend`.

    `pool_bytes` is what the pool may keep of its memory, if that is more than the default.
    """

    info: DeviceInfo
    kernels: Mapping[str, Kernel] = {}
    pool_bytes = 0

    def converts(self, call: Call) -> bool:
        """Whether `Pad` applies `call.conversion`. If not, NumPy converts on the host first."""
        return False

    def synchronize(self) -> None:  # noqa: B027
        """Wait for all the work sent so far."""

    def warm_up(self, *, compiles: bool = True, waits: bool = True) -> str:
        """Reach the fastest stage, if the backend has stages, and describe the one that it is in.

        Code that is missing is made only if it `compiles`, and in the background unless it `waits`.
        """
        return ""


class HostBackend(Backend):
    """A backend whose kernels take NumPy arrays. The engine allocates them."""

    def __init__(self, name: str = "host memory") -> None:
        self.info = DeviceInfo(name, True, physical_memory())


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

    def check_writable(self, op: str, name: str, buffer: Any) -> None:
        """Raise unless kernels can write to the user's `buffer`."""

    def memory_of(self, buffer: Any) -> tuple[object, int]:
        """What identifies the memory that `buffer` is a part of, and where in that it begins."""
        return id(buffer), 0

    def device_array(self, array: Any) -> DeviceArray | None:
        """Where `array` lies, if it is an array of the device's own library."""
        return None

    def before_using(self, array: Any) -> None:
        """Make later launches wait for the work that is pending on a `device_array`."""

    def after_writing(self, array: Any) -> None:
        """Make the users of a `device_array` wait for the launches so far."""
