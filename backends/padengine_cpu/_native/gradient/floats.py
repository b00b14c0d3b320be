"""The loops that sum each of the four float types, by the engine's rules for sums.

A loop takes its type as a sample value, which picks the code at compile time.
uint16 stands for float16 and int16 for bfloat16. They convert with integer steps, unless the
CPU has instructions for them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from padengine_cpu._native.machine import has_feature, jit
from padengine_cpu._native.machine.jit import inlined, load, store
from padengine_cpu._native.machine.ops import add_to, extend_half, reinterpret, round_to_half
from padengine_cpu._records import LANE_TYPES, Address

SUM_LANES = 1024  # summed at a time
_FLOAT32, FLOAT64 = LANE_TYPES.index("float32"), LANE_TYPES.index("float64")
_SAMPLES = types.uint16, types.int16, types.float32, types.float64  # in the order of `LANE_TYPES`


@inlined
def _as_float(bits: Any) -> Any:
    return reinterpret(np.float32, np.uint32(bits))


@inlined
def _from_float16(bits: Any) -> Any:
    magnitude = np.uint32((bits & 0x7FFF) << 13)
    if magnitude < 0x00800000:
        wide = reinterpret(np.uint32, _as_float(magnitude + 0x38800000) - np.float32(2.0**-14))
    else:
        wide = np.uint32(magnitude + (0x70000000 if magnitude >= 0x0F800000 else 0x38000000))
    return _as_float(wide | np.uint32((bits & 0x8000) << 16))


@inlined
def _to_float16(value: Any) -> Any:
    bits = reinterpret(np.uint32, value)
    magnitude = np.uint32(bits & 0x7FFFFFFF)
    if magnitude < 0x38800000:  # Adding 0.5 rounds to the spacing of float16's subnormals.
        half = np.uint32(reinterpret(np.uint32, abs(value) + np.float32(0.5)) - 0x3F000000)
    else:
        half = np.uint32(np.uint32(magnitude - 0x37FFF001 + (magnitude >> 13 & 1)) >> 13)
    signed = np.uint16(min(half, np.uint32(0x7C00)) | np.uint32(bits >> 16 & 0x8000))
    return np.uint16(0x7E00) if value != value else signed


@inlined
def _float32_bits(value: Any) -> Any:
    return np.uint32(0x7FC00000) if value != value else reinterpret(np.uint32, value)


@inlined
def _float64_bits(value: Any) -> Any:
    return 0x7FF8 << 48 if value != value else reinterpret(np.int64, value)


@inlined
def _to_bfloat16(value: Any) -> Any:
    bits = _float32_bits(value)
    return np.uint32(bits + 0x7FFF + (bits >> 16 & 1)) >> 16


@inlined
def _to_float16_natively(value: Any) -> Any:
    return round_to_half(reinterpret(np.float32, _float32_bits(value)))


_widen_half = extend_half if has_feature("f16c") else _from_float16
_narrow_half = _to_float16_natively if has_feature("f16c") else _to_float16


def _by_lane(**versions: Callable[..., Any]) -> Callable[..., Any]:
    """A function for compiled code that takes a sample first, and has a version for each type."""

    def function(*args: Any) -> Any:
        raise TypeError("only compiled code can call this")

    @overload(function, strict=False, jit_options=jit.INLINED)
    def choose(*args: Any) -> Any:
        return versions.get(LANE_TYPES[_SAMPLES.index(args[0])]) or versions["others"]

    return function


# +0 in the type that a lane sums in.
_zero = _by_lane(float64=lambda _: np.float64(0), others=lambda _: np.float32(0))
# A stored lane, widened for summing.
_read = _by_lane(
    float16=lambda _, at, index: _widen_half(load(np.uint16, at, index)),
    bfloat16=lambda _, at, index: _as_float(load(np.uint16, at, index) << 16),
    float32=lambda _, at, index: load(np.float32, at, index),
    float64=lambda _, at, index: load(np.float64, at, index),
)
# Round a finished sum and store it, with one NaN for all.
_write = _by_lane(
    float16=lambda _, at, index, value: store(np.uint16, at, index, _narrow_half(value)),
    bfloat16=lambda _, at, index, value: store(np.uint16, at, index, _to_bfloat16(value)),
    float32=lambda _, at, index, value: store(np.uint32, at, index, _float32_bits(value)),
    float64=lambda _, at, index, value: store(np.int64, at, index, _float64_bits(value)),
)


def _for_each_lane(loop: Callable[..., None]) -> Callable[..., bool]:
    """Compile `loop(sample, *integers)` for each type, to be called with a lane's number."""
    integers = (jit.INT,) * (loop.__code__.co_argcount - 1)
    loops = [jit.compile_once(loop, (sample, *integers)) for sample in _SAMPLES]
    return jit.switch(dict(enumerate(loops)))


@inlined
def stored_bytes(lane: int) -> int:
    """The size of a lane in an array."""
    return 8 if lane == FLOAT64 else 4 if lane == _FLOAT32 else 2


@inlined
def sum_bytes(lane: int) -> int:
    """The size of the type that a lane sums in."""
    return 8 if lane == FLOAT64 else 4


@_for_each_lane
def pass_on(lane: Any, target: Address, terms: Address, count: int) -> None:
    """Write sums of one term each."""
    for k in range(count):
        _write(lane, target, k, _zero(lane) + _read(lane, terms, k))


@_for_each_lane
def finish(lane: Any, target: Address, sums: Address, count: int) -> None:
    """Round and write sums. Adding the +0 last gives the same bits as starting from it."""
    for k in range(count):
        _write(lane, target, k, _zero(lane) + _read(_zero(lane), sums, k))


@_for_each_lane
def add_run(
    lane: Any, sums: Address, terms: Address, direction: int, items: int, lanes: int
) -> None:
    """Add items of `lanes` each, in order, to sums that move by `direction` items each time."""
    if direction == 1:
        for k in range(items * lanes):
            add_to(sums, k, _read(lane, terms, k))
    elif direction == 0 and lanes == 1:
        total = _read(_zero(lane), sums, 0)
        for k in range(items):
            total += _read(lane, terms, k)
        store(type(total), sums, 0, total)
    elif lanes == 1:
        for k in range(items):
            add_to(sums, -k, _read(lane, terms, k))
    else:
        for item in range(items):
            for k in range(lanes):
                add_to(sums, item * direction * lanes + k, _read(lane, terms, item * lanes + k))


@inlined
def clear(lane: int, sums: Address, count: int) -> None:
    """Start `count` sums."""
    for k in range(count * sum_bytes(lane) >> 2):
        store(np.uint32, sums, k, 0)
