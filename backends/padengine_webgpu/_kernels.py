"""The registered kernels: each picks its shader and its launches."""

from typing import Any, NamedTuple

from padengine import BackendError
from padengine.backend import Call, Elements, Lane, lane_of
from padengine_shaders.declarations import REGIONS, ROWS, STACK, SUMS, Records
from padengine_shaders.kernels import run_gradient
from padengine_shaders.launches import Launch
from padengine_shaders.planner import PadPlanner
from padengine_shaders.stack import VARIANTS, has_whole_groups
from padengine_webgpu._dispatcher import Shader


class Extent(NamedTuple):
    """The header of an elementwise kernel."""

    invocations: int


_PADS = {
    "rows": Shader(("rows.wgsl",), ROWS, "rows", (False, True)),
    "regions": Shader(("regions.wgsl",), REGIONS, "regions", (True, True)),
}
_STACKS = {
    (variant, is_whole): Shader(
        ("stack.wgsl", "stack_groups.wgsl" if is_whole else "stack_words.wgsl"),
        STACK,
        "stack",
        (False, True, False),
        f"const UNIT = {variant.unit}u; const CELL = {variant.cell}u;",
    )
    for variant in VARIANTS
    for is_whole in (True, False)
}


def _lane_shader(lane: Lane, entry: str) -> Shader:
    constants = f"const LANE = {lane.name.upper()}; const LANE_BYTES = {lane.itemsize}u;"
    if entry in ("sum_groups", "accumulate"):
        return Shader(
            ("floats.wgsl", "sums.wgsl", f"{entry}.wgsl"), SUMS, entry, (False, True), constants
        )
    files = ("floats.wgsl", "elementwise.wgsl")
    return Shader(files, Records(Extent), entry, (False, False, True), constants)


_FLOATS = (Lane("float16", 2), Lane("bfloat16", 2), Lane("float32", 4), Lane("float64", 8))
_ENTRY_POINTS = ("sum_groups", "accumulate", "add", "round_sums")
_BY_LANE = {(lane, entry): _lane_shader(lane, entry) for lane in _FLOATS for entry in _ENTRY_POINTS}
# All that a kernel may run. `make shaders` gives each to a strict compiler.
PROGRAMS = (*_PADS.values(), *_STACKS.values(), *_BY_LANE.values())


def _pad(backend: Any, call: Call, x: Any, out: Any) -> None:
    if not backend._has_pads:
        backend._queue.compile(*_PADS.values())  # all now, so that no later shape compiles
        backend._has_pads = True
    entries = call.conversion and backend._entries.of(call.conversion)
    for launch in call.derived(PadPlanner(backend._limits, x is out)):
        shader = _PADS.get(launch.kernel) or _STACKS[launch.variant, has_whole_groups(launch)]
        backend._queue.launch(shader, launch, x, out, entries)


def _pad_grad(backend: Any, call: Call, dy: Any, dx: Any) -> None:
    queue, lane = backend._queue, lane_of(call.dtype)

    def run(launch: Launch, sums: Any) -> None:
        queue.launch(_BY_LANE[lane, launch.kernel], launch, dy, sums)

    def round_to_dx(sums: Any) -> None:
        for part in _parts(backend, call.source_nbytes, 2):
            ranges = (range(2 * part.start, 2 * part.stop), None, part)
            _for_each(backend, lane, "round_sums", ranges, sums, None, dx)

    run_gradient(backend, call, dx, clear=queue.clear, run=run, round_to_dx=round_to_dx)


def _add(backend: Any, elements: Elements, *buffers: Any) -> None:
    for part in _parts(backend, elements.size * elements.dtype.itemsize):
        _for_each(backend, lane_of(elements.dtype), "add", (part, part, part), *buffers)


def _parts(backend: Any, nbytes: int, growth: int = 1) -> list[range]:
    """Ranges that each fit a binding, even at `growth` times their size."""
    binding, alignment = backend._limits.binding, backend._limits.alignment
    size = binding // growth // alignment * alignment
    if not size:
        raise BackendError(f"this gradient needs bindings of {growth * alignment} bytes")
    return [range(at, min(at + size, nbytes)) for at in range(0, nbytes, size)]


def _for_each(backend: Any, lane: Lane, entry: str, ranges: Any, *buffers: Any) -> None:
    count = -(-len(ranges[-1]) // max(lane.itemsize, 4))
    launch = Launch(entry, count, Extent(count), ranges)
    backend._queue.launch(_BY_LANE[lane, entry], launch, *buffers)


KERNELS: dict[str, Any] = {"Pad": _pad, "PadGrad": _pad_grad, "Add": _add}
