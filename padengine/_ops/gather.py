"""Running a call: on host arrays or on a tensor, into a new result or into the caller's `out`."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import product
from operator import attrgetter
from typing import Any

import numpy as np

from padengine._arguments.conversions import Quantization, given_keywords, read_conversion
from padengine._arguments.plan import plan
from padengine._arguments.values import exact_cast, is_on_a_device
from padengine._call import layout
from padengine._call.border import Border, Padding, parts_of
from padengine._call.box import whole_box
from padengine._call.call import Call, Target, copy_call, dense_call, retargeted
from padengine._call.casts import is_number
from padengine._call.conversion import Conversion, LossError
from padengine._call.layout import Array, Order, Shaped, c_order, check_alike, dense_outline
from padengine._errors import ArgumentError, check_type
from padengine._runtime.backends import active_device
from padengine._runtime.launch import Buffer, launch
from padengine._runtime.pool import new_array
from padengine._runtime.transfers import launch_uploaded, run_in_parts, slots_at_once, sources_of
from padengine._tensors import tensor as tensors
from padengine._tensors.tensor import Storage, Tensor, make_tensor, storage_of

Operand = Tensor | Array
_FEW_CELLS = 2**14
_SCREENED_AT_ONCE = 2**18  # cells


def array_call(padding: Padding, array: Array) -> Call:
    """The call for a new array. As in NumPy, that is row-major unless `array` is in F order."""
    order = c_order(array.ndim)
    return dense_call(padding, array, order[::-1] if array.flags.fnc else order)


def gather(op: str, array: Array, padding: Padding, out: Any = None) -> Any:
    """`padding` of `array`, in `out` if there is one."""
    return deliver(op, array_call(padding, array), array, out)


def convert(array: Array, conversion: Conversion | None) -> Array:
    """A converted copy of all of `array`."""
    border = Border.zeros(array.dtype, array.ndim, conversion)
    return gather_array(array_call(Padding(whole_box(array.shape), border), array), array)


def cast_to(op: str, name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    """`exact_cast`, by a kernel if the array is large."""
    is_quick = array.size > _FEW_CELLS and is_number(array.dtype) and is_number(dtype)
    if array.dtype != dtype and is_quick and active_device().is_host:
        with suppress(LossError):  # `exact_cast` names the argument.
            return convert(array, read_conversion(op, array, given_keywords(op, dtype)))
    return exact_cast(op, name, array, dtype)


def deliver(op: str, call: Call, source: Any, out: Any) -> Any:
    """The result of `call`: in a new array, or in `out`, an array or the user's device buffer."""
    if out is None:
        return gather_array(call, source)
    if is_device_out(out):
        return gather_into(op, call, source, out)
    check_out(op, out, call, source if type(source) is tuple else (source,))
    if out.strides != call.strides:
        call = retargeted(call, Target(out.shape, layout.order_of(out), out.strides))
    return gather_array(call, source, out)


def check_out(op: str, out: Any, result: Shaped, sources: Iterable[Array]) -> None:
    """Refuse an `out` that cannot take a `result` computed from `sources`."""
    check_type(op, "out", out, np.ndarray, "a NumPy array")
    check_alike(f"{op}: 'out'", out, result)
    if not out.flags.writeable:
        raise ArgumentError(f"{op}: 'out' is read-only")
    for source in {id(source): source for source in sources}.values():
        try:
            overlaps = np.shares_memory(out, source, max_work=100_000)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            overlaps = True
        if overlaps:
            raise ArgumentError(f"{op}: 'out' overlaps the input")


def gather_array(call: Call, source: Any, out: Array | None = None) -> Array:
    """Run `call` on host arrays, into `out`, which has the call's strides, or into a new array."""
    device = active_device()
    if call.conversion and (out is not None or not device.is_host):
        _check_holds(call, source)
    if device.is_host and device.can_run(call):
        return launch(device, call, source, out)  # type: ignore[no-any-return]
    if call.pieces is None and out is None:
        device.check_fits(call.nbytes)
    out = new_array(call, device.name) if out is None else out
    run_in_parts(device, call, source, np.asarray(out))
    return out


def gather_tensor(call: Call, x: Operand, quantization: Quantization | None = None) -> Tensor:
    """Run `call`, whose result is dense, into a new tensor. The host reads an array in place."""
    device = active_device()
    if call.conversion and call.conversion.may_lose and not device.is_host:
        _check_holds(call, np.asarray(x))
    if isinstance(x, Tensor) and device.can_run(call):
        return tensors.run_on_tensors(call, (x,), quantization)
    if not device.is_host:
        buffer = launch_uploaded(device, call, np.asarray(x), Target(call.shape, call.order), None)
    elif device.can_run(call):
        buffer = launch(device, call, x, None, (x,))
    else:
        buffer = Buffer(device, gather_array(call, np.asarray(x)), call.nbytes)
    result = make_tensor(Storage(buffer), call.shape, call.dtype, call.order, quantization)
    if isinstance(x, Tensor):
        tensors.record("Pad", call, (x,), result)
    return result


