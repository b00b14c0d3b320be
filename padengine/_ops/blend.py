"""The arithmetic of blending, on host arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._planning.call import Blend
from padengine._planning.plan import plan
from padengine._runtime.backends import active_device
from padengine._runtime.launch import launch


def multiply_add(patch: NDArray[Any], factors: NDArray[Any], target: NDArray[Any]) -> None:
    """`target += patch * factors`, by the host backend's kernel if it has one, else by NumPy."""
    device = active_device()
    has_kernel = device.is_host and "StitchBlend" in device.kernels
    if has_kernel and target.dtype.char in "fd" and target.dtype == factors.dtype:
        call = plan(Blend, patch, factors.strides, target.strides)
        launch(device, call, (patch, factors), target)
    else:
        np.add(target, patch * factors, out=target, casting="unsafe")
