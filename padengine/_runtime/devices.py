"""A started backend as the engine holds it: its name, its kernels and its allocations."""

from collections.abc import Callable

from padengine._call.call import Call
from padengine._errors import BackendError, OutOfMemoryError
from padengine._runtime.base import Backend, DeviceBackend, Kernel
from padengine._runtime.forks import inherited_error
from padengine._runtime.pool import POOL, Allocation, Lease, empty_pool, no_room
from padengine._runtime.results import check_fits, rounded_up
from padengine._runtime.short_way import CLOSED, ShortWay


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

    def kernel(self, name: str) -> Kernel:
        """The registered kernel. No other backend's ever stands in."""
        if self.is_inherited:
            raise inherited_error(self.name)
        try:
            return self.kernels[name]
        except KeyError:
            raise BackendError(f"backend {self.name!r} has no kernel {name!r}") from None

    def new_allocation(self, nbytes: int, is_exact: bool) -> Lease:
        """An uninitialised device buffer. One that `to_native` may hand out must be `is_exact`."""
        self.check_fits(nbytes)
        least = nbytes if is_exact else min(rounded_up(nbytes), self.backend.info.max_bytes)
        least, allocate = max(least + -least % 16, 16), self.driver().allocate
        sizes, allowance = (
            range(least, least + 1 if is_exact else 2 * least),
            self.backend.pool_bytes,
        )
        return POOL.lend(
            self, self.name, sizes, lambda n: Allocation(self, n, allocate(n), allowance)
        )

    def retry(self, error: MemoryError, nbytes: int, action: Callable[[], object]) -> None:
        """Run `action` again with the pool emptied: a driver may allocate only at first use."""
        if self.is_host or isinstance(error, OutOfMemoryError):
            raise error
        try:
            empty_pool()
            self.backend.synchronize()
            action()
        except MemoryError as again:
            raise no_room(self.name, nbytes, again) from None

    def check_fits(self, nbytes: int) -> None:
        """Refuse a tensor that is past the backend's limit."""
        check_fits(self.name, nbytes, self.backend.info.max_bytes)
