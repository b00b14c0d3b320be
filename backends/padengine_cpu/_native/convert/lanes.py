"""Converting one vector of numbers, as LLVM IR: the arithmetic that all the loops share."""

import re
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from padengine_cpu._native.machine.jit import I1, I8, I32, I64, call, pointer_to
from padengine_cpu._native.machine.vectors import broadcast

LANES = 16
_I16 = ir.IntType(16)
_HALF, _FLOAT, _DOUBLE = ir.HalfType(), ir.FloatType(), ir.DoubleType()
_FLOATS = {"float16": _HALF, "bfloat16": _I16, "float32": _FLOAT, "float64": _DOUBLE}
_LARGEST = {
    "float16": 65504.0,
    "bfloat16": float.fromhex("0x1.fep127"),
    "float32": float(np.finfo(np.float32).max),
}


class Parameters(NamedTuple):
    """A vector of each. For a table, `means` has the index of each lane's first entry."""

    means: Any
    stds: Any


def vector_of(element: Any) -> Any:
    """The type of `LANES` elements."""
    return ir.VectorType(element, LANES)


def all_lanes(element: Any, number: float) -> Any:
    """A constant in each lane."""
    return vector_of(element)([element(number)] * LANES)


class Lanes:
    """Emits the conversion from kind `source` to kind `result`, by a loaded `PackedConversion`."""

    def __init__(self, builder: Any, source: str, result: str, conversion: Any) -> None:
        self.builder, self.source, self.result = builder, source, result
        self.conversion = conversion
        self.source_bits, self.result_bits = (int(re.sub(r"\D", "", k)) for k in (source, result))
        self.stored_source = vector_of(_FLOATS.get(source) or ir.IntType(self.source_bits))
        self._stored_result = vector_of(_FLOATS.get(result) or ir.IntType(self.result_bits))
        work = _DOUBLE if result == "float64" else _FLOAT
        self.parameter = I32 if result.startswith("entry") else work
        self.doubts = cgutils.alloca_once(builder, vector_of(I1))  # the lanes for NumPy to decide

    def in_each(self, number: Any, element: Any) -> Any:
        """An int64 in each lane, as `element`."""
        cast = self.builder.trunc if isinstance(element, ir.IntType) else self.builder.sitofp
        return broadcast(self.builder, cast(number, element), LANES)

    def _doubt(self, lanes: Any) -> None:
        self.builder.store(self.builder.or_(self.builder.load(self.doubts), lanes), self.doubts)

    def converted(self, values: Any, parameters: Parameters) -> Any:
        """The results for numbers of 32 bits or more. It sets `doubts`."""
        self.builder.store(all_lanes(I1, 0), self.doubts)
        if self.result.startswith("entry"):
            return self._looked_up(values, parameters)
        if self.result.startswith("int"):
            return self._as_integers(values)
        return self._as_floats(values, parameters)

    def widened(self, stored: Any) -> Any:
        """The same numbers, in 32 bits or more."""
        builder, conversion = self.builder, self.conversion
        if self.source == "float16":
            return builder.fpext(stored, vector_of(_FLOAT))
        if self.source == "bfloat16":
            bits = builder.shl(builder.zext(stored, vector_of(I32)), all_lanes(I32, 16))
            return builder.bitcast(bits, vector_of(_FLOAT))
        if self.source == "int8":
            largest = self.in_each(conversion.largest_byte, I8)
            stored = builder.select(builder.icmp_unsigned("<", stored, largest), stored, largest)
        elif self.source == "int16":
            turn = self.in_each(conversion.rotation, _I16)
            stored = builder.or_(builder.shl(stored, turn), builder.lshr(stored, turn))
        else:
            return stored
        shift = self.in_each(conversion.sign_shift, I32)
        return builder.ashr(builder.shl(builder.zext(stored, vector_of(I32)), shift), shift)

    def _looked_up(self, values: Any, parameters: Parameters) -> Any:
        builder, entries = self.builder, self._stored_result(None)
        indices = builder.add(values, parameters.means)
        for lane in map(I32, range(LANES)):
            index = builder.zext(builder.extract_element(indices, lane), I64)
            entry = pointer_to(builder, self.conversion.table, entries.type.element, index)
            entries = builder.insert_element(entries, builder.load(entry, align=1), lane)
        return entries

    def _as_integers(self, values: Any) -> Any:
        builder, element = self.builder, values.type.element
        low = self.in_each(self.conversion.low, element)
        high = self.in_each(self.conversion.high, element)
        compare = builder.icmp_signed if self.source.startswith("int") else builder.fcmp_unordered
        is_outside = builder.or_(compare("<", values, low), compare(">", values, high))
        self._doubt(is_outside)
        if self.source in _FLOATS:
            floats = builder.select(is_outside, low, values)
            values = builder.fptosi(floats, vector_of(I32))
            self._doubt(compare("!=", builder.sitofp(values, floats.type), floats))
        resize = builder.sext if self.result_bits > values.type.element.width else builder.trunc
        return resize(values, self._stored_result)

    def _as_floats(self, values: Any, parameters: Parameters) -> Any:
        builder, work = self.builder, self.parameter
        floats = values
        if self.source.startswith("int"):
            floats = builder.sitofp(values, vector_of(work))
        elif values.type.element != work:
            resize = builder.fpext if work == _DOUBLE else builder.fptrunc
            floats = resize(values, vector_of(work))
        outcome = cgutils.alloca_once_value(builder, floats)
        is_normalised = builder.icmp_signed("!=", self.conversion.stds, I64(0))
        with builder.if_else(is_normalised) as (normalised, cast):
            with normalised:
                centred = builder.fsub(floats, parameters.means)
                builder.store(builder.fdiv(centred, parameters.stds), outcome)
            with cast:
                self._doubt_the_cast(values if self.source in _FLOATS else floats)
                if (self.source, self.result) == ("float64", "float16"):
                    builder.store(self._rounded_to_odd(values, floats), outcome)
                if self.result == "bfloat16" and self.source in ("int32", "int64", "float64"):
                    self._doubt_false_ties(values, floats)
        return self._narrowed(builder.load(outcome))

    def _doubt_the_cast(self, floats: Any) -> None:
        """Leave to NumPy overflows, which are errors, and 16-bit NaNs, whose bits it keeps."""
        builder, element = self.builder, floats.type.element
        may_overflow = self.source in _FLOATS or self.result == "float16"
        if may_overflow and self.result in _LARGEST and self.source not in ("int8", "float16"):
            size = self._magnitude(floats)
            is_large = builder.fcmp_ordered(">", size, all_lanes(element, _LARGEST[self.result]))
            is_finite = builder.fcmp_ordered("<", size, all_lanes(element, np.inf))
            self._doubt(builder.and_(is_large, is_finite))
        if self.source in _FLOATS and 16 in (self.source_bits, self.result_bits):
            self._doubt(builder.fcmp_unordered("uno", floats, floats))

    def _doubt_false_ties(self, values: Any, floats: Any) -> None:
        """Leave to NumPy a value that rounding to float32 put halfway between two bfloat16s."""
        builder = self.builder
        low_bits = builder.trunc(builder.bitcast(floats, vector_of(I32)), vector_of(_I16))
        is_tie = builder.icmp_unsigned("==", low_bits, all_lanes(_I16, 0x8000))
        if self.source == "float64":
            has_moved = builder.fcmp_ordered("!=", builder.fpext(floats, values.type), values)
        else:
            has_moved = builder.fcmp_ordered(">", self._magnitude(floats), all_lanes(_FLOAT, 2**24))
        self._doubt(builder.and_(is_tie, has_moved))

    def _magnitude(self, floats: Any) -> Any:
        name = f"llvm.fabs.v{LANES}{floats.type.element.intrinsic_name}"
        return call(self.builder, name, floats.type, floats)

    def _rounded_to_odd(self, doubles: Any, nearest: Any) -> Any:
        """The float32 that rounds to the same float16 as each double. The nearest one may not."""
        builder, words = self.builder, vector_of(I32)
        exact, rounded = map(self._magnitude, (doubles, builder.fpext(nearest, doubles.type)))
        went_up = builder.zext(builder.fcmp_ordered(">", rounded, exact), words)
        is_inexact = builder.zext(builder.fcmp_ordered("!=", rounded, exact), words)
        bits = builder.or_(builder.sub(builder.bitcast(nearest, words), went_up), is_inexact)
        return builder.bitcast(bits, nearest.type)

    def _narrowed(self, floats: Any) -> Any:
        builder = self.builder
        if self.result != "bfloat16":
            return builder.fptrunc(floats, self._stored_result)
        bits, half = builder.bitcast(floats, vector_of(I32)), all_lanes(I32, 16)
        is_odd = builder.and_(builder.lshr(bits, half), all_lanes(I32, 1))
        rounded = builder.add(builder.add(bits, all_lanes(I32, 0x7FFF)), is_odd)
        if self.source in _FLOATS:
            sign = builder.and_(bits, all_lanes(I32, 1 << 31))
            nan = builder.or_(sign, all_lanes(I32, 0x7FC00000))
            rounded = builder.select(builder.fcmp_unordered("uno", floats, floats), nan, rounded)
        return builder.trunc(builder.lshr(rounded, half), self._stored_result)
