"""One WebGPU device: its buffers, its pipelines, and dispatches that are safe under threads.

Buffers are never destroyed, only dropped: wgpu aborts the process on any use of a destroyed one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import wgpu
from numpy.typing import NDArray

from padengine import BackendError
from padengine_shaders import source
from padengine_webgpu._driver_thread import adopted, on_driver_thread, start
from padengine_webgpu._uniforms import UNIFORM_BYTES

GROUP = 128  # as in grid.wgsl
# Mesa silently ends an invocation's loops after 65,535 iterations in all.
MOST_ITERATIONS = 60_000
_LARGEST_TRANSFER = 16 * 2**20
# Each submission holds its buffers until it has run, so a caller far ahead of the device must wait.
_MOST_IN_FLIGHT = 32
_USAGE = wgpu.BufferUsage


class Shader(NamedTuple):
    """An entry point of the joined `files`, with the constants that they leave open."""

    files: tuple[str, ...]
    constants: str
    entry: str = "main"


class Queue:
    """All the calls that the backend makes into wgpu."""

    def __init__(self, device: Any) -> None:
        self.device = device
        limits = device.limits
        self.alignment = max(limits["min-storage-buffer-offset-alignment"], 16)
        self._most_groups = limits["max-compute-workgroups-per-dimension"]
        # One binding, and one word per invocation of one dispatch.
        largest = min(limits["max-storage-buffer-binding-size"], 4 * GROUP * self._most_groups**2)
        self.binding_bytes: int = min(largest, 2**31) // self.alignment * self.alignment
        if not self.binding_bytes:
            raise BackendError("the device's storage bindings are smaller than their alignment")
        self._uniforms = device.create_buffer(
            size=UNIFORM_BYTES, usage=_USAGE.UNIFORM | _USAGE.COPY_DST
        )
        self._pipelines: dict[Shader, tuple[Any, Any]] = {}
        self._in_flight = 0
        start()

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
        size = min(len(data) + -len(data) % 4, _LARGEST_TRANSFER)
        staging = on_driver_thread(self._new_buffer, size, _USAGE.MAP_READ | _USAGE.COPY_DST)
        for first in range(0, len(data), size):
            part = data[first : first + size]
            mapped = on_driver_thread(self._map, buffer, first, len(part) + -len(part) % 4, staging)
            part[:] = np.frombuffer(mapped, np.uint8, len(part))

    def clear(self, buffer: Any) -> None:
        """Set every byte to zero."""
        on_driver_thread(self._clear, buffer)

    def finish(self) -> None:
        """Wait for every submission."""
        on_driver_thread(self._finish)

    def pipeline(self, shader: Shader) -> tuple[Any, Any]:
        """The compiled shader and the layout of its bindings."""
        return self._pipelines.get(shader) or on_driver_thread(self._compile, shader)

    def dispatch(
        self,
        shader: Shader,
        invocations: int,
        uniforms: bytes,
        parts: Sequence[tuple[Any, range] | None],
    ) -> None:
        """Run `shader` with a byte range of a buffer at each binding from 1 on."""
        on_driver_thread(self._dispatch, *self.pipeline(shader), invocations, uniforms, parts)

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

    def _map(self, buffer: Any, offset: int, nbytes: int, staging: Any) -> Any:
        if staging.map_state == "mapped":
            staging.unmap()
        encoder = self.device.create_command_encoder()
        encoder.copy_buffer_to_buffer(buffer, offset, staging, 0, nbytes)
        self._submit(encoder)
        staging.map_sync(wgpu.MapMode.READ)
        self._in_flight = 0
        return staging.read_mapped(copy=False)

    def _clear(self, buffer: Any) -> None:
        encoder = self.device.create_command_encoder()
        encoder.clear_buffer(buffer)
        self._submit(encoder)

    def _finish(self) -> None:
        self.device.queue.on_submitted_work_done_sync()
        self._in_flight = 0

    def _compile(self, shader: Shader) -> tuple[Any, Any]:
        code = shader.constants + source("grid.wgsl", *shader.files)
        module = self.device.create_shader_module(code=code)
        pipeline = self.device.create_compute_pipeline(
            layout="auto", compute={"module": module, "entry_point": shader.entry}
        )
        return self._pipelines.setdefault(shader, (pipeline, pipeline.get_bind_group_layout(0)))

    def _dispatch(
        self, pipeline: Any, layout: Any, invocations: int, uniforms: bytes, parts: Any
    ) -> None:
        entries = [{"binding": 0, "resource": {"buffer": self._uniforms}}]
        for binding, part in enumerate(parts, 1):
            if part:
                buffer, span = part
                size = min(len(span) + -len(span) % 16, buffer.size // 4 * 4 - span.start)
                resource = {"buffer": buffer, "offset": span.start, "size": size}
                entries.append({"binding": binding, "resource": resource})
        groups = -(-invocations // GROUP)
        rows = -(-groups // self._most_groups)
        self.device.queue.write_buffer(self._uniforms, 0, uniforms)
        bindings = self.device.create_bind_group(layout=layout, entries=entries)
        encoder = self.device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, bindings)
        compute.dispatch_workgroups(-(-groups // rows), rows)
        compute.end()
        self._submit(encoder)

    def _submit(self, encoder: Any) -> None:
        self.device.queue.submit([encoder.finish()])
        self._in_flight += 1
        if self._in_flight > _MOST_IN_FLIGHT:
            self._finish()
