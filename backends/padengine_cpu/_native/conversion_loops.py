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
    CACHE_LINE,
    I8,
    I32,
    I64,
    TRIPLE,
    call,
    has_feature,
    operation,
    pointer_to,
)
from padengine_cpu._native.vectors import pick_bytes
from padengine_cpu._records import LOOPS, Address, PackedConversion

LANES = 16
PICKED_BYTES = 16  # what a planar loop loads at a time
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
    """Rows of `lanes` elements. The loop reads each up to a multiple of `LANES`."""

    target: Address
    target_row: int
    source: Address
    source_row: int
    stride: int  # from one element of the source to the next for a planar loop, and else 0
    height: int
    lanes: int
    means: Address  # for each lane, up to `period`; or for a table, the index of its first entry
    stds: Address
    period: int  # a multiple of `LANES`
    write_ahead: int  # how far ahead to prefetch, in bytes
    read_ahead: int
    is_streamed: bool  # if so, the target's rows are whole cache lines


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
        self.phase = cgutils.alloca_once(builder, I64)

    def emit(self) -> Any:
        """The whole loop. Its value tells whether NumPy must decide on some lane."""
        builder, rows = self.builder, self.rows
        is_doubtful = cgutils.alloca_once_value(builder, _all(_I1, 0))
        with cgutils.for_range(builder, rows.height) as row:
            source = builder.add(rows.source, builder.mul(row.index, rows.source_row))
            target = builder.add(rows.target, builder.mul(row.index, rows.target_row))
            builder.store(I64(0), self.phase)
            with cgutils.for_range_slice(builder, I64(0), rows.lanes, I64(LANES)) as (done, _):
                builder.store(_all(_I1, 0), self.losses)
                values = self._converted(self._read(source, done), self._next_phase())
                written = self._store(values, target, done)
                doubts = builder.and_(builder.load(self.losses), written)
                builder.store(builder.or_(builder.load(is_doubtful), doubts), is_doubtful)
        return builder.icmp_unsigned(
            "!=", builder.bitcast(builder.load(is_doubtful), _I16), _I16(0)
        )

    def _read(self, row: Any, lane: Any) -> Any:
        """The numbers from `lane` on, in 32 bits or more."""
        kind = _stored(self.source)
        at = self.builder.bitcast(
            pointer_to(self.builder, row, kind.element, lane), kind.as_pointer()
        )
        self._prefetch(at, _bits(self.source), is_written=False)
        return self._widened(self.builder.load(at, align=1))

    def _next_phase(self) -> Any:
        """The place of this vector's parameters."""
        builder, phase = self.builder, self.builder.load(self.phase)
        after = builder.add(phase, I64(LANES))
        is_over = builder.icmp_signed("==", after, self.rows.period)
        builder.store(builder.select(is_over, I64(0), after), self.phase)
        return phase

    def _prefetch(self, vector: Any, bits: int, is_written: bool) -> None:
        """Ask for the lines that lie ahead of a vector whose lanes have so many bits."""
        builder, ahead = self.builder, self.rows.write_ahead if is_written else self.rows.read_ahead
        for line in range(0, bits * LANES // 8, CACHE_LINE):
            later = builder.gep(
                builder.bitcast(vector, I8.as_pointer()), [builder.add(ahead, I64(line))]
            )
            hints = I32(int(is_written)), I32(3), I32(1)
            call(builder, "llvm.prefetch.p0", ir.VoidType(), later, *hints)

    def _store(self, values: Any, row: Any, lane: Any) -> Any:
        """Store the values from `lane` on that the row has room for, and give the mask of those."""
        builder, left = self.builder, self.builder.sub(self.rows.lanes, lane)
        at = builder.bitcast(
            pointer_to(builder, row, values.type.element, lane), values.type.as_pointer()
        )
        written = cgutils.alloca_once_value(builder, _all(_I1, 1))
        with builder.if_else(builder.icmp_signed(">=", left, I64(LANES)), True) as (whole, part):
            with whole, builder.if_else(self.rows.is_streamed) as (streamed, cached):
                with streamed:
                    write = builder.store(
                        values, at, align=min(_bits(self.result) * LANES // 8, CACHE_LINE)
                    )
                    write.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
                with cached:
                    self._prefetch(at, _bits(self.result), is_written=True)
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

    def _converted(self, values: Any, phase: Any) -> Any:
        if self.result.startswith("entry"):
            return self._looked_up(values, phase)
        if self.result.startswith("int"):
            return self._as_integers(values)
        return self._as_floats(values, phase)

    def _widened(self, stored: Any) -> Any:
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
        shift = self._spread(conversion.sign_shift, I32)
        return builder.ashr(builder.shl(builder.zext(stored, _vector_of(I32)), shift), shift)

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


class _PlanarLoop(_Loop):
    """The loop for one channel of 8 or 16 bits, read where it lies among the others.

    A shuffle widens the four or two elements that one load holds. It puts signed ones in the top
    of their lanes, for a shift to extend.
    """

    def _next_phase(self) -> Any:
        return I64(0)

    def _read(self, row: Any, lane: Any) -> Any:
        builder, stride, width = self.builder, self.rows.stride, _bits(self.source) // 8
        held, first = 4 // width, builder.add(row, builder.mul(lane, stride))
        self._prefetch(pointer_to(builder, first, I8), 8, is_written=False)
        reach = builder.mul(stride, I64(held - 1))
        lowest = builder.select(builder.icmp_signed("<", reach, I64(0)), reach, I64(0))
        values = _all(I32, 0)
        for turn in range(width):
            offsets = [builder.mul(stride, I64(n + turn * held)) for n in range(0, LANES, 4)]
            loads = [builder.add(builder.add(first, lowest), offset) for offset in offsets]
            values = builder.or_(values, self._picked(loads, self._picks(turn, lowest)))
        return builder.ashr(values, self._spread(self.conversion.sign_shift, I32))

    def _picks(self, turn: int, lowest: Any) -> Any:
        """The picks of the lanes that loads of this `turn` serve. A byte of 0x80 gives 0."""
        builder, words, held = self.builder, _vector_of(I32), 32 // _bits(self.source)
        places = words([lane % held for lane in range(LANES)])
        offsets = builder.mul(places, self._spread(self.rows.stride, I32))
        offsets = builder.sub(offsets, self._spread(lowest, I32))
        each_byte, first = (0x1, 0x80808000) if held == 4 else (0x101, 0x80800100)
        picks = builder.add(builder.mul(offsets, _all(I32, each_byte)), _all(I32, first))
        shift = self._spread(self.conversion.sign_shift, I32)
        picks = call(builder, f"llvm.fshl.v{LANES}i32", words, picks, picks, shift)
        is_served = _vector_of(_I1)([lane % 4 // held == turn for lane in range(LANES)])
        return builder.select(is_served, picks, _all(I32, 0x80808080))

    def _picked(self, addresses: list[Any], picks: Any) -> Any:
        builder, kind = self.builder, ir.VectorType(I8, PICKED_BYTES)
        loads = [builder.load(pointer_to(builder, at, kind), align=1) for at in addresses]
        picks = builder.bitcast(picks, ir.VectorType(I8, 4 * LANES))
        if has_feature("avx2"):
            name, picks = "llvm.x86.avx2.pshuf.b", self._joined(picks, picks, 32)
            pairs = (self._joined(loads[n], loads[n + 1], 32) for n in (0, 2))
            low, high = (call(builder, name, picks.type, pair, picks) for pair in pairs)
        else:
            picks = self._joined(picks, picks, 16)
            a, b, c, d = (pick_bytes(builder, load, picks) for load in loads)
            low, high = self._joined(a, b, 32), self._joined(c, d, 32)
        return builder.bitcast(self._joined(low, high, 64), _vector_of(I32))

    def _joined(self, a: Any, b: Any, count: int) -> Any:
        """The first `count` bytes of `a` followed by `b`."""
        return self.builder.shuffle_vector(a, b, ir.VectorType(I32, count)(list(range(count))))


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
        is_planar = builder.zext(builder.icmp_signed("!=", given.stride, I64(0)), I64)
        switch = builder.switch(builder.add(builder.shl(conversion.loop, I64(1)), is_planar), end)
        for number, (source, result) in enumerate(LOOPS):
            kinds = (_Loop, _PlanarLoop) if source in ("int8", "int16") else (_Loop,)
            for odd, kind in enumerate(
                kinds if _HAS_HALVES or "float16" not in (source, result) else ()
            ):
                switch.add_case(I64(2 * number + odd), block := builder.append_basic_block())
                builder.position_at_end(block)
                builder.store(kind(builder, source, result, given, conversion).emit(), is_doubtful)
                builder.branch(end)
        builder.position_at_end(end)
        return builder.load(is_doubtful)

    return types.boolean(rows, types.int64, types.int64), emit
