"""What a backend provides, and the `Device` by which the engine holds one that has started."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.fits import ALIGNMENTS, OVERFLOWS
from padengine._arguments.plan import LONGEST_KEY, make_room, plans
from padengine._call.border import Border
from padengine._call.call import Call, physical_memory
from padengine._call.layout import Outline, Shape
from padengine._errors import BackendError, OutOfMemoryError
from padengine._runtime import pool
from padengine._runtime.contexts import inherited_error
from padengine._runtime.pool import POOL, Allocation, Lease

Kernel = Callable[..., object]
Reading = tuple[Any, ...]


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

    def after_using(self, array: Any) -> None:
        """Make the users of a `device_array` wait for the launches that read or wrote it."""


def _decline(*_: object) -> Any:
    return NotImplemented


def _copied(value: Any) -> Any:
    """A copy of the lists, dicts and arrays in `value`. `deepcopy` would also change its dtypes."""
    if (kind := type(value)) is dict:
        return dict(_copied(list(value.items())))
    if kind is list or kind is tuple:
        return kind(map(_copied, value))
    return value.copy() if kind is np.ndarray else value


class ShortWay:
    """Functions that front ends try first, if the kernel `Pad` has this as its `short_way`.

    Each goes from a front end's arguments straight to its result, and works out only the shapes.
    The border comes from a *reading*, a tuple `(reader, *options)`, as `reader(x, *options)` gives
    it for the rank and dtype of `x`. For arguments that it does not take, for every error, and
    until a backend replaces it, a function returns `NotImplemented` before it has written. The
    other members are what it needs of the engine: the names of the options, the cache and the pool.
    """

    alignments, overflows = ALIGNMENTS, OVERFLOWS
    plans, longest_key = plans, LONGEST_KEY
    smallest_pooled, pooled_bytes = pool.SMALLEST_POOLED_ARRAY, staticmethod(pool.pooled_bytes)

    def __init__(self) -> None:
        self.fill_halo = self.pad = self.pad_batch = _decline
        self.torch_pad = self.unpad = self.window = _decline

    @staticmethod
    def read(reading: Reading, rank: int, dtype: np.dtype[Any]) -> tuple[Border | None, Reading]:
        """The border of `reading`, or `None` for an error; and the copy of it that was read.

        Cache the border under that copy, since another thread may change a list in the original.
        """
        make_room()
        reader, *options = frozen = _copied(reading)
        try:
            return reader(Outline((0,) * rank, dtype), *options), frozen
        except Exception:  # The long way raises it again, in its turn among the other arguments'.
            return None, frozen


CLOSED = ShortWay()


class Device:
    """A backend that has started under a name."""

    def __init__(self, name: str, backend: Backend, kernels: dict[str, Kernel]) -> None:
        self.name = name
        self.backend = backend
        self.is_host = not isinstance(backend, DeviceBackend)
        self.is_inherited = False
        self.kernels = kernels
        self.find_short_way()

    def find_short_way(self) -> None:
        """Take the short way of the kernel that is now registered as `Pad`."""
        self.short_way: ShortWay = getattr(self.kernels.get("Pad"), "short_way", CLOSED)

    def can_run(self, call: Call) -> bool:
        """Whether the kernel takes `call` as it is, with any conversion."""
        return not call.conversion or self.backend.converts(call)

    def driver(self) -> DeviceBackend:
        """The backend of a device that is not the host, provided that it is safe to call."""
        if self.is_inherited:
            raise inherited_error(self.name)
        assert isinstance(self.backend, DeviceBackend)
        return self.backend

    def new_allocation(self, nbytes: int, is_exact: bool) -> Lease:
        """An uninitialised device buffer. One that `to_native` may hand out must be `is_exact`."""
        self.check_fits(nbytes)
        least = nbytes if is_exact else min(pool.rounded_up(nbytes), self.backend.info.max_bytes)
        least, allocate = max(least + -least % 16, 16), self.driver().allocate
        sizes, most = range(least, least + 1 if is_exact else 2 * least), self.backend.pool_bytes
        return POOL.lend(self, self.name, sizes, lambda n: Allocation(self, n, allocate(n), most))

    def retry(self, error: MemoryError, nbytes: int, action: Callable[[], object]) -> None:
        """Run `action` again with the pool emptied: a driver may allocate only at first use."""
        if self.is_host or isinstance(error, OutOfMemoryError):
            raise error
        # The driver frees what the pool gives up only when the work on it is done, so wait first.
        pool.retried(self.name, nbytes, self.backend.synchronize)
        pool.retried(self.name, nbytes, action)

    def check_fits(self, nbytes: int) -> None:
        """Refuse a tensor that is past the backend's limit."""
        pool.check_fits(self.name, nbytes, self.backend.info.max_bytes)
