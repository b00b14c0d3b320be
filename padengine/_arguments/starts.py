"""Reading where windows and tiles begin."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.widths import as_integer, int_per_axis, pair_or_int_per_axis, per_axis
from padengine._call.box import Pairs
from padengine._call.call import MOST_BYTES, check_host_fits
from padengine._call.layout import Shape
from padengine._errors import ArgumentError, ArgumentTypeError

Starts = NDArray[np.int64]


def as_starts(op: str, starts: Any, rank: int) -> Starts:
    """`starts` as int64, with a row for each window and a column for each axis."""
    try:
        given = np.asarray(starts)
    except ValueError as error:
        raise ArgumentError(f"{op}: 'starts' is not rectangular: {error}") from None
    if given.ndim == 1 and (rank == 1 or not given.size):
        given = given.reshape(-1, rank)
    if given.ndim != 2 or given.shape[1] != rank:
        raise ArgumentError(
            f"{op}: 'starts' has shape {given.shape}; it must be (count, {rank}), "
            "with a column for each axis, or for each of 'axes' if that is given"
        )
    is_too_far = given.dtype == np.uint64 and given.max(initial=0) >= 2**63
    if given.size and (given.dtype.kind not in "iu" or is_too_far):
        raise ArgumentTypeError(
            f"{op}: 'starts' has dtype {given.dtype}; it must hold integers that int64 can hold"
        )
    return given.astype(np.int64, copy=False)


def on_every_axis(columns: NDArray[Any], axes: Shape, rank: int) -> NDArray[Any]:
    """The `columns` of `axes`, among columns of 0 for the other axes."""
    result = np.zeros((len(columns), rank), columns.dtype)
    result[:, axes] = columns
    return result


class Tiling(NamedTuple):
    """For each tiled axis: a tile's length, its halo, and where the middle of each tile begins."""

    tile: Shape
    halo: Pairs
    firsts: list[NDArray[np.int64]]

    def starts(self) -> Starts:
        """Where each tile begins with its halo, in row-major order."""
        return combinations(self.firsts) - np.array(self.halo, np.int64)[:, 0]


def combinations(columns: Sequence[NDArray[np.int64]]) -> Starts:
    """A row for each way to take one value from each of `columns`, in row-major order."""
    grid = np.empty((*map(len, columns), len(columns)), np.int64)
    for axis, values in enumerate(np.ix_(*columns)):
        grid[..., axis] = values
    return grid.reshape(-1, len(columns))


def read_tiling(op: str, shape: Shape, tile: Any, halo: Any, overlap: Any, inside: bool) -> Tiling:
    """The tiles that cover `shape`. With `inside`, the last on each axis moves back to its end."""
    tiles = int_per_axis(op, "tile", tile, len(shape), least=1)
    margins = pair_or_int_per_axis(op, "halo", halo, len(shape))
    if not shape or max(*shape, *tiles, *map(max, margins)) >= MOST_BYTES:
        raise ArgumentError(f"{op}: 'shape' needs an axis, and all lengths must be under 2**62")
    ranges = []
    for axis, both in enumerate(per_axis(op, "overlap", overlap, len(shape))):
        length, size = shape[axis], tiles[axis]
        if isinstance(both, float | np.floating) and 0 <= both < 1:
            both = size - max(int(size * (1 - both)), 1)  # MONAI rounds this way.
        if (both := as_integer(op, both, f"'overlap' on axis {axis}", least=0)) >= size:
            raise ArgumentError(
                f"{op}: 'overlap' is {both} on axis {axis}; it must be less than 'tile', {size}"
            )
        ranges.append(range(0, max(length - both, min(length, 1)), size - both))
    check_host_fits((*map(len, ranges), len(shape)), 8)
    firsts = [np.arange(own.start, own.stop, own.step, dtype=np.int64) for own in ranges]
    for own, length, size in zip(firsts, shape, tiles, strict=True) if inside else ():
        own.clip(max=max(length - size, 0), out=own)
    return Tiling(tiles, margins, firsts)
