"""The records of compiled code. `view(SOME_RECORD, address)` gives one's fields by name."""

from typing import Any

from padengine.backend import PIECE
from padengine_cpu._native.machine import address_of, inlined, layout_of, view
from padengine_cpu._shared import SEAT_BYTES, Address, Arguments, Process, PyObject
from padengine_cpu._tuning import Thresholds


class Axis:
    """One axis of a box. Strides are in bytes."""

    number: int  # its place in the caller's order: where fills meet, the higher one wins
    crop: int
    size: int
    start: int
    length: int
    stride: int
    target_stride: int
    fill_stride: int
    mode_before: int
    mode_after: int
    fill_before: Address
    fill_after: Address
    # For the gradient: the source cells that only their own copies read, and a cursor.
    quiet_low: int
    quiet_high: int
    index: int
    reader: int


class Job:
    """One launch, as all its threads see it. A gradient reads `target` and writes `source`."""

    kernel: int
    lane: int
    thresholds: Address
    axes: Address  # innermost first
    rank: int
    itemsize: int
    source: Address
    second: Address  # an elementwise kernel's other input
    sources: PyObject  # a tuple with an array for each piece, or 0
    target: Address
    slot_stride: int
    pieces: Address  # or 0
    piece_count: int
    has_side_fills: int
    has_colour: int
    threads: int
    is_streamed: int
    # Each piece has `parts`, and a chunk is `chunk_parts` of them. A share is a thread's chunks.
    parts: int
    chunk_parts: int
    share_chunks: int
    shares: int
    float_mode: Address
    paths: int
    # A thread's workspace holds a `Walk`, and then these, at these offsets.
    own_axes_at: int
    stage_at: int
    offsets_at: int
    links_at: int
    steps_at: int
    sums_at: int
    terms_at: int
    workspace_bytes: int
    widest_staged: int
    most_steps: int


class Walk:
    """One piece, simplified for one thread: a row-major grid of items, produced as `units`."""

    axes: Address  # innermost first; two at least
    rank: int
    item: int
    fill_period: int
    source: Address
    source_begin: Address
    source_end: Address
    target: Address
    dense_levels: int  # how many inner axes lie in the target with no gaps
    band_rows: int
    # With `steps`, a unit is a stamp or a listed block: all of the axes below `level`.
    level: int
    steps: Address  # or 0
    steps_end: Address
    group: int  # stamps that one pass of the steps writes
    read_low: int  # how far a pass reaches, from the addresses that it is given
    read_high: int
    write_high: int
    units: int
    unit_items: int
    upcoming: Address  # where reading will go on
    paths: int


class Step:
    """One shuffle. A vector of picks and one of fill bytes follow it."""

    source: int
    target: int
    terms: int  # in a list: how many steps, from this one on, make one vector of sums


class Seat:
    """A thread's place in the crew."""

    state: int
    claimed: int  # chunks taken from its share
    lock: Address  # held while it sleeps
    workspace: Address
    process: Address
    number: int


class Array:
    """NumPy's `PyArrayObject` after the object header: part of its stable ABI."""

    data: Address
    rank: int
    shape: Address
    strides: Address


ARGUMENTS, ARRAY, AXIS, JOB = (
    layout_of(Arguments),
    layout_of(Array),
    layout_of(Axis),
    layout_of(Job),
)
PROCESS, SEAT, STEP, WALK = layout_of(Process), layout_of(Seat), layout_of(Step), layout_of(Walk)
THRESHOLDS = layout_of(Thresholds)


def size_of(layout: Any) -> int:
    """A record's bytes."""
    return int(layout.itemsize)


AXIS_BYTES, _PIECE_BYTES = size_of(AXIS), size_of(PIECE)
assert size_of(SEAT) <= SEAT_BYTES


@inlined
def axis_at(axes: Address, level: int) -> Axis:
    """Axis `level`, counted from the innermost."""
    return view(AXIS, axes + level * AXIS_BYTES)


@inlined
def piece_axis(job: Job, piece: int, number: int) -> Any:
    """A piece's record for the caller's axis `number`."""
    return view(PIECE, job.pieces + (piece * job.rank + number) * _PIECE_BYTES)


@inlined
def seat_at(process: Process, number: int) -> Seat:
    """The seat of thread `number`."""
    return view(SEAT, process.seats + number * SEAT_BYTES)


@inlined
def buffer_at(walk: Walk, offset: int) -> Address:
    """The buffer at one of a job's offsets, in the workspace that `walk` begins."""
    return address_of(walk) + offset
