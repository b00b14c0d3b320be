"""The only tensors that may be written to: those on the user's own device buffers."""

from typing import Any

import numpy as np

from padengine._errors import ArgumentError, ArgumentTypeError, BackendError
from padengine._ops.gather import check_holds, gather_array, read_copy
from padengine._ops.trips import can_run, packs, sent_up, without_spill
from padengine._planning.call import Call
from padengine._planning.layout import c_order
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import Buffer
from padengine._runtime.launch import launch
from padengine._tensors.tape import tapes
from padengine._tensors.tensor import Tensor, buffer_on, storage_of


def users_buffer(op: str, name: str, t: Any) -> Buffer:
    """The buffer of `t`, provided that `from_native` gave it and that it may be written now."""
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
    device.driver()._check_writable(op, name, storage_of(t).buffer.native)
    return storage_of(t).buffer


def launch_into(op: str, call: Call, source: Any, buffer: Buffer, operand: Any) -> None:
    """Run `call` with the user's buffer as its target."""
    if call._kernel_name not in buffer.device.kernels:
        raise BackendError(
            f"{op}: backend {buffer.device.name!r} has no kernel {call._kernel_name!r}"
        )
    launch(buffer.device, call, source, buffer.native, (operand,))


def pad_into(call: Call, x: Tensor, out: Any) -> Tensor:
    """Write the result of `call` to the tensor `out`, and return that."""
    buffer = _target_of("pad", call, out)
    source = buffer_on(x, buffer.device)
    if source.native is buffer.native:
        raise ArgumentError("pad: 'out' is the buffer of 'x'; to pad in place, use fill_halo")
    if call.conversion and not can_run(buffer.device, call):
        return gather_into("pad", call, np.asarray(x), out)
    if call.conversion and call.conversion.may_lose:
        check_holds(call, np.asarray(x))
    launch_into("pad", call.derived(without_spill), source.native, buffer, x)
    return out  # type: ignore[no-any-return]


def gather_into(op: str, call: Call, source: Any, out: Any) -> Tensor:
    """Run `call` on host arrays, into the tensor `out`, and return that."""
    buffer, order = _target_of(op, call, out), c_order(len(call.shape))
    if not call.nbytes:
        return out  # type: ignore[no-any-return]
    if call.pieces is None or packs(buffer.device, call):
        check_holds(call, source)
    else:  # The pieces cannot go up as one buffer: build the stack in host memory, then copy it in.
        source = gather_array(call, source)
        call = read_copy(source, order)
    uploaded, moved = sent_up(buffer.device, call, source, order)
    try:
        moved = moved.derived(without_spill) if moved.pieces is None else moved
        launch_into(op, moved, uploaded.native, buffer, source)
    finally:
        uploaded.release()
    return out  # type: ignore[no-any-return]


def _target_of(op: str, call: Call, out: Any) -> Buffer:
    buffer = users_buffer(op, "out", out)
    if (out.shape, out.dtype) != (call.shape, call.dtype):
        raise ArgumentError(
            f"{op}: 'out' has shape {out.shape} and dtype {out.dtype}; "
            f"the result has {call.shape} and {call.dtype}"
        )
    return buffer
