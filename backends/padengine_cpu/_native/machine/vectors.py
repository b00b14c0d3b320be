"""Operations on vectors. One of `VECTOR` bytes is as wide as the CPU shuffles in one step."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from padengine_cpu._native.machine import IS_ARM, has_feature
from padengine_cpu._native.machine.jit import I8, I32, I64, INT, VOID, call, operation, pointer_to
from padengine_cpu._records import CACHE_LINE

VECTOR = 64 if has_feature("avx512vbmi") else 16
FROM_FILL = -64
LINE = 32  # the bytes that `spread` and `reverse` write
_BYTES = ir.VectorType(I8, VECTOR)


class _VectorType(types.Type):
    """numba's type for a vector."""


register_model(_VectorType)(partial(models.PrimitiveModel, be_type=_BYTES))
_vector = _VectorType("vector")


def _load(builder: Any, address: Any) -> Any:
    return builder.load(pointer_to(builder, address, _BYTES), align=1)


@operation(VOID(INT, _vector))
def store_vector(builder: Any, address: Any, value: Any) -> None:
    """Write a vector at `address`."""
    builder.store(value, pointer_to(builder, address, _BYTES), align=1)


def pick_bytes(builder: Any, data: Any, picks: Any) -> Any:
    """Emit the shuffle of 16 bytes that gives `data[picks[i]]`, or 0 for a negative pick."""
    if has_feature("ssse3"):
        return call(builder, "llvm.x86.ssse3.pshuf.b.128", data.type, data, picks)
    if IS_ARM:
        return call(builder, "llvm.aarch64.neon.tbl1.v16i8", data.type, data, picks)
    places, result = builder.and_(picks, data.type([15] * 16)), data.type(None)
    for lane in map(I8, range(16)):
        byte = builder.extract_element(data, builder.extract_element(places, lane))
        result = builder.insert_element(result, byte, lane)
    nothing = data.type(None)
    return builder.select(builder.icmp_signed("<", picks, nothing), nothing, result)


def _shuffle(builder: Any, data: Any, picks: Any, fill: Any) -> Any:
    """Byte `i` is `data[picks[i]]`, or `fill[i]` where the pick is `i + FROM_FILL`.

    The other bytes of `fill` must be 0.
    """
    if VECTOR == 64:
        return call(builder, "llvm.x86.avx512.vpermi2var.qi.512", _BYTES, data, picks, fill)
    return builder.or_(pick_bytes(builder, data, picks), fill)


@operation(_vector(INT, _vector))
def picked(builder: Any, address: Any, picks: Any) -> Any:
    """`shuffle` of the vector at `address`, with no fill: picks from `FROM_FILL` to -1 give 0."""
    return _shuffle(builder, _load(builder, address), picks, _BYTES(None))


load_vector = operation(_vector(INT))(_load)
shuffle = operation(_vector(_vector, _vector, _vector))(_shuffle)
merge = operation(_vector(_vector, _vector))(lambda builder, a, b: builder.or_(a, b))


def _floats_like(sample: Any, nbytes: int) -> Any:
    return ir.VectorType(sample.type, nbytes // (8 if sample.type == ir.DoubleType() else 4))


@operation(lambda sample, *_: _vector(sample, _vector, _vector))
def add_floats(builder: Any, sample: Any, a: Any, b: Any) -> Any:
    """The sum of two vectors of floats like `sample`."""
    floats = _floats_like(sample, VECTOR)
    total = builder.fadd(builder.bitcast(a, floats), builder.bitcast(b, floats))
    return builder.bitcast(total, _BYTES)


def broadcast(builder: Any, value: Any, count: int) -> Any:
    """A scalar in each of `count` lanes."""
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, count)(None))


@operation(lambda scale, *_: VOID(scale, INT, INT, INT, INT))
def blend_line(builder: Any, scale: Any, *addresses: Any) -> None:
    """Blend one cache line. LLVM's own loop would leave a row of 32 floats to scalar code."""
    floats = _floats_like(scale, CACHE_LINE)
    places = [pointer_to(builder, address, floats) for address in addresses]
    old, value, weight, total = (builder.load(place, align=1) for place in places)
    share = builder.fmul(broadcast(builder, scale, floats.count), builder.fdiv(weight, total))
    counts = builder.fcmp_ordered(">", share, floats(None))
    # Choosing between the old and the new would make a masked store, which is slow on AMD.
    term = builder.select(counts, builder.fmul(value, share), floats([-0.0] * floats.count))
    builder.store(builder.fadd(old, term), places[0], align=1)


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
