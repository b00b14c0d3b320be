"""The parts of the registered kernels that are the same for every GPU API."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from padengine.backend import Call, lane_of, scratch
from padengine_shaders.launches import Launch
from padengine_shaders.sums import GradientPlanner

Kernel = Callable[..., None]


def by_name(pad: Kernel, pad_grad: Kernel, add: Kernel, lookup: Kernel) -> dict[str, Kernel]:
    """A backend's `kernels`."""
    pads = {"Pad": pad, "PadGrad": pad_grad, "PadRegions": pad, "PadRegionsGrad": pad_grad}
    return pads | {"PadConvert": pad, "Add": add, "Lookup": lookup}


def run_gradient(
    backend: Any,
    call: Call,
    dx: Any,
    *,
    clear: Callable[[Any], None],
    run: Callable[[Launch, Any], None],
    round_to_dx: Callable[[Any], None],
) -> None:
    """Write the gradient of `call` to `dx`. Each callback is given the buffer of the sums.

    That is `dx` itself, unless 16-bit floats are summed over several launches. Those are summed in
    a float32 scratch buffer, which `round_to_dx` then rounds into `dx`.
    """
    launches, accumulates = call.derived(GradientPlanner(backend._limits))
    is_widened = accumulates and lane_of(call.dtype).itemsize == 2
    with scratch(backend, 2 * call.source_nbytes) if is_widened else nullcontext(dx) as sums:
        if accumulates:
            clear(sums)
        for launch in launches:
            run(launch, sums)
        if is_widened:
            round_to_dx(sums)
