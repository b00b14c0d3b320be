"""The registered kernels. Each runs as machine code if that is loaded, and else as slices.

The slices also do any conversion that has no compiled loop, and redo a cast in which a loop met
a value that may not fit.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine.backend import Backend, Blend, Call, Elements, lane_of
from padengine_cpu._packing import packed_border, packed_call, packed_row
from padengine_cpu._records import ADD, BLEND, CONVERT, GRADIENT, LANE_TYPES, PAD
from padengine_cpu._slices import pad, sums
from padengine_cpu._stage import MACHINE_CODE, SLICES, STAGE

Array = NDArray[Any]
_LEAST_SHARED_AXIS = 16  # Threads share a blend along its first axis with this many cells.


class _Pad:
    """The kernel `Pad`. A function's attribute would be copied to a user's wrapper of it."""

    short_way = STAGE.short_way

    def __call__(self, backend: Backend, call: Call, source: Any, target: Array) -> str:
        # A halo writes far less than its target holds.
        launch = STAGE.launch or STAGE.advance(0 if source is target else call.nbytes)
        if launch and (border := call.border.derived(packed_border)):
            kernel, shapes = CONVERT if call.conversion else PAD, call.derived(packed_call)
            if launch(kernel, 0, border, shapes, call.pieces, source, target) is None:
                return MACHINE_CODE
        return _on_slices(pad.pad, call, source, target)


def _pad_grad(backend: Backend, call: Call, dy: Array, dx: Array) -> str:
    if not (launch := STAGE.launch or STAGE.advance(call.nbytes)):
        return _on_slices(sums.pad_grad, call, dy, dx)
    records = call.border.derived(packed_border), call.derived(packed_call)
    launch(GRADIENT, _lane_type(call.dtype), *records, None, dx, dy)  # as the forward pad has them
    return MACHINE_CODE


def _add(backend: Backend, elements: Elements, a: Array, b: Array, out: Array) -> str:
    if not (launch := STAGE.launch or STAGE.advance(out.nbytes)):
        return _on_slices(sums.add, a, b, out)
    records = packed_row(range(out.size), out.itemsize)
    launch(ADD, _lane_type(out.dtype), *records, None, (a, b), out)
    return MACHINE_CODE


def _blend(backend: Backend, blend: Blend, patches: Array, out: Array) -> str:
    if not (launch := STAGE.launch or STAGE.advance(patches.nbytes)):
        return _on_slices(blend.write, patches, out)
    lengths, tiled = patches.shape[1:], blend.places.shape[1]
    axis = next((a for a in range(-out.ndim, 0) if lengths[a] >= _LEAST_SHARED_AXIS), -1)
    places = blend.places[:, axis].tolist() if -axis <= tiled else [0]
    cells = range(max(min(places), 0), min(max(places) + lengths[axis], out.shape[axis]))
    records = packed_row(cells, patches.nbytes // max(len(cells), 1), -1 - axis)
    operands = patches, *blend[1:], out, blend.places
    launch(BLEND, _lane_type(out.dtype), *records, None, operands, out)
    return MACHINE_CODE


def _lane_type(dtype: np.dtype[Any]) -> int:
    return LANE_TYPES.index(lane_of(dtype).name)


def _on_slices(kernel: Callable[..., None], *arguments: Any) -> str:
    began = time.perf_counter()
    kernel(*arguments)
    STAGE.seconds_on_slices += time.perf_counter() - began
    return SLICES


KERNELS: dict[str, Any] = {"Pad": _Pad(), "PadGrad": _pad_grad, "Add": _add, "StitchBlend": _blend}
