"""The launch: the one place that finds a kernel, allocates its result, runs it and records it."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from padengine._planning.call import Work
from padengine._planning.float_mode import in_ieee_mode
from padengine._planning.layout import Shape
from padengine._runtime.base import Kernel
from padengine._runtime.buffers import new_buffer
from padengine._runtime.contexts import task_local
from padengine._runtime.devices import Device


class _Fields(NamedTuple):
    name: str
    backend: str
    input_shapes: tuple[Shape, ...]
    output_shape: Shape
    nbytes: int
    seconds: float


class KernelRecord(_Fields):
    """One kernel launch. `nbytes` is the size of its output; `seconds` includes the device's.

    `stage` is the text that the kernel returned, if any. It is no part of the tuple.
    """

    stage: str | None = None


recorders = task_local("recorders", tuple[list[KernelRecord], ...]())


def launch(
    device: Device,
    work: Work,
    sources: tuple[Any, ...],
    target: Any = None,
    operands: Sequence[Any] | None = None,
) -> Any:
    """Run `work` on native `sources`, and return `target`, which by default is a new host array.

    If the sources are the buffers of tensors or of uploaded arrays, `operands` are those, and the
    default target is a new `Buffer`.
    """
    kernel = device.kernel(work._kernel_name)
    buffer = None
    if target is None and operands is None:
        target = device.new_array(work)
    elif target is None:
        buffer = new_buffer(device, work)
        target = buffer.native
    try:
        if work._is_sum or recorders.get():
            _run_with_care(device, kernel, work, (*sources, target), operands or sources)
        elif work.nbytes:
            kernel(device.backend, work._attrs, *sources, target)
    except BaseException:
        if buffer:
            buffer.release()
        raise
    return buffer or target


def _run_with_care(
    device: Device, kernel: Kernel, work: Work, natives: tuple[Any, ...], operands: Sequence[Any]
) -> None:
    """Run in IEEE mode, and for each profile time the device too."""
    records, stage = recorders.get(), None
    if records:
        device.backend.synchronize()
    began = time.perf_counter()
    if work.nbytes:
        stage = in_ieee_mode(kernel, device.backend, work._attrs, *natives)
    if records:
        device.backend.synchronize()
        seconds = time.perf_counter() - began
        inputs = (x for group in operands for x in (group if type(group) is tuple else (group,)))
        shapes = tuple(x.shape for x in inputs)
        record = KernelRecord(
            work._kernel_name, device.name, shapes, work.shape, work.nbytes, seconds
        )
        record.stage = stage if isinstance(stage, str) else None
        for kernels in records:
            kernels.append(record)
