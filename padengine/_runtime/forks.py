"""Keeping GPU drivers out of forked children, where any call into them can hang."""

import ctypes
import os
from collections.abc import Callable

from padengine._errors import BackendError

_driver_owners: dict[str, int] = {}


def claim_driver(name: str) -> None:
    """Call before touching a driver. Raises in a fork of a process that had touched it.

    >>> claim_driver("my driver")
    """
    if _driver_owners.setdefault(name, os.getpid()) != os.getpid():
        raise inherited_error(name)


def inherited_error(name: str) -> BackendError:
    """The error for a device that came through a fork."""
    return BackendError(
        f"backend {name!r} was started before this process forked, and its driver does not survive "
        "a fork. Start workers with the 'spawn' method, or use the 'cpu' backend in them"
    )


def never_free(value: object) -> None:
    """Keep `value` alive even through interpreter exit: freeing it would call the driver."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def at_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, on the platforms that fork.

    >>> at_fork(after_in_child=lambda: None)
    """
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)
