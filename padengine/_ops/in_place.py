"""The only tensors that may be written to: those on the user's own device buffers."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from padengine._arguments.plan import plan
from padengine._arguments.values import is_on_a_device
from padengine._call.call import Call, Target, copy_call
from padengine._call.layout import Outline, c_order, dense_outline, dense_strides
from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.gather import check_holds, gather_array
from padengine._ops.halo import read_halo
from padengine._runtime.backends import active_device
from padengine._runtime.launch import launch
from padengine._runtime.transfers import Moved, fits_one_upload, launch_uploaded
from padengine._tensors.tape import tapes
from padengine._tensors.tensor import (
    Storage,
    Tensor,
    buffer_on,
    make_tensor,
    on_device_array,
    storage_of,
)


def is_a_devices(out: Any) -> bool:
    """Whether `out` is a tensor or a device's array, and so no array on the host."""
    return type(out) is not np.ndarray and (isinstance(out, Tensor) or is_on_a_device(out))


def writable(op: str, name: str, given: Any) -> Tensor:
    """`given` as a tensor, provided that it is on the user's own buffer and may be written now."""
    t = on_device_array(op, name, given) if is_on_a_device(given) else given
    if not isinstance(t, Tensor):
        raise ArgumentTypeError(
            f"{op}: '{name}' is a {type(t).__name__}; it must be a Tensor from from_native "
            f"(for an array, use padengine.numpy.{op})"
        )
    device = storage_of(t).buffer.device
    if device.is_host or storage_of(t).buffer.lease:
        raise ArgumentError(
            f"{op}: '{name}' is immutable; only a tensor from from_native, still on its own "
            "backend, can be written to"
        )
    if device is not active_device():
        raise ArgumentError(
            f"{op}: '{name}' is on backend {device.name!r}, but {active_device().name!r} is active"
        )
    if any(tape.is_open for tape in tapes.get()):
        raise ArgumentError(f"{op}: no gradient passes through a write to '{name}'")
    if min(_target(t).strides or (0,)) < 0:
        raise ArgumentError(f"{op}: '{name}' is a reversed view; write to the array itself")
    device.driver().check_writable(op, name, storage_of(t).buffer.native)
    return t


def gather_into(op: str, call: Call, source: Any, out: Any) -> Any:
    """Run `call` on a tensor or on host arrays, into the user's device buffer `out`."""
    t, device = writable(op, "out", out), active_device()
    if (t.shape, t.dtype) != (call.shape, call.dtype):
        raise ArgumentError(
            f"{op}: 'out' has shape {t.shape} and dtype {t.dtype}; "
            f"the result has {call.shape} and {call.dtype}"
        )
    if isinstance(source, Tensor):
        if _overlap(source, t):
            raise ArgumentError(f"{op}: 'out' overlaps 'x'; to pad in place, use fill_halo")
        if not device.can_run(call) or (call.conversion and call.conversion.may_lose):
            source = np.asarray(source)
    if not call.nbytes:
        return out
    check_holds(call, source)
    if call.is_stack and not fits_one_upload(device, call):  # Build it on the host, and copy it in.
        source = gather_array(call, source)
        call = copy_call(source, call.order)
    target = _target(t)
    if (call.conversion or call.is_stack) and not _is_row_major(t):
        # A device converts and stacks only into a dense target, so a view takes a second launch.
        new = Target.row_major(t.shape)
        storage = Storage(_launch(call, source, new))
        source = make_tensor(storage, t.shape, t.dtype, new.order)
        call = copy_call(dense_outline(t.shape, t.dtype, new.order), new.order)
    with _writing(t) as buffer:
        _launch(call, source, target, buffer)
    return out


def fill_halo_of(t: Tensor, widths: Any, mode: Any, value: Any) -> None:
    """Refresh the halo of a tensor that is `writable`."""
    target = _target(t)
    x = Outline(t.shape, t.dtype, target.strides or ())
    if call := plan(read_halo, x, "t", widths, mode, value):
        call = call.derived(Moved(call._padding, target.offset, x.strides, target))
        with _writing(t) as buffer:
            launch(active_device(), call, buffer, buffer, (t,))


def _launch(call: Call, source: Any, target: Target, out: Any = None) -> Any:
    device = active_device()
    if not isinstance(source, Tensor):
        return launch_uploaded(device, call, source, target, out)
    call, buffer = (
        call.derived(Moved(call._padding, 0, call.source_strides, target)),
        buffer_on(source, device),
    )
    return launch(device, call, buffer.native, out, (source,))


@contextmanager
def _writing(t: Tensor) -> Iterator[Any]:
    """Yield the buffer of `t`. Launches in the block keep their turn among the user's own."""
    driver, array = active_device().driver(), storage_of(t).array
    if array is not None:
        driver.before_using(array)
    yield storage_of(t).buffer.native
    if array is not None:
        driver.after_writing(array)


def _target(t: Tensor) -> Target:
    if cells := storage_of(t).cells:
        return Target(t.shape, t._order, cells.strides, cells.offset)
    return Target(t.shape, t._order, dense_strides(t.shape, t.dtype.itemsize, t._order))


def _is_row_major(t: Tensor) -> bool:
    return _target(t).strides == dense_strides(t.shape, t.dtype.itemsize, c_order(t.ndim))


def _overlap(x: Tensor, out: Tensor) -> bool:
    """Whether the ranges of device memory that two tensors span have a byte in common."""
    if storage_of(x).buffer.device is not active_device() or not (x.size and out.size):
        return False
    (memory, low, high), (other, other_low, other_high) = _extent(x), _extent(out)
    return memory == other and low < other_high and other_low < high


def _extent(t: Tensor) -> tuple[object, int, int]:
    memory, first = active_device().driver().memory_of(storage_of(t).buffer.native)
    _, _, strides, offset = _target(t)
    reaches = [(length - 1) * stride for length, stride in zip(t.shape, strides or (), strict=True)]
    low = first + offset + sum(min(reach, 0) for reach in reaches)
    return memory, low, low + sum(map(abs, reaches)) + t.dtype.itemsize
