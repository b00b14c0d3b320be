"""The errors. Each is also the built-in that a Python user would catch."""

from typing import Any


class PadEngineError(Exception):
    """The base class of every padengine error."""


class ArgumentError(PadEngineError, ValueError):
    """A bad width, mode, fill, shape or file."""


class ArgumentTypeError(PadEngineError, TypeError):
    """An argument of the wrong type or dtype."""


class BackendError(PadEngineError, RuntimeError):
    """A backend cannot start, or cannot do what was asked."""


class DisposedError(PadEngineError, RuntimeError):
    """A tensor was used after `dispose()`."""


class OutOfMemoryError(PadEngineError, MemoryError):
    """A tensor does not fit on its device."""


class LeakError(PadEngineError, AssertionError):
    """`assert_no_leaks` found tensors or buffers that are still alive."""


def check_function(op: str, name: str, value: object) -> None:
    """Refuse an argument that cannot be called."""
    if not callable(value):
        raise ArgumentTypeError(f"{op}: '{name}' is {value!r}; it must be a function")


def check_type(op: str, name: str, value: object, kind: Any, wanted: str) -> None:
    """Refuse an argument that is not an instance of `kind`. The error asks for what is `wanted`."""
    if not isinstance(value, kind):
        got = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
        raise ArgumentTypeError(f"{op}: '{name}' is a {got}; it must be {wanted}")
