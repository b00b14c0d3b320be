"""Vectors of bytes, as wide as the CPU can shuffle in one instruction."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from padengine_cpu._native.machine.jit import (
    I8,
    I32,
    I64,
    INT,
    TRIPLE,
    VOID,
    call,
    has_feature,
    operation,
    pointer_to,
)

VECTOR = 64 if has_feature("avx512vbmi") else 16
FROM_FILL = -64
LINE = 32  # the bytes that `spread` and `reverse` write
_BYTES = ir.VectorType(I8, VECTOR)


class _VectorType(types.Type):
    """numba's type for a vector."""


register_model(_VectorType)(partial(models.PrimitiveModel, be_type=_BYTES))
_vector = _VectorType("vector")


@operation(_vector(INT))
def load_vector(builder: Any, address: Any) -> Any:
    """The vector at `address`."""
    return builder.load(pointer_to(builder, address, _BYTES), align=1)


@operation(VOID(INT, _vector))
def store_vector(builder: Any, address: Any, value: Any) -> None:
    """The inverse of `load_vector`."""
    builder.store(value, pointer_to(builder, address, _BYTES), align=1)


def pick_bytes(builder: Any, data: Any, picks: Any) -> Any:
    """Emit the shuffle of 16 bytes that gives `data[picks[i]]`, or 0 for a negative pick."""
    if has_feature("ssse3"):
        return call(builder, "llvm.x86.ssse3.pshuf.b.128", data.type, data, picks)
    if TRIPLE.startswith(("aarch64", "arm64")):
        return call(builder, "llvm.aarch64.neon.tbl1.v16i8", data.type, data, picks)
    places, picked = builder.and_(picks, data.type([15] * 16)), data.type(None)
    for lane in map(I8, range(16)):
        byte = builder.extract_element(data, builder.extract_element(places, lane))
        picked = builder.insert_element(picked, byte, lane)
    nothing = data.type(None)
    return builder.select(builder.icmp_signed("<", picks, nothing), nothing, picked)


@operation(_vector(_vector, _vector, _vector))
def shuffle(builder: Any, data: Any, picks: Any, fill: Any) -> Any:
    """Byte `i` is `data[picks[i]]`, or `fill[i]` where the pick is `i + FROM_FILL`.

    The other bytes of `fill` must be 0. If they all are, any pick from `FROM_FILL` to -1 gives 0.
    """
    if VECTOR == 64:
        return call(builder, "llvm.x86.avx512.vpermi2var.qi.512", _BYTES, data, picks, fill)
    return builder.or_(pick_bytes(builder, data, picks), fill)


merge = operation(_vector(_vector, _vector))(lambda builder, a, b: builder.or_(a, b))
zeros = operation(_vector())(lambda builder: _BYTES(None))


@operation(lambda sample, *_: _vector(sample, _vector, _vector))
def add_floats(builder: Any, sample: Any, a: Any, b: Any) -> Any:
    """The sum of two vectors of floats like `sample`."""
    floats = ir.VectorType(sample.type, VECTOR // (8 if sample.type == ir.DoubleType() else 4))
    total = builder.fadd(builder.bitcast(a, floats), builder.bitcast(b, floats))
    return builder.bitcast(total, _BYTES)


def _line_of(picks: Callable[[int, int], int], is_one_item: bool) -> Callable[..., None]:
    """An operation that writes a line, whose byte `i` is source byte `picks(i, width)`."""

    @operation(VOID(INT, INT, INT))
    def write(builder: Any, target: Any, source: Any, width: Any) -> None:
        kind = ir.VectorType(I8, width.constant if is_one_item else LINE)
        values = builder.load(pointer_to(builder, source, kind), align=1)
        order = ir.VectorType(I32, LINE)([picks(byte, width.constant) for byte in range(LINE)])
        line = builder.shuffle_vector(values, values, order)
        builder.store(line, pointer_to(builder, target, line.type), align=1)

    return write


# `spread(target, source, width)` fills a line with copies of one item. `reverse` copies a line of
# items, last first. The width is a constant.
spread = _line_of(lambda byte, width: byte % width, True)
reverse = _line_of(lambda byte, width: LINE - width - byte + 2 * (byte % width), False)


@operation(VOID(*[INT] * 6))
def transpose(
    builder: Any, target: Any, row: Any, source: Any, column: Any, count: Any, width: Any
) -> None:
    """Copy a square of items whose columns lie `column` apart to one whose rows lie `row` apart.

    The `count` of items each way and their `width` are constants.
    """
    side, half = count.constant, count.constant // 2
    kind = ir.VectorType(ir.IntType(8 * width.constant), side)

    def line(first: Any, stride: Any, number: int) -> Any:
        return pointer_to(builder, builder.add(first, builder.mul(stride, I64(number))), kind)

    lines = [builder.load(line(source, column, number), align=1) for number in range(side)]
    # To interleave the first half of the lines with the second, log2(side) times, transposes.
    places, picks = [k // 2 + k % 2 * side for k in range(side)], ir.VectorType(I32, side)
    orders = picks(places), picks([half + place for place in places])
    for _ in range(half.bit_length()):
        pairs = zip(lines[:half], lines[half:], strict=True)
        lines = [builder.shuffle_vector(*pair, order) for pair in pairs for order in orders]
    for number, values in enumerate(lines):
        builder.store(values, line(target, row, number), align=1)
