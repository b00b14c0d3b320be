"""The registered kernels: each picks its program and its launches."""

from typing import Any

import pyopencl as cl

from padengine import BackendError
from padengine.backend import Call, Elements, lane_of
from padengine_opencl._queue import Program
from padengine_opencl._runs import RUNS, runs_launch
from padengine_shaders.declarations import REGIONS, ROWS, STACK, SUMS, in_opencl
from padengine_shaders.kernels import run_gradient
from padengine_shaders.planner import PadPlanner
from padengine_shaders.stack import VARIANTS

_COMMON = ("launch.cl", "common.cl")
_PADS = Program((*_COMMON, "rows.cl", "regions.cl"), in_opencl(ROWS, REGIONS))
_UNITS = {1: "uchar", 2: "ushort", 4: "uint"}
_STACKS = {
    variant: Program(
        (*_COMMON, "stack.cl"),
        f"typedef {_UNITS[variant.unit]} Unit;\n"
        + (f"#define Cell {_UNITS[variant.cell]}\n" if variant.cell else "")
        + in_opencl(STACK),
    )
    for variant in VARIANTS
}
_SUMS = {
    (lane, keeps_subnormals): Program(
        (*_COMMON, "floats.cl", "sums.cl"), f"#define {lane.upper()}\n{flushes}{in_opencl(SUMS)}"
    )
    for lane in ("float16", "bfloat16", "float32", "float64")
    for keeps_subnormals, flushes in ((True, ""), (False, "#define FLUSHES_SUBNORMALS\n"))
}
# All that a kernel may run. `make shaders` gives each to a strict compiler.
PROGRAMS = (RUNS, _PADS, *_STACKS.values(), *_SUMS.values())


def _pad(backend: Any, call: Call, x: cl.Buffer, out: cl.Buffer) -> None:
    if backend._kind == "cpu" and (runs := call.derived(runs_launch)):
        backend._queue.launch(RUNS, runs, x, out)
        return
    entries = call.conversion and backend._entries.of(call.conversion)
    for launch in call.derived(PadPlanner(backend._limits, x is out)):
        backend._queue.launch(_STACKS.get(launch.variant, _PADS), launch, x, out, entries)


def _pad_grad(backend: Any, call: Call, dy: cl.Buffer, dx: cl.Buffer) -> None:
    queue, program = backend._queue, _summing(backend, call)
    lanes = call.source_nbytes // lane_of(call.dtype).itemsize
    run_gradient(
        backend,
        call,
        dx,
        clear=lambda sums: queue.for_each(program, "clear", lanes, sums),
        run=lambda launch, sums: queue.launch(program, launch, dy, sums),
        round_to_dx=lambda sums: queue.for_each(program, "round_sums", lanes, sums, dx),
    )


def _add(backend: Any, elements: Elements, *buffers: cl.Buffer) -> None:
    lanes = elements.size * elements.dtype.itemsize // lane_of(elements.dtype).itemsize
    backend._queue.for_each(_summing(backend, elements), "add", lanes, *buffers)


KERNELS: dict[str, Any] = {"Pad": _pad, "PadGrad": _pad_grad, "Add": _add}


def _summing(backend: Any, attrs: Call | Elements) -> Program:
    lane = lane_of(attrs.dtype).name
    if lane == "float64" and not backend._has_float64:
        raise BackendError(
            f"{backend.info.name} has no float64 arithmetic, which a {attrs.dtype} gradient needs; "
            "use float32, or the 'cpu' or 'webgpu' backend"
        )
    return _SUMS[lane, backend._keeps_subnormals]
