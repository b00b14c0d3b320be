"""The leak check."""

import gc
import sys
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from padengine._errors import LeakError
from padengine._runtime.buffers import Buffer
from padengine._runtime.contexts import pushed
from padengine._runtime.launch import recorders
from padengine._runtime.results import observers
from padengine._tensors.accounting import held_internally, owner_of
from padengine._tensors.tensor import Tensor, live_tensors, watchers

_PASSED_OVER = ("padengine", "contextlib", "torch")  # No user's line is in these.


class _Origin(NamedTuple):
    """Something that was made in the block, what it is, and the line that made it."""

    made: "weakref.ref[Any]"
    kind: str
    line: str


@contextmanager
def assert_no_leaks(*, arrays: bool = False) -> Iterator[None]:
    """Raise `LeakError` if a tensor or kernel buffer made in the block is alive at its end.

    With `arrays`, so is an array or a torch tensor that padengine returned in the block, or a view
    of one.

    >>> with assert_no_leaks():
    ...     pe.pad([1, 2], 1).dispose()
    >>> with assert_no_leaks(arrays=True):
    ...     total = pe.numpy.pad([1, 2], 1).sum()
    """
    origins: dict[int, _Origin] = {}

    def note(made: Any) -> None:
        if arrays or isinstance(made, Tensor | Buffer):
            owner = owner_of(made)
            forget = partial(origins.pop, id(owner))  # No Python code may run in a callback.
            origins[id(owner)] = _Origin(weakref.ref(owner, forget), _kind(made), _calling_line())

    # The short way makes its arrays in machine code, unseen. Recording launches closes it.
    recording = pushed(recorders, deque(maxlen=0)) if arrays else nullcontext()
    with pushed(watchers, note), pushed(observers, note), recording:
        yield
    if _leaks(origins):
        gc.collect()  # What only a dead cycle holds is no leak.
        if leaks := _leaks(origins):
            raise LeakError("\n  ".join([f"{len(leaks)} still alive:", *leaks]))


def _kind(made: Any) -> str:
    if isinstance(made, Buffer):
        return f"buffer of {made.nbytes} bytes that a kernel left on backend {made.device.name!r}"
    if isinstance(made, Tensor):
        return f"tensor of shape {made.shape} and dtype {made.dtype} on backend {made.backend!r}"
    if isinstance(made, np.ndarray):
        return f"array of shape {made.shape} and dtype {made.dtype}"
    return f"torch tensor with a storage of {made.nbytes()} bytes"


def _leaks(origins: dict[int, _Origin]) -> list[str]:
    # A tensor's buffer is not listed beside the tensor, which may be older and have moved here.
    owned = {id(storage.buffer) for x in live_tensors() if (storage := x._storage)}
    owned |= held_internally()
    return [
        f"{kind}, made at {line}"
        for key, (made, kind, line) in list(origins.items())
        if key not in owned and _is_alive(made())
    ]


def _is_alive(made: Any) -> bool:
    if isinstance(made, Buffer):
        return made.is_live
    return not made.is_disposed if isinstance(made, Tensor) else made is not None


def _calling_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _PASSED_OVER:
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return "an unknown line"
