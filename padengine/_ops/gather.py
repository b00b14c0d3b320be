"""The two runners, which pad, crop or window an array or a tensor."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._compat.compose import compose
from padengine._ops.trips import can_run, one_trip, packs, pieces_of, suits_one_trip
from padengine._planning.box import Span, whole_box
from padengine._planning.call import Call, Padding, dense_call
from padengine._planning.fills import Fill
from padengine._planning.layout import (
    Order,
    Outline,
    c_order,
    dense_bytes,
    dense_outline,
    dense_strides,
    raw_items,
    slab,
    tiles,
)
from padengine._planning.modes import Modes
from padengine._planning.plan import plan
from padengine._planning.quantization import Quantization
from padengine._planning.regions import converted, padding_over, reading
from padengine._planning.sides import among_zeros
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import download, upload
from padengine._runtime.devices import Device
from padengine._runtime.launch import launch
from padengine._tensors.dispatch import run_on_tensors
from padengine._tensors.tape import record
from padengine._tensors.tensor import Storage, Tensor, make_tensor

Array = NDArray[Any]
_TILE_BYTES = 16 * 2**20


def gather_array(call: Call, source: Any, out: Array | None = None) -> Array:
    """Run `call` on host arrays, into `out`, which has the call's strides, or into a new array."""
    device = active_device()
    if call.conversion and (out is not None or not device.is_host):
        check_holds(call, source)
    if device.is_host and call._kernel_name in device.kernels:
        return launch(device, call, source, out)  # type: ignore[no-any-return]
    device.kernel("Pad")  # This raises if there is none to build the result from.
    has_kernel, is_packed = can_run(device, call), packs(device, call)
    is_dense = call.strides == dense_strides(call.shape, call.dtype.itemsize, call.order)
    if is_packed or (has_kernel and is_dense and suits_one_trip(device, call, source)):
        order = c_order(len(call.shape)) if is_packed else call.order
        return _round_trip(device, call, source, order, out)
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
        buffer = upload(device, gather_array(call, np.asarray(x)), call.order)
    elif isinstance(x, Tensor):
        return run_on_tensors(call, (x,), quantization)
    elif device.is_host:
        buffer = launch(device, call, x, None, (x,))
    else:
        buffer = one_trip(device, call, x, call.order)
    result = make_tensor(Storage(buffer), call.shape, call.dtype, call.order, quantization)
    if isinstance(x, Tensor):
        record(call._kernel_name, call, (x,), result)
    return result


def check_holds(call: Call, source: Any) -> None:
    """Refuse a cast that would lose a cell that `call` reads from host arrays."""
    if not (call.conversion and call.conversion.may_lose):
        return
    for array, padding, _ in pieces_of(call, source):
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


def _round_trip(device: Device, call: Call, source: Any, order: Order, out: Array | None) -> Array:
    """Upload, launch into a result in `order`, and download that."""
    result = one_trip(device, call, source, order)
    try:
        out = device.new_array(call) if out is None else out
        if call.strides != dense_strides(call.shape, call.dtype.itemsize, order):
            raw_items(out)[...] = raw_items(download(result, call.shape, call.dtype, order))
        elif call.nbytes:
            device.driver().download(result.native, dense_bytes(out, order))
    finally:
        result.release()
    return out


def _tiles_of(call: Call, source: Any, out: Array) -> Iterator[tuple[Array, Padding, Array]]:
    """Each piece's source, padding and target, in tiles, so that any temporary stays small."""
    for number, (array, padding, region) in enumerate(pieces_of(call, source)):
        target = (out[number] if out.ndim > len(region) else out)[region]
        for tile in tiles(target.shape, slab(target.shape, out.itemsize, _TILE_BYTES)):
            yield array, padding_over(padding, tile), target[tile]


def _write(array: Array, padding: Padding, target: Array) -> None:
    x = Outline(array.shape, target.dtype, array.strides)
    if padding.conversion:
        call = dense_call(padding, x, c_order(array.ndim))
    else:  # Cached, so that a backend keeps what it has derived from the call.
        fills = [[(fill.data.hex(), fill.shape) for fill in pair] for pair in padding.fills]
        call = plan(_read_part, x, [*map(tuple, padding.box)], padding.modes, fills)
    if target.flags.c_contiguous:
        gather_array(call, array, target)
    else:
        raw_items(target)[...] = raw_items(gather_array(call, array))


def _read_part(x: Outline, spans: list[Any], modes: Modes, fills: list[Any]) -> Call:
    """The row-major call for a `Padding` that is given as the plain values which `plan` caches."""
    pairs: Any = (tuple(Fill(bytes.fromhex(data), shape) for data, shape in pair) for pair in fills)
    padding = Padding(tuple(Span(*span) for span in spans), modes, tuple(pairs))
    return dense_call(padding, x, c_order(len(spans)))
