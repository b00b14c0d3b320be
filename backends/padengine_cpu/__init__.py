"""The `cpu` backend: numba kernels on raw addresses, shared among a few sleeping threads."""

import platform

from padengine.backend import HostBackend
from padengine_cpu._kernels import add, lookup, pad, pad_grad

__all__ = ["CpuBackend"]


class CpuBackend(HostBackend):
    """Vector copies on all the cores that the process may use."""

    def __init__(self) -> None:
        super().__init__(f"{platform.machine()} CPU")
        self.kernels = {"Pad": pad, "PadGrad": pad_grad, "Add": add, "Lookup": lookup}
