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
_inbox: SimpleQueue[Any] = SimpleQueue()  # calls to make, and wgpu objects to finalise
_has_started = threading.Lock()
_twins: dict[type, type] = {}


class _Call:
    __slots__ = ("arguments", "error", "finished", "function", "result")

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments, self.finished = function, arguments, threading.Lock()
        self.result: Any = None
        self.error: Exception | None = None


def on_driver_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Call `function(*arguments)` on the driver's thread, after all earlier calls, and wait for it.

    If the caller is interrupted, the call still runs to its end.
    """
    call = _Call(function, arguments)
    call.finished.acquire()
    _inbox.put(call)
    call.finished.acquire()
    if call.error:
        raise _translated(call.error)
    return call.result  # type: ignore[no-any-return]


def adopted(handle: T) -> T:
    """Return `handle`, a wgpu object, changed so that it is finalised on the driver's thread.

    It gets a subclass whose `__del__` only puts it in the inbox. That is built from C callables, so
    the thread that drops the object runs no Python code, in which a Ctrl-C could be lost.
    """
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
