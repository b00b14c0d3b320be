"""One OpenCL queue: its buffers, its programs, and launches that are safe under threads."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from padengine import BackendError
from padengine_opencl._devices import is_hardware
from padengine_opencl._records import DECLARATIONS
from padengine_shaders import source

# Each launch holds its buffers until it has run, so a caller far ahead of the device must wait.
_MOST_IN_FLIGHT = 32


class Kernel(NamedTuple):
    """A kernel of the program in the joined `files`, and its work-group size."""

    files: tuple[str, ...]
    name: str
    defines: str = ""
    group: int = 128


@contextmanager
def _translated() -> Iterator[None]:
    """pyopencl's errors are not the built-ins that their names suggest."""
    try:
        yield
    except cl.MemoryError as error:
        raise MemoryError(str(error)) from None
    except cl.Error as error:
        if "OUT_OF_" in str(error):
            raise MemoryError(str(error)) from None
        raise BackendError(f"OpenCL failed: {error}") from error


class Queue:
    """All the calls that the backend makes into OpenCL."""

    def __init__(self, native: cl.CommandQueue) -> None:
        self.native = native
        self.context, self.device = native.context, native.device
        self._kernels: dict[tuple[tuple[str, ...], str], dict[str, cl.Kernel]] = {}
        self._lock = threading.Lock()  # Two threads in one Kernel object abort the process.
        self._in_flight: list[cl.Event] = []

    def allocate(self, nbytes: int) -> cl.Buffer:
        """A new buffer."""
        flags: int = cl.mem_flags.READ_WRITE
        if not is_hardware(self.device):
            # Otherwise PoCL allocates at first use, and aborts then if memory is short.
            flags |= cl.mem_flags.ALLOC_HOST_PTR
        with _translated():
            return cl.Buffer(self.context, flags, nbytes)

    def constants(self, data: bytes) -> cl.Buffer:
        """A small read-only buffer for one launch."""
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        with _translated():
            return cl.Buffer(self.context, flags, hostbuf=data)

    def copy(self, target: Any, origin: cl.Buffer | NDArray[np.uint8]) -> None:
        """Copy between the host and the device, and wait."""
        with _translated():
            cl.enqueue_copy(self.native, target, origin)

    def finish(self) -> None:
        """Wait for every launch."""
        with _translated():
            self.native.finish()

    def launch(self, wanted: Kernel, items: int, *args: Any) -> None:
        """Run a kernel on at least `items` work items."""
        with self._lock, _translated():
            kernel = self._program(wanted.files, wanted.defines)[wanted.name]
            info = cl.kernel_work_group_info.WORK_GROUP_SIZE
            group = min(wanted.group, cast(int, kernel.get_work_group_info(info, self.device)))
            kernel.set_args(*(np.int64(arg) if isinstance(arg, int) else arg for arg in args))
            size = (items + -items % group,)
            self._in_flight.append(cl.enqueue_nd_range_kernel(self.native, kernel, size, (group,)))
            if len(self._in_flight) > _MOST_IN_FLIGHT:
                self._in_flight.pop(0).wait()

    def _program(self, files: tuple[str, ...], defines: str) -> dict[str, cl.Kernel]:
        if (files, defines) not in self._kernels:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                code = DECLARATIONS + source(*files)
                program = cl.Program(self.context, code).build(defines, [self.device])
            self._kernels[files, defines] = {k.function_name: k for k in program.all_kernels()}
        return self._kernels[files, defines]
