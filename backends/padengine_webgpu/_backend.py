"""The backend object: its buffers and its submissions, which are safe under threads.

Buffers are never destroyed, only dropped: wgpu aborts the process on any use of a destroyed one.
"""

from typing import Any

import numpy as np
import wgpu
from numpy.typing import NDArray

from padengine import ArgumentError, ArgumentTypeError, BackendError
from padengine.backend import DeviceInfo, claim_driver
from padengine_shaders.backend import ShaderBackend
from padengine_shaders.launches import LARGEST_BINDING, LARGEST_TABLE, Launch, Limits, forced_kind
from padengine_webgpu._adapters import choose_adapter, is_hardware
from padengine_webgpu._driver_thread import adopted, on_driver_thread, start
from padengine_webgpu._launcher import Launcher
from padengine_webgpu._programs import GROUP

_SHOWN_LIMITS = ("max-storage-buffer-binding-size", "max-compute-workgroups-per-dimension")
_LARGEST_TENSOR = 2**31 - 16  # Shaders count bytes in 31 bits.
# Mesa's software driver silently ends an invocation's loops after 65,535 iterations in all.
_MOST_STEPS = 60_000
_LARGEST_TRANSFER = 16 * 2**20
# Each submission holds its buffers until it has run, so a caller far ahead of the device must wait.
_MOST_IN_FLIGHT = 32
_USAGE = wgpu.BufferUsage


class WebGPUBackend(ShaderBackend):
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
        super().__init__(_limits_of(device))
        start()
        self._launcher = on_driver_thread(Launcher)(device, self._limits.table)
        self._in_flight = 0
        self._staging: Any = None  # the buffer that every download passes through
        forced_kind()  # Refuse a bad value, though all kinds of device get the same shaders.
        self.info = DeviceInfo(
            f"{device.adapter.info['device']} on {device.adapter.info['backend_type']}",
            is_hardware(device.adapter),
            min(device.limits["max-buffer-size"] // 16 * 16, _LARGEST_TENSOR),
            {name: device.limits[name] for name in _SHOWN_LIMITS},
        )
        self.pool_bytes = 2 * self.info.max_bytes  # WebGPU does not tell a device's memory.

    @property
    def device(self) -> Any:
        """The `wgpu.GPUDevice` that the kernels run on."""
        return self._launcher.device

    @on_driver_thread
    def allocate(self, nbytes: int) -> Any:
        usage = _USAGE.STORAGE | _USAGE.COPY_SRC | _USAGE.COPY_DST
        return adopted(self.device.create_buffer(size=nbytes, usage=usage))

    def upload(self, buffer: Any, data: NDArray[np.uint8]) -> None:
        for first in range(0, len(data), _LARGEST_TRANSFER):
            self._write(buffer, first, data[first : first + _LARGEST_TRANSFER])

    def download(self, buffer: Any, data: NDArray[np.uint8]) -> None:
        for first in range(0, len(data), _LARGEST_TRANSFER):
            self._read(buffer, first, data[first : first + _LARGEST_TRANSFER])

    @on_driver_thread
    def synchronize(self) -> None:
        self.device.queue.on_submitted_work_done_sync()
        self._in_flight = 0

    def check_buffer(self, buffer: Any, nbytes: int) -> None:
        if not isinstance(buffer, wgpu.GPUBuffer):
            raise ArgumentTypeError(f"from_native: 'buffer' is {buffer!r}, not a wgpu.GPUBuffer")
        if buffer._device is not self.device:
            raise ArgumentError(
                "from_native: 'buffer' belongs to another device; adopt it with "
                "WebGPUBackend(device=...)"
            )
        usage = _USAGE.STORAGE | _USAGE.COPY_SRC
        if buffer.usage & usage != usage or buffer.map_state != "unmapped":
            raise ArgumentError(
                "from_native: 'buffer' must be unmapped, and have the usages STORAGE and COPY_SRC"
            )
        needed = max(nbytes + -nbytes % 4, 4)
        if buffer.size < needed:
            raise ArgumentError(f"from_native: 'buffer' has {buffer.size} bytes; it needs {needed}")

    @on_driver_thread
    def _launch(self, launch: Launch, x: Any, out: Any, extra: Any = None) -> None:
        # Each launch is a submission of its own, since a watchdog times a submission as a whole.
        self._submit(self._launcher.encode(launch, x, out, extra))

    @on_driver_thread
    def _clear(self, buffer: Any) -> None:
        encoder = self.device.create_command_encoder()
        encoder.clear_buffer(buffer)
        self._submit(encoder)

    @on_driver_thread
    def _write(self, buffer: Any, offset: int, data: NDArray[np.uint8]) -> None:
        whole = len(data) // 4 * 4
        if whole:
            self.device.queue.write_buffer(buffer, offset, data[:whole])
        if whole < len(data):
            tail = data[whole:].tobytes().ljust(4, b"\0")
            self.device.queue.write_buffer(buffer, offset + whole, tail)
        self._submit(self.device.create_command_encoder())

    @on_driver_thread
    def _read(self, buffer: Any, offset: int, data: NDArray[np.uint8]) -> None:
        nbytes = len(data) + -len(data) % 4
        staging, self._staging = self._staging, None  # After an error its state is not known.
        if staging is None or staging.size < nbytes:
            size = min(1 << (nbytes - 1).bit_length(), self.device.limits["max-buffer-size"])
            usage = _USAGE.MAP_READ | _USAGE.COPY_DST
            staging = adopted(self.device.create_buffer(size=size, usage=usage))
        encoder = self.device.create_command_encoder()
        encoder.copy_buffer_to_buffer(buffer, offset, staging, 0, nbytes)
        self._submit(encoder)
        staging.map_sync(wgpu.MapMode.READ, 0, nbytes)
        data[:] = np.frombuffer(staging.read_mapped(copy=False), np.uint8, len(data))
        staging.unmap()
        self._staging, self._in_flight = staging, 0

    def _submit(self, encoder: Any) -> None:
        self.device.queue.submit([encoder.finish()])
        self._in_flight = (self._in_flight + 1) % _MOST_IN_FLIGHT
        if not self._in_flight:
            self.device.queue.on_submitted_work_done_sync()


def _limits_of(device: Any) -> Limits:
    limits = device.limits
    alignment = max(limits["min-storage-buffer-offset-alignment"], 16)
    # An invocation may write just one byte, so limit a binding to as many bytes as a dispatch has
    # invocations. A table takes at most a quarter of a buffer, to leave room for the arena.
    invocations = GROUP * limits["max-compute-workgroups-per-dimension"] ** 2
    largest = min(limits["max-storage-buffer-binding-size"], invocations, LARGEST_BINDING)
    if largest < alignment:
        raise BackendError("the device's storage bindings are smaller than their alignment")
    table = min(largest, limits["max-buffer-size"] // 4, LARGEST_TABLE)
    return Limits(largest // alignment * alignment, alignment, _MOST_STEPS, table // 4 * 4)
