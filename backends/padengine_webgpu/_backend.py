"""The backend object."""

from typing import Any

import numpy as np
import wgpu
from numpy.typing import NDArray

from padengine import ArgumentError, ArgumentTypeError, BackendError
from padengine.backend import Call, DeviceBackend, DeviceInfo, claim_driver
from padengine_shaders.kernels import Entries, can_look_up
from padengine_shaders.launches import LARGEST_BINDING, LARGEST_TABLE, Limits, forced_kind
from padengine_webgpu._adapters import choose_adapter, is_hardware
from padengine_webgpu._dispatcher import GROUP
from padengine_webgpu._kernels import KERNELS
from padengine_webgpu._queue import Queue

_SHOWN_LIMITS = ("max-storage-buffer-binding-size", "max-compute-workgroups-per-dimension")
_LARGEST_TENSOR = 2**31 - 16  # Shaders count bytes in 31 bits.
# Mesa's software driver silently ends an invocation's loops after 65,535 iterations in all.
_MOST_STEPS = 60_000


class WebGPUBackend(DeviceBackend):
    """The backend that runs the kernels through WebGPU.

    By default it picks the best adapter, a GPU if there is one. `adapter` picks one whose name
    contains that text. Or give `device`, a `wgpu.GPUDevice` of your own, to share buffers with your
    own shaders.

    >>> pe.register_backend("mine", lambda: WebGPUBackend(device=my_device))  # doctest: +SKIP
    """

    def __init__(self, *, adapter: str | None = None, device: Any = None) -> None:
        claim_driver("webgpu")
        if device is None:
            device = choose_adapter(adapter).request_device_sync(label="padengine")
        elif not isinstance(device, wgpu.GPUDevice) or adapter is not None:
            raise ArgumentTypeError(
                "WebGPUBackend: give either a wgpu 'device' or an 'adapter' name"
            )
        self._limits = _limits_of(device)
        self._queue = Queue(device, self._limits.table)
        forced_kind()  # Refuse a bad value, though all kinds of device get the same shaders.
        self._has_pads = False
        self.kernels = dict(KERNELS)
        self.info = DeviceInfo(
            f"{device.adapter.info['device']} on {device.adapter.info['backend_type']}",
            is_hardware(device.adapter),
            min(device.limits["max-buffer-size"] // 16 * 16, _LARGEST_TENSOR),
            {name: device.limits[name] for name in _SHOWN_LIMITS},
        )
        self._entries = Entries(self._queue.allocate, self._queue.write)
        self.pool_bytes = 2 * self.info.max_bytes  # WebGPU does not tell a device's memory.

    @property
    def device(self) -> Any:
        """The `wgpu.GPUDevice` that the kernels run on."""
        return self._queue.device

    def converts(self, call: Call) -> bool:
        return can_look_up(call, self._limits)

    def allocate(self, nbytes: int) -> Any:
        return self._queue.allocate(nbytes)

    def upload(self, buffer: Any, data: NDArray[np.uint8]) -> None:
        self._queue.write(buffer, data)

    def download(self, buffer: Any, data: NDArray[np.uint8]) -> None:
        self._queue.read(buffer, data)

    def synchronize(self) -> None:
        self._queue.finish()

    def check_buffer(self, buffer: Any, nbytes: int) -> None:
        if not isinstance(buffer, wgpu.GPUBuffer):
            raise ArgumentTypeError(f"from_native: 'buffer' is {buffer!r}, not a wgpu.GPUBuffer")
        if buffer._device is not self.device:
            raise ArgumentError(
                "from_native: 'buffer' belongs to another device; adopt it with "
                "WebGPUBackend(device=...)"
            )
        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
        if buffer.usage & usage != usage or buffer.map_state != "unmapped":
            raise ArgumentError(
                "from_native: 'buffer' must be unmapped, and have the usages STORAGE and COPY_SRC"
            )
        needed = max(nbytes + -nbytes % 4, 4)
        if buffer.size < needed:
            raise ArgumentError(f"from_native: 'buffer' has {buffer.size} bytes; it needs {needed}")


def _limits_of(device: Any) -> Limits:
    limits = device.limits
    alignment = max(limits["min-storage-buffer-offset-alignment"], 16)
    # An invocation may write just one byte, so a binding has no more bytes than a dispatch has
    # invocations. A table takes at most a quarter of a buffer, to leave room for the arena.
    invocations = GROUP * limits["max-compute-workgroups-per-dimension"] ** 2
    largest = min(limits["max-storage-buffer-binding-size"], invocations, LARGEST_BINDING)
    if largest < alignment:
        raise BackendError("the device's storage bindings are smaller than their alignment")
    return Limits(
        largest // alignment * alignment,
        alignment,
        _MOST_STEPS,
        min(largest, limits["max-buffer-size"] // 4, LARGEST_TABLE) // 4 * 4,
    )
