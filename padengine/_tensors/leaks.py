"""The leak check."""

import gc
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from padengine._errors import LeakError
from padengine._runtime.buffers import Buffer, observers
from padengine._runtime.contexts import pushed
from padengine._tensors.tensor import Tensor, live_tensors, watchers

_Origins = dict["weakref.ref[Tensor | Buffer]", str]


@contextmanager
def assert_no_leaks() -> Iterator[None]:
    """Raise `LeakError` if a tensor or kernel buffer made in the block is alive at its end.

    >>> with assert_no_leaks():
    ...     pe.pad([1, 2], 1).dispose()
    """
    origins: _Origins = {}

    def note(made: Tensor | Buffer) -> None:
        origins[weakref.ref(made, origins.pop)] = _calling_line()

    with pushed(watchers, note), pushed(observers, note):
        yield
    if _leaks(origins):
        gc.collect()  # What only a dead cycle holds is no leak.
        if leaks := _leaks(origins):
            raise LeakError("\n  ".join([f"{len(leaks)} still alive:", *leaks]))


def _leaks(origins: _Origins) -> list[str]:
    # A buffer that a tensor owns is that tensor's to answer for: an older one may have moved here.
    owners = {storage.buffer: x for x in live_tensors() if (storage := x._storage)}
    leaks = []
    for ref, origin in list(origins.items()):
        made = ref()
        if isinstance(made, Buffer):
            if made.is_live and made not in owners:
                leaks.append(
                    f"buffer of {made.nbytes} bytes that a kernel left on backend "
                    f"{made.device.name!r}, made at {origin}"
                )
        elif made is not None and (storage := made._storage):
            leaks.append(
                f"tensor of shape {made.shape} and dtype {made.dtype} on backend "
                f"{storage.buffer.device.name!r}, made at {origin}"
            )
    return leaks


def _calling_line() -> str:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("padengine", "contextlib"):
            return f"{frame.f_code.co_filename}:{frame.f_lineno}"
        frame = frame.f_back
    return "an unknown line"
