"""How many threads a host backend may use."""

import os
import sys

import numpy as np

from padengine._errors import ArgumentError

_limit: int | None = None


def set_num_threads(count: int | None) -> None:
    """Limit the `cpu` backend to `count` threads, the caller's included. `None` lifts the limit.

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
    """The least of: the cores in the CPU affinity, numba's thread setting and `set_num_threads`.

    >>> get_num_threads() >= 1
    True
    """
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _limit or cores, _numba_threads() or cores)


def _numba_threads() -> int | None:
    # Asking numba would start its threading layer, which does not survive a fork. It has started
    # already if the user called numba.set_num_threads.
    layer = sys.modules.get("numba.np.ufunc.parallel")
    if layer and getattr(layer, "_is_initialized", False):
        return int(layer.get_num_threads())
    if configured := getattr(sys.modules.get("numba.core.config"), "NUMBA_NUM_THREADS", None):
        return int(configured)
    setting = os.environ.get("NUMBA_NUM_THREADS", "")
    return int(setting) if setting.isdecimal() else None
