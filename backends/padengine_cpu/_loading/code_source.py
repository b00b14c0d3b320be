"""Getting the machine code: from the cache, or by way of a child process that compiles it."""

import ctypes
import mmap
import os
import subprocess
import sys
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from padengine import BackendError

_ROOM_FOR_LLVM = 384 * 2**20
_KEPT_SETTINGS = ("NUMBA_CACHE_DIR", "NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")
_CHILD = Path(__file__).with_name("child.py")
_CHILD_PACKAGES = ("padengine", "padengine_cpu", "numpy", "numba", "llvmlite")
_RESTART_SECONDS = 600  # A process starts no second background compiler sooner than this.


class CodeSource:
    """Loads the machine code, or has it compiled. Each method raises if that is impossible."""

    def __init__(self) -> None:
        if os.environ.get("PADENGINE_MACHINE_CODE", "").lower() in ("0", "off", "no", "false"):
            raise BackendError("PADENGINE_MACHINE_CODE turns the machine code off")
        if getattr(sys, "frozen", False):
            raise BackendError("a frozen program has no interpreter to compile the machine code")
        try:
            mmap.mmap(-1, _ROOM_FOR_LLVM).close()  # LLVM aborts the process if it runs short.
        except OSError:
            raise BackendError("there is too little memory to load the machine code") from None
        from llvmlite.binding import check_jit_execution

        from padengine_cpu import _cache
        from padengine_cpu._loading import loader

        try:
            check_jit_execution()  # LLVM would load the code, and the first call would crash.
        except OSError:
            raise BackendError("this process may not make memory executable") from None
        self._cache, self._loader, self._file = _cache, loader, _cache.CacheFile()
        self._next_start = time.monotonic()

    def load(self, short_way: Any) -> Callable[..., None] | None:
        """Load the machine code and return its launch function, if the cache has an intact copy."""
        code = self._file.read()
        return self._loader.load(code, short_way) if code else None

    def arrange(self, may_compile: bool) -> str:
        """Start a background compile, if allowed and needed. Returns why there is no code yet."""
        self._file.check_writable()
        _interpreter()
        if time.monotonic() < self._next_start or self._file.is_being_compiled():
            return "the machine code is being compiled"
        if self._file.read():
            return "the machine code has just been compiled"
        if failure := self._file.recent_failure():
            return f"compiling failed: {failure}"
        if may_compile:
            self._next_start = time.monotonic() + _RESTART_SECONDS
            child = self._spawn(self._cache.BACKGROUND)
            if sys.platform == "win32":
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(child))  # Its finaliser would warn.
            else:
                child.wait()  # It forks and ends at once.
        return (
            "the machine code is not compiled yet; sustained use or `padengine warm-up` does that"
        )

    def compile_and_wait(self) -> None:
        """Compile at the usual priority, or wait for another process that is doing so."""
        self._file.check_writable()
        child = self._spawn(self._cache.WAITED_FOR)
        try:
            status = child.wait()
        finally:
            child.kill()  # After Ctrl-C. It does nothing to a child that has ended.
            child.wait()
        if status < 0:
            raise BackendError(f"the compiler was stopped by signal {-status}")
        if not self._file.read():
            reason = self._file.recent_failure() or f"it exited with status {status}"
            raise BackendError(f"compiling failed: {reason}")

    def _spawn(self, manner: str) -> "subprocess.Popen[bytes]":
        environment = {
            name: value
            for name, value in os.environ.items()
            if name in _KEPT_SETTINGS or not name.startswith(("NUMBA_", "PYTHONPATH"))
        }
        environment["NUMBA_OPT"] = "0"  # The whole program is optimised once, at the end.
        environment["OPENBLAS_NUM_THREADS"] = "1"
        # Its own process group keeps the terminal's signals away, so that it can outlive the host.
        apart: dict[str, Any] = {"process_group": 0}
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
            apart = {"creationflags": flags}
        packages = [word for name in _CHILD_PACKAGES for word in (name, _folder_of(name))]
        command = [_interpreter(), "-P", str(_CHILD), manner, str(self._file.path), *packages]
        apart |= dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.Popen(command, cwd=self._file.path.parent, env=environment, **apart)


def _folder_of(package: str) -> str:
    """The folder in which this process finds `package`."""
    spec = find_spec(package)
    if not (spec and spec.origin):
        raise BackendError(f"{package} is not installed")
    return str(Path(spec.origin).absolute().parents[1])


def _interpreter() -> str:
    """`sys.executable`, unless that names a program that embeds Python."""
    if not Path(sys.executable or "").name.lower().startswith("python"):
        raise BackendError(
            f"{sys.executable!r} is not a Python that could compile the machine code"
        )
    return sys.executable
