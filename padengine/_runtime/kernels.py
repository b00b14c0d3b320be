"""The kernel registry, keyed by (kernel, backend)."""

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._runtime.backends import find_backend, kernel_tables, started
from padengine._runtime.base import Kernel


def register_kernel(kernel_name: str, backend_name: str, kernel: Kernel) -> None:
    """Make `kernel(backend, attrs, *inputs, output)` serve `kernel_name`, in place of any other.

    >>> register_kernel("Negate", "cpu", lambda backend, attrs, x, out: np.negative(x, out))
    >>> unregister_kernel("Negate", "cpu")
    """
    if not callable(kernel):
        raise ArgumentTypeError(f"register_kernel: 'kernel' is {kernel!r}; it must be callable")
    kernel_tables.setdefault(backend_name, {})[kernel_name] = kernel
    _refit(backend_name)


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
        raise ArgumentError(
            f"unregister_kernel: backend {backend_name!r} has no kernel {kernel_name!r}"
        )
    _refit(backend_name)


def copy_registered_kernels(from_backend: str, to_backend: str) -> None:
    """Register all of one backend's kernels for another.

    >>> pe.register_backend("mine", pe.backend.HostBackend)
    >>> copy_registered_kernels("reference", "mine")
    >>> pe.remove_backend("mine")
    """
    kernels = get_kernels_for_backend(from_backend)
    if not kernels:
        raise ArgumentError(f"copy_registered_kernels: backend {from_backend!r} has no kernels")
    kernel_tables.setdefault(to_backend, {}).update(kernels)
    _refit(to_backend)


def _refit(backend_name: str) -> None:
    if device := started.get(backend_name):
        device.find_short_way()


def _table(backend_name: str) -> dict[str, Kernel]:
    find_backend(backend_name)  # A backend brings its own kernels when it starts.
    return kernel_tables.get(backend_name, {})
