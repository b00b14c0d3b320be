"""The kernels that need no index map."""

from typing import Any

from padengine import BackendError
from padengine.backend import Elements, Lane, lane_of
from padengine_webgpu._queue import Queue, Shader
from padengine_webgpu._splitting import bindings
from padengine_webgpu._uniforms import EXTENT_DECLARATION, Extent, words


def float_shader(lane: Lane, declarations: str, entry: str, *files: str) -> Shader:
    """An entry point that sums `lane`s."""
    return Shader(
        ("floats.wgsl", *files), f"{declarations}const LANE = {lane.name.upper()};", entry
    )


def add(backend: Any, elements: Elements, a: Any, b: Any, out: Any) -> None:
    """The `Add` kernel."""
    lane, queue = lane_of(elements.dtype), backend._queue
    for part in _parts(queue, elements):
        bound = ((a, part), (b, part), (out, part))
        _run(queue, lane, "add", -(-len(part) // max(lane.itemsize, 4)), bound)


def lookup(backend: Any, elements: Elements, x: Any, table: Any, out: Any) -> None:
    """The `Lookup` kernel."""
    queue = backend._queue
    if table.size > queue.binding_bytes:
        raise BackendError(f"requantising {elements.dtype} needs bindings of {table.size} bytes")
    lane = Lane("float32", elements.dtype.itemsize)  # The shader sums nothing: any type will do.
    for part in _parts(queue, elements):
        bound = ((x, part), (table, range(table.size)), (out, part))
        _run(queue, lane, "lookup", -(-len(part) // 4), bound)


def round_sums(queue: Queue, lane: Lane, sums: Any, out: Any, nbytes: int) -> None:
    """Round float32 `sums` into `nbytes` of 16-bit floats."""
    size = queue.binding_bytes // 2 // queue.alignment * queue.alignment
    if not size:
        raise BackendError(f"a {lane.name} gradient needs bindings of {2 * queue.alignment} bytes")
    for part in bindings([range(nbytes)], size, queue.alignment):
        bound = ((sums, range(2 * part.start, 2 * part.stop)), None, (out, part))
        _run(queue, lane, "round_sums", -(-len(part) // 4), bound)


def _parts(queue: Queue, elements: Elements) -> list[range]:
    return bindings(
        [range(elements.size * elements.dtype.itemsize)], queue.binding_bytes, queue.alignment
    )


def _run(queue: Queue, lane: Lane, entry: str, count: int, bound: Any) -> None:
    shader = float_shader(lane, EXTENT_DECLARATION, entry, "elementwise.wgsl")
    queue.dispatch(shader, count, words(Extent(count, lane.itemsize)), bound)
