"""The definition of each kernel, coordinate by coordinate. Slow, and short enough to trust."""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine.backend import Call, Elements, HostBackend, Lane, Span, fold, lane_of

__all__ = ["ReferenceBackend"]

Array = NDArray[Any]
Box = tuple[Span, ...]
Order = tuple[int, ...]


def _index_maps(call: Call, box: Box, order: Order) -> tuple[tuple[Any, ...], list[Array]]:
    """Which axes to index, in `order`, and the source index that each output reads on them.

    -1 takes a fill. Axes that only copy one cell are left out, as NumPy indexes 63 at most.
    """
    kept = [box[axis].is_padded or box[axis].size != 1 for axis in order]
    maps = []
    for axis in compress(order, kept):
        span, (before, after) = box[axis], call.modes[axis]
        at = span.start + np.arange(span.length)
        maps.append(np.where(at < 0, fold(at, span.size, before), fold(at, span.size, after)))
    return (*(slice(None) if keep else 0 for keep in kept), ...), maps


def _pad(backend: HostBackend, call: Call, x: Any, out: Array) -> None:
    out = out.view(f"V{out.itemsize}", np.ndarray)
    if call.pieces is None:
        _pad_box(call, call.box, x, out)
        return
    for number, axes in enumerate(call.pieces):
        box = tuple(Span(*axis[list(Span._fields)].tolist()) for axis in axes)
        region = tuple(slice(axis["place"], axis["place"] + axis["length"]) for axis in axes)
        source = x[number] if isinstance(x, tuple) else x
        _pad_box(call, box, source, (out[number] if out.ndim > len(box) else out)[region])


def _pad_box(call: Call, box: Box, x: Array, out: Array) -> None:
    source = x.view(f"V{x.itemsize}")[tuple(slice(a.crop, a.crop + a.size) for a in box)]
    if source.size and out.size:
        axes, maps = _index_maps(call, box, tuple(range(len(box))))
        written = np.ix_(*(np.flatnonzero(indices >= 0) for indices in maps))
        cells = source[axes][np.ix_(*(indices[indices >= 0] for indices in maps))]
        if call.conversion:
            whole = cells[tuple(None if axis == 0 else axis for axis in axes)]
            values = np.empty(whole.shape, call.dtype)
            call.conversion.write(whole.view(call.source_dtype), values)
            cells = values.view(out.dtype)[axes]
        out[axes][written] = cells
    for axis, span in enumerate(box):
        borders = (slice(max(-span.start, 0)), slice(max(span.size - span.start, 0), None))
        for mode, fill, side in zip(call.modes[axis], call.fills[axis], borders, strict=True):
            border = out[(*[slice(None)] * axis, side)]
            if mode == "constant" and border.size:
                border[...] = np.frombuffer(fill.data, out.dtype).reshape(fill.shape)


def _pad_grad(backend: HostBackend, call: Call, dy: Array, dx: Array) -> None:
    axes, maps = _index_maps(call, call.box, call.order)
    dy, dx = dy.transpose(call.order)[axes], dx.transpose(call.order)[axes]
    terms = _widen(dy, lane_of(call.dtype))[np.ix_(*(indices >= 0 for indices in maps))]
    sums = np.zeros((*dx.shape, terms.shape[-1]), terms.dtype)
    with np.errstate(all="ignore"):
        np.add.at(sums, np.ix_(*(indices[indices >= 0] for indices in maps)), terms)
    _narrow(sums, dx, lane_of(call.dtype))


def _add(backend: HostBackend, elements: Elements, a: Array, b: Array, out: Array) -> None:
    lane = lane_of(elements.dtype)
    a, b, out = (array.ravel("K") for array in (a, b, out))
    with np.errstate(all="ignore"):
        _narrow(0 + _widen(a, lane) + _widen(b, lane), out, lane)


def _widen(values: Array, lane: Lane) -> Array:
    """`values` as float32 or float64, with a last axis for the two lanes of a complex number."""
    if lane.name == "bfloat16":
        return (values[..., None].view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    with np.errstate(invalid="ignore"):  # ARM flags a signalling NaN.
        return values[..., None].view(lane.name).astype(f"f{max(lane.itemsize, 4)}")


def _narrow(sums: Array, out: Array, lane: Lane) -> None:
    """Round `sums` into `out`, with one NaN for all."""
    sums = np.where(np.isnan(sums), np.nan, sums)
    if lane.name == "bfloat16":
        bits = sums.view(np.uint32)
        out[..., None].view(np.uint16)[...] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    else:
        with np.errstate(all="ignore"):
            out[..., None].view(lane.name)[...] = sums


class ReferenceBackend(HostBackend):
    """NumPy index maps: what the other backends must equal, byte for byte."""

    def __init__(self) -> None:
        super().__init__("NumPy index maps on the host")
        self.kernels = {"Pad": _pad, "PadGrad": _pad_grad, "Add": _add}

    def converts(self, call: Call) -> bool:
        return True
