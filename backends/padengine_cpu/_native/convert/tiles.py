"""Converting a run, a tile at a time: make its rows dense, and hand them to a vector loop.

An item is a pixel of `nest.channels` elements. A tile stays in the first-level cache.
"""

from typing import Annotated

import numpy as np

from padengine_cpu._native.convert.lanes import LANES
from padengine_cpu._native.convert.loops import PICKED_BYTES, Rows, convert_dense, convert_planar
from padengine_cpu._native.layouts import Grid, Nest, grid_from
from padengine_cpu._native.machine import vectors
from padengine_cpu._native.machine.copies import copy_grid, distance_ahead, is_transposed
from padengine_cpu._native.machine.jit import inlined, native, store
from padengine_cpu._native.machine.ops import divide, prefetch
from padengine_cpu._native.nest import MOST_CHANNELS
from padengine_cpu._records import CACHE_LINE, WORD, Address, Job, Path, Record

_WIDEST_ELEMENT = 8
_LONGEST_SHORT_ROW = 512
_FEWEST_SHUFFLED = 3  # elements: for fewer, a shuffle is no quicker than a copy of each


class Gather(Record):
    """How shuffles make pixels dense."""

    picks: Annotated[Address, MOST_CHANNELS * vectors.VECTOR]  # a vector for each load
    stride: int  # these three say which pixels it was made for
    channel_stride: int
    channels: int
    pixels: int  # of one step, or 0 if copies are quicker
    loads: int  # of one step: one, or one for each channel
    lowest: int  # from the step's first pixel to its first load
    alignment: Annotated[Address, CACHE_LINE - 6 * WORD]


DIRECTIONS = 3  # A run goes forwards, backwards or nowhere, and each has its own `Gather`.


@inlined
def tile_lanes(job: Job) -> int:
    """How many elements a tile has at most."""
    return max(job.limits.converted_tile, MOST_CHANNELS * LANES) & -LANES


@inlined
def tile_bytes(job: Job) -> int:
    """The size of each of the four buffers: for the source, the result, the means and the stds."""
    return (tile_lanes(job) + LANES) * _WIDEST_ELEMENT + CACHE_LINE


@inlined
def begin_converting(job: Job, nest: Nest) -> None:
    """Forget what an earlier job left in the workspace, if this is the thread's first piece."""
    if not nest.paths & Path.CONVERTED.value:
        for direction in range(DIRECTIONS):
            Gather(nest + job.gathers_at)[direction].channels = 0
    nest.paths |= Path.CONVERTED.value
    nest.spread_colour, nest.streams_conversions = -1, 0


@inlined
def _fitting(span: int, stride: int, most: int) -> int:
    """How many things of `span` bytes, `stride` apart, one vector can load."""
    if span > vectors.VECTOR:
        return 0
    return min(divide(vectors.VECTOR - span, abs(stride))[0] + 1, most) if stride else most


@native
def _plan_gather(gather: Gather, width: int) -> None:
    channels, reach = gather.channels, (gather.channels - 1) * gather.channel_stride
    most = divide(vectors.VECTOR, channels * width)[0]
    together = _fitting(abs(reach) + width, gather.stride, most)
    apart = _fitting(width, gather.stride, most)
    gather.loads = 1 if together * channels >= apart else channels
    pixels = together if gather.loads == 1 else apart
    gather.pixels = pixels if pixels * channels >= _FEWEST_SHUFFLED * gather.loads else 0
    gather.lowest = min((pixels - 1) * gather.stride, 0)
    gather.lowest += min(reach, 0) if gather.loads == 1 else 0
    for byte in range(gather.loads * vectors.VECTOR):
        store(np.int8, gather.picks, byte, vectors.FROM_FILL)
    for channel in range(channels):
        own = gather.picks + channel * width + (channel * vectors.VECTOR if gather.loads > 1 else 0)
        first = (channel * gather.channel_stride if gather.loads == 1 else 0) - gather.lowest
        for pixel in range(gather.pixels):
            for byte in range(width):
                pick = first + pixel * gather.stride + byte
                store(np.int8, own, pixel * channels * width + byte, pick)


@inlined
def _gather_for(job: Job, nest: Nest, stride: int) -> Gather:
    direction = (stride > 0) + (stride >= 0)
    gather = Gather(nest + job.gathers_at)[direction]
    is_alike = gather.channels == nest.channels and gather.channel_stride == nest.channel_stride
    if not (is_alike and gather.stride == stride):
        gather.stride, gather.channel_stride = stride, nest.channel_stride
        gather.channels = nest.channels
        _plan_gather(gather, job.conversion.source_itemsize)
    return gather


