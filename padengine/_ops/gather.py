"""The two runners. Every pad, crop and window of an array or a tensor comes through one of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._compat.compose import compose
from padengine._planning.box import Span, whole_box
from padengine._planning.call import Call, Padding, Target, call_of, dense_call
from padengine._planning.layout import (
    Order,
    Outline,
    Region,
    c_order,
    dense_bytes,
    dense_outline,
    dense_strides,
    order_of,
    raw_items,
    slab,
    tiles,
)
from padengine._planning.plan import plan
from padengine._planning.quantization import Quantization
from padengine._planning.regions import (
    converted,
    narrowed,
    padding_of_parts,
    padding_over,
    reading,
)
from padengine._planning.sides import among_zeros
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import Buffer, upload
from padengine._runtime.devices import Device
from padengine._runtime.launch import launch
from padengine._tensors.dispatch import run_on_tensors
from padengine._tensors.tape import record
from padengine._tensors.tensor import Storage, Tensor, make_tensor

Array = NDArray[Any]
_MOST_UPLOADED = 16  # times the result's size: past that, each piece is uploaded on its own
_TILE_BYTES = 16 * 2**20


def gather_array(call: Call, source: Any, out: Array | None = None) -> Array:
    """Run `call` on host arrays, into `out`, which has the call's strides, or into a new array."""
    device = active_device()
    if call.conversion and (out is not None or not device.is_host):
        check_holds(call, source)
    if device.is_host and call._kernel_name in device.kernels:
        return launch(device, call, source, out)  # type: ignore[no-any-return]
    device.kernel("Pad")
    has_kernel = can_run(device, call)
    if has_kernel and _suits_one_transfer(call, source):
        result = _gather_on_device(device, call, source)
        try:
            out = device.new_array(call) if out is None else out
            if call.nbytes:
                device.driver().download(result.native, dense_bytes(out, call.order))
        finally:
            result.release()
        return out
    out = device.new_array(call) if out is None else out
    for array, padding, target in _tiles_of(call, source, np.asarray(out)):
        if has_kernel:
            _write(array, padding, target)
        elif call.conversion:
            _write(*converted(array, padding), target)
        else:
            compose(_write, array, padding, target)
    return out


def gather_tensor(
    call: Call, x: Tensor | Array, quantization: Quantization | None = None
) -> Tensor:
    """Run `call`, whose result is dense, into a new tensor. The host reads an array in place."""
    device = active_device()
    if call.conversion and call.conversion.may_lose and not device.is_host:
        check_holds(call, np.asarray(x))
    if not can_run(device, call):
        device.kernel("Pad")
        buffer = upload(device, gather_array(call, np.asarray(x)), call.order)
    elif isinstance(x, Tensor):
        return run_on_tensors(call, (x,), quantization)
    elif device.is_host:
        buffer = launch(device, call, x, None, (x,))
    else:
        buffer = _gather_on_device(device, call, x)
    result = make_tensor(Storage(buffer), call.shape, call.dtype, call.order, quantization)
    if isinstance(x, Tensor):
        record(call._kernel_name, call, (x,), result)
    return result


def can_run(device: Device, call: Call) -> bool:
    """Whether `device` has a kernel for `call`. A GPU converts only sources of 8 or 16 bits."""
    is_too_wide = call.conversion and not device.is_host and call.source_dtype.itemsize > 2
    return call._kernel_name in device.kernels and not is_too_wide


def check_holds(call: Call, source: Any) -> None:
    """Refuse a cast that would lose a cell that `call` reads from host arrays."""
    if not (call.conversion and call.conversion.may_lose):
        return
    for array, padding, _ in _pieces_of(call, source):
        for region in product(*(axis.parts for axis in map(reading, padding.box, padding.modes))):
            call.conversion.check(array[region])


def in_order(x: Tensor, order: Order) -> Tensor:
    """`x` if it lies in `order`, else a copy that does."""
    if x._order == order:
        return x
    call = plan(read_copy, dense_outline(x.shape, x.dtype, x._order), order)
    return gather_tensor(call, x, x.quantization)


def read_copy(x: Any, order: Order) -> Call:
    """The call that copies `x` into `order`."""
    return dense_call(among_zeros(whole_box(x.shape), x.dtype), x, order)


def _suits_one_transfer(call: Call, source: Any) -> bool:
    """Whether one upload and one download, of little more than is needed, can serve `call`."""
    if call.strides != dense_strides(call.shape, call.dtype.itemsize, call.order):
        return False
    if call.pieces is None:
        return True
    is_stack = len(call.shape) > len(call.box) and type(source) is not tuple
    return is_stack and 0 < source.nbytes <= _MOST_UPLOADED * call.nbytes


def _gather_on_device(device: Device, call: Call, array: Array) -> Buffer:
    """Upload the part of `array` that `call` reads, and run it there."""
    if not call.nbytes:
        return launch(device, call, array, None, (array,))  # type: ignore[no-any-return]
    device.check_fits(call.nbytes)
    part = array if call.pieces is not None else narrowed(array, call._padding).array
    order = order_of(part)
    moved = call.derived(_Uploaded(dense_outline(part.shape, call.source_dtype, order)))
    uploaded = upload(device, part, order)
    try:
        return launch(device, moved, uploaded.native, None, (array,))  # type: ignore[no-any-return]
    finally:
        uploaded.release()


@dataclass(frozen=True, slots=True)
class _Uploaded:
    """Called with a call, it gives the same on `part`, the upload of what that reads."""

    part: Outline

    def __call__(self, call: Call) -> Call:
        padding = call._padding
        if call.pieces is None:
            padding = padding_of_parts([*map(reading, call.box, call.modes)], call.fills)
        padding = padding._replace(conversion=call.conversion)
        return call_of(padding, self.part, Target(call.shape, call.order), call.pieces)


def _pieces_of(call: Call, source: Any) -> Iterator[tuple[Array, Padding, Region]]:
    """Each piece's source and padding, and its region of the target or of its slot."""
    listed = [[(*span, 0) for span in call.box]] if call.pieces is None else call.pieces.tolist()
    for number, axes in enumerate(listed if call.nbytes else ()):
        padding = call._padding._replace(box=tuple(Span(*fields) for *fields, _ in axes))
        region = tuple(slice(place, place + length) for *_, length, place in axes)
        yield source[number] if type(source) is tuple else source, padding, region


def _tiles_of(call: Call, source: Any, out: Array) -> Iterator[tuple[Array, Padding, Array]]:
    """Each piece's source, padding and target, in tiles, so that any temporary stays small."""
    for number, (array, padding, region) in enumerate(_pieces_of(call, source)):
        target = (out[number] if out.ndim > len(region) else out)[region]
        for tile in tiles(target.shape, slab(target.shape, out.itemsize, _TILE_BYTES)):
            yield array, padding_over(padding, tile), target[tile]


def _write(array: Array, padding: Padding, target: Array) -> None:
    call = dense_call(
        padding, Outline(array.shape, target.dtype, array.strides), c_order(array.ndim)
    )
    if target.flags.c_contiguous:
        gather_array(call, array, target)
    else:
        raw_items(target)[...] = raw_items(gather_array(call, array))
