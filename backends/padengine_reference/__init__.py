"""The definition of each kernel, coordinate by coordinate. Slow, and short enough to trust."""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine.backend import Elements, HostBackend, Plan, fold, lane_of
from padengine_reference._floats import narrow, widen

__all__ = ["ReferenceBackend"]

Array = NDArray[Any]


def _index_maps(plan: Plan) -> tuple[tuple[Any, ...], list[Array]]:
    """Which axes to index, in memory order, and the source index that each output reads on them.

    -1 takes the fill. Axes that only copy one cell are left out, as NumPy indexes 63 at most.
    """
    spans = [plan.box[axis] for axis in plan.order]
    kept = [span.is_padded or span.size != 1 for span in spans]
    maps = [fold(s.start + np.arange(s.length), s.size, plan.mode) for s in compress(spans, kept)]
    return (*(slice(None) if keep else 0 for keep in kept), ...), maps


def _pad(backend: HostBackend, plan: Plan, x: Array, out: Array) -> None:
    bits = np.dtype(f"V{plan.dtype.itemsize}")
    crop: Any = (*(slice(s.crop, s.crop + s.size) for s in plan.box), ...)
    source = x.view(bits)[crop]
    result = out.view(bits, np.ndarray)
    result[...] = np.frombuffer(plan.fill.data, bits).reshape(plan.fill.shape)
    if not source.size:
        return
    axes, maps = _index_maps(plan)
    written = np.ix_(*(np.flatnonzero(indices >= 0) for indices in maps))
    read = np.ix_(*(indices[indices >= 0] for indices in maps))
    result.transpose(plan.order)[axes][written] = source.transpose(plan.order)[axes][read]


def _pad_grad(backend: HostBackend, plan: Plan, dy: Array, dx: Array) -> None:
    axes, maps = _index_maps(plan)
    dy, dx = dy.transpose(plan.order)[axes], dx.transpose(plan.order)[axes]
    terms = widen(dy, lane_of(plan.dtype))
    sums = np.zeros((*dx.shape, terms.shape[-1]), terms.dtype)
    with np.errstate(all="ignore"):
        np.add.at(sums, np.ix_(*maps), terms)
    narrow(sums, dx, lane_of(plan.dtype))


def _add(backend: HostBackend, elements: Elements, a: Array, b: Array, out: Array) -> None:
    lane = lane_of(elements.dtype)
    a, b, out = (array.ravel("K") for array in (a, b, out))
    with np.errstate(all="ignore"):
        narrow(0 + widen(a, lane) + widen(b, lane), out, lane)


def _lookup(backend: HostBackend, elements: Elements, x: Array, table: Array, out: Array) -> None:
    out[...] = table[x.view(f"u{x.itemsize}")]


class ReferenceBackend(HostBackend):
    """NumPy index maps: what the other backends must equal, byte for byte."""

    def __init__(self) -> None:
        super().__init__("NumPy index maps on the host")
        self.kernels = {"Pad": _pad, "PadGrad": _pad_grad, "Add": _add, "Lookup": _lookup}
