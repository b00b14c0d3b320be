"""The backend registry, and which backend is active."""

import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple

from padengine._errors import ArgumentError, ArgumentTypeError, BackendError
from padengine._runtime.base import Backend, Kernel
from padengine._runtime.contexts import holding, task_local
from padengine._runtime.devices import Device
from padengine._runtime.forks import at_fork, inherited_error, never_free
from padengine._runtime.launch import recorders
from padengine._runtime.pool import empty_pool
from padengine._runtime.short_way import CLOSED, ShortWay


class _Entry(NamedTuple):
    factory: Callable[[], Backend] | str
    priority: float


# `cpu` leads because host data pads faster in place than it travels to a GPU.
_entries = {
    "cpu": _Entry("padengine_cpu:CpuBackend", 4),
    "opencl": _Entry("padengine_opencl:OpenCLBackend", 3),
    "webgpu": _Entry("padengine_webgpu:WebGPUBackend", 2),
    "reference": _Entry("padengine_reference:ReferenceBackend", 1),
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
    if not callable(factory):
        raise ArgumentTypeError(f"register_backend: 'factory' is {factory!r}; it must be callable")
    if not isinstance(name, str) or not isinstance(priority, int | float):
        raise ArgumentTypeError(
            f"register_backend: 'name' is {name!r} and 'priority' is {priority!r}; "
            "they must be a string and a number"
        )
    with _lock:
        if name in _entries:
            raise ArgumentError(
                f"register_backend: {name!r} is taken; call remove_backend({name!r}) first"
            )
        _entries[name] = _Entry(factory, priority)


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
        _entry(name)
        del _entries[name]
        kernel_tables.pop(name, None)
        if started.pop(name, None) is _default:
            _default = None
    empty_pool()


def backend_names() -> list[str]:
    """Every registered name, best first."""
    _read_entry_points()
    return _by_priority()


def start(name: str) -> Device:
    """The backend called `name`, started on first use. A failed start is tried again next time."""
    with _lock:
        entry = _entry(name)
        if name not in started:
            backend = _run_factory(name, entry)
            kernels = kernel_tables.setdefault(name, {})
            kernels.update({**backend.kernels, **kernels})
            started[name] = Device(name, backend, kernels)
        if started[name].is_inherited:
            raise inherited_error(name)
        return started[name]


def _entry(name: str) -> _Entry:
    if not isinstance(name, str) or (name not in _entries and name not in backend_names()):
        raise BackendError(
            f"there is no backend {name!r}; choose from {', '.join(backend_names())}"
        )
    return _entries[name]


def _run_factory(name: str, entry: _Entry) -> Backend:
    try:
        factory = entry.factory
        backend = (_resolve(factory) if isinstance(factory, str) else factory)()
    except Exception as error:
        raise BackendError(f"backend {name!r} cannot start: {error}") from error
    if not isinstance(backend, Backend):
        raise BackendError(f"backend {name!r} cannot start: {backend!r} is not a Backend")
    return backend


def _resolve(path: str) -> Callable[[], Backend]:
    module, _, name = path.partition(":")
    if module in _imports_cut_short:
        raise BackendError("the process was forked while another thread was importing it")
    if module in _PRELOADED and hasattr(sys.modules.get(module), name):
        return getattr(sys.modules[module], name)  # type: ignore[no-any-return]
    import pkgutil

    _importing.add(module)
    try:
        return pkgutil.resolve_name(path)  # type: ignore[no-any-return]
    finally:
        _importing.discard(module)


def preload_host_backends() -> None:
    """Import now what a first pad would, where a Ctrl-C or a fork could leave it half done."""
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
            if isinstance(error.__cause__, MemoryError):  # It may pass; a default would stay.
                raise
    raise BackendError("no backend starts; run `padengine devices` to see why")


def _by_priority() -> list[str]:
    entries = _entries.copy()
    return sorted(entries, key=lambda name: -entries[name].priority)


def _read_entry_points() -> None:
    global _entry_points_read
    from importlib.metadata import entry_points  # Slow to import, and rarely needed.

    with _lock:
        if not _entry_points_read:
            for point in entry_points(group="padengine.backends"):
                _entries.setdefault(point.name, _Entry(point.value, 0))
            _entry_points_read = True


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
