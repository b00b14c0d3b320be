"""Fitting other people's kernels to the engine, once, when a backend's kernels change."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from padengine._compat.plan import as_plan

Kernel = Callable[..., object]
_BUILT_IN = ("padengine_cpu", "padengine_opencl", "padengine_webgpu", "padengine_reference")
# If the user replaced the first of a pair, skip the built-in second, so that theirs runs.
_STAND_INS = (("Pad", "PadRegions"), ("PadRegions", "PadConvert"), ("PadGrad", "PadRegionsGrad"))


def fitted(registered: Mapping[str, Kernel]) -> dict[str, Kernel]:
    """The kernels to launch. Each pad kernel among them takes a `Call`."""
    kernels = dict(registered)
    for plain, name in _STAND_INS:
        if is_built_in(kernels.get(name)) and kernels[name] is not kernels.get(plain):
            del kernels[name]
    for name in ("Pad", "PadGrad"):
        if name in kernels and not is_built_in(kernels[name]):
            kernels[name] = partial(_with_a_plan, kernels[name])
    return kernels


def is_built_in(kernel: Kernel | None) -> bool:
    """Whether `kernel` is one of ours, which may be given forms of call that are not public."""
    # Not by `__module__`, which `functools.wraps` copies to a user's wrapper.
    module = getattr(kernel, "__globals__", {}).get("__name__", "")
    return module.partition(".")[0] in _BUILT_IN


def _with_a_plan(kernel: Kernel, backend: Any, attrs: Any, *arrays: Any) -> object:
    return kernel(backend, as_plan(attrs), *arrays)
