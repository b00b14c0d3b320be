"""One WebGPU device: its buffers and its submissions, which are safe under threads.

Buffers are never destroyed, only dropped: wgpu aborts the process on any use of a destroyed one.
"""

from typing import Any

import numpy as np
import wgpu
from numpy.typing import NDArray

from padengine_shaders.launches import Launch
from padengine_webgpu._dispatcher import Dispatcher, Shader
from padengine_webgpu._driver_thread import adopted, on_driver_thread, start

_LARGEST_TRANSFER = 16 * 2**20
# Each submission holds its buffers until it has run, so a caller far ahead of the device must wait.
_MOST_IN_FLIGHT = 32
_USAGE = wgpu.BufferUsage


class Queue:
    """All the calls that the backend makes into wgpu."""

    def __init__(self, device: Any, table_bytes: int) -> None:
        start()
        self.device = device
        self.dispatcher = on_driver_thread(Dispatcher, device, table_bytes)
        self._in_flight = 0
        self._staging: Any = None  # the buffer that every read passes through

    def allocate(self, nbytes: int) -> Any:
        """A new storage buffer."""
        usage = _USAGE.STORAGE | _USAGE.COPY_SRC | _USAGE.COPY_DST
        return on_driver_thread(self._new_buffer, nbytes, usage)

    def write(self, buffer: Any, data: NDArray[np.uint8]) -> None:
        """Copy `data` to the start of `buffer`."""
        for first in range(0, len(data), _LARGEST_TRANSFER):
            on_driver_thread(self._write, buffer, first, data[first : first + _LARGEST_TRANSFER])

    def read(self, buffer: Any, data: NDArray[np.uint8]) -> None:
        """Fill `data` from the start of `buffer`."""
        for first in range(0, len(data), _LARGEST_TRANSFER):
            on_driver_thread(self._read, buffer, first, data[first : first + _LARGEST_TRANSFER])

    def clear(self, buffer: Any) -> None:
        """Set every byte to zero."""
        on_driver_thread(self._clear, buffer)

    def finish(self) -> None:
        """Wait for every submission."""
        on_driver_thread(self._finish)

    def compile(self, *shaders: Shader) -> None:
        """Compile now what a launch would compile later."""
        for shader in shaders:
            on_driver_thread(self.dispatcher.pipeline, shader)

    def launch(self, shader: Shader, launch: Launch, *buffers: Any) -> None:
        """Run `shader`, in a submission of its own: a watchdog times each as a whole."""
        on_driver_thread(self._launch, shader, launch, buffers)

    def _new_buffer(self, nbytes: int, usage: int) -> Any:
        return adopted(self.device.create_buffer(size=nbytes, usage=usage))

    def _write(self, buffer: Any, offset: int, data: NDArray[np.uint8]) -> None:
        whole = len(data) // 4 * 4
        if whole:
            self.device.queue.write_buffer(buffer, offset, data[:whole])
        if whole < len(data):
            tail = data[whole:].tobytes().ljust(4, b"\0")
            self.device.queue.write_buffer(buffer, offset + whole, tail)
        self._submit(self.device.create_command_encoder())

    def _read(self, buffer: Any, offset: int, data: NDArray[np.uint8]) -> None:
        nbytes = len(data) + -len(data) % 4
        if self._staging is None or self._staging.size < nbytes:
            size = min(1 << (nbytes - 1).bit_length(), self.device.limits["max-buffer-size"])
            self._staging = self._new_buffer(size, _USAGE.MAP_READ | _USAGE.COPY_DST)
        staging, self._staging = self._staging, None  # After an error its state is not known.
        encoder = self.device.create_command_encoder()
        encoder.copy_buffer_to_buffer(buffer, offset, staging, 0, nbytes)
        self._submit(encoder)
        staging.map_sync(wgpu.MapMode.READ, 0, nbytes)
        data[:] = np.frombuffer(staging.read_mapped(copy=False), np.uint8, len(data))
        staging.unmap()
        self._staging, self._in_flight = staging, 0

    def _clear(self, buffer: Any) -> None:
        encoder = self.device.create_command_encoder()
        encoder.clear_buffer(buffer)
        self._submit(encoder)

    def _finish(self) -> None:
        self.device.queue.on_submitted_work_done_sync()
        self._in_flight = 0

    def _launch(self, shader: Shader, launch: Launch, buffers: tuple[Any, ...]) -> None:
        self._submit(self.dispatcher.encode(shader, launch, buffers))

    def _submit(self, encoder: Any) -> None:
        self.device.queue.submit([encoder.finish()])
        self._in_flight += 1
        if self._in_flight > _MOST_IN_FLIGHT:
            self._finish()
