"""Passing device buffers between padengine and the user's own pipeline, with no copy."""

from __future__ import annotations  # or `help` would spell out each alias

import math
from collections.abc import Sequence
from typing import Any, Never

import numpy as np
from numpy.typing import DTypeLike

from padengine._errors import ArgumentError, ArgumentTypeError, BackendError
from padengine._ops.gather import in_order
from padengine._ops.in_place import launch_into, users_buffer
from padengine._planning.halo import read_halo
from padengine._planning.layout import c_order, dense_outline
from padengine._planning.paddings import int_per_axis
from padengine._planning.plan import plan
from padengine._planning.sides import ModeLike
from padengine._planning.spellings import refuse_keywords
from padengine._planning.values import fixed_dtype
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import Buffer
from padengine._runtime.devices import Device
from padengine._runtime.pool import POOL
from padengine._tensors.tensor import Storage, Tensor, buffer_on, make_tensor


def from_native(buffer: Any, shape: Sequence[int], dtype: DTypeLike) -> Tensor:
    """A tensor on the row-major data at the start of a buffer of the active backend's device.

    padengine never pools or destroys `buffer`, and writes to it only through `fill_halo` or `out=`.
    An op reads what the buffer holds when the op runs.

    >>> with pe.use_backend("opencl"):  # doctest: +SKIP
    ...     image = from_native(my_cl_buffer, (480, 640), "float32")
    """
    device = _device("from_native")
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
    return buffer.native


def fill_halo(
    t: Tensor,
    widths: Any,
    mode: ModeLike = "constant",
    constant_value: Any = None,
    **unknown: Never,
) -> None:
    """`padengine.numpy.fill_halo` in your own device buffer: `t` must come from `from_native`.

    >>> with pe.use_backend("opencl"):  # doctest: +SKIP
    ...     fill_halo(from_native(my_cl_buffer, (66, 66), "float32"), 1, "wrap")
    """
    if unknown:
        refuse_keywords("fill_halo", unknown)
    op = "fill_halo"
    buffer = users_buffer(op, "t", t)
    x = dense_outline(t.shape, t.dtype, t._order)
    if call := plan(read_halo, x, "t", widths, mode, constant_value):
        launch_into(op, call, buffer.native, buffer, t)


def _device(op: str) -> Device:
    device = active_device()
    if device.is_host:
        raise BackendError(
            f"{op}: backend {device.name!r} has no device buffers; use tensor() and Tensor.numpy()"
        )
    return device
