"""What belongs to one thread or asyncio task, and what belongs to one process.

GPU drivers belong to the process that started them: in a forked child, any call into one can hang.
"""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, Token
from typing import Any, Generic, TypeVar, cast

from padengine._errors import BackendError

T = TypeVar("T")
_this_thread = threading.local()
_driver_owners: dict[str, int] = {}


class _ThreadBound(Generic[T]):
    """A `ContextVar` whose value holds only in the thread that set it."""

    def __init__(self, name: str, default: T) -> None:
        self._default = default
        self._setting: ContextVar[tuple[T, object]] = ContextVar(name, default=(default, None))

    def get(self) -> T:
        value, owner = self._setting.get()
        # A thread is known by its dict of locals, since a new one may get a dead one's number.
        return value if owner is vars(_this_thread) else self._default

    def set(self, value: T) -> Token[Any]:
        return self._setting.set((value, vars(_this_thread)))

    def reset(self, token: Token[Any]) -> None:
        self._setting.reset(token)


def task_local(name: str, default: T) -> ContextVar[T]:
    """A context variable that no new thread inherits, as it would on free-threaded Python."""
    if getattr(sys.flags, "thread_inherit_context", False):
        return cast(ContextVar[T], _ThreadBound(name, default))
    return ContextVar(name, default=default)


@contextmanager
def holding(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Give `variable` a value for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def pushed(stack: ContextVar[tuple[T, ...]], entry: T) -> AbstractContextManager[None]:
    """Put `entry` on `stack` for the length of a block."""
    return holding(stack, (*stack.get(), entry))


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
