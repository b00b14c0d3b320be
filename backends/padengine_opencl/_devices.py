"""Choosing an OpenCL device."""

import os
from contextlib import suppress

import pyopencl as cl

from padengine import BackendError
from padengine_shaders.drivers import EMULATED, LAYERED

_REMEDY = (
    "install your GPU's OpenCL driver, or a CPU one: `apt-get install pocl-opencl-icd` on Debian "
    'and Ubuntu, or `pip install "pyopencl[pocl]"`'
)


def choose_device(name: str | None) -> cl.Device:
    """The device whose name contains `name`, else PYOPENCL_CTX's, else the best GPU there is."""
    devices = _all_devices()
    if not devices:
        raise BackendError(f"no OpenCL device was found; {_REMEDY}")
    if name is None and os.environ.get("PYOPENCL_CTX"):
        return cl.choose_devices(interactive=False)[0]
    matching = [device for device in devices if (name or "").lower() in device.name.lower()]
    if not matching:
        names = ", ".join(repr(device.name) for device in devices)
        raise BackendError(f"no OpenCL device is named {name!r}; there are {names}")
    return max(matching, key=_merit)


def is_hardware(device: cl.Device) -> bool:
    """Whether the device is a GPU or accelerator, rather than a driver that runs on the CPU."""
    return not (device.type & cl.device_type.CPU or EMULATED.search(_names(device)))


def _names(device: cl.Device) -> str:
    return f"{device.name} {device.platform.name}"


def _merit(device: cl.Device) -> tuple[int, ...]:
    """A sort key that is largest for the best device.

    Memory breaks ties, since each vendor counts compute units differently.
    """
    names, platform = _names(device), device.platform.name
    is_gpu = is_hardware(device) and bool(device.type & cl.device_type.GPU)
    # Rank Mesa's Clover with the translation layers: it has OpenCL 1.1, and the kernels need 1.2.
    is_native = not (LAYERED.search(names) or EMULATED.search(names) or platform == "Clover")
    is_discrete = is_gpu and not device.host_unified_memory
    is_makers = is_gpu and platform not in ("rusticl", "Portable Computing Language")
    return is_gpu, is_native, is_discrete, is_makers, device.global_mem_size


def _all_devices() -> list[cl.Device]:
    devices: list[cl.Device] = []
    # OpenCL reports "no platform" and "no device" as errors.
    with suppress(cl.Error):
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                devices += platform.get_devices()
    return devices