@native
def _copy_pixels(job: Job, nest: Nest, dense: Grid, source: Grid, rows: int, columns: int) -> None:
    width = job.conversion.source_itemsize
    if nest.channel_stride == width:
        copy_grid(job, dense, source, rows, columns, dense.column)
        return
    for channel in range(nest.channels):
        write = Grid(dense.address + channel * width, dense.row, dense.column)
        read = Grid(source.address + channel * nest.channel_stride, source.row, source.column)
        copy_grid(job, write, read, rows, columns, width)


@native
def _shuffle_pixels(
    job: Job, nest: Nest, gather: Gather, dense: Grid, source: Grid, rows: int, columns: int
) -> None:
    """Make pixels dense by shuffles. A row whose loads would leave the source is copied."""
    steps = divide(columns + gather.pixels - 1, gather.pixels)[0]
    along, across = gather.pixels * source.column, gather.pixels * dense.column
    loads, apart, picks = gather.loads, nest.channel_stride, gather.picks
    last_step, last_load = (steps - 1) * along, (loads - 1) * apart
    lowest = nest.source_begin - min(last_step, 0) - min(last_load, 0)
    highest = nest.source_end - vectors.VECTOR - max(last_step, 0) - max(last_load, 0)
    ahead = distance_ahead(job, source.row, columns * abs(source.column))
    first_picks = vectors.load_vector(picks)
    for row in range(rows):
        write = dense.address + row * dense.row
        read = source.address + row * source.row + gather.lowest
        if not lowest <= read <= highest:
            _copy_pixels(job, nest, grid_from(dense, row, 0), grid_from(source, row, 0), 1, columns)
        elif loads == 1:
            for _ in range(steps):
                prefetch(read + ahead)
                vectors.store_vector(write, vectors.picked(read, first_picks))
                write, read = write + across, read + along
        else:
            for _ in range(steps):
                values = vectors.picked(read, first_picks)
                for load in range(1, loads):
                    own = vectors.load_vector(picks + load * vectors.VECTOR)
                    values = vectors.merge(values, vectors.picked(read + load * apart, own))
                vectors.store_vector(write, values)
                write, read = write + across, read + along
    nest.paths |= Path.SHUFFLED.value


@inlined
def _made_dense(job: Job, nest: Nest, source: Grid, rows: int, columns: int) -> Grid:
    """The rows of a tile, where a loop can read whole vectors of them."""
    width = job.conversion.source_itemsize
    pixel, pitch = nest.channels * width, (columns * nest.channels + LANES - 1 & -LANES) * width
    is_dense = source.column == pixel and (nest.channels == 1 or nest.channel_stride == width)
    if is_dense and source.address + max((rows - 1) * source.row, 0) + pitch <= nest.source_end:
        return source
    dense = Grid(nest + job.tiles_at, pitch, pixel)
    gather = Gather(0) if is_dense else _gather_for(job, nest, source.column)
    if gather and gather.pixels:
        _shuffle_pixels(job, nest, gather, dense, source, rows, columns)
    else:
        _copy_pixels(job, nest, dense, source, rows, columns)
    return dense


@native
def _is_planar(job: Job, nest: Nest, source: Grid, rows: int, columns: int) -> bool:
    """Whether a planar loop can read this tile, and its loads stay within the source."""
    conversion = job.conversion
    width = conversion.source_itemsize
    if not (conversion.has_planar_loop and nest.channels == 1 and source.column):
        return False
    across, down = (max(columns, LANES) - 1) * source.column, (rows - 1) * source.row
    return (
        (3 if width == 1 else 1) * abs(source.column) + width <= PICKED_BYTES
        and source.address + min(across, 0) + min(down, 0) >= nest.source_begin
        and source.address + max(across, 0) + max(down, 0) + PICKED_BYTES <= nest.source_end
    )


@native
def _spread_parameters(job: Job, nest: Nest, colour: Grid, pixels: int) -> None:
    """Give each lane of `pixels` its mean and its std, unless the last tile had the same."""
    if nest.spread_colour == colour.address and nest.spread_pixels == pixels:
        return
    nest.spread_colour, nest.spread_pixels = colour.address, pixels
    conversion, itemsize = job.conversion, job.border.itemsize
    size, pixel = conversion.parameter_bytes, nest.channels * conversion.parameter_bytes
    first = divide(colour.address, itemsize)[0] * size
    step = divide(colour.column, itemsize)[0] * size
    across = size if nest.fill_period > itemsize else 0
    for turn in range(2 if conversion.stds else 1):
        lanes = nest + job.tiles_at + (2 + turn) * tile_bytes(job)
        given = job.border + (conversion.stds if turn else conversion.means) + first
        values = Grid(given, step, across)
        copy_grid(job, Grid(lanes, pixel, size), values, pixels, nest.channels, size)
        for lane in range(LANES):  # A row's last vector may look these up.
            store(np.int32, lanes + pixels * pixel, lane, 0)


