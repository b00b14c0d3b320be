"""Showing text that came from a model file."""

from collections.abc import Iterator
from contextlib import contextmanager

from padengine import PadEngineError


def decoded(name: str | bytes | None) -> str:
    """A stored name as a string, whether or not it is valid UTF-8."""
    return name.decode(errors="backslashreplace") if isinstance(name, bytes) else name or ""


def plain(text: str, limit: int = 300) -> str:
    """`text` made safe to print: cut to `limit` characters, with control characters escaped."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:limit])
    return shown + "..." * (len(text) > limit)


def label(kind: str, index: int, name: str) -> str:
    """How a message refers to an operand or a node."""
    return f"{kind} {index} '{plain(name)}'" if name else f"{kind} {index}"


@contextmanager
def located(where: str) -> Iterator[None]:
    """Begin the message of any padengine error in the block with `where`, once."""
    try:
        yield
    except PadEngineError as error:
        error.args = (f"{where}: {str(error).removeprefix(f'{where}: ')}",)
        raise
