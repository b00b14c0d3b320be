"""One WebGPU device: its buffers, its pipelines, and dispatches that are safe under threads.

Buffers are never destroyed, only dropped: wgpu aborts the process on any use of a destroyed one.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import wgpu
from numpy.typing import NDArray

from padengine import BackendError
from padengine_shaders import source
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


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except wgpu.GPUError as error:
        # A full device is reported as a validation error.
        if isinstance(error, wgpu.GPUOutOfMemoryError) or "memory" in str(error).lower():
            raise MemoryError(" ".join(str(error).split())) from None
        raise BackendError(f"WebGPU failed: {error}") from error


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
        self._lock = threading.RLock()
        self._in_flight = 0
        self._awaited: list[Any] = []

    def allocate(self, nbytes: int) -> Any:
        """A new storage buffer."""
        usage = _USAGE.STORAGE | _USAGE.COPY_SRC | _USAGE.COPY_DST
        with self._lock, _translated():
            return self.device.create_buffer(size=nbytes, usage=usage)

    def write(self, buffer: Any, data: NDArray[np.uint8]) -> None:
        """Copy `data` to the start of `buffer`."""
        for start in range(0, len(data), _LARGEST_TRANSFER):
            part = data[start : start + _LARGEST_TRANSFER]
            whole = len(part) // 4 * 4
            with self._lock, _translated():
                if whole:
                    self.device.queue.write_buffer(buffer, start, part[:whole])
                if whole < len(part):
                    tail = part[whole:].tobytes().ljust(4, b"\0")
                    self.device.queue.write_buffer(buffer, start + whole, tail)
                self._submit(self.device.create_command_encoder())

    def read(self, buffer: Any, data: NDArray[np.uint8]) -> None:
        """Fill `data` from the start of `buffer`."""
        with self._lock, _translated():
            size = min(len(data) + -len(data) % 4, _LARGEST_TRANSFER)
            staging = self.device.create_buffer(size=size, usage=_USAGE.MAP_READ | _USAGE.COPY_DST)
            for start in range(0, len(data), size):
                part = data[start : start + size]
                encoder = self.device.create_command_encoder()
                encoder.copy_buffer_to_buffer(buffer, start, staging, 0, len(part) + -len(part) % 4)
                self._submit(encoder)
                self._wait(staging.map_async(wgpu.MapMode.READ))
                part[:] = np.frombuffer(staging.read_mapped(copy=False), np.uint8, len(part))
                staging.unmap()

    def clear(self, buffer: Any) -> None:
        """Set every byte to zero."""
        with self._lock, _translated():
            encoder = self.device.create_command_encoder()
            encoder.clear_buffer(buffer)
            self._submit(encoder)

    def finish(self) -> None:
        """Wait for every submission."""
        with self._lock, _translated():
            self._wait(self.device.queue.on_submitted_work_done_async())

    def pipeline(self, shader: Shader) -> tuple[Any, Any]:
        """The compiled shader and the layout of its bindings."""
        with self._lock, _translated():
            if shader not in self._pipelines:
                code = shader.constants + source("grid.wgsl", *shader.files)
                module = self.device.create_shader_module(code=code)
                pipeline = self.device.create_compute_pipeline(
                    layout="auto", compute={"module": module, "entry_point": shader.entry}
                )
                self._pipelines[shader] = pipeline, pipeline.get_bind_group_layout(0)
            return self._pipelines[shader]

    def dispatch(
        self,
        shader: Shader,
        invocations: int,
        uniforms: bytes,
        parts: Sequence[tuple[Any, range] | None],
    ) -> None:
        """Run `shader` with a byte range of a buffer at each binding from 1 on."""
        pipeline, layout = self.pipeline(shader)
        entries = [{"binding": 0, "resource": {"buffer": self._uniforms}}]
        for binding, part in enumerate(parts, 1):
            if part:
                buffer, span = part
                size = min(len(span) + -len(span) % 16, buffer.size // 4 * 4 - span.start)
                resource = {"buffer": buffer, "offset": span.start, "size": size}
                entries.append({"binding": binding, "resource": resource})
        groups = -(-invocations // GROUP)
        rows = -(-groups // self._most_groups)
        with self._lock, _translated():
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
            self.finish()

    def _wait(self, promise: Any) -> None:
        # A promise owns the callback that the driver will call, so it must outlive a Ctrl-C.
        self._awaited.append(promise)
        promise.sync_wait()
        self._awaited.pop()
        self._in_flight = 0
