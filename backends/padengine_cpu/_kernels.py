"""The registered kernels. Each runs as machine code if that is loaded, and else as slices.

The slices also do any conversion that has no compiled loop, and redo a cast in which a loop met
a value that may not fit.
"""

import time
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from padengine.backend import Backend, Call, Elements, Fill, Span, Target, lane_of
from padengine_cpu import _slice_sums, _slices
from padengine_cpu._packing import packed
from padengine_cpu._records import ADD, BLEND, CONVERT, GRADIENT, LANE_TYPES, LOOKUP, PAD
from padengine_cpu._stage import MACHINE_CODE, SLICES, STAGE

Array = NDArray[Any]


def _kernel(number: int, on_slices: Callable[[Call, Any, Array], None]) -> Callable[..., str]:
    is_sum = number in (GRADIENT, ADD)

    def run(backend: Backend, call: Call, source: Any, target: Array) -> str:
        # A halo writes far less than its target holds.
        launch = STAGE.launch or STAGE.advance(0 if source is target else call.nbytes)
        if launch and (record := call.derived(packed)):
            lane_type = LANE_TYPES.index(lane_of(call.dtype).name) if is_sum else 0
            kernel = CONVERT if call.conversion else number
            if launch(kernel, lane_type, record, call.pieces, source, target) is None:
                return MACHINE_CODE
        began = time.perf_counter()
        on_slices(call, source, target)
        STAGE.seconds_on_slices += time.perf_counter() - began
        return SLICES

    return run


def _elementwise(kernel: Callable[..., str]) -> Callable[..., str]:
    def run(backend: Backend, elements: Elements, a: Array, b: Array, out: Array) -> str:
        size, dtype = elements
        fill, target = Fill(bytes(dtype.itemsize)), Target((size,), (0,))
        row = Call((Span(0, size, 0, size),), "constant", fill, dtype, (dtype.itemsize,), target)
        return kernel(backend, row, (a, b), out)

    return run


_pad, _pad_grad = _kernel(PAD, _slices.pad), _kernel(GRADIENT, _slice_sums.pad_grad)
KERNELS = {
    "Pad": _pad,
    "PadConvert": _pad,
    "PadGrad": _pad_grad,
    "PadRegions": _pad,
    "PadRegionsGrad": _pad_grad,
    "StitchBlend": _kernel(BLEND, _slices.blend),
    "Add": _elementwise(_kernel(ADD, _slice_sums.add)),
    "Lookup": _elementwise(_kernel(LOOKUP, _slices.look_up)),
}
