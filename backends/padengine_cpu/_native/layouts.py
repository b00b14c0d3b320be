"""The records that only compiled code reads."""

from typing import Annotated, NamedTuple

from padengine.backend import PIECE
from padengine_cpu._native.machine.jit import inlined
from padengine_cpu._native.machine.vectors import VECTOR
from padengine_cpu._records import WORD, Address, PackedAxis, PackedSpan, Record, fields_of, size_of


class Grid(NamedTuple):
    """Where items lie: the first, and the bytes from one row and one column to the next."""

    address: Address
    row: int
    column: int


@inlined
def grid_from(grid: Grid, row: int, column: int) -> Grid:
    """The part of `grid` that begins at this item."""
    return Grid(grid.address + row * grid.row + column * grid.column, grid.row, grid.column)


class Axis(PackedAxis):
    """One axis of a nest, with the `Rule` and the fill of each side."""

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


class Step(Record):
    """One shuffle."""

    source: int
    target: int
    terms: int  # for the gradient: how many steps, from this one on, make one vector of sums
    alignment: Annotated[Address, -3 * WORD % VECTOR]
    picks: Annotated[Address, VECTOR]
    fill: Annotated[Address, VECTOR]


class Nest(Record):
    """The loop nest of one piece, on one thread: a row-major grid of items.

    It begins the thread's workspace, so `nest + job.steps_at` is one of the buffers there.
    Its work is counted in units, which are items, rows or microtiles according to the path.
    """

    axes: Axis  # innermost first; two at least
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
    steps: Step  # or 0
    steps_end: Step
    tail_steps: Step  # or 0. If it is set, the steps make only a row's borders.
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


AXIS_BYTES, SPAN_BYTES, STEP_BYTES = size_of(Axis), size_of(PackedSpan), size_of(Step)
assert tuple(fields_of(PackedSpan)) == PIECE.names
