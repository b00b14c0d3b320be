"""State that belongs to one thread or asyncio task, and to the tasks that it starts."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, Token
from typing import Any, Generic, NamedTuple, TypeVar, cast

T = TypeVar("T")
_this_thread = threading.local()


class _Setting(NamedTuple):
    value: Any
    owner: object


class _ThreadBound(Generic[T]):
    """A `ContextVar` whose value holds only in the thread that set it."""

    def __init__(self, name: str, default: T) -> None:
        self._default = default
        self._setting: ContextVar[_Setting | None] = ContextVar(name, default=None)

    def get(self) -> T:
        setting = self._setting.get()
        # A thread's own dict names it. Its number could have been a dead thread's.
        return setting.value if setting and setting.owner is vars(_this_thread) else self._default

    def set(self, value: T) -> Token[Any]:
        return self._setting.set(_Setting(value, vars(_this_thread)))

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
