"""The registry of backends and of their kernels, and which backend is active."""

import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from operator import attrgetter
from typing import Any

import numpy as np

from padengine._call.call import dense
from padengine._errors import ArgumentError, BackendError, check_function, check_type
from padengine._runtime.base import CLOSED, Backend, Device, Kernel, ShortWay
from padengine._runtime.contexts import at_fork, holding, inherited_error, never_free, task_local
from padengine._runtime.launch import new_buffer, recorders
from padengine._runtime.pool import empty_pool

# Each backend's factory, or the path to that, and its priority. `cpu` leads because host data pads
# faster in place than it travels to a GPU.
_entries: dict[str, tuple[Callable[[], Backend] | str, float]] = {
    "cpu": ("padengine_cpu:CpuBackend", 4),
    "opencl": ("padengine_opencl:OpenCLBackend", 3),
    "webgpu": ("padengine_webgpu:WebGPUBackend", 2),
    "reference": ("padengine_reference:ReferenceBackend", 1),
}
kernel_tables: dict[str, dict[str, Kernel]] = {}
started: dict[str, Device] = {}
_lock = threading.RLock()
_default: Device | None = None
_local: ContextVar[Device | None] = task_local("backend", None)
_get_local, _get_recorders = _local.get, recorders.get  # bound once, for the speed of small pads
_entry_points_read = False
_PRELOADED = ("padengine_cpu", "padengine_reference")
_importing: set[str] = set()
_imports_cut_short: set[str] = set()


def active_device() -> Device:
    """The backend that ops run on in this thread or task."""
    return _get_local() or _default or _choose_default()


def short_way() -> ShortWay:
    """The entries to try first. They are closed while launches are being recorded."""
    device = _get_local() or _default
    return CLOSED if device is None or _get_recorders() else device.short_way


# `torch.compile` cannot follow a context variable, and reads this in its place.
short_way._torchdynamo_inline = lambda: CLOSED  # type: ignore[attr-defined]


def set_backend(name: str) -> None:
    """Make `name` the backend of every thread. If it cannot start, raise and keep the old one.

    >>> set_backend("cpu")
    """
    global _default
    _default = start(name)
    if _local.get():
        _local.set(_default)


