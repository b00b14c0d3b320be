"""The records of compiled code. `view(SOME_RECORD, address)` gives one's fields by name."""

from typing import Any

from padengine.backend import PIECE
from padengine_cpu._native.machine.operations import address_of, inlined, layout_of, view
from padengine_cpu._records import (
    WORKER_BYTES,
    Address,
    BorderAxis,
    Entry,
    Job,
    Objects,
    PackedAxis,
    PackedBorder,
    PackedCall,
    PackedConversion,
    PackedSide,
    Process,
)
from padengine_cpu._tuning import Thresholds


class Axis:
    """One axis of a nest, with the `Rule` and the fill of each side. Strides are in bytes."""

    number: int  # as in `PackedAxis`
    size: int
    start: int
    length: int
    stride: int
    target_stride: int
    fill_stride: int
    period_before: int
    mirror_before: int
    fill_before: Address
    period_after: int
    mirror_after: int
    fill_after: Address
    # For the gradient: the range of source cells that no border reads, the source cell being
    # summed, and the output that gives its current term.
    sole_low: int
    sole_high: int
    index: int
    reader: int


class Nest:
    """The loop nest of one piece, on one thread: a row-major grid of items.

    Its work is counted in units, which are items, rows or microtiles according to the path.
    """

    axes: Address  # innermost first; two at least
    rank: int
    item: int
    fill_period: int  # the bytes after which the fill repeats within an item
    source: Address
    source_begin: Address
    source_end: Address
    target: Address
    dense_levels: int  # how many inner axes lie in the target with no gaps
    band_rows: int  # the most rows that are written together, a run at a time
    # With `steps`, a unit is a microtile: all of the axes below `level`.
    level: int
    steps: Address  # or 0
    steps_end: Address
    tail_steps: Address  # or 0. If it is set, the steps make only a row's borders.
    group: int  # microtiles that one pass of the steps writes
    read_low: int  # how far a pass reaches, from the addresses that it is given
    read_high: int
    write_high: int
    units: int
    unit_items: int
    # For a conversion: the elements of an item, and the pixels whose parameters are spread out.
    channels: int
    channel_stride: int  # in the source
    spread_colour: int
    spread_pixels: int
    streams_conversions: int  # straight from their loops, with no staging
    upcoming: Address  # the next part of the source to be read, for prefetching
    paths: int


class Step:
    """One shuffle. A vector of picks and one of fill bytes follow it."""

    source: int
    target: int
    terms: int  # for the gradient: how many steps, from this one on, make one vector of sums


class Worker:
    """A thread of the pool."""

    state: int
    claimed: int  # chunks taken from its share
    lock: Address  # held while it sleeps
    workspace: Address
    process: Address
    number: int


AXIS, NEST, STEP, WORKER = layout_of(Axis), layout_of(Nest), layout_of(Step), layout_of(Worker)
ENTRY, JOB = layout_of(Entry), layout_of(Job)
OBJECTS, PROCESS = layout_of(Objects), layout_of(Process)
CALL, PACKED_AXIS, SIDE = layout_of(PackedCall), layout_of(PackedAxis), layout_of(PackedSide)
BORDER, BORDER_AXIS = layout_of(PackedBorder), layout_of(BorderAxis)
CONVERSION, THRESHOLDS = layout_of(PackedConversion), layout_of(Thresholds)


def size_of(layout: Any) -> int:
    """A record's bytes."""
    return int(layout.itemsize)


AXIS_BYTES, CALL_BYTES, PIECE_BYTES = size_of(AXIS), size_of(CALL), size_of(PIECE)
_BORDER_BYTES, _SIDE_BYTES, _SIDES_AT = size_of(BORDER), size_of(SIDE), size_of(BORDER_AXIS)
PACKED_AXIS_BYTES = size_of(PACKED_AXIS)
WORD = 8
assert size_of(WORKER) <= WORKER_BYTES


@inlined
def call_of(job: Job) -> PackedCall:
    """The header of the job's packed call."""
    return view(CALL, job.call)


@inlined
def border_of(job: Job) -> PackedBorder:
    """The header of the job's packed border."""
    return view(BORDER, job.border)


@inlined
def conversion_of(job: Job) -> PackedConversion:
    """The conversion of a job that has one."""
    return view(CONVERSION, job.border + border_of(job).conversion)


@inlined
def limits_of(job: Job) -> Thresholds:
    """The thresholds of the job's process."""
    return view(THRESHOLDS, job.thresholds)


@inlined
def packed_axis(call: Address, level: int) -> PackedAxis:
    """Axis `level` of a packed call, counted from the innermost."""
    return view(PACKED_AXIS, call + CALL_BYTES + level * PACKED_AXIS_BYTES)


@inlined
def border_axis(border: Address, number: int) -> BorderAxis:
    """Axis `number` of a packed border."""
    return view(BORDER_AXIS, border + _BORDER_BYTES + number * (_SIDES_AT + 2 * _SIDE_BYTES))


@inlined
def side_of(border: Address, number: int, side: int) -> PackedSide:
    """Side 0 is before axis `number`, and side 1 after."""
    return view(SIDE, address_of(border_axis(border, number)) + _SIDES_AT + side * _SIDE_BYTES)


@inlined
def axis_at(axes: Address, level: int) -> Axis:
    """Axis `level` of a nest, counted from the innermost."""
    return view(AXIS, axes + level * AXIS_BYTES)


@inlined
def span_at(spans: Address, index: int) -> Any:
    """Record `index` of an array of dtype `PIECE`."""
    return view(PIECE, spans + index * PIECE_BYTES)


@inlined
def worker_at(process: Process, number: int) -> Worker:
    """The record of thread `number`."""
    return view(WORKER, process.workers + number * WORKER_BYTES)


@inlined
def buffer_at(nest: Nest, offset: int) -> Address:
    """The buffer at one of a job's offsets, in the workspace that `nest` begins."""
    return address_of(nest) + offset
