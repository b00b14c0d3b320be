"""The only tensors that may be written to: those on the user's own device buffers."""

from typing import Any

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import Buffer
from padengine._tensors.tape import tapes
from padengine._tensors.tensor import Tensor, storage_of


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