def get_backend() -> str:
    """The name of the active backend.

    >>> with use_backend("reference"):
    ...     get_backend()
    'reference'
    """
    return active_device().name


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Run a block on backend `name`, in this thread or task alone.

    >>> with use_backend("reference"):
    ...     pe.pad([1, 2], 1).backend
    'reference'
    """
    with holding(_local, start(name)):
        yield


def available_backends() -> list[str]:
    """The backends that start here, best first. This starts them all, GPU drivers included.

    >>> available_backends()[0]
    'cpu'
    """
    return [name for name in backend_names() if find_backend(name)]


def synchronize() -> None:
    """Wait until the active device has finished all its work.

    >>> synchronize()
    """
    device = active_device()
    (device.backend if device.is_host else device.driver()).synchronize()


def warm_up() -> None:
    """Compile the `cpu` backend's machine code if it is missing, load it, and wait for both.

    No pad needs this. It is for image builds, benchmarks, and parents that are about to fork.
    If the code cannot be had, it raises `BackendError` with the reason.

    >>> warm_up()
    >>> pe.profile(lambda: pe.numpy.pad([1], 1)).kernels[0].stage
    'machine code'
    """
    start("cpu").backend.warm_up()


def register_backend(name: str, factory: Callable[[], Backend], priority: float = 0) -> None:
    """Add a backend. `factory` runs on first use; the highest priority that starts is the default.

    >>> from padengine_reference import ReferenceBackend
    >>> register_backend("mine", ReferenceBackend)
    >>> remove_backend("mine")
    """
    check_function("register_backend", "factory", factory)
    check_type("register_backend", "name", name, str, "a string")
    check_type("register_backend", "priority", priority, int | float, "a number")
    with _lock:
        if name in _entries:
            raise ArgumentError(f"register_backend: {name!r} is taken; call remove_backend first")
        _entries[name] = factory, priority


def find_backend(name: str) -> Backend | None:
    """The backend object, started if need be, or `None` if it is unknown or cannot start.

    >>> find_backend("cpu").info.is_hardware
    True
    """
    try:
        return start(name).backend
    except BackendError:
        return None


def remove_backend(name: str) -> None:
    """Forget a backend and its kernels. Its tensors stay readable, and move when next used.

    >>> register_backend("mine", lambda: find_backend("reference"))
    >>> remove_backend("mine")
    """
    global _default
    with _lock:
        check_registered(name)
        del _entries[name]
        kernel_tables.pop(name, None)
        if started.pop(name, None) is _default:
            _default = None
    empty_pool()


def backend_names() -> list[str]:
    """Every registered name, best first."""
    global _entry_points_read
    from importlib.metadata import entry_points  # Slow to import, and rarely needed.

    with _lock:
        if not _entry_points_read:
            for point in entry_points(group="padengine.backends"):
                _entries.setdefault(point.name, (point.value, 0))
            _entry_points_read = True
    return _by_priority()


def start(name: str) -> Device:
    """The backend called `name`, started on first use. A failed start is tried again next time."""
    with _lock:
        check_registered(name)
        if name not in started:
            try:
                factory, _ = _entries[name]
                backend = (_resolve(factory) if isinstance(factory, str) else factory)()
                if not isinstance(backend, Backend):
                    raise TypeError(f"{backend!r} is not a Backend")
            except Exception as error:
                raise BackendError(f"backend {name!r} cannot start: {error}") from error
            kernels = kernel_tables.setdefault(name, {})
            kernels.update({**backend.kernels, **kernels})
            started[name] = Device(name, backend, kernels)
        if started[name].is_inherited:
            raise inherited_error(name)
        return started[name]


def check_registered(name: str) -> None:
    """Refuse an unknown backend. Entry points are read only for a name that is not yet known."""
    if not isinstance(name, str) or (name not in _entries and name not in backend_names()):
        names = ", ".join(backend_names())
        raise BackendError(f"there is no backend {name!r}; choose from {names}")


def _resolve(path: str) -> Any:
    module, _, name = path.partition(":")
    if module in _imports_cut_short:
        raise BackendError("the process was forked while another thread was importing it")
    if module in _PRELOADED and hasattr(sys.modules.get(module), name):
        return getattr(sys.modules[module], name)  # A fork at this moment cuts no import short.
    _importing.add(module)
    try:
        return attrgetter(name)(importlib.import_module(module))
    finally:
        _importing.discard(module)


def preload_host_backends() -> None:
    """Import the host backends now. In a first pad, a Ctrl-C or a fork could cut that short."""
    for module in _PRELOADED:
        with suppress(ImportError):
            importlib.import_module(module)


def _choose_default() -> Device:
    global _default
    with _lock:
        if _default is None:
            wanted = os.environ.get("PADENGINE_BACKEND")
            try:
                _default = start(wanted) if wanted else _best_device()
            except BackendError as error:
                source = f"PADENGINE_BACKEND is {wanted!r}, but " if wanted else ""
                raise BackendError(f"{source}{error}") from error
        return _default


def _best_device() -> Device:
    for name in _by_priority():
        try:
            return start(name)
        except BackendError as error:
            if isinstance(error.__cause__, MemoryError):  # Memory may free up, so try no other.
                raise
    raise BackendError("no backend starts; run `padengine devices` to see why")


def _by_priority() -> list[str]:
    entries = _entries.copy()
    return sorted(entries, key=lambda name: -entries[name][1])


def register_kernel(kernel_name: str, backend_name: str, kernel: Kernel) -> None:
    """Make `kernel(backend, attrs, *inputs, output)` serve `kernel_name`, in place of any other.

    >>> register_kernel("Negate", "cpu", lambda backend, attrs, x, out: np.negative(x, out))
    >>> unregister_kernel("Negate", "cpu")
    """
    check_function("register_kernel", "kernel", kernel)
    _update_kernels(backend_name, {kernel_name: kernel})


def get_kernel(kernel_name: str, backend_name: str) -> Kernel | None:
    """The registered kernel, or `None`.

    >>> callable(get_kernel("Pad", "cpu"))
    True
    """
    return _table(backend_name).get(kernel_name)


def get_kernels_for_backend(backend_name: str) -> dict[str, Kernel]:
    """A backend's kernels, by name.

    >>> sorted(name for name in get_kernels_for_backend("cpu") if name.startswith("Pad"))
    ['Pad', 'PadGrad']
    """
    return _table(backend_name).copy()


def unregister_kernel(kernel_name: str, backend_name: str) -> None:
    """Remove a kernel. Ops that need it then raise `BackendError` on that backend.

    >>> register_kernel("Pad", "mine", get_kernel("Pad", "cpu"))
    >>> unregister_kernel("Pad", "mine")
    """
    if _table(backend_name).pop(kernel_name, None) is None:
        raise ArgumentError(f"unregister_kernel: {backend_name!r} has no kernel {kernel_name!r}")
    _update_kernels(backend_name, {})


def copy_registered_kernels(from_backend: str, to_backend: str) -> None:
    """Register all of one backend's kernels for another.

    >>> pe.register_backend("mine", pe.backend.HostBackend)
    >>> copy_registered_kernels("reference", "mine")
    >>> pe.remove_backend("mine")
    """
    if not (kernels := get_kernels_for_backend(from_backend)):
        raise ArgumentError(f"copy_registered_kernels: backend {from_backend!r} has no kernels")
    _update_kernels(to_backend, kernels)


def _update_kernels(backend_name: str, kernels: dict[str, Kernel]) -> None:
    """Add any `kernels` to a backend's table, and take the short way of its present `Pad`."""
    kernel_tables.setdefault(backend_name, {}).update(kernels)
    if device := started.get(backend_name):
        device.find_short_way()


def _table(backend_name: str) -> dict[str, Kernel]:
    find_backend(backend_name)  # A backend brings its own kernels when it starts.
    return kernel_tables.get(backend_name, {})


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


def _disown_devices() -> None:
    global _lock
    _lock = threading.RLock()
    _imports_cut_short.update(_importing)
    for device in started.values():
        if not device.is_host:
            device.is_inherited = True
            never_free(device)


# A fork never waits for the lock: its holder may be importing, and so waiting for the fork.
at_fork(after_in_child=_disown_devices)
