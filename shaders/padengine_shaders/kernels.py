"""The parts of the registered kernels that are the same for every GPU API."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from padengine.backend import Call, Conversion, lane_of, scratch
from padengine_shaders.launches import Launch, Limits
from padengine_shaders.stack import entries_nbytes
from padengine_shaders.sums import GradientPlanner

_LARGEST_ENTRIES = 32 * 2**20  # Making a larger table takes longer than converting on the host.
_LEAST_BUFFER = 4096  # about the least memory that a driver spends on a buffer


def can_look_up(call: Call, limits: Limits) -> bool:
    """Whether a GPU converts for `call`. Only cells of 8 or 16 bits have a small enough table."""
    return call.source_dtype.itemsize <= 2 and entries_nbytes(call) <= min(
        _LARGEST_ENTRIES, limits.binding
    )


class Entries:
    """The tables of conversions, on a device. Each goes up once, and is found by its value."""

    def __init__(self, allocate: Callable[[int], Any], write: Callable[[Any, Any], None]) -> None:
        self._allocate, self._write = allocate, write
        self._buffers: dict[tuple[Any, ...], Any] = {}

    def of(self, conversion: Conversion) -> Any:
        """The buffer that holds `conversion.by_bits()`."""
        arrays = conversion.mean, conversion.std, conversion.table
        values = ((a.shape, a.dtype, a.tobytes()) for a in arrays if a is not None)
        key = conversion.source_dtype, conversion.dtype, *values
        if (buffer := self._buffers.get(key)) is None:
            data = np.frombuffer(conversion.by_bits().tobytes(), np.uint8)
            if (
                sum(own.size for own in self._buffers.copy().values()) + len(data)
                > _LARGEST_ENTRIES
            ):
                self._buffers.clear()
            buffer = self._allocate(max(len(data), _LEAST_BUFFER))
            self._write(buffer, data)
            self._buffers[key] = buffer
        return buffer


def run_gradient(
    backend: Any,
    call: Call,
    dx: Any,
    *,
    clear: Callable[[Any], None],
    run: Callable[[Launch, Any], None],
    round_to_dx: Callable[[Any], None],
) -> None:
    """Write the gradient of `call` to `dx`. Each callback is given the buffer of the sums.

    That is `dx` itself, unless 16-bit floats are summed over several launches. Those are summed in
    a float32 scratch buffer, which `round_to_dx` then rounds into `dx`.
    """
    launches, accumulates = call.derived(GradientPlanner(backend._limits))
    is_widened = accumulates and lane_of(call.dtype).itemsize == 2
    with scratch(backend, 2 * call.source_nbytes) if is_widened else nullcontext(dx) as sums:
        if accumulates:
            clear(sums)
        for launch in launches:
            run(launch, sums)
        if is_widened:
            round_to_dx(sums)
