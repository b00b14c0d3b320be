"""Work in the user's own memory: device buffers that pass with no copy, and halos."""

from __future__ import annotations  # or `help` would spell out each alias

import math
from collections.abc import Sequence
from typing import Any, Never

import numpy as np
from numpy.typing import DTypeLike

from padengine._arguments.plan import plan
from padengine._arguments.sides import ModeLike, read_border
from padengine._arguments.spellings import refuse_keywords
from padengine._arguments.values import check_paddable, fixed_dtype, is_on_a_device
from padengine._arguments.widths import as_pairs, int_per_axis
from padengine._call.border import Border, Padding, padded
from padengine._call.box import Span, simplest
from padengine._call.call import PIECE, Call, Target, retargeted
from padengine._call.layout import Outline, Strided, c_order, check_alike, order_by
from padengine._errors import ArgumentError, ArgumentTypeError, BackendError, check_type
from padengine._ops.gather import in_order, target_of, writable, writing
from padengine._runtime.backends import active_device
from padengine._runtime.base import Device
from padengine._runtime.launch import Buffer, launch
from padengine._runtime.pool import POOL
from padengine._tensors.tensor import Storage, Tensor, buffer_on, make_tensor, on_device_array

_OP = "fill_halo"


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
        given = t.shape if shape is None else shape, t.dtype if dtype is None else dtype
        check_alike("from_native: the array", t, _outline(*given))
        return t
    if shape is None or dtype is None:
        raise ArgumentTypeError("from_native: a bare buffer needs a 'shape' and a 'dtype'")
    x = _outline(shape, dtype)
    device.check_fits(nbytes := math.prod(x.shape) * x.dtype.itemsize)
    device.driver().check_buffer(buffer, nbytes)
    storage = Storage(Buffer(device, buffer, nbytes))
    return make_tensor(storage, x.shape, x.dtype, c_order(len(x.shape)))


def _outline(shape: Any, dtype: DTypeLike) -> Outline:
    lengths = int_per_axis("from_native", "shape", shape, np.size(shape), least=0)
    return Outline(lengths, fixed_dtype("from_native", dtype))


def to_native(t: Tensor) -> Any:
    """The active backend's buffer that starts with `t`'s row-major data. It outlives `t`.

    >>> with pe.use_backend("opencl"):  # doctest: +SKIP
    ...     my_kernel(queue, t.shape, None, to_native(t))
    """
    device = _device("to_native")
    check_type("to_native", "t", t, Tensor, "a Tensor")
    buffer = buffer_on(in_order(t, c_order(t.ndim)), device)
    if buffer.lease:
        POOL.forget(allocation := buffer.lease.allocation)  # The caller may hold it for ever.
        # Zero the bytes past the end of the data, which may be left from an earlier result.
        if spare := allocation.capacity - buffer.nbytes:
            clearing = plan(_read_clearing, Outline((spare,), np.dtype(np.uint8)), buffer.nbytes)
            launch(device, clearing, buffer.native, buffer.native, ())
            allocation.capacity = buffer.nbytes  # A later call then has nothing to clear.
    return buffer.native


def _read_clearing(spare: Strided, offset: int) -> Call:
    """The call that zeroes the `spare` bytes, which start at `offset` in their buffer."""
    zeros = Padding((Span(0, 0, 0, spare.shape[0]),), Border.zeros(spare.dtype, 1))
    return Call(zeros, (1,), Target(spare.shape, (0,), (1,), offset))


def fill_halo(
    t: Any, widths: Any, mode: ModeLike = "constant", constant_value: Any = None, **unknown: Never
) -> None:
    """`padengine.numpy.fill_halo` in your own buffer: a device's array, or one from `from_native`.

    >>> with pe.use_backend("opencl"):  # doctest: +SKIP
    ...     fill_halo(from_native(my_cl_buffer, (66, 66), "float32"), 1, "wrap")
    """
    if unknown:
        refuse_keywords("fill_halo", unknown)
    target = target_of(t := writable(_OP, "t", t))
    x = Outline(t.shape, t.dtype, target.strides or ())
    if call := plan(read_halo, x, "t", widths, mode, constant_value):
        call = call.derived(retargeted, target, target.offset)
        with writing(t) as buffer:
            launch(active_device(), call, buffer, buffer, (t,))


def _device(op: str) -> Device:
    if (device := active_device()).is_host:
        remedy = "use tensor() and Tensor.numpy()"
        raise BackendError(f"{op}: backend {device.name!r} has no device buffers; {remedy}")
    return device


def read_halo(x: Strided, name: str, widths: Any, mode: Any, value: Any) -> Call | None:
    """A piece for each side, which reads the interior alone. `None` if there is nothing to write.

    A piece spans all of the axes inside its own in memory, so that its rows are as long as can be.
    """
    check_paddable(_OP, name, x.shape, x.dtype)
    rank, strides = len(x.shape), x.strides
    pairs = as_pairs(_OP, widths, rank, "widths")
    interior = tuple(size - sum(pair) for size, pair in zip(x.shape, pairs, strict=True))
    for axis, pair in enumerate(pairs):
        given = f"{_OP}: 'widths' is {pair} on axis {axis}"
        if min(pair) < 0:
            raise ArgumentError(f"{given}; it must be 0 or more")
        if any(pair) and interior[axis] <= 0:
            raise ArgumentError(f"{given}, which leaves none of its {x.shape[axis]} cells inside")
    padding = padded(_OP, interior, pairs, read_border(_OP, x, mode, value))

    def cells(axis: int, place: int, length: int) -> tuple[int, ...]:
        before = pairs[axis][0]
        span = Span(before, interior[axis], place - before, length)
        return (*simplest(span, padding.border.modes[axis]), place)

    order = order_by(strides)
    rest, pieces = [cells(axis, 0, size) for axis, size in enumerate(x.shape)], []
    for axis in order:
        before, after = pairs[axis]
        for place, length in ((0, before), (x.shape[axis] - after, after)):
            rest[axis] = cells(axis, place, length)
            pieces += [rest.copy()] if length else []
        rest[axis] = cells(axis, before, interior[axis])
    if not pieces or 0 in x.shape:
        return None
    return Call(padding, strides, Target(x.shape, order, strides), np.array(pieces, PIECE))
