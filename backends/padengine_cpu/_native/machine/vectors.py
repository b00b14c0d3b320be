"""Vectors of bytes, as wide as the CPU can shuffle in one instruction."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from padengine_cpu._native.machine.operations import (
    I8,
    I32,
    I64,
    TRIPLE,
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
    def __init__(self) -> None:
        super().__init__("vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _BYTES)  # type: ignore[no-untyped-call]


_vector = _VectorType()


@operation
def load_vector(_: Any, address: Any) -> Any:
    """The vector at `address`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(pointer_to(builder, args[0], _BYTES), align=1)

    return _vector(types.int64), emit


@operation
def store_vector(_: Any, address: Any, value: Any) -> Any:
    """The inverse of `load_vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], pointer_to(builder, args[0], _BYTES), align=1)

    return types.void(types.int64, _vector), emit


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


@operation
def shuffle(_: Any, data: Any, picks: Any, fill: Any) -> Any:
    """Byte `i` is `data[picks[i]]`, or `fill[i]` where the pick is `i + FROM_FILL`.

    The other bytes of `fill` must be 0. If they all are, any pick from `FROM_FILL` to -1 gives 0.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, picks, fill = args
        if VECTOR == 64:
            return call(builder, "llvm.x86.avx512.vpermi2var.qi.512", _BYTES, data, picks, fill)
        return builder.or_(pick_bytes(builder, data, picks), fill)

    return _vector(_vector, _vector, _vector), emit


@operation
def merge(_: Any, a: Any, b: Any) -> Any:
    """The bits that are set in either vector."""
    return _vector(_vector, _vector), lambda context, builder, signature, args: builder.or_(*args)


@operation
def zeros(_: Any) -> Any:
    """A vector with no bit set."""
    return _vector(), lambda *_: _BYTES(None)


@operation
def add_floats(_: Any, sample: Any, a: Any, b: Any) -> Any:
    """The sum of two vectors of floats like `sample`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats = ir.VectorType(args[0].type, VECTOR * 8 // sample.bitwidth)
        total = builder.fadd(*(builder.bitcast(value, floats) for value in args[1:]))
        return builder.bitcast(total, _BYTES)

    return _vector(sample, _vector, _vector), emit


def _line_of(picks: Callable[[int, int], int], is_one_item: bool) -> Callable[..., None]:
    """An operation that writes a line, whose byte `i` is source byte `picks(i, width)`."""

    @operation
    def write(_: Any, target: Any, source: Any, width: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            size = width.literal_value
            kind = ir.VectorType(I8, size if is_one_item else LINE)
            values = builder.load(pointer_to(builder, args[1], kind), align=1)
            order = ir.VectorType(I32, LINE)([picks(byte, size) for byte in range(LINE)])
            line = builder.shuffle_vector(values, values, order)
            builder.store(line, pointer_to(builder, args[0], line.type), align=1)

        return types.void(types.int64, types.int64, width), emit

    return write


# `spread(target, source, width)` fills a line with copies of one item. `reverse` copies a line of
# items, last first. The width is a constant.
spread = _line_of(lambda byte, width: byte % width, True)
reverse = _line_of(lambda byte, width: LINE - width - byte + 2 * (byte % width), False)


def square_side(width: int) -> int:
    """How many items of `width` bytes `transpose` takes each way."""
    return (16 if width < 4 else LINE) // width


@operation
def transpose(_: Any, target: Any, row: Any, source: Any, column: Any, width: Any) -> Any:
    """Copy a square of items whose columns lie `column` apart to one whose rows lie `row` apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        side = square_side(width.literal_value)
        kind, half = ir.VectorType(ir.IntType(8 * width.literal_value), side), side // 2

        def line(first: Any, stride: Any, number: int) -> Any:
            return pointer_to(builder, builder.add(first, builder.mul(stride, I64(number))), kind)

        lines = [builder.load(line(args[2], args[3], number), align=1) for number in range(side)]
        # To interleave the first half of the lines with the second, log2(side) times, transposes.
        orders = [
            ir.VectorType(I32, side)([first + k // 2 + k % 2 * side for k in range(side)])
            for first in (0, half)
        ]
        for _ in range(half.bit_length()):
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [builder.shuffle_vector(*pair, order) for pair in pairs for order in orders]
        for number, values in enumerate(lines):
            builder.store(values, line(args[0], args[1], number), align=1)

    return types.void(*[types.int64] * 4, width), emit
