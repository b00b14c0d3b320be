"""The backend object."""

from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from padengine import ArgumentError, ArgumentTypeError, BackendError
from padengine.backend import Call, DeviceArray, DeviceInfo, Lane, claim_driver
from padengine_opencl._devices import choose_device, is_hardware
from padengine_opencl._launcher import Launcher, host_address, new_buffer, translated
from padengine_opencl._runs import runs_launch
from padengine_shaders.backend import ShaderBackend
from padengine_shaders.launches import LARGEST_BINDING, Launch, Limits, forced_kind

_MOST_STEPS = 2**18  # loop iterations: 0.1 s, if each one waits for a GPU's memory
_FLOAT64 = Lane("float64", 8)


class OpenCLBackend(ShaderBackend):
    """The backend that runs the kernels through OpenCL.

    By default it picks the best device, a GPU if there is one. `device` picks one whose name
    contains that text. Or give `queue`, an in-order `pyopencl.CommandQueue` of your own, to share
    buffers with your own kernels.

    >>> pe.register_backend("mine", lambda: OpenCLBackend(queue=my_queue))  # doctest: +SKIP
    """

    def __init__(self, *, device: str | None = None, queue: cl.CommandQueue | None = None) -> None:
        claim_driver("opencl")
        if queue is None:
            queue = cl.CommandQueue(cl.Context([choose_device(device)]))
        elif not isinstance(queue, cl.CommandQueue) or device is not None:
            raise ArgumentTypeError(
                "OpenCLBackend: give either a pyopencl 'queue' or a 'device' name"
            )
        elif queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise ArgumentError("OpenCLBackend: 'queue' is out-of-order; it must be in-order")
        super().__init__(Limits(LARGEST_BINDING, 16, _MOST_STEPS))
        self._launcher = Launcher(queue)
        chosen = queue.device
        # A GPU wants neighbouring work items on neighbouring words; a CPU wants long runs.
        self._kind = forced_kind() or ("gpu" if is_hardware(chosen) else "cpu")
        self.pool_bytes = chosen.global_mem_size // 4
        self._keeps_subnormals = bool(chosen.single_fp_config & cl.device_fp_config.DENORM)
        self._has_float64 = "cl_khr_fp64" in chosen.extensions
        self.info = DeviceInfo(
            f"{chosen.name} on {chosen.platform.name}",
            is_hardware(chosen),
            chosen.max_mem_alloc_size // 16 * 16,
            {"memory, bytes": chosen.global_mem_size, "compute units": chosen.max_compute_units},
        )

    @property
    def queue(self) -> cl.CommandQueue:
        """The queue that the kernels run on."""
        return self._launcher.queue

    def _plan(self, call: Call, is_in_place: bool) -> list[Launch]:
        if self._kind == "cpu" and (runs := call.derived(runs_launch)):
            return [runs]
        # OpenCL lets any kernel read and write one buffer, so only a halo needs the slower one.
        return super()._plan(call, is_in_place and call.pieces is not None)

    def _launch(self, launch: Launch, x: Any, out: Any, extra: Any = None) -> None:
        if launch.variant == _FLOAT64 and not self._has_float64:
            raise BackendError(
                f"{self.info.name} has no float64 arithmetic, which this gradient needs; "
                "use float32, or the 'cpu' or 'webgpu' backend"
            )
        self._launcher.run((launch.variant, self._keeps_subnormals), launch, x, out, extra)

    def _clear(self, buffer: Any) -> None:
        with translated:
            cl.enqueue_fill_buffer(self.queue, buffer, bytes(16), 0, buffer.size)

    def allocate(self, nbytes: int) -> cl.Buffer:
        return new_buffer(self.queue, nbytes)

    def upload(self, buffer: Any, data: NDArray[np.uint8]) -> None:
        with translated:
            cl.enqueue_copy(self.queue, buffer, data)

    def download(self, buffer: Any, data: NDArray[np.uint8]) -> None:
        with translated:
            cl.enqueue_copy(self.queue, data, buffer)

    def synchronize(self) -> None:
        with translated:
            self.queue.finish()

    def check_buffer(self, buffer: Any, nbytes: int) -> None:
        # A buffer from one of pyopencl's pools is no `Buffer`.
        if not isinstance(buffer, cl.MemoryObjectHolder) or isinstance(buffer, cl.Image):
            raise ArgumentTypeError(f"from_native: 'buffer' is {buffer!r}, not a pyopencl.Buffer")
        if buffer.context != self.queue.context:
            raise ArgumentError(
                "from_native: 'buffer' belongs to another context; adopt its queue with "
                "OpenCLBackend(queue=...)"
            )
        if address := host_address(buffer) or 0:
            self._launcher.has_seen_host_memory = True
        if address % 16:
            raise ArgumentError(
                "from_native: the host pointer of 'buffer' must be aligned to 16 bytes"
            )
        if buffer.flags & cl.mem_flags.WRITE_ONLY:
            raise ArgumentError("from_native: 'buffer' is write-only; kernels must read it")
        if buffer.size < nbytes:
            raise ArgumentError(f"from_native: 'buffer' has {buffer.size} bytes; it needs {nbytes}")

    def check_writable(self, op: str, name: str, buffer: Any) -> None:
        if buffer.flags & cl.mem_flags.READ_ONLY:
            raise ArgumentError(f"{op}: the buffer of '{name}' is read-only")

    def memory_of(self, buffer: Any) -> tuple[object, int]:
        if address := host_address(buffer):
            return None, address
        parent = buffer.associated_memobject
        return (buffer.int_ptr, 0) if parent is None else (parent.int_ptr, buffer.offset)

    def device_array(self, array: Any) -> DeviceArray | None:
        if not hasattr(array, "base_data"):  # Importing `pyopencl.array` would be slow.
            return None
        buffer = self.allocate(16) if array.base_data is None else array.base_data  # It is empty.
        # pyopencl keeps NumPy's integers, which may overflow. Nor does it check the buffer's size.
        shape, strides = tuple(map(int, array.shape)), tuple(map(int, array.strides))
        reach = sum(max((n - 1) * stride, 0) for n, stride in zip(shape, strides, strict=True))
        offset = int(array.offset)
        self.check_buffer(buffer, offset + reach + array.dtype.itemsize if all(shape) else 0)
        return DeviceArray(buffer, shape, array.dtype, strides, offset)

    def before_using(self, array: Any) -> None:
        with translated:
            events = list(array.events)
            if array.queue is not None and array.queue != self.queue:
                events.append(cl.enqueue_marker(array.queue))
                array.queue.flush()
            if events:
                cl.enqueue_barrier(self.queue, events)

    def after_using(self, array: Any) -> None:
        with translated:
            array.add_event(event := cl.enqueue_marker(self.queue))
            if array.queue != self.queue:
                self.queue.flush()
                if array.queue is not None:
                    cl.enqueue_barrier(array.queue, [event])