@inlined
def _prefetch_short_rows(source: Grid, rows: int, columns: int) -> None:
    """Prefetch all of a small crop. The loop's own prefetches would arrive too late."""
    reach = (columns - 1) * source.column
    if 2 * abs(reach) < min(abs(source.row), 2 * _LONGEST_SHORT_ROW):
        for row in range(rows):
            first = source.address + row * source.row + min(reach, 0)
            for line in range(first & -CACHE_LINE, first + abs(reach) + 1, CACHE_LINE):
                prefetch(line)


@native
def _convert_tile(
    job: Job, nest: Nest, target: Grid, source: Grid, colour: Grid, rows: int, columns: int
) -> None:
    """A target with gaps goes through a buffer, and so do rows too short for a planar loop."""
    conversion, pixels, tiles, size = job.conversion, columns, nest + job.tiles_at, tile_bytes(job)
    is_planar = not colour.column and _is_planar(job, nest, source, rows, columns)
    if is_planar:
        first = job.border + divide(colour.address, nest.item)[0] * conversion.parameter_bytes
        means, stds, period = first + conversion.means, first + conversion.stds, LANES
        pixels = max(columns, LANES)
    else:
        if conversion.means:
            _spread_parameters(job, nest, colour, columns if colour.column else LANES)
        means, stds = tiles + 2 * size, tiles + 3 * size
        period = 0 if colour.column else LANES * nest.channels
        source = _made_dense(job, nest, source, rows, columns)
    is_buffered, nbytes = target.column != nest.item or pixels > columns, pixels * nest.item
    result = Grid(tiles + size, nbytes, nest.item) if is_buffered else target
    is_in_whole_lines = (target.address | target.row | nbytes) % CACHE_LINE == 0
    work = Rows(
        target=result.address,
        target_row=result.row,
        source=source.address,
        source_row=source.row,
        stride=source.column,
        height=rows,
        lanes=pixels * nest.channels,
        means=means,
        stds=stds,
        period=period,
        write_ahead=distance_ahead(job, result.row, nbytes),
        read_ahead=distance_ahead(job, source.row, pixels * abs(source.column)),
        is_streamed=nest.streams_conversions * (is_in_whole_lines and not is_buffered),
    )
    if is_planar:
        is_doubtful = convert_planar(work, job.border, conversion)
    else:
        is_doubtful = convert_dense(work, job.border, conversion)
    nest.paths |= Path.PLANAR.value * is_planar | Path.DOUBTFUL.value * is_doubtful
    if is_buffered:
        copy_grid(job, target, result, rows, columns, nest.item)


@inlined
def _rows_of_tile(job: Job, nest: Nest, source: Grid, rows: int, columns: int) -> int:
    """How many of `rows` the next tile takes.

    A planar loop would read past an end of the source in its first or last row. Such a row gets a
    tile of its own, so that the others can still use that loop.
    """
    if rows < 3 or _is_planar(job, nest, source, rows, columns):
        return rows
    if _is_planar(job, nest, source, rows - 1, columns):
        return rows - 1
    return 1 if _is_planar(job, nest, grid_from(source, 1, 0), rows - 2, columns) else rows


@native
def convert_grid(
    job: Job, nest: Nest, target: Grid, source: Grid, colour: Grid, rows: int, columns: int
) -> None:
    """`copy_grid`, converting. `colour` gives each pixel's offset in a fill."""
    most = tile_lanes(job)
    width = min(columns, 2 * LANES if is_transposed(source, rows) else most)
    if width * nest.channels > most:
        width = divide(most, nest.channels)[0] & -LANES
    height = 1
    if rows > 1 and not colour.row:
        height = divide(most, width * nest.channels + LANES - 1 & -LANES)[0]
    row = 0
    while row < rows:
        count = min(height, rows - row)
        count = _rows_of_tile(job, nest, grid_from(source, row, 0), count, columns)
        column = 0
        while column < columns:
            write, read = grid_from(target, row, column), grid_from(source, row, column)
            own, length = grid_from(colour, row, column), min(width, columns - column)
            _prefetch_short_rows(read, count, length)
            _convert_tile(job, nest, write, read, own, count, length)
            column += width
        row += count
