"""Borders and calls as the records that the machine code reads."""

import math
import struct
from itertools import chain
from typing import Any

import numpy as np

from padengine.backend import MODE_TABLE, Border, Call, Conversion, Span
from padengine_cpu import _records
from padengine_cpu._records import LANE_TYPES, LOOPS, fields_of, struct_of


def _packer(record: type) -> struct.Struct:
    """What packs the values of a record's fields, in order. The inline fields are left out."""
    return struct.Struct("".join("q" for f in fields_of(record).values() if not f.is_inline))


_BORDER, _BORDER_AXIS = _packer(_records.PackedBorder), _packer(_records.BorderAxis)
_CALL, _AXIS = _packer(_records.PackedCall), _packer(_records.PackedAxis)
_SIDE, _CONVERSION = _packer(_records.PackedSide), _packer(_records.PackedConversion)
_BORDER_AXIS_BYTES = _BORDER_AXIS.size + 2 * _SIDE.size
_new_conversion = struct_of(_records.PackedConversion)
_UNUSED = Span(0, 0, 0, 0)
_LOOP_NUMBERS = {kinds: number for number, kinds in enumerate(LOOPS)}
_LARGEST_INT32_IN_A_FLOAT = 2**31 - 128


def packed_border(border: Border) -> bytes | None:
    """A `PackedBorder`, with all that follows it. `None` if the machine code cannot use it."""
    rank, itemsize, conversion = len(border.modes), border.dtype.itemsize, border.conversion
    if 0 in border.fills[0][0].shape or (conversion and 0 in conversion.shape):
        return None  # An empty colour has no bytes to read, and fits only an empty result.
    fills = [fill.data for fill in chain(*border.fills)]
    has_side_fills = fills.count(fills[0]) < len(fills)
    fills, colour = fills if has_side_fills else fills[:1], border.fills[0][0].shape
    if conversion and max(conversion.shape, default=1) > 1:
        # With one shape for both, an offset in a fill also finds the conversion's parameters.
        cells = [np.ndarray(colour, f"V{itemsize}", data) for data in fills]
        colour = tuple(map(max, colour or conversion.shape, conversion.shape))
        fills = [np.full(colour, values).tobytes() for values in cells]
    fills_at, lengths = _BORDER.size + rank * _BORDER_AXIS_BYTES, colour or (1,) * rank
    records = []  # Their values go in the order of the fields.
    for number, (modes, length) in enumerate(zip(border.modes, lengths, strict=True)):
        varies, stride = length > 1, itemsize * math.prod(lengths[number + 1 :])
        is_fixed = varies or number in border.left_out
        records.append(_BORDER_AXIS.pack(stride * varies, length * varies, is_fixed))
        for side, mode in enumerate(modes, 2 * number):
            fill = fills_at + side * len(fills[0]) * has_side_fills
            records.append(_SIDE.pack(*MODE_TABLE[mode], fill))
    body, conversion_at = b"".join(records + fills), 0
    if conversion:
        body += bytes(-len(body) % 8)
        conversion_at = _BORDER.size + len(body)
        if not (record := _packed_conversion(conversion, lengths, conversion_at)):
            return None
        body += record
    may_lose = bool(conversion and conversion.may_lose)
    return _BORDER.pack(itemsize, has_side_fills, bool(colour), conversion_at, may_lose) + body


def packed_call(call: Call) -> bytes:
    """A `PackedCall` and its axes."""
    stacked, count = call.is_stack, 0 if call.pieces is None else len(call.pieces)
    records = [_CALL.pack(len(call.box), call.strides[0] if stacked else 0, count)]
    for number in (axis - stacked for axis in call.order[::-1] if axis >= stacked):
        strides = call.source_strides[number], call.strides[number + stacked]
        span = _UNUSED if count else call.box[number]
        records.append(_AXIS.pack(*span, 0, number, *strides, 0))
    return b"".join(records)


def packed_row(cells: range, itemsize: int, number: int = 0) -> tuple[bytes, bytes]:
    """The border and the call of a kernel that pads nothing: one axis for its threads to share."""
    border = _BORDER.pack(itemsize, 0, 0, 0, 0) + bytes(_BORDER_AXIS_BYTES)
    axis = _AXIS.pack(cells.start, len(cells), 0, len(cells), 0, number, itemsize, itemsize, 0)
    return border, _CALL.pack(1, 0, 0) + axis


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
        arrays = {"means": np.full(colour, firsts), "table": table.view(np.uint8)}
        record.parameter_bytes = firsts.itemsize
    elif conversion.mean is not None:
        arrays["means"] = np.full(colour, conversion.mean)
        arrays["stds"] = np.full(colour, conversion.std)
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
        parts.append(values.tobytes())
        at += values.nbytes
    return b"".join([bytes(record), *parts])
