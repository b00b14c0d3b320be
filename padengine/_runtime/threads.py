"""How many threads a host backend may use."""

import math
import os
import sys
from contextlib import suppress
from fileinput import FileInput

import numpy as np

from padengine._errors import ArgumentError
from padengine._runtime.contexts import task_local

if sys.platform != "win32":
    import posix

# A front end sets this to its own library's thread count, for the length of a call.
front_end_limit = task_local("front_end_limit", sys.maxsize)
# A pad is a copy, and a few cores already move all that memory can. Waking more only takes time.
MOST_BY_DEFAULT = 16
_limit: int | None = None
_quota: int | None = None


def set_num_threads(count: int | None) -> None:
    """Let the `cpu` backend use up to `count` threads, the caller's included.

    `None` restores the default, which `get_num_threads` describes.

    >>> set_num_threads(1)
    >>> get_num_threads()
    1
    >>> set_num_threads(None)
    """
    global _limit
    if count is not None and (not isinstance(count, int | np.integer) or count < 1):
        raise ArgumentError(f"set_num_threads: 'count' is {count!r}; it must be 1 or more, or None")
    _limit = count and int(count)


def get_num_threads() -> int:
    """The least of the CPU affinity, a container's CPU quota, numba's setting and our own.

    Our own is `set_num_threads`, or failing that `OMP_NUM_THREADS`, or failing both 16.

    >>> get_num_threads() >= 1
    True
    """
    global _quota
    if _quota is None:
        _quota = cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup")
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    own = _limit or _from_environment("OMP_NUM_THREADS") or MOST_BY_DEFAULT
    return min(cores, _quota, own, _numba_threads() or cores, front_end_limit.get())


def cpu_quota(membership: str, root: str) -> int:
    """The cores that the process's control groups, of either version, let it keep busy."""
    cores = sys.maxsize
    with suppress(OSError, ValueError), open(membership) as lines:
        for line in lines:
            _, controllers, group = line.rstrip("\n").split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                # A container often sees its own group as the root.
                names = [name for name in group.split("/") if name]
                for depth in range(len(names) + 1):
                    cores = min(cores, _quota_of(os.path.join(root, controllers, *names[:depth])))
    return cores


def _quota_of(group: str) -> int:
    for names in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
        paths = [os.path.join(group, name) for name in names]
        with suppress(OSError, ValueError), FileInput(paths) as lines:
            quota, period = map(int, " ".join(lines).split())
            if quota > 0:
                return math.ceil(quota / period)
    return sys.maxsize


def _numba_threads() -> int:
    # Asking numba would start its threading layer, which does not survive a fork. It has started
    # already if the user called numba.set_num_threads.
    layer = sys.modules.get("numba.np.ufunc.parallel")
    if layer and getattr(layer, "_is_initialized", False):
        return int(layer.get_num_threads())
    if config := sys.modules.get("numba.core.config"):
        return int(getattr(config, "NUMBA_NUM_THREADS", 0))
    return _from_environment("NUMBA_NUM_THREADS")


def _from_environment(name: str) -> int:
    """A count, or 0. OpenMP allows a list, whose first entry is for the outermost level."""
    # `os.environ` takes as long to miss a name as a small pad takes; its own dict is quick.
    if sys.platform != "win32" and name.encode() not in posix.environ:
        return 0
    setting = os.environ.get(name, "").partition(",")[0].strip()
    return int(setting) if setting.isdecimal() else 0
