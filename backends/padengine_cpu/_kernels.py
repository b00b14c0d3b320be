"""The registered kernels. Each runs as machine code if that is loaded, and else as slices."""

import time
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

from numpy.typing import NDArray

from padengine import BackendError, get_num_threads
from padengine.backend import Backend, Call, Elements, Plan, Span, lane_of
from padengine_cpu import _slice_sums, _slices
from padengine_cpu._shared import ADD, GRADIENT, LANES, LOOKUP, MODE_NUMBERS, PAD
from padengine_cpu._stage import MACHINE_CODE, SLICES, STAGE
from padengine_cpu._tuning import Tuning

Array = NDArray[Any]
_ONE_MODE = {name: bytes([number]) for name, number in MODE_NUMBERS.items()}


class _Fill(NamedTuple):
    data: bytes
    shape: tuple[int, ...]


class _Sides(NamedTuple):
    """A call's mode numbers and fills, end to end: one of each, or one for every side."""

    modes: bytes
    fill: _Fill
    piece_count: int
    written: int  # in bytes: a halo is far smaller than its target


def _sides(call: Call) -> _Sides:
    names, fills = [*chain(*call.modes)], [*chain(*call.fills)]
    if names.count(names[0]) == fills.count(fills[0]) == len(names):
        names, fills = names[:1], fills[:1]
    try:
        modes = bytes(map(MODE_NUMBERS.__getitem__, names))
    except KeyError as error:
        raise BackendError(f"backend 'cpu' has no mode {error}") from None
    pieces, written = call.pieces, call.nbytes
    if pieces is not None and len(call.shape) == len(call.box):
        written = int(pieces["length"].prod(axis=1).sum()) * call.dtype.itemsize
    fill = _Fill(b"".join([fill.data for fill in fills]), fills[0].shape)
    return _Sides(modes, fill, 0 if pieces is None else len(pieces), written)


def _kernel(number: int, on_slices: Callable[[Call, Any, Array], None]) -> Callable[..., str]:
    is_sum = number in (GRADIENT, ADD)

    def run(backend: Backend, call: Call, source: Any, target: Array) -> str:
        if type(call) is Plan and call.mode in _ONE_MODE:
            modes, fill, piece_count, written = _ONE_MODE[call.mode], call.fill, 0, call.nbytes
        else:
            modes, fill, piece_count, written = call.derived(_sides)  # type: ignore[assignment]
        machine = STAGE.machine or STAGE.advance(written)
        if not machine:
            began = time.perf_counter()
            on_slices(call, source, target)
            STAGE.seconds_on_slices += time.perf_counter() - began
            return SLICES
        machine(  # in the order of `Arguments`
            number,
            LANES.index(lane_of(call.dtype).name) if is_sum else 0,
            # Even counting the threads would show in the time of a small pad.
            get_num_threads() if written >= 2 * Tuning.bytes_per_thread else 1,
            call.box,
            call.order,
            call.dtype.itemsize,
            call.source_strides,
            call.strides,
            modes,
            fill.data,
            fill.shape,
            call.pieces,
            piece_count,
            (source,) if piece_count and type(source) is not tuple else source,
            target,
        )
        return MACHINE_CODE

    return run


def _elementwise(kernel: Callable[..., str]) -> Callable[..., str]:
    def run(backend: Backend, elements: Elements, a: Array, b: Array, out: Array) -> str:
        row, dtype = (Span(0, elements.size, 0, elements.size),), elements.dtype
        fill: Any = _Fill(bytes(dtype.itemsize), ())
        return kernel(
            backend, Plan(row, "constant", fill, dtype, (dtype.itemsize,), (0,)), (a, b), out
        )

    return run


_pad, _pad_grad = _kernel(PAD, _slices.pad), _kernel(GRADIENT, _slice_sums.pad_grad)
KERNELS = {
    "Pad": _pad,
    "PadGrad": _pad_grad,
    "PadRegions": _pad,
    "PadRegionsGrad": _pad_grad,
    "Add": _elementwise(_kernel(ADD, _slice_sums.add)),
    "Lookup": _elementwise(_kernel(LOOKUP, _slices.look_up)),
}
