"""Getting the machine code: from the cache, or by way of a child process that compiles it."""

import ctypes
import mmap
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from padengine import BackendError
from padengine.backend import at_fork

_ROOM_FOR_LLVM = 384 * 2**20
_KEPT_SETTINGS = ("NUMBA_CACHE_DIR", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")


class Supplier:
    """A process's dealings with the cache. Each method raises if the code cannot be had."""

    def __init__(self) -> None:
        if os.environ.get("PADENGINE_MACHINE_CODE", "").lower() in ("0", "off", "no", "false"):
            raise BackendError("PADENGINE_MACHINE_CODE turns the machine code off")
        if getattr(sys, "frozen", False):
            raise BackendError("a frozen program has no interpreter to compile the machine code")
        try:
            mmap.mmap(-1, _ROOM_FOR_LLVM).close()  # LLVM aborts the process if it runs short.
        except OSError:
            raise BackendError("there is too little memory to load the machine code") from None
        from padengine_cpu._cache import Entry
        from padengine_cpu._loader import load

        self._entry, self._load = Entry(), load
        self._reaper: threading.Thread | None = None
        self._exit_status: int | None = None
        at_fork(after_in_child=self._disown_child)

    def load(self) -> Callable[..., int] | None:
        """The machine code's entry, if the cache holds it whole."""
        code = self._entry.read()
        return self._load(code) if code else None

    def arrange(self, may_compile: bool) -> str:
        """Start the compiler if it may and should be. Returns why there is no code yet."""
        self._entry.check_writable()
        _interpreter()
        if (self._reaper and self._reaper.is_alive()) or self._entry.is_being_compiled():
            return "the machine code is being compiled"
        if self._entry.read():
            return "the machine code has just been compiled"
        if failure := self._entry.recent_failure():
            raise BackendError(f"compiling failed: {failure}")
        if self._exit_status:
            raise BackendError(f"the compiler exited with status {self._exit_status}")
        if may_compile:
            self._spawn("background")
        return (
            "the machine code is not compiled yet; sustained use or `padengine warm-up` does that"
        )

    def compile_and_wait(self) -> None:
        """Run the compiler, after any that is running already. Failures show in `arrange`."""
        with suppress(BackendError, OSError):
            self._entry.check_writable()
            self._spawn("waited for").join()

    def _spawn(self, manner: str) -> threading.Thread:
        environment = {
            name: value
            for name, value in os.environ.items()
            if name in _KEPT_SETTINGS or not name.startswith("NUMBA_")
        }
        environment |= {
            "PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in map(str, sys.path)),
            "NUMBA_OPT": "0",  # The whole program is optimised once, at the end.
            "OPENBLAS_NUM_THREADS": "1",
        }
        # Its own process group keeps the terminal's signals away, so that it can outlive the host.
        apart: dict[str, Any]
        if sys.platform == "win32":
            apart = {
                "creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
            }
        else:
            apart = {"process_group": 0}
        nothing = subprocess.DEVNULL
        child = subprocess.Popen(
            [_interpreter(), "-P", "-m", "padengine_cpu._compiler", manner, self._entry.path],
            stdin=nothing,
            stdout=nothing,
            stderr=nothing,
            cwd=self._entry.path.parent,
            env=environment,
            **apart,
        )
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(child))  # Its finaliser would warn at exit.
        self._reaper = threading.Thread(target=self._reap, args=(child,), daemon=True)
        self._reaper.start()
        return self._reaper

    def _reap(self, child: "subprocess.Popen[bytes]") -> None:
        self._exit_status = child.wait()

    def _disown_child(self) -> None:
        self._reaper = None


def _interpreter() -> str:
    """A program that embeds Python may name itself here, and must not be started again."""
    if not Path(sys.executable or "").name.lower().startswith("python"):
        raise BackendError(
            f"{sys.executable!r} is not a Python that could compile the machine code"
        )
    return sys.executable
