"""Choosing a WebGPU adapter."""

import os
from typing import Any

import wgpu

from padengine import BackendError
from padengine_shaders.drivers import EMULATED, LAYERED

_REMEDY = (
    "install your GPU's Vulkan driver, or a CPU one: "
    "`apt-get install mesa-vulkan-drivers libvulkan1` on Debian and Ubuntu"
)
_BEST_FIRST = ("DiscreteGPU", "IntegratedGPU", "VirtualGPU")


def choose_adapter(name: str | None) -> Any:
    """The best adapter whose description contains `name`, or else WGPUPY_WGPU_ADAPTER_NAME."""
    adapters = wgpu.gpu.enumerate_adapters_sync()
    if not adapters:
        raise BackendError(f"no WebGPU adapter was found; {_REMEDY}")
    name = name or os.environ.get("WGPUPY_WGPU_ADAPTER_NAME", "")
    matching = [adapter for adapter in adapters if name.lower() in adapter.summary.lower()]
    if not matching:
        names = ", ".join(repr(adapter.summary) for adapter in adapters)
        raise BackendError(f"no WebGPU adapter is named {name!r}; there are {names}")
    return min(matching, key=_rank)


def is_hardware(adapter: Any) -> bool:
    """Whether the adapter is a GPU, rather than a driver that runs on the CPU."""
    return adapter.info["adapter_type"] != "CPU" and not EMULATED.search(adapter.info["device"])


def _rank(adapter: Any) -> tuple[int, ...]:
    """A sort key that is smallest for the best adapter. Its "vendor" names a Vulkan driver."""
    info, kind = adapter.info, adapter.info["adapter_type"]
    is_layer = bool(LAYERED.search(f"{info['device']} {info['vendor']}"))
    place = _BEST_FIRST.index(kind) if kind in _BEST_FIRST else len(_BEST_FIRST)
    return not is_hardware(adapter), info["backend_type"] == "OpenGL", is_layer, place
