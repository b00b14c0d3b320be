"""One OpenCL queue: its buffers, its programs, and launches that are safe under threads."""

import threading
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from padengine import BackendError
from padengine_opencl._devices import is_hardware
from padengine_shaders import source
from padengine_shaders.launches import Arena, Launch
from padengine_shaders.records import integers

# Each launch holds its buffers until it has run, so a caller far ahead of the device must wait.
_MOST_IN_FLIGHT = 32
_LEAST_BUFFER = 4096  # about the least memory that a driver spends on a buffer
_LAUNCH_TYPES = (None, np.uint32, None, np.uint64, None, np.uint64)  # as in launch.cl
_INPUT, _OUTPUT = 2, 4


class Program(NamedTuple):
    """The joined `files`, after the host's `declarations`, and its kernels' work-group size."""

    files: tuple[str, ...]
    declarations: str
    group: int = 128

    @property
    def code(self) -> str:
        """All that the compiler is given."""
        return self.declarations + source(*self.files)


@dataclass(slots=True)
class _Kernel:
    native: cl.Kernel
    group: int
    placed: "_Placed | None" = None  # the launch whose arguments are now set on it


class _Placed(NamedTuple):
    """A launch's kernel arguments, other than its input and output buffers."""

    constants: cl.Buffer
    table_at: int
    input_begin: int
    rest: tuple[int, ...]


class _Translated:
    """Turns pyopencl's errors into `MemoryError` or `BackendError`: they are not built-ins."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, cl.Error):
            if isinstance(error, cl.MemoryError) or "OUT_OF_" in str(error):
                raise MemoryError(str(error)) from None
            raise BackendError(f"OpenCL failed: {error}") from error


_translated = _Translated()


class Queue:
    """All the calls that the backend makes into OpenCL."""

    def __init__(self, native: cl.CommandQueue) -> None:
        self.native = native
        self.context, self.device = native.context, native.device
        self._kernels: dict[Program, dict[str, _Kernel]] = {}
        self._lock = threading.Lock()  # Two threads in one Kernel object abort the process.
        self._in_flight: list[cl.Event] = []
        self._arena: Arena[_Placed] = Arena(Arena.BYTES)

    def allocate(self, nbytes: int) -> cl.Buffer:
        """A new buffer."""
        flags: int = cl.mem_flags.READ_WRITE
        if not is_hardware(self.device):
            # Otherwise PoCL allocates at first use, and aborts then if memory is short.
            flags |= cl.mem_flags.ALLOC_HOST_PTR
        with _translated:
            return cl.Buffer(self.context, flags, nbytes)

    def copy(self, target: Any, origin: cl.Buffer | NDArray[np.uint8]) -> None:
        """Copy between the host and the device, and wait."""
        with _translated:
            cl.enqueue_copy(self.native, target, origin)

    def finish(self) -> None:
        """Wait for every launch."""
        with _translated:
            self.native.finish()

    def launch(self, program: Program, launch: Launch, x: cl.Buffer, out: cl.Buffer) -> None:
        """Run one of the program's kernels that take `LAUNCH_PARAMETERS`."""
        with self._lock, _translated:
            placed = self._arena.placed.get(launch) or self._place(launch)
            kernel = (self._kernels.get(program) or self._build(program))[launch.kernel]
            if kernel.placed is placed:  # Setting the scalars takes longer than the launch.
                kernel.native.set_arg(_INPUT, x)
                kernel.native.set_arg(_OUTPUT, out)
            else:
                kernel.placed = None
                constants, table_at, input_begin, rest = placed
                kernel.native.set_args(constants, table_at, x, input_begin, out, *rest)
                kernel.placed = placed
            self._run(kernel, launch.work_items)

    def for_each(self, program: Program, name: str, count: int, *buffers: cl.Buffer) -> None:
        """Run a kernel whose arguments are `buffers`, and then the `count` of its work items."""
        with self._lock, _translated:
            kernel = (self._kernels.get(program) or self._build(program))[name]
            kernel.native.set_args(*buffers, count)
            self._run(kernel, count)

    def _run(self, kernel: _Kernel, items: int) -> None:
        size = (items + -items % kernel.group,)
        self._track(cl.enqueue_nd_range_kernel(self.native, kernel.native, size, (kernel.group,)))

    def _track(self, event: cl.Event) -> None:
        self._in_flight.append(event)
        if len(self._in_flight) > _MOST_IN_FLIGHT:
            self._in_flight.pop(0).wait()

    def _place(self, launch: Launch) -> _Placed:
        data = launch.records + launch.whole_table()
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        constants = cl.Buffer(self.context, flags, hostbuf=data or bytes(4))
        read, written = (cells.start if cells else 0 for cells in launch.buffers)
        placed = _Placed(
            constants, len(launch.records) // 4, read, (written, *integers(launch.header))
        )
        if len(data) <= Arena.BYTES:
            self._arena.reserve(max(len(data), _LEAST_BUFFER))
            self._arena.placed[launch] = placed
        return placed

    def _build(self, program: Program) -> dict[str, _Kernel]:
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            built = cl.Program(self.context, program.code).build("", [self.device])
        kernels = {}
        for kernel in built.all_kernels():
            count = kernel.num_args
            if count < len(_LAUNCH_TYPES):
                kernel.set_scalar_arg_dtypes([*[None] * (count - 1), np.int64])
            else:
                kernel.set_scalar_arg_dtypes([*_LAUNCH_TYPES, *[np.uint32] * count][:count])
            info = cl.kernel_work_group_info.WORK_GROUP_SIZE
            most = cast(int, kernel.get_work_group_info(info, self.device))
            kernels[kernel.function_name] = _Kernel(kernel, min(program.group, most))
        return self._kernels.setdefault(program, kernels)