def _check_holds(call: Call, source: Any) -> None:
    """Refuse a cast that would lose a cell that `call` reads from host arrays."""
    conversion = call.conversion
    if not (conversion and conversion.may_lose):
        return
    arrays = source if type(source) is tuple else (source,)
    largest = max(map(attrgetter("size"), arrays))
    # If most cells are read, it is far quicker to check whole arrays, several at a time.
    if call.pieces is not None and largest * len(arrays) <= 2 * math.prod(call.shape):
        count = max(_SCREENED_AT_ONCE // max(largest, 1), 1)
        with suppress(LossError):  # The cell at fault may be one that is not read.
            for group in (arrays[at : at + count] for at in range(0, len(arrays), count)):
                conversion.check(np.concatenate(group, None) if count > 1 else group[0])
            return
    for array, (box, border), _ in sources_of(call, source):
        for region in product(*(axis.parts for axis in map(parts_of, box, border.modes))):
            conversion.check(array[region])


def in_order(x: Tensor, order: Order) -> Tensor:
    """`x` if it lies in `order`, else a copy that does."""
    if x._order == order:
        return x
    call = plan(copy_call, dense_outline(x.shape, x.dtype, x._order), order)
    return gather_tensor(call, x, x.quantization)


def is_device_out(out: Any) -> bool:
    """Whether `out` is a tensor or a device's array, and so no array on the host."""
    return type(out) is not np.ndarray and (isinstance(out, Tensor) or is_on_a_device(out))


def writable(op: str, name: str, given: Any) -> Tensor:
    """`given` as a tensor, provided that it is on the user's own buffer and may be written now."""
    t = tensors.on_device_array(op, name, given) if is_on_a_device(given) else given
    check_type(op, name, t, Tensor, f"a Tensor from from_native (or use padengine.numpy.{op})")
    device = storage_of(t).buffer.device
    if device.is_host or storage_of(t).buffer.lease:
        raise ArgumentError(
            f"{op}: '{name}' is immutable; only a tensor from from_native, still on its own "
            "backend, can be written to"
        )
    if device is not active_device():
        active = f"{active_device().name!r} is active"
        raise ArgumentError(f"{op}: '{name}' is on backend {device.name!r}, but {active}")
    if any(tape.is_open for tape in tensors.tapes.get()):
        raise ArgumentError(f"{op}: no gradient passes through a write to '{name}'")
    if min(target_of(t).strides or (0,)) < 0:
        raise ArgumentError(f"{op}: '{name}' is a reversed view; write to the array itself")
    device.driver().check_writable(op, name, storage_of(t).buffer.native)
    return t


def gather_into(op: str, call: Call, source: Any, out: Any) -> Any:
    """Run `call` on a tensor or on host arrays, into the user's device buffer `out`."""
    t, device = writable(op, "out", out), active_device()
    check_alike(f"{op}: 'out'", t, call)
    if isinstance(source, Tensor):
        if _overlap(source, t):
            raise ArgumentError(f"{op}: 'out' overlaps 'x'; to pad in place, use fill_halo")
        if not device.can_run(call) or (call.conversion and call.conversion.may_lose):
            source = np.asarray(source)
    if not call.nbytes:
        return out
    _check_holds(call, source)
    if call.is_stack and slots_at_once(device, call) < call.shape[0]:
        source = gather_array(call, source)  # Build it on the host, and copy it in.
        call = copy_call(source, call.order)
    rows = dense_outline(t.shape, t.dtype, order := c_order(t.ndim))
    if (call.conversion or call.is_stack) and target_of(t).strides != rows.strides:
        # A device converts and stacks only into a dense target, so a view takes a second launch.
        storage = Storage(_launch(call, source, Target(t.shape, order)))
        source, call = make_tensor(storage, t.shape, t.dtype, order), copy_call(rows, order)
    with writing(t) as buffer:
        _launch(call, source, target_of(t), buffer)
    return out


def _launch(call: Call, source: Any, target: Target, out: Any = None) -> Any:
    device = active_device()
    if not isinstance(source, Tensor):
        return launch_uploaded(device, call, source, target, out)
    return tensors.launch_on(device, call, source, target, out)


@contextmanager
def writing(t: Tensor) -> Iterator[Any]:
    """Yield the buffer of `t`. Launches in the block keep their turn among the user's own."""
    driver, array = active_device().driver(), storage_of(t).array
    if array is not None:
        driver.before_using(array)
    yield storage_of(t).buffer.native
    if array is not None:
        driver.after_using(array)


def target_of(t: Tensor) -> Target:
    """Where the cells of `t` lie in its buffer."""
    if cells := storage_of(t).cells:
        return Target(t.shape, t._order, cells.strides, cells.offset)
    return Target(t.shape, t._order, layout.dense_strides(t.shape, t.dtype.itemsize, t._order))


def _overlap(x: Tensor, out: Tensor) -> bool:
    """Whether the ranges of device memory that two tensors span have a byte in common."""
    if storage_of(x).buffer.device is not active_device() or not (x.size and out.size):
        return False
    (memory, low, high), (other, other_low, other_high) = _extent(x), _extent(out)
    return memory == other and low < other_high and other_low < high


def _extent(t: Tensor) -> tuple[object, int, int]:
    memory, first = active_device().driver().memory_of(storage_of(t).buffer.native)
    _, _, strides, offset = target_of(t)
    reaches = [(length - 1) * stride for length, stride in zip(t.shape, strides or (), strict=True)]
    low = first + offset + sum(min(reach, 0) for reach in reaches)
    return memory, low, low + sum(map(abs, reaches)) + t.dtype.itemsize
