"""Bringing a DataLoader's workers to full speed, though each may live for only one epoch."""

import os

from torch.utils.data import get_worker_info

from padengine._runtime.backends import active_device, start
from padengine._runtime.contexts import at_fork
from padengine.torch._tracers import is_called_from

_readied: set[int] = set()  # the processes in which `ready_worker` has run


def ready_worker() -> None:
    """In a worker, load the machine code now, or start its compiler for later epochs."""
    if get_worker_info() is not None and os.getpid() not in _readied:
        _readied.add(os.getpid())
        active_device().backend.warm_up(waits=False)


def _load_for_workers() -> None:
    """Load cached machine code once before the fork, or each worker would stall to load its own."""
    if is_called_from("torch.utils.data.dataloader"):
        start("cpu").backend.warm_up(compiles=False)


at_fork(before=_load_for_workers)
