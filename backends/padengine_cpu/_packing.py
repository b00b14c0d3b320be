"""A call as the one record that the machine code reads."""

import struct
from itertools import chain, product
from typing import Any

import numpy as np

from padengine import BackendError
from padengine.backend import MODE_TABLE, Blend, Call, Conversion, Span
from padengine_cpu._records import (
    LANE_TYPES,
    LOOPS,
    TYPE_NUMBERS,
    PackedAxis,
    PackedCall,
    PackedConversion,
    PackedSide,
    struct_of,
)

_HEAD, _AXIS, _SIDE, _CONVERSION = (
    struct.Struct(f"{len(record.__annotations__)}q")
    for record in (PackedCall, PackedAxis, PackedSide, PackedConversion)
)
_new_conversion = struct_of(PackedConversion)
_UNUSED = Span(0, 0, 0, 0)
_LOOP_NUMBERS = {kinds: number for number, kinds in enumerate(LOOPS)}
_LARGEST_INT32_IN_A_FLOAT = 2**31 - 128


def packed(call: Call) -> bytes | None:
    """A `PackedCall`, with all that follows it. `None` if no loop can do its conversion."""
    rank, itemsize, has_pieces = len(call.box), call.dtype.itemsize, call.pieces is not None
    fills = [fill.data for fill in chain(*call.fills)]
    has_side_fills = fills.count(fills[0]) < len(fills)
    fills = fills if has_side_fills else fills[:1]
    fills_at = _HEAD.size + rank * (_AXIS.size + 2 * _SIDE.size)
    colour, stacked = call.fills[0][0].shape, len(call.order) - rank
    if call.conversion and max(varying := call.conversion.shape, default=1) > 1:
        # With one shape for both, an offset in a fill also finds the conversion's parameters.
        cells = [np.ndarray(colour, f"V{itemsize}", data) for data in fills]
        colour = tuple(map(max, colour or varying, varying))
        fills = [_broadcast(values, colour) for values in cells]
    fill_strides, step = [0] * rank, itemsize
    for number, count in reversed([*enumerate(colour)]):
        fill_strides[number], step = step * (count > 1), step * count
    if isinstance(call, Blend):  # The machine code reads its factors as it would a fill.
        fill_strides = [*call.factor_strides]
    records = []  # Their values go in the order of the fields.
    for number in (axis - stacked for axis in call.order[::-1] if axis >= stacked):
        strides = call.source_strides[number], call.strides[number + stacked], fill_strides[number]
        records.append(_AXIS.pack(number, *(_UNUSED if has_pieces else call.box[number]), *strides))
        for side, mode in enumerate(call.modes[number], 2 * number):
            if mode not in MODE_TABLE:
                raise BackendError(f"backend 'cpu' has no mode {mode!r}")
            records.append(_SIDE.pack(*MODE_TABLE[mode], fills_at + side * step * has_side_fills))
    body, conversion_at = b"".join(records + fills), 0
    if call.conversion:
        body += bytes(-len(body) % 8)
        conversion_at = _HEAD.size + len(body)
        conversion = _packed_conversion(call.conversion, colour or (1,) * rank, conversion_at)
        if not conversion:
            return None
        body += conversion
    slot_stride = call.strides[0] if stacked else 0
    piece_count = 0 if call.pieces is None else len(call.pieces)
    head = (_HEAD.size + len(body), rank, itemsize, slot_stride, piece_count)
    return _HEAD.pack(*head, has_side_fills, bool(colour), conversion_at) + body


def packed_casts() -> tuple[bytes | None, ...]:
    """`Objects.casts`, for the short way."""
    casts: list[bytes | None] = [None] * TYPE_NUMBERS**2
    for source, result in product(map(np.dtype, "?bBhHiIlLqQefd"), repeat=2):
        if source != result:
            cast = _packed_conversion(Conversion("", source, result), (), 0)
            casts[source.num * TYPE_NUMBERS + result.num] = cast
    return tuple(casts)


def _broadcast(values: Any, shape: tuple[int, ...]) -> bytes:
    result = np.empty(shape, values.dtype)
    result[...] = values
    return result.tobytes()


def _kind(dtype: np.dtype[Any], is_source: bool) -> str:
    """The name of `dtype` in `LOOPS`, if it is there."""
    if is_source and dtype.kind in "biu" and dtype.itemsize <= 2:
        return f"int{8 * dtype.itemsize}"
    if dtype.kind == "i" or (dtype.kind == "u" and not is_source):
        return f"int{8 * dtype.itemsize}" if dtype.isnative else ""
    name = dtype.names[0] if dtype.names else dtype.type.__name__  # bfloat16 may be a record.
    return name if name in LANE_TYPES and dtype.isnative else ""


def _packed_conversion(conversion: Conversion, colour: tuple[int, ...], at: int) -> bytes | None:
    """The record and its arrays, to stand at offset `at`."""
    source, result, table = conversion.source_dtype, conversion.dtype, conversion.table
    result_kind = _kind(result, False) if table is None else f"entry{8 * result.itemsize}"
    loop = _LOOP_NUMBERS.get((_kind(source, True), result_kind))
    if loop is None or (table is not None and table.size >= 2**31):
        return None
    record, arrays = _new_conversion(), {}
    record.loop, record.source_itemsize = loop, source.itemsize
    is_short = source.kind in "iu" and source.itemsize <= 2 and source.isnative
    is_cast = table is None and conversion.mean is None
    record.has_planar_loop = is_short and (not is_cast or result.char in "fd")
    record.largest_byte = 1 if source.kind == "b" else 255
    record.rotation = 0 if source.isnative else 8
    if table is not None:
        firsts = np.arange(0, table.size, table.shape[-1], dtype=np.int32).reshape(table.shape[:-1])
        arrays = {"means": _broadcast(firsts, colour), "table": table.view(np.uint8).data}
        record.parameter_bytes = firsts.itemsize
    elif conversion.mean is not None:
        arrays = {
            "means": _broadcast(conversion.mean, colour),
            "stds": _broadcast(conversion.std, colour),
        }
        record.parameter_bytes = conversion.mean.itemsize
    elif result.kind in "iu":
        limit = 2**63 - 1 if source.itemsize == 8 else 2**31 - 1
        limit = _LARGEST_INT32_IN_A_FLOAT if source.kind == "f" else limit
        held = np.iinfo(result)
        record.low, record.high = max(held.min, -limit), min(held.max, limit)
    if table is None and source.kind == "i" and source.itemsize <= 2:
        record.sign_shift = 32 - 8 * source.itemsize
    parts, at = [], at + _CONVERSION.size
    for name, values in arrays.items():
        setattr(record, name, at)
        parts.append(bytes(values))
        at += len(parts[-1])
    return b"".join([bytes(record), *parts])
