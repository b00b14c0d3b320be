"""The `cpu` backend: NumPy slices at first, and machine code once loading it is worth the time."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from padengine.backend import HostBackend
from padengine_cpu._kernels import KERNELS
from padengine_cpu._stage import STAGE

__all__ = ["CpuBackend"]


class CpuBackend(HostBackend):
    """Vector copies on all the cores that the process may use."""

    def __init__(self) -> None:
        # Not `platform`: an import here would let Ctrl-C or a fork break the first pad.
        if sys.platform == "win32":
            super().__init__(f"{os.environ.get('PROCESSOR_ARCHITECTURE', 'the')} CPU")
        else:
            super().__init__(f"{os.uname().machine} CPU")
        self.kernels = dict(KERNELS)

    def _warm_up(self) -> None:
        STAGE.warm_up()

    def _serves(self, kernels: Mapping[str, Any]) -> bool:
        pads = ("Pad", "PadRegions", "PadConvert")
        return all(kernels.get(name) is KERNELS[name] for name in pads)

    def _describe_stage(self) -> str:
        return STAGE.describe()
