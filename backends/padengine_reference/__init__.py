"""The definition of each kernel, coordinate by coordinate. Slow, and short enough to trust."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine.backend import Elements, HostBackend, Plan, fold, lane_of
from padengine_reference._floats import narrow, widen

__all__ = ["ReferenceBackend"]

Array = NDArray[Any]


def _index_maps(plan: Plan) -> list[Array]:
    """Per axis, the source index that each output index reads; -1 takes the fill."""
    return [fold(s.start + np.arange(s.length), s.size, plan.mode) for s in plan.box]


def _pad(backend: HostBackend, plan: Plan, x: Array, out: Array) -> None:
    bits = np.dtype(f"V{plan.dtype.itemsize}")
    maps = _index_maps(plan)
    written = np.ix_(*(np.flatnonzero(indices >= 0) for indices in maps))
    read = np.ix_(*(s.crop + m[m >= 0] for s, m in zip(plan.box, maps, strict=True)))
    result = out.view(bits, np.ndarray)
    result[...] = np.frombuffer(plan.fill.data, bits).reshape(plan.fill.shape)
    result[written] = x.view(bits)[read]


def _pad_grad(backend: HostBackend, plan: Plan, dy: Array, dx: Array) -> None:
    maps = _index_maps(plan)
    terms = widen(dy.transpose(plan.order), lane_of(plan.dtype))
    sums = np.zeros((*dx.transpose(plan.order).shape, terms.shape[-1]), terms.dtype)
    with np.errstate(all="ignore"):
        np.add.at(sums, np.ix_(*(maps[axis] for axis in plan.order)), terms)
    narrow(sums, dx.transpose(plan.order), lane_of(plan.dtype))


def _add(backend: HostBackend, elements: Elements, a: Array, b: Array, out: Array) -> None:
    lane = lane_of(elements.dtype)
    with np.errstate(all="ignore"):
        narrow(0 + widen(a, lane) + widen(b, lane), out, lane)


def _lookup(backend: HostBackend, elements: Elements, x: Array, table: Array, out: Array) -> None:
    out[...] = table[x.view(f"u{x.itemsize}")]


class ReferenceBackend(HostBackend):
    """NumPy index maps: what the other backends must equal, byte for byte."""

    def __init__(self) -> None:
        super().__init__("NumPy index maps on the host")
        self.kernels = {"Pad": _pad, "PadGrad": _pad_grad, "Add": _add, "Lookup": _lookup}
