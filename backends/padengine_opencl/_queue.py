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
# The types of the parameters in launch.cl, and the places of its three operands.
_LAUNCH_TYPES = (None, np.uint32, np.uint32, None, np.uint64, None, np.uint64, None)
_INPUT, _OUTPUT, _ENTRIES = 3, 5, 7
_ALIGNMENT = 1024  # of a launch's constants. It also bounds how many launches the arena keeps.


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
    """A launch's kernel arguments, other than its operands."""

    constants: tuple[cl.Buffer, int, int]
    input_begin: int
    output_begin: int
    header: list[int]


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
        self._constants = self.allocate(Arena.BYTES)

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

    def follow(self, array: Any) -> None:
        """Make later commands wait for a pyopencl array's events, and for its own queue."""
        with _translated:
            events = list(array.events)
            if array.queue is not None and array.queue != self.native:
                events.append(cl.enqueue_marker(array.queue))
                array.queue.flush()
            if events:
                cl.enqueue_barrier(self.native, events)

    def precede(self, array: Any) -> None:
        """Make later work on a pyopencl array, or on its queue, wait for the commands so far."""
        with _translated:
            array.add_event(event := cl.enqueue_marker(self.native))
            if array.queue != self.native:
                self.native.flush()
                if array.queue is not None:
                    cl.enqueue_barrier(array.queue, [event])

    def finish(self) -> None:
        """Wait for every launch."""
        with _translated:
            self.native.finish()

    def launch(
        self, program: Program, launch: Launch, x: Any, out: Any, entries: Any = None
    ) -> None:
        """Run one of the program's kernels that take `LAUNCH_PARAMETERS`."""
        with self._lock, _translated:
            placed = self._arena.placed.get(launch) or self._place(launch)
            kernel = (self._kernels.get(program) or self._build(program))[launch.kernel]
            if kernel.placed is placed:  # Setting the scalars takes longer than the launch.
                kernel.native.set_arg(_INPUT, x)
                kernel.native.set_arg(_OUTPUT, out)
                if entries is not None:
                    kernel.native.set_arg(_ENTRIES, entries)
            else:
                kernel.placed = None
                constants, read, written, header = placed
                kernel.native.set_args(*constants, x, read, out, written, entries, *header)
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
        data, constants, at = launch.records + launch.table, self._constants, 0
        nbytes = len(data) + _ALIGNMENT - len(data) % _ALIGNMENT
        if is_kept := nbytes <= Arena.BYTES:
            at = self._arena.reserve(nbytes)
        else:
            constants = self.allocate(nbytes)
        if data:
            self._track(
                cl.enqueue_copy(self.native, constants, data, dst_offset=at, is_blocking=False)
            )
        read, written = (cells.start if cells else 0 for cells in launch.buffers[:2])
        words = at // 4, (at + len(launch.records)) // 4
        placed = _Placed((constants, *words), read, written, integers(launch.header))
        if is_kept:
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
