"""Choosing a WebGPU adapter."""

import os
from typing import Any

import wgpu

from padengine import BackendError
from padengine_shaders.drivers import is_emulated, is_layered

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
    return adapter.info["adapter_type"] != "CPU" and not is_emulated(adapter.info["device"])


def _rank(adapter: Any) -> tuple[int, ...]:
    info = adapter.info
    kind, is_opengl = info["adapter_type"], info["backend_type"] == "OpenGL"
    is_layer = is_layered(f"{info['device']} {info['vendor']}")  # "vendor" names a Vulkan driver.
    place = _BEST_FIRST.index(kind) if kind in _BEST_FIRST else len(_BEST_FIRST)
    return not is_hardware(adapter), is_opengl, is_layer, place
