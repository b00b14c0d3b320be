"""The one thread that calls wgpu.

Nearly every call into wgpu runs finalisers, and Python drops a Ctrl-C that lands in one. No signal
handler runs on this thread. It also puts the calls of all other threads in one order.
"""

import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import wgpu

from padengine import BackendError

T = TypeVar("T")
_inbox: SimpleQueue[Any] = SimpleQueue()  # calls, and handles that have died
_has_started = threading.Lock()
_twins: dict[type, type] = {}


class _Call:
    __slots__ = ("arguments", "error", "finished", "function", "result")

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments, self.finished = function, arguments, threading.Lock()
        self.result: Any = None
        self.error: Exception | None = None


def on_driver_thread(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, after all earlier calls. It goes on if the caller is interrupted."""
    call = _Call(function, arguments)
    call.finished.acquire()
    _inbox.put(call)
    call.finished.acquire()
    if call.error:
        raise _translated(call.error)
    return call.result  # type: ignore[no-any-return]


def adopted(handle: T) -> T:
    """Make `handle` be finalised on the driver's thread, with no Python code run before that."""
    kind = type(handle)
    if kind not in _twins:
        members = {"__del__": property(partial(partial, _inbox.put)), "__slots__": ()}
        _twins[kind] = type(kind.__name__, (kind,), members)
    handle.__class__ = _twins[kind]
    return handle


def start() -> None:
    """Start the thread, unless it has started."""
    if _has_started.acquire(blocking=False):
        threading.Thread(target=_serve, name="padengine-webgpu", daemon=True).start()


def _serve() -> None:
    while True:
        _handle(_inbox.get())


def _handle(job: Any) -> None:
    if type(job) is not _Call:
        super(type(job), job).__del__()
        # A buffer's bind groups hold its memory, so they go now, before any later call.
        for group in vars(job).pop("_padengine_views", {}).values():
            _handle(group)
        return
    try:
        job.result = job.function(*job.arguments)
    except Exception as error:
        job.error = error
    job.arguments = ()
    job.finished.release()


def _translated(error: Exception) -> Exception:
    if not isinstance(error, wgpu.GPUError):
        return error
    # A full device is reported as a validation error.
    if isinstance(error, wgpu.GPUOutOfMemoryError) or "memory" in str(error).lower():
        return MemoryError(" ".join(str(error).split()))
    return BackendError(f"WebGPU failed: {error}")
