"""Starting launches on an OpenCL queue, safely under threads."""

import threading
import warnings
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyopencl as cl

from padengine import BackendError
from padengine_opencl._devices import is_hardware
from padengine_opencl._programs import program_for
from padengine_shaders.launches import Arena, Launch
from padengine_shaders.records import integers

# Each launch holds its buffers until it has run, so a caller far ahead of the device must wait.
_MOST_IN_FLIGHT = 32
_GROUP = 128  # the work items in a work-group
_LAUNCH_TYPES = (*[None] * 4, *[np.uint64] * 3)  # as in common.cl; the later ones are uint32
_ALIGNMENT = 1024  # of a launch's constants. It also bounds how many launches the arena keeps.


@dataclass(slots=True)
class _Kernel:
    native: cl.Kernel
    group: int
    arguments: list[Any] | None = None  # those after its operands that are now set on it


class _Translated:
    """Turns pyopencl's errors into `MemoryError` or `BackendError`: they are not built-ins."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, cl.Error):
            if isinstance(error, cl.MemoryError) or "OUT_OF_" in str(error):
                raise MemoryError(str(error)) from None
            raise BackendError(f"OpenCL failed: {error}") from error


translated = _Translated()


def new_buffer(queue: cl.CommandQueue, nbytes: int) -> cl.Buffer:
    """A buffer for the device of `queue`."""
    flags: int = cl.mem_flags.READ_WRITE
    if not is_hardware(queue.device):
        # Otherwise PoCL allocates at first use, and aborts then if memory is short.
        flags |= cl.mem_flags.ALLOC_HOST_PTR
    with translated:
        return cl.Buffer(queue.context, flags, nbytes)


def host_address(buffer: Any) -> int | None:
    """Where a buffer lies in the host's memory, if it was made on an array there."""
    if buffer.flags & cl.mem_flags.USE_HOST_PTR:
        return buffer.get_host_array((1,), np.uint8).ctypes.data  # type: ignore[no-any-return]
    return None


class Launcher:
    """A queue's built programs, and the arena for its launches' constants."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self.has_seen_host_memory = False  # whether any buffer may lie on an array of the user's
        self.built: dict[tuple[Any, bool], dict[str, _Kernel]] = {}
        self._lock = threading.Lock()  # Two threads in one Kernel object abort the process.
        self._in_flight: list[cl.Event] = []
        self._arena: Arena[list[Any]] = Arena(Arena.BYTES)
        self._constants = new_buffer(queue, Arena.BYTES)

    def run(self, build: tuple[Any, bool], launch: Launch, *buffers: Any) -> None:
        """Start `launch` on three operands, with its kernel from one of the `BUILDS`."""
        with self._lock, translated:
            arguments = self._arena.placed.get(launch) or self._place(launch)
            kernel = (self.built.get(build) or self._build(build))[launch.kernel]
            if kernel.arguments is arguments:  # Setting the scalars takes longer than the launch.
                for place, buffer in enumerate(buffers):
                    if buffer is not None:
                        kernel.native.set_arg(place, buffer)
            else:
                kernel.arguments = None
                kernel.native.set_args(*buffers, *arguments)
                kernel.arguments = arguments
            group = 1 if launch.variant == "runs" else kernel.group
            size = launch.work_items + -launch.work_items % group
            event = cl.enqueue_nd_range_kernel(self.queue, kernel.native, (size,), (group,))
            self._track(event)
        if self.has_seen_host_memory and any(map(host_address, filter(None, buffers))):
            with translated:  # The host's memory may be freed as soon as the caller drops it.
                event.wait()

    def _track(self, event: cl.Event) -> None:
        self._in_flight.append(event)
        if len(self._in_flight) > _MOST_IN_FLIGHT:
            self._in_flight.pop(0).wait()

    def _place(self, launch: Launch) -> list[Any]:
        """Upload a launch's constants, and return its kernel's arguments after the operands."""
        data = launch.records + launch.table
        nbytes = len(data) + _ALIGNMENT - len(data) % _ALIGNMENT
        is_kept = nbytes <= Arena.BYTES
        buffer = self._constants if is_kept else new_buffer(self.queue, nbytes)
        at = self._arena.reserve(nbytes) if is_kept else 0
        if data:
            self._track(cl.enqueue_copy(self.queue, buffer, data, dst_offset=at, is_blocking=False))
        begins = (cells.start if cells else 0 for cells in launch.buffers)
        words = at // 4, (at + len(launch.records)) // 4
        arguments = [buffer, *begins, *words, *integers(launch.header)]
        if is_kept:
            self._arena.placed[launch] = arguments
        return arguments

    def _build(self, build: tuple[Any, bool]) -> dict[str, _Kernel]:
        device, kernels = self.queue.device, {}
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            program = cl.Program(self.queue.context, program_for(*build)).build("", [device])
        for kernel in program.all_kernels():
            count = kernel.num_args - len(_LAUNCH_TYPES)
            kernel.set_scalar_arg_dtypes([*_LAUNCH_TYPES, *[np.uint32] * count])
            most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
            kernels[kernel.function_name] = _Kernel(kernel, min(_GROUP, cast(int, most)))
        return self.built.setdefault(build, kernels)
