"""The vector loops that convert dense rows: one for each kind of source and of result.

They are written as LLVM IR, since 64 loops would take numba half a minute, and its vectoriser
would end each short row with scalar code.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from padengine_cpu._native.machine import (
    I8,
    I32,
    I64,
    TRIPLE,
    call,
    has_feature,
    operation,
    pointer_to,
)
from padengine_cpu._records import LOOPS, Address, PackedConversion

LANES = 16
_I1, _I16 = ir.IntType(1), ir.IntType(16)
_HALF, _FLOAT, _DOUBLE = ir.HalfType(), ir.FloatType(), ir.DoubleType()
_HAS_HALVES = has_feature("f16c") or TRIPLE.startswith(("aarch64", "arm64"))
_FLOATS = {"float16": _HALF, "bfloat16": _I16, "float32": _FLOAT, "float64": _DOUBLE}
_LARGEST = {
    "float16": 65504.0,
    "bfloat16": float.fromhex("0x1.fep127"),
    "float32": float(np.finfo(np.float32).max),
}


class Rows(NamedTuple):
    """Dense rows of `lanes` elements. The loop reads each up to a multiple of `LANES`."""

    target: Address
    target_row: int
    source: Address
    source_row: int
    height: int
    lanes: int
    means: Address  # for each lane, up to `period`; or for a table, the index of its first entry
    stds: Address
    period: int  # a multiple of `LANES`
    ahead: int  # how far ahead to prefetch the target and the source, in bytes


def _bits(kind: str) -> int:
    return int(kind.lstrip("abcdefghijklmnopqrstuvwxyz"))


def _vector_of(element: Any) -> Any:
    return ir.VectorType(element, LANES)


def _stored(kind: str) -> Any:
    return _vector_of(_FLOATS.get(kind) or ir.IntType(_bits(kind)))


def _all(element: Any, number: float) -> Any:
    return _vector_of(element)([element(number)] * LANES)


class _Loop:
    """Emits the loop from kind `source` to kind `result`."""

    def __init__(self, builder: Any, source: str, result: str, rows: Any, conversion: Any) -> None:
        self.builder, self.source, self.result = builder, source, result
        self.rows, self.conversion = rows, conversion
        self.losses = cgutils.alloca_once_value(builder, _all(_I1, 0))

    def emit(self) -> Any:
        """The whole loop. Its value tells whether NumPy must decide on some lane."""
        builder, rows = self.builder, self.rows
        is_doubtful = cgutils.alloca_once_value(builder, _all(_I1, 0))
        with cgutils.for_range(builder, rows.height) as row:
            source = builder.add(rows.source, builder.mul(row.index, rows.source_row))
            target = builder.add(rows.target, builder.mul(row.index, rows.target_row))
            phase = cgutils.alloca_once_value(builder, I64(0))
            with cgutils.for_range_slice(builder, I64(0), rows.lanes, I64(LANES)) as (done, _):
                read = self._lane_at(source, _stored(self.source), done, is_written=False)
                write = self._lane_at(target, _stored(self.result), done, is_written=True)
                values = self._converted(builder.load(read, align=1), builder.load(phase))
                written = self._store(values, write, builder.sub(rows.lanes, done))
                doubts = builder.and_(builder.load(self.losses), written)
                builder.store(builder.or_(builder.load(is_doubtful), doubts), is_doubtful)
                after = builder.add(builder.load(phase), I64(LANES))
                is_over = builder.icmp_signed("==", after, rows.period)
                builder.store(builder.select(is_over, I64(0), after), phase)
        return builder.icmp_unsigned(
            "!=", builder.bitcast(builder.load(is_doubtful), _I16), _I16(0)
        )

    def _lane_at(self, row: Any, kind: Any, lane: Any, is_written: bool) -> Any:
        builder = self.builder
        first = pointer_to(builder, row, kind.element, lane)
        for line in range(0, _bits(self.result if is_written else self.source) * LANES // 8, 64):
            ahead = builder.add(self.rows.ahead, I64(line))
            later = builder.gep(builder.bitcast(first, I8.as_pointer()), [ahead])
            hints = I32(int(is_written)), I32(3), I32(1)
            call(builder, "llvm.prefetch.p0", ir.VoidType(), later, *hints)
        return builder.bitcast(first, kind.as_pointer())

    def _store(self, values: Any, at: Any, left: Any) -> Any:
        """Store the first `left` lanes at most, and give the mask of those."""
        builder = self.builder
        written = cgutils.alloca_once_value(builder, _all(_I1, 1))
        with builder.if_else(builder.icmp_signed(">=", left, I64(LANES)), True) as (whole, part):
            with whole:
                builder.store(values, at, align=1)
            with part:
                numbers = _vector_of(I32)(list(range(LANES)))
                mask = builder.icmp_signed("<", numbers, self._spread(left, I32))
                bits = _vector_of(ir.IntType(_bits(self.result)))
                operands = builder.bitcast(values, bits), builder.bitcast(at, bits.as_pointer())
                name = f"llvm.masked.store.v{LANES}{bits.element}.p0"
                call(builder, name, ir.VoidType(), *operands, I32(1), mask)
                builder.store(mask, written)
        return builder.load(written)

    def _spread(self, number: Any, element: Any) -> Any:
        """An int64 in each lane, as `element`."""
        builder = self.builder
        cast = builder.trunc if isinstance(element, ir.IntType) else builder.sitofp
        first = builder.insert_element(_vector_of(element)(None), cast(number, element), I32(0))
        return builder.shuffle_vector(first, first, _all(I32, 0))

    def _doubt(self, lanes: Any) -> None:
        self.builder.store(self.builder.or_(self.builder.load(self.losses), lanes), self.losses)

    def _converted(self, stored: Any, phase: Any) -> Any:
        self.builder.store(_all(_I1, 0), self.losses)
        values = self._widened(stored)
        if self.result.startswith("entry"):
            return self._looked_up(values, phase)
        if self.result.startswith("int"):
            return self._as_integers(values)
        return self._as_floats(values, phase)

    def _widened(self, stored: Any) -> Any:
        """The same numbers, in 32 bits or more."""
        builder, conversion = self.builder, self.conversion
        if self.source == "float16":
            return builder.fpext(stored, _vector_of(_FLOAT))
        if self.source == "bfloat16":
            bits = builder.shl(builder.zext(stored, _vector_of(I32)), _all(I32, 16))
            return builder.bitcast(bits, _vector_of(_FLOAT))
        if self.source == "int8":
            largest = self._spread(conversion.largest_byte, I8)
            stored = builder.select(builder.icmp_unsigned("<", stored, largest), stored, largest)
        elif self.source == "int16":
            turn = self._spread(conversion.rotation, _I16)
            stored = builder.or_(builder.shl(stored, turn), builder.lshr(stored, turn))
        else:
            return stored
        sign = self._spread(conversion.sign_bit, I32)
        return builder.sub(builder.xor(builder.zext(stored, _vector_of(I32)), sign), sign)

    def _parameters(self, first: Any, element: Any, phase: Any) -> Any:
        at = pointer_to(self.builder, first, element, phase)
        return self.builder.load(
            self.builder.bitcast(at, _vector_of(element).as_pointer()), align=1
        )

    def _looked_up(self, values: Any, phase: Any) -> Any:
        builder, entries = self.builder, _stored(self.result)(None)
        indices = builder.add(values, self._parameters(self.rows.means, I32, phase))
        for lane in map(I32, range(LANES)):
            index = builder.zext(builder.extract_element(indices, lane), I64)
            entry = pointer_to(builder, self.conversion.table, entries.type.element, index)
            entries = builder.insert_element(entries, builder.load(entry, align=1), lane)
        return entries

    def _as_integers(self, values: Any) -> Any:
        builder, element = self.builder, values.type.element
        low, high = (self._spread(n, element) for n in (self.conversion.low, self.conversion.high))
        compare = builder.icmp_signed if self.source.startswith("int") else builder.fcmp_unordered
        is_outside = builder.or_(compare("<", values, low), compare(">", values, high))
        self._doubt(is_outside)
        if self.source in _FLOATS:
            floats = builder.select(is_outside, low, values)
            values = builder.fptosi(floats, _vector_of(I32))
            self._doubt(compare("!=", builder.sitofp(values, floats.type), floats))
        resize = builder.sext if _bits(self.result) > values.type.element.width else builder.trunc
        return resize(values, _stored(self.result))

    def _as_floats(self, values: Any, phase: Any) -> Any:
        builder, work = self.builder, _DOUBLE if self.result == "float64" else _FLOAT
        floats = values
        if self.source.startswith("int"):
            floats = builder.sitofp(values, _vector_of(work))
        elif values.type.element != work:
            resize = builder.fpext if work == _DOUBLE else builder.fptrunc
            floats = resize(values, _vector_of(work))
        outcome = cgutils.alloca_once_value(builder, floats)
        is_normalised = builder.icmp_signed("!=", self.conversion.stds, I64(0))
        with builder.if_else(is_normalised) as (normalised, cast):
            with normalised:
                centred = builder.fsub(floats, self._parameters(self.rows.means, work, phase))
                std = self._parameters(self.rows.stds, work, phase)
                builder.store(builder.fdiv(centred, std), outcome)
            with cast:
                self._doubt_the_cast(values if self.source in _FLOATS else floats)
                if (self.source, self.result) == ("float64", "float16"):
                    builder.store(self._rounded_to_odd(values, floats), outcome)
        return self._narrowed(builder.load(outcome))

    def _doubt_the_cast(self, floats: Any) -> None:
        """An overflow is an error. NumPy's 16-bit casts keep more of a NaN than the CPU's do."""
        builder, element = self.builder, floats.type.element
        may_overflow = self.source in _FLOATS or self.result == "float16"
        if may_overflow and self.result in _LARGEST and self.source not in ("int8", "float16"):
            size = self._magnitude(floats)
            is_large = builder.fcmp_ordered(">", size, _all(element, _LARGEST[self.result]))
            self._doubt(
                builder.and_(is_large, builder.fcmp_ordered("<", size, _all(element, np.inf)))
            )
        if self.source in _FLOATS and 16 in (_bits(self.source), _bits(self.result)):
            self._doubt(builder.fcmp_unordered("uno", floats, floats))

    def _magnitude(self, floats: Any) -> Any:
        name = f"llvm.fabs.v{LANES}{floats.type.element.intrinsic_name}"
        return call(self.builder, name, floats.type, floats)

    def _rounded_to_odd(self, doubles: Any, nearest: Any) -> Any:
        """The float32 that rounds to the same float16 as each double. The nearest one may not."""
        builder, words = self.builder, _vector_of(I32)
        exact, rounded = map(self._magnitude, (doubles, builder.fpext(nearest, doubles.type)))
        went_up = builder.zext(builder.fcmp_ordered(">", rounded, exact), words)
        is_inexact = builder.zext(builder.fcmp_ordered("!=", rounded, exact), words)
        bits = builder.or_(builder.sub(builder.bitcast(nearest, words), went_up), is_inexact)
        return builder.bitcast(bits, nearest.type)

    def _narrowed(self, floats: Any) -> Any:
        builder = self.builder
        if self.result != "bfloat16":
            return builder.fptrunc(floats, _stored(self.result))
        bits, half = builder.bitcast(floats, _vector_of(I32)), _all(I32, 16)
        is_odd = builder.and_(builder.lshr(bits, half), _all(I32, 1))
        rounded = builder.add(builder.add(bits, _all(I32, 0x7FFF)), is_odd)
        if self.source in _FLOATS:
            nan = builder.or_(builder.and_(bits, _all(I32, 1 << 31)), _all(I32, 0x7FC00000))
            rounded = builder.select(builder.fcmp_unordered("uno", floats, floats), nan, rounded)
        return builder.trunc(builder.lshr(rounded, half), _stored(self.result))


class _Fields:
    """The fields of a record of integers, loaded once."""

    def __init__(self, builder: Any, record: type, address: Any) -> None:
        for number, name in enumerate(record.__annotations__):
            value = builder.load(pointer_to(builder, address, I64, I64(number)), align=1)
            setattr(self, name, value)


@operation
def convert_rows(_: Any, rows: Any, call_address: Any, conversion_address: Any) -> Any:
    """Run the loop of a `PackedConversion`. True if NumPy must do the job again, and decide."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = Rows(*cgutils.unpack_tuple(builder, args[0]))
        conversion: Any = _Fields(builder, PackedConversion, args[2])
        conversion.table = builder.add(args[1], conversion.table)
        is_doubtful = cgutils.alloca_once_value(builder, _I1(1))
        end = builder.append_basic_block()
        switch = builder.switch(conversion.loop, end)
        for number, (source, result) in enumerate(LOOPS):
            if _HAS_HALVES or "float16" not in (source, result):
                switch.add_case(I64(number), block := builder.append_basic_block())
                builder.position_at_end(block)
                builder.store(_Loop(builder, source, result, given, conversion).emit(), is_doubtful)
                builder.branch(end)
        builder.position_at_end(end)
        return builder.load(is_doubtful)

    return types.boolean(rows, types.int64, types.int64), emit
