"""A call as the one record that the machine code reads."""

import struct
from itertools import chain

from padengine import BackendError
from padengine.backend import MODE_TABLE, Call, Span
from padengine_cpu._records import PackedAxis, PackedCall, PackedSide

_HEAD, _AXIS, _SIDE = (
    struct.Struct(f"{len(record.__annotations__)}q")
    for record in (PackedCall, PackedAxis, PackedSide)
)
_UNUSED = Span(0, 0, 0, 0)


def packed(call: Call) -> bytes:
    """A `PackedCall`, with its axes and its fills. Values go in the order of the fields."""
    rank, itemsize, has_pieces = len(call.box), call.dtype.itemsize, call.pieces is not None
    fills = [fill.data for fill in chain(*call.fills)]
    has_side_fills = fills.count(fills[0]) < len(fills)
    fills_at = _HEAD.size + rank * (_AXIS.size + 2 * _SIDE.size)
    colour, stacked = call.fills[0][0].shape, len(call.order) - rank
    fill_strides, step = [0] * rank, itemsize
    for number, count in reversed([*enumerate(colour)]):
        fill_strides[number], step = step * (count > 1), step * count
    records = []
    for number in (axis - stacked for axis in call.order[::-1] if axis >= stacked):
        strides = call.source_strides[number], call.strides[number + stacked], fill_strides[number]
        records.append(_AXIS.pack(number, *(_UNUSED if has_pieces else call.box[number]), *strides))
        for side, mode in enumerate(call.modes[number], 2 * number):
            if mode not in MODE_TABLE:
                raise BackendError(f"backend 'cpu' has no mode {mode!r}")
            records.append(_SIDE.pack(*MODE_TABLE[mode], fills_at + side * step * has_side_fills))
    body = b"".join(records + (fills if has_side_fills else fills[:1]))
    slot_stride = call.strides[0] if stacked else 0
    piece_count = 0 if call.pieces is None else len(call.pieces)
    head = (_HEAD.size + len(body), rank, itemsize, slot_stride, piece_count)
    return _HEAD.pack(*head, has_side_fills, bool(colour)) + body
