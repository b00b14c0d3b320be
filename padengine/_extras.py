"""Saying which extra an optional import belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager

from padengine._errors import PadEngineError


class MissingExtraError(PadEngineError, ModuleNotFoundError):
    """An optional dependency is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into an error that gives the install command."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"this needs the '{extra}' extra ({error}); "
            f'in a clone of padengine, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
