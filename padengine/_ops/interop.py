"""Passing device buffers between padengine and the user's own pipeline, with no copy."""

from __future__ import annotations  # or `help` would spell out each alias

import math
from collections.abc import Sequence
from typing import Any, Never

import numpy as np
from numpy.typing import DTypeLike

from padengine._arguments.sides import ModeLike
from padengine._arguments.spellings import refuse_keywords
from padengine._arguments.values import fixed_dtype, is_on_a_device
from padengine._arguments.widths import int_per_axis
from padengine._call.border import Border, Padding
from padengine._call.box import Span
from padengine._call.call import Call, Target
from padengine._call.layout import c_order
from padengine._errors import ArgumentError, ArgumentTypeError, BackendError
from padengine._ops.gather import in_order
from padengine._ops.in_place import fill_halo_of, writable
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import Buffer
from padengine._runtime.devices import Device
from padengine._runtime.launch import launch
from padengine._runtime.pool import POOL
from padengine._tensors.tensor import Storage, Tensor, buffer_on, make_tensor, on_device_array


def from_native(
    buffer: Any, shape: Sequence[int] | None = None, dtype: DTypeLike | None = None
) -> Tensor:
    """A tensor on the row-major data at the start of a buffer of the active backend's device.

    `buffer` may instead be a `pyopencl.array.Array` or a view of one, which has its own `shape` and
    `dtype`. Ops also take such an array directly, and wait for its events.

    padengine never pools or destroys `buffer`, and writes to it only through `fill_halo` or `out=`.
    An op reads what the buffer holds when the op runs.

    >>> with pe.use_backend("opencl"):  # doctest: +SKIP
    ...     image = from_native(my_cl_buffer, (480, 640), "float32")
    """
    device = _device("from_native")
    if is_on_a_device(buffer):
        t = on_device_array("from_native", "buffer", buffer)
        if (t.shape, t.dtype) != (tuple(shape or t.shape), t.dtype if dtype is None else dtype):
            raise ArgumentError(f"from_native: the array has shape {t.shape} and dtype {t.dtype}")
        return t
    if shape is None or dtype is None:
        raise ArgumentTypeError("from_native: a bare buffer needs a 'shape' and a 'dtype'")
    lengths = int_per_axis("from_native", "shape", shape, np.size(shape))
    if min(lengths, default=0) < 0:
        raise ArgumentError(f"from_native: 'shape' is {lengths}; lengths must be 0 or more")
    dtype = fixed_dtype("from_native", dtype)
    nbytes = math.prod(lengths) * dtype.itemsize
    device.check_fits(nbytes)
    device.driver().check_buffer(buffer, nbytes)
    return make_tensor(
        Storage(Buffer(device, buffer, nbytes)), lengths, dtype, c_order(len(lengths))
    )


def to_native(t: Tensor) -> Any:
    """The active backend's buffer that starts with `t`'s row-major data. It outlives `t`.

    >>> with pe.use_backend("opencl"):  # doctest: +SKIP
    ...     my_kernel(queue, t.shape, None, to_native(t))
    """
    device = _device("to_native")
    if not isinstance(t, Tensor):
        raise ArgumentTypeError(
            f"Argument 't' passed to 'to_native' must be a Tensor, not {type(t)}"
        )
    buffer = buffer_on(in_order(t, c_order(t.ndim)), device)
    if buffer.lease:
        POOL.forget(buffer.lease.allocation)  # The caller may hold it for ever.
        _clear_tail(buffer, buffer.lease.allocation.capacity - buffer.nbytes)
    return buffer.native


def _clear_tail(buffer: Buffer, nbytes: int) -> None:
    """Zero the bytes past the end of the data, which may be left from an earlier result."""
    padding = Padding((Span(0, 0, 0, nbytes),), Border.zeros(np.dtype(np.uint8), 1))
    call = Call(padding, (1,), Target((nbytes,), (0,), (1,), buffer.nbytes))
    launch(buffer.device, call, buffer.native, buffer.native, ())


def fill_halo(
    t: Any,
    widths: Any,
    mode: ModeLike = "constant",
    constant_value: Any = None,
    **unknown: Never,
) -> None:
    """`padengine.numpy.fill_halo` in your own buffer: a device's array, or one from `from_native`.

    >>> with pe.use_backend("opencl"):  # doctest: +SKIP
    ...     fill_halo(from_native(my_cl_buffer, (66, 66), "float32"), 1, "wrap")
    """
    if unknown:
        refuse_keywords("fill_halo", unknown)
    fill_halo_of(writable("fill_halo", "t", t), widths, mode, constant_value)


def _device(op: str) -> Device:
    device = active_device()
    if device.is_host:
        raise BackendError(
            f"{op}: backend {device.name!r} has no device buffers; use tensor() and Tensor.numpy()"
        )
    return device
