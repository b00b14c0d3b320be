"""The child process that compiles the machine code: the only one that imports numba."""

import ctypes
import faulthandler
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from padengine_cpu._cache import BACKGROUND, CacheFile, Code

_LONGEST_COMPILE = 4 * 3600  # Then it has hung, and must not keep its lock for ever.
_IDLE_PRIORITY_CLASS = 0x40
_POLL_SECONDS = 0.2


def _give_way() -> None:
    if sys.platform == "win32":
        ctypes.windll.kernel32.SetPriorityClass(ctypes.c_void_p(-1), _IDLE_PRIORITY_CLASS)
    else:
        os.nice(19)


def _exit_once_filled(file: CacheFile) -> None:
    """Exit once the cache has the code, since another compiler may finish first."""
    while not file.read():
        time.sleep(_POLL_SECONDS)
    os._exit(0)


def _compile(file: CacheFile, manner: str) -> None:
    file.note_failure(None)
    threading.Thread(target=_exit_once_filled, args=(file,), daemon=True).start()
    try:
        from padengine_cpu._native.emit import object_file

        file.write(Code(*object_file()), manner)
    except Exception as error:
        file.note_failure(f"{type(error).__name__}: {error}"[:2000])
        raise


def main(manner: str, wanted: str) -> int:
    """Fill the cache file at `wanted`. Returns the exit status.

    Each manner has its own lock. So `warm_up` never waits for a background compiler, which on busy
    cores gets almost no time.
    """
    if manner == BACKGROUND:
        _give_way()
    with suppress(OSError):  # If memory runs out, the system should stop this and not the host.
        Path("/proc/self/oom_score_adj").write_text("1000")
    faulthandler.dump_traceback_later(_LONGEST_COMPILE, exit=True)
    file = CacheFile(Path(wanted).parent)
    if file.path != Path(wanted):
        return 3  # padengine has changed since the host started.
    while not file.read():
        with file.lock(manner) as is_ours:
            if is_ours:
                if not file.read():
                    _compile(file, manner)
                return 0 if file.read() else 4
        if manner == BACKGROUND:
            break
        time.sleep(_POLL_SECONDS)
    return 0
