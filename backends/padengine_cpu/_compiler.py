"""The child process that compiles the machine code: the only one that imports numba."""

import faulthandler
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from padengine_cpu._cache import Code, Entry

_LONGEST_COMPILE = 4 * 3600  # Then it has hung, and must not keep the lock for ever.
_IDLE_PRIORITY_CLASS = 0x40


def _give_way() -> None:
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetPriorityClass(ctypes.c_void_p(-1), _IDLE_PRIORITY_CLASS)
    else:
        os.nice(19)


def _compile(entry: Entry) -> None:
    # Written first, since a compiler that is killed can say nothing afterwards.
    entry.note_failure("the compiler was stopped; it may have been short of memory")
    try:
        from padengine_cpu._native.emit import object_file

        entry.write(Code(*object_file()))
    except Exception as error:
        entry.note_failure(f"{type(error).__name__}: {error}"[:2000])
        raise
    entry.note_failure(None)


def main(manner: str, wanted: str) -> int:
    """Fill the cache entry at `wanted`. In the background, leave it to any compiler at work."""
    if manner == "background":
        _give_way()
    with suppress(OSError):  # If memory runs out, the system should stop this and not the host.
        Path("/proc/self/oom_score_adj").write_text("1000")
    faulthandler.dump_traceback_later(_LONGEST_COMPILE, exit=True)
    entry = Entry(Path(wanted).parent)
    if entry.path != Path(wanted):
        return 3  # padengine has changed since the host started.
    while not entry.read():
        with entry.lock() as is_ours:
            if is_ours:
                if not entry.read():
                    _compile(entry)
                return 0 if entry.read() else 4
        if manner == "background":
            break
        time.sleep(0.1)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
