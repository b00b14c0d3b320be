"""The vector loops that convert rows: one for each kind of source and of result.

They are written as LLVM IR, since 80 loops would take numba half a minute, and its vectoriser
would end each short row with scalar code.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from padengine_cpu._native.convert.lanes import LANES, Lanes, Parameters, all_lanes, vector_of
from padengine_cpu._native.machine import IS_ARM, has_feature, jit
from padengine_cpu._native.machine.jit import I1, I8, I32, I64, call, pointer_to
from padengine_cpu._native.machine.ops import emit_prefetch, emit_stream
from padengine_cpu._native.machine.vectors import broadcast, pick_bytes
from padengine_cpu._records import CACHE_LINE, LOOPS, Address, PackedConversion, fields_of

PICKED_BYTES = 16  # what a planar loop loads at a time
_HAS_HALVES = has_feature("f16c") or IS_ARM


class Rows(NamedTuple):
    """What a loop converts: `height` rows of `lanes` elements, which are dense in the target."""

    target: Address
    target_row: int
    source: Address
    source_row: int
    stride: int  # from one element of the source to the next
    height: int
    lanes: int
    means: Address  # for each lane, up to `period`; a planar loop has one for all
    stds: Address
    period: int  # a multiple of `LANES`
    write_ahead: int  # how far ahead to prefetch, in bytes
    read_ahead: int
    is_streamed: int  # if so, the target's rows are whole cache lines


class _Loop:
    """What both kinds of loop emit."""

    def __init__(self, lanes: Lanes, rows: Rows) -> None:
        self.lanes, self.builder, self.rows = lanes, lanes.builder, rows
        self.is_streamed = cgutils.is_true(self.builder, rows.is_streamed)

    def _at(self, first: Any, number: Any, stride: Any) -> Any:
        return self.builder.add(first, self.builder.mul(number, stride))

    @contextmanager
    def _each_row(self) -> Iterator[tuple[Any, Any]]:
        rows = self.rows
        with cgutils.for_range(self.builder, rows.height) as row:
            source = self._at(rows.source, row.index, rows.source_row)
            yield source, self._at(rows.target, row.index, rows.target_row)

    def _prefetch(self, address: Any, nbytes: int, is_written: bool) -> None:
        builder, ahead = self.builder, self.rows.write_ahead if is_written else self.rows.read_ahead
        for line in range(0, nbytes, CACHE_LINE):
            emit_prefetch(builder, builder.add(builder.add(address, ahead), I64(line)), is_written)

    def _store(self, values: Any, row: Any, lane: Any, is_streamed: bool) -> None:
        builder, width = self.builder, self.lanes.result_bits // 8
        address = self._at(row, lane, I64(width))
        if is_streamed:
            emit_stream(builder, address, values, min(width * LANES, CACHE_LINE))
        else:
            builder.store(values, pointer_to(builder, address, values.type), align=1)
            self._prefetch(address, width * LANES, is_written=True)


class _DenseLoop(_Loop):
    """The loop for a dense source. It reads each row up to a multiple of `LANES`."""

    @staticmethod
    def serves(source: str, result: str) -> bool:
        return _HAS_HALVES or "float16" not in (source, result)

    def emit(self) -> Any:
        """Emit the loop. Its value is true if a cast may have lost a value."""
        builder, rows, lanes = self.builder, self.rows, self.lanes
        doubts = cgutils.alloca_once_value(builder, all_lanes(I1, 0))
        phase = cgutils.alloca_once(builder, I64)
        with self._each_row() as (source, target):
            builder.store(I64(0), phase)
            with cgutils.for_range_slice(builder, I64(0), rows.lanes, I64(LANES)) as (lane, _):
                values = lanes.converted(self._read(source, lane), self._next_parameters(phase))
                written = self._store_within(values, target, lane)
                own = builder.and_(builder.load(lanes.doubts), written)
                builder.store(builder.or_(builder.load(doubts), own), doubts)
        marks = builder.bitcast(builder.load(doubts), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", marks, marks.type(0))

    def _read(self, row: Any, lane: Any) -> Any:
        builder, width = self.builder, self.lanes.source_bits // 8
        address = self._at(row, lane, I64(width))
        self._prefetch(address, width * LANES, is_written=False)
        at = pointer_to(builder, address, self.lanes.stored_source)
        return self.lanes.widened(builder.load(at, align=1))

    def _next_parameters(self, phase: Any) -> Parameters:
        builder, rows, element = self.builder, self.rows, self.lanes.parameter
        place, kind = builder.load(phase), vector_of(element).as_pointer()
        after = builder.add(place, I64(LANES))
        is_over = builder.icmp_signed("==", after, rows.period)
        builder.store(builder.select(is_over, I64(0), after), phase)
        firsts = (pointer_to(builder, first, element, place) for first in (rows.means, rows.stds))
        return Parameters(*(builder.load(builder.bitcast(at, kind), align=1) for at in firsts))

    def _store_within(self, values: Any, row: Any, lane: Any) -> Any:
        """Store those of the values that the row has room for, and give their mask."""
        builder, left = self.builder, self.builder.sub(self.rows.lanes, lane)
        written = cgutils.alloca_once_value(builder, all_lanes(I1, 1))
        with builder.if_else(builder.icmp_signed(">=", left, I64(LANES)), True) as (whole, part):
            with whole, builder.if_else(self.is_streamed) as (streamed, cached):
                with streamed:
                    self._store(values, row, lane, is_streamed=True)
                with cached:
                    self._store(values, row, lane, is_streamed=False)
            with part:
                numbers = vector_of(I32)(list(range(LANES)))
                mask = builder.icmp_signed("<", numbers, self.lanes.in_each(left, I32))
                bits = vector_of(ir.IntType(self.lanes.result_bits))
                at = pointer_to(builder, self._at(row, lane, I64(bits.element.width // 8)), bits)
                name = f"llvm.masked.store.v{LANES}{bits.element}.p0"
                call(builder, name, ir.VoidType(), builder.bitcast(values, bits), at, I32(1), mask)
                builder.store(mask, written)
        return builder.load(written)


class _PlanarLoop(_Loop):
    """The loop for one channel of 8 or 16 bits, read where it lies among the others.

    A shuffle widens the four or two elements that one load holds. It puts signed ones in the top
    of their lanes, for a shift to extend. A row has `LANES` elements at least.
    """

    @staticmethod
    def serves(source: str, result: str) -> bool:
        is_planar = source in ("int8", "int16") and not result.startswith("int")
        return is_planar and _DenseLoop.serves(source, result)

    def emit(self) -> Any:
        """Emit the loop. Its value is false: it is given no cast that may lose a value."""
        builder, rows = self.builder, self.rows
        firsts = (pointer_to(builder, at, self.lanes.parameter) for at in (rows.means, rows.stds))
        values = (builder.load(at, align=1) for at in firsts)
        parameters = Parameters(*(broadcast(builder, value, LANES) for value in values))
        with builder.if_else(self.is_streamed) as (streamed, cached):
            with streamed:
                self._emit_rows(parameters, is_streamed=True)
            with cached:
                self._emit_rows(parameters, is_streamed=False)
        return I1(0)

    def _emit_rows(self, parameters: Parameters, is_streamed: bool) -> None:
        """A row's last vector overlaps the one before, since a masked store is slow on AMD."""
        builder, last = self.builder, self.builder.sub(self.rows.lanes, I64(LANES))

        def convert(source: Any, target: Any, lane: Any) -> None:
            values = self.lanes.converted(self._read(source, lane), parameters)
            self._store(values, target, lane, is_streamed)

        with self._each_row() as (source, target):
            stop = self.rows.lanes if is_streamed else last
            with cgutils.for_range_slice(builder, I64(0), stop, I64(LANES)) as (lane, _):
                convert(source, target, lane)
            if not is_streamed:
                convert(source, target, last)

    def _read(self, row: Any, lane: Any) -> Any:
        builder, stride, width = self.builder, self.rows.stride, self.lanes.source_bits // 8
        held = 4 // width
        reach = builder.mul(stride, I64(held - 1))
        lowest = builder.select(builder.icmp_signed("<", reach, I64(0)), reach, I64(0))
        first, values = self._at(builder.add(row, lowest), lane, stride), all_lanes(I32, 0)
        self._prefetch(first, CACHE_LINE * width, is_written=False)
        for turn in range(width):
            loads = [self._at(first, I64(n + turn * held), stride) for n in range(0, LANES, 4)]
            values = builder.or_(values, self._picked(loads, self._picks(turn, lowest)))
        return builder.ashr(values, self.lanes.in_each(self.lanes.conversion.sign_shift, I32))

    def _picks(self, turn: int, lowest: Any) -> Any:
        """The picks of the lanes that loads of this `turn` serve. A byte of 0x80 gives 0."""
        builder, words, held = self.builder, vector_of(I32), 32 // self.lanes.source_bits
        places = words([lane % held for lane in range(LANES)])
        offsets = builder.mul(places, self.lanes.in_each(self.rows.stride, I32))
        offsets = builder.sub(offsets, self.lanes.in_each(lowest, I32))
        each_byte, first = (0x1, 0x80808000) if held == 4 else (0x101, 0x80800100)
        picks = builder.add(builder.mul(offsets, all_lanes(I32, each_byte)), all_lanes(I32, first))
        shift = self.lanes.in_each(self.lanes.conversion.sign_shift, I32)
        picks = call(builder, f"llvm.fshl.v{LANES}i32", words, picks, picks, shift)
        is_served = vector_of(I1)([lane % 4 // held == turn for lane in range(LANES)])
        return builder.select(is_served, picks, all_lanes(I32, 0x80808080))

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
        return builder.bitcast(self._joined(low, high, 64), vector_of(I32))

    def _joined(self, a: Any, b: Any, count: int) -> Any:
        """The first `count` bytes of `a` followed by `b`."""
        return self.builder.shuffle_vector(a, b, ir.VectorType(I32, count)(list(range(count))))


def _loops(kind: type[_DenseLoop | _PlanarLoop]) -> Callable[..., bool]:
    """An operation that runs the loop of a `PackedConversion`. True if NumPy must do it again."""

    @jit.operation(lambda rows, *_: types.boolean(rows, jit.INT, jit.INT))
    def convert(builder: Any, rows: Any, border: Any, record: Any) -> Any:
        given, conversion = Rows(*cgutils.unpack_tuple(builder, rows)), SimpleNamespace()
        for number, name in enumerate(fields_of(PackedConversion)):
            value = builder.load(pointer_to(builder, record, I64, I64(number)), align=1)
            setattr(conversion, name, value)
        conversion.table = builder.add(border, conversion.table)
        is_doubtful = cgutils.alloca_once_value(builder, I1(1))
        served = {number: kinds for number, kinds in enumerate(LOOPS) if kind.serves(*kinds)}
        for source, result in jit.each_case(builder, conversion.loop, served):
            loop = kind(Lanes(builder, source, result, conversion), given)
            builder.store(loop.emit(), is_doubtful)
        return builder.load(is_doubtful)

    return convert


convert_dense, convert_planar = _loops(_DenseLoop), _loops(_PlanarLoop)
