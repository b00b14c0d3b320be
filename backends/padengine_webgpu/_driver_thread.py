"""The one thread that calls wgpu.

Nearly every call into wgpu runs finalisers, and Python drops a Ctrl-C that lands in one. No signal
handler runs on this thread. It also puts the calls of all other threads in one order.
"""

import threading
from collections.abc import Callable
from functools import cache, partial, wraps
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

import wgpu

from padengine import BackendError

P = ParamSpec("P")
T = TypeVar("T")
_inbox: SimpleQueue[Any] = SimpleQueue()  # calls to make, and wgpu objects to finalise
_has_started = threading.Lock()


def on_driver_thread(function: Callable[P, T]) -> Callable[P, T]:
    """Make `function` run on the driver's thread, after all earlier calls, while its caller waits.

    If the caller is interrupted, the call still runs to its end.
    """

    @wraps(function)
    def waiting(*arguments: P.args, **options: P.kwargs) -> T:
        replies: SimpleQueue[tuple[T, Exception | None]] = SimpleQueue()
        _inbox.put([replies, partial(function, *arguments, **options)])
        result, error = replies.get()
        if error:
            raise _translated(error)
        return result

    return waiting


def adopted(handle: T) -> T:
    """Return `handle`, a wgpu object, changed so that it is finalised on the driver's thread.

    It gets a subclass whose `__del__` only puts it in the inbox. That is built from C callables, so
    the thread that drops the object runs no Python code, in which a Ctrl-C could be lost.
    """
    handle.__class__ = _twin(handle.__class__)  # type: ignore[arg-type]
    return handle


@cache
def _twin(kind: type) -> type:
    members = {"__del__": property(partial(partial, _inbox.put)), "__slots__": ()}
    return type(kind.__name__, (kind,), members)


def start() -> None:
    """Start the thread, unless it has started."""
    if _has_started.acquire(blocking=False):
        threading.Thread(target=_serve, name="padengine-webgpu", daemon=True).start()


def _serve() -> None:
    while True:
        _handle(_inbox.get())


def _handle(job: Any) -> None:
    if type(job) is not list:
        super(type(job), job).__del__()
        # A buffer's bind groups keep its memory alive, so free them too, before any later call.
        for group in vars(job).pop("_padengine_views", {}).values():
            _handle(group)
        return
    try:  # The call is popped, so that it holds no buffer by the time its caller goes on.
        job[0].put((job.pop()(), None))
    except Exception as error:
        job[0].put((None, error))


def _translated(error: Exception) -> Exception:
    if not isinstance(error, wgpu.GPUError):
        return error
    # A full device is reported as a validation error.
    if isinstance(error, wgpu.GPUOutOfMemoryError) or "memory" in str(error).lower():
        return MemoryError(" ".join(str(error).split()))
    return BackendError(f"WebGPU failed: {error}")
