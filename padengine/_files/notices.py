"""Notices of metadata that was dropped or may be out of date, printed as one line at the end."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from pathlib import Path
from typing import NamedTuple


class Fate(Enum):
    """What became of some metadata, in the words that the user sees."""

    DROPPED = "dropped, as it would no longer be true"
    COPIED = "copied, but may no longer be true"
    NOT_CARRIED = "dropped, as it cannot be written in this format"
    CUT = "dropped, as it may show what was cropped away"


class Notice(NamedTuple):
    fate: Fate
    what: str


_NOTICES: ContextVar[set[Notice]] = ContextVar("notices")


def notify(fate: Fate, what: str) -> None:
    """Record a notice, to print if the running job succeeds. `summary` adds the file's name."""
    _NOTICES.get().add(Notice(fate, what))


@contextmanager
def collecting() -> Iterator[set[Notice]]:
    """Yield a set that collects this thread's notices until the `with` ends."""
    notices: set[Notice] = set()
    token = _NOTICES.set(notices)
    try:
        yield notices
    finally:
        _NOTICES.reset(token)


def summary(notices: dict[Path, set[Notice]]) -> str:
    """Each notice once, with the sources that gave it. Empty if there are none."""
    parts: dict[str, list[str]] = {}
    for notice in sorted(set().union(*notices.values()), key=str):
        first, *rest = sorted(source for source, given in notices.items() if notice in given)
        sources = f"{first} and {len(rest)} more" if rest else first
        parts.setdefault(notice.fate.value, []).append(f"{notice.what} ({sources})")
    return "; ".join(f"{fate}: {', '.join(names)}" for fate, names in parts.items())
