"""The launch: the one place that finds a kernel, allocates its result, runs it and records it."""

import time
from collections.abc import MutableSequence, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from padengine._call.call import Call, Work
from padengine._call.float_mode import in_ieee_mode
from padengine._call.layout import Shape
from padengine._runtime.base import Kernel
from padengine._runtime.buffers import new_buffer
from padengine._runtime.contexts import task_local
from padengine._runtime.devices import Device
from padengine._runtime.results import new_array


@dataclass(frozen=True)
class KernelRecord:
    """One kernel launch. `nbytes` is the size of its output; `seconds` includes the device's.

    `stage` is the text that the kernel returned, if any.
    """

    name: str
    backend: str
    input_shapes: tuple[Shape, ...]
    output_shape: Shape
    nbytes: int
    seconds: float
    stage: str | None


recorders = task_local("recorders", tuple[MutableSequence[KernelRecord], ...]())


def launch(
    device: Device,
    work: Work,
    source: Any,
    target: Any = None,
    operands: Sequence[Any] | None = None,
) -> Any:
    """Run `work`, and return `target`, which by default is a new host array.

    `source` is what the kernel reads: one source for a call, and a tuple for any other work. If it
    belongs to tensors or to an uploaded array, `operands` are those, and the default target is a
    new `Buffer`.
    """
    kernel = device.kernels.get(work._kernel_name)
    if kernel is None or device.is_inherited:
        kernel = device.kernel(work._kernel_name)  # This raises the right `BackendError`.
    buffer = None
    if target is None and operands is None:
        target = new_array(work, device.name)
    elif target is None:
        buffer = new_buffer(device, work)
        target = buffer.native
    try:
        try:
            if work._rounds or recorders.get():
                _run(device, kernel, work, source, target, operands)
            elif work.nbytes:
                kernel(device.backend, work, source, target)
        except MemoryError as error:
            again = partial(_run, device, kernel, work, source, target, operands)
            device.retry(error, work.nbytes, again)
    except BaseException:
        if buffer:
            buffer.release()
        raise
    return buffer or target


def _run(
    device: Device, kernel: Kernel, work: Work, source: Any, target: Any, operands: Any
) -> None:
    """Run in IEEE mode, as a kernel that rounds must, and for each profile time the device too."""
    records, stage = recorders.get(), None
    attrs, sources = (work, (source,)) if type(work) is Call else (work._attrs, source)
    if records:
        device.backend.synchronize()
    began = time.perf_counter()
    if work.nbytes:
        stage = in_ieee_mode(kernel, device.backend, attrs, *sources, target)
    if records:
        device.backend.synchronize()
        seconds = time.perf_counter() - began
        inputs = (
            x
            for own in (sources if operands is None else operands)
            for x in (own if type(own) is tuple else (own,))
        )
        shapes = tuple(x.shape for x in inputs)
        stage = stage if isinstance(stage, str) else None
        record = KernelRecord(
            work._kernel_name, device.name, shapes, work.shape, work.nbytes, seconds, stage
        )
        for kernels in records:
            kernels.append(record)
