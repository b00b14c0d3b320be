"""What the GPU backends share: the registered kernels, which plan launches and start them."""

from abc import abstractmethod
from contextlib import nullcontext
from math import prod
from typing import Any, NamedTuple

import numpy as np

from padengine import BackendError
from padengine.backend import Call, Conversion, DeviceBackend, Elements, Lane, lane_of, scratch
from padengine_shaders.launches import Launch, Limits
from padengine_shaders.planner import PadPlanner
from padengine_shaders.sums import GradientPlanner

_LARGEST_ENTRIES = 32 * 2**20  # Making a larger table takes longer than converting on the host.
_LEAST_BUFFER = 4096  # about the least memory that a driver spends on a buffer


class Extent(NamedTuple):
    """The header of `add` and `round_sums`, in which a work item writes one word or one float64."""

    lanes: int


class ShaderBackend(DeviceBackend):
    """A backend that runs this package's kernels. A subclass moves bytes and starts launches."""

    def __init__(self, limits: Limits) -> None:
        self.kernels = {"Pad": _pad, "PadGrad": _pad_grad, "Add": _add}
        self._limits = limits
        self._entries: dict[tuple[Any, ...], Any] = {}

    @abstractmethod
    def _launch(self, launch: Launch, x: Any, out: Any, extra: Any = None) -> None:
        """Start `launch` on its buffers. `extra` is a conversion's entries, or a second term."""

    @abstractmethod
    def _clear(self, buffer: Any) -> None:
        """Set every byte to zero."""

    def _plan(self, call: Call, is_in_place: bool) -> list[Launch]:
        return call.derived(PadPlanner(self._limits, is_in_place))

    def converts(self, call: Call) -> bool:
        # A GPU looks each cell up, so only cells of 8 or 16 bits have a small enough table.
        cell, shape = call.source_dtype.itemsize, call.conversion.shape if call.conversion else ()
        room = min(_LARGEST_ENTRIES, self._limits.binding)
        return cell <= 2 and prod(shape) * call.dtype.itemsize << 8 * cell <= room

    def _entries_of(self, conversion: Conversion) -> Any:
        """The buffer that holds `conversion.by_bits()`. It goes up once, and is found by value."""
        arrays = conversion.mean, conversion.std, conversion.table
        values = ((a.shape, a.dtype, a.tobytes()) for a in arrays if a is not None)
        key = conversion.source_dtype, conversion.dtype, *values
        if (buffer := self._entries.get(key)) is None:
            data = np.frombuffer(conversion.by_bits().tobytes(), np.uint8)
            held = sum(max(own.size, _LEAST_BUFFER) for own in self._entries.copy().values())
            if held + len(data) > _LARGEST_ENTRIES:
                self._entries.clear()
            buffer = self.allocate(len(data))
            self.upload(buffer, data)
            self._entries[key] = buffer
        return buffer


def _pad(backend: ShaderBackend, call: Call, x: Any, out: Any) -> None:
    entries = call.conversion and backend._entries_of(call.conversion)
    for launch in backend._plan(call, x is out):
        backend._launch(launch, x, out, entries)


def _pad_grad(backend: ShaderBackend, call: Call, dy: Any, dx: Any) -> None:
    launches = call.derived(GradientPlanner(backend._limits))
    if launches and launches[0].kernel == "sum_groups":
        backend._launch(launches[0], dy, dx)
        return
    # Between launches, the sums of 16-bit floats are kept as float32.
    lane, nbytes = lane_of(call.dtype), call.source_nbytes
    with scratch(backend, 2 * nbytes) if lane.itemsize == 2 else nullcontext(dx) as sums:
        backend._clear(sums)
        for launch in launches:
            backend._launch(launch, dy, sums)
        if sums is not dx:
            for launch in _elementwise("round_sums", lane, nbytes, backend._limits):
                backend._launch(launch, sums, dx)


def _add(backend: ShaderBackend, elements: Elements, a: Any, b: Any, out: Any) -> None:
    nbytes = elements.size * elements.dtype.itemsize
    for launch in _elementwise("add", lane_of(elements.dtype), nbytes, backend._limits):
        backend._launch(launch, a, out, b)


def _elementwise(kernel: str, lane: Lane, nbytes: int, limits: Limits) -> list[Launch]:
    """The launches of `add` or `round_sums` that write `nbytes`, a binding at a time."""
    growth = 1 if kernel == "add" else 2  # the bytes read from a buffer for each byte written
    size = limits.binding // growth // limits.alignment * limits.alignment
    if not size:
        raise BackendError(f"this gradient needs bindings of {growth * limits.alignment} bytes")
    launches = []
    for start in range(0, nbytes, size):
        part = range(start, min(start + size, nbytes))
        read = range(growth * part.start, growth * part.stop)
        buffers = read, part, read if kernel == "add" else None
        count, header = -(-len(part) // max(lane.itemsize, 4)), Extent(len(part) // lane.itemsize)
        launches.append(Launch(kernel, count, header, buffers, variant=lane))
    return launches
