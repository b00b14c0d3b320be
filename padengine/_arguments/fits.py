"""Fitting a shape to a size, a multiple or a filter; and windows, tiles and their weights."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padengine._arguments import widths
from padengine._arguments.spellings import check_choice
from padengine._arguments.values import plain_values
from padengine._arguments.widths import as_integer, as_shape, int_per_axis, per_axis
from padengine._call.box import Pairs
from padengine._call.call import MOST_BYTES, check_host_fits
from padengine._call.layout import Array, Shape, region_at
from padengine._errors import ArgumentError, ArgumentTypeError

PerAxis = int | Sequence[int | None] | Mapping[int, int | None] | None
ALIGNMENTS = ("start", "center", "end")
OVERFLOWS = ("error", "crop", "keep")
Starts = NDArray[np.int64]
# The named weights. Each takes the centres of an axis's cells, as fractions of its length.
PROFILES: dict[str, Any] = {
    "mean": np.ones_like,
    "hann": lambda x: np.sin(np.pi * x) ** 2,
    "gaussian": lambda x: np.exp(-0.5 * (8 * (x - 0.5)) ** 2),
}


class Fit(NamedTuple):
    """How long each axis of a result is to be, and where the data lies in it."""

    size: PerAxis
    multiple: PerAxis = None
    max_size: PerAxis = None
    align: str = "start"
    overflow: str = "error"


def paddings_for(
    shape: Sequence[int],
    *,
    size: PerAxis = None,
    multiple: PerAxis = None,
    align: str = "start",
    overflow: str = "error",
) -> Pairs:
    """The pairs that bring `shape` to `size`, then up to a `multiple`.

    `size` and `multiple` are each an int, `{axis: int}`, or an entry per axis with `None` for
    "leave". `align` is where the data sits: `start`, `center` (the odd cell goes after) or `end`.

    An axis longer than `size` is an error. With `overflow="crop"` it gets negative widths, which
    keep the part that `align` names, and with `"keep"` it stays. `multiple` applies after that.

    >>> paddings_for((30, 45, 3), multiple=(8, 8, None), align="center")
    ((1, 1), (1, 2), (0, 0))
    >>> paddings_for((9, 2), size=4, align="end", overflow="crop")
    ((-5, 0), (2, 0))
    """
    op = "paddings_for"
    if size is None and multiple is None:
        raise ArgumentError(f"{op}: give 'size', 'multiple' or both")
    lengths = as_shape(op, shape)
    return aligned(op, lengths, grown(op, lengths, Fit(size, multiple, overflow=overflow)), align)


def same_paddings(
    shape: Sequence[int],
    kernel: Sequence[int] | int,
    stride: Sequence[int] | int = 1,
    dilation: Sequence[int] | int = 1,
) -> Pairs:
    """The pairs of TensorFlow's SAME: a filter then gives `ceil(length / stride)` cells.

    Each option is an int, or one for each axis. An odd cell goes after. A `kernel` of 1 leaves an
    axis as it is.

    >>> same_paddings((224, 224, 3), (7, 7, 1), stride=(2, 2, 1))
    ((2, 3), (2, 3), (0, 0))
    """
    op = "same_paddings"
    lengths, given = as_shape(op, shape), {"kernel": kernel, "stride": stride, "dilation": dilation}
    options = (int_per_axis(op, name, own, len(lengths), least=1) for name, own in given.items())
    pairs = []
    for length, taps, step, gap in zip(lengths, *options, strict=True):
        extra = max((taps - 1) * gap - (length - 1) % step, 0) if length else 0
        pairs.append((extra // 2, extra - extra // 2))
    return tuple(pairs)


def grown(op: str, shape: Shape, fit: Fit) -> Shape:
    """`shape` brought to the size of `fit` or kept to its cap, then rounded up to its multiple."""
    check_choice(op, "overflow", fit.overflow, OVERFLOWS)
    lengths = list(shape)
    sizes = _some_axes(op, "size", fit.size, len(shape), least=0)
    caps = _some_axes(op, "max_size", fit.max_size, len(shape), least=0)
    for name, limits in (("size", sizes), ("max_size", caps)):
        for axis, limit in limits.items():
            if axis in sizes and axis in caps:
                raise ArgumentError(f"{op}: axis {axis} has both 'size' and 'max_size'; give one")
            if limit < shape[axis] and fit.overflow == "error":
                raise ArgumentError(
                    f"{op}: '{name}' on axis {axis} is {limit}; it must be {shape[axis]} or more, "
                    "unless 'overflow' is crop or keep"
                )
            grows = name == "size" and limit >= shape[axis]
            if grows or (limit < shape[axis] and fit.overflow == "crop"):
                lengths[axis] = limit
    for axis, step in _some_axes(op, "multiple", fit.multiple, len(shape), least=1).items():
        lengths[axis] += -lengths[axis] % step
    return tuple(lengths)


def aligned(op: str, shape: Shape, target: Shape, align: str) -> Pairs:
    """The pairs that place `shape` inside `target`, or crop it to that."""
    extras = [wanted - length for length, wanted in zip(shape, target, strict=True)]
    return tuple((before := cells_before(op, extra, align), extra - before) for extra in extras)


def cells_before(op: str, extra: Any, align: str) -> Any:
    """How many of `extra` cells, an integer or an array of them, go before the data.

    An odd cell goes after the data, or if `extra` is negative, is cropped there.
    """
    check_choice(op, "align", align, ALIGNMENTS)
    return (extra * ALIGNMENTS.index(align) + (extra < 0)) // 2


def _some_axes(op: str, name: str, values: PerAxis, rank: int, least: int) -> dict[int, int]:
    """The integer of each axis that has one."""
    if values is None:
        return {}
    if isinstance(values, Mapping):
        entries = widths.by_axis(op, name, values, rank)
    else:
        entries = dict(enumerate(per_axis(op, name, values, rank)))
    return {
        axis: as_integer(op, entry, f"'{name}' on axis {axis}", least)
        for axis, entry in entries.items()
        if entry is not None
    }


def as_rows(op: str, name: str, values: Any, rank: int) -> Array:
    """`values` with a row for each window and a column for each axis."""
    given = plain_values(op, name, values)
    if given.ndim == 1 and (rank == 1 or not given.size):
        given = given.reshape(-1, rank)
    if given.ndim != 2 or given.shape[1] != rank:
        raise ArgumentError(
            f"{op}: '{name}' has shape {given.shape}; it must be (count, {rank}), "
            "with a column for each axis, or for each of 'axes' if that is given"
        )
    return given


def as_starts(op: str, starts: Any, rank: int) -> Starts:
    """`as_rows` in int64."""
    given = as_rows(op, "starts", starts, rank)
    is_too_far = given.dtype == np.uint64 and given.max(initial=0) >= 2**63
    if given.size and (given.dtype.kind not in "iu" or is_too_far):
        raise ArgumentTypeError(f"{op}: 'starts' has dtype {given.dtype}; it needs int64 values")
    return given.astype(np.int64, copy=False)


def on_every_axis(columns: Array, axes: Shape, rank: int) -> Array:
    """The `columns` of `axes`, among columns of 0 for the other axes."""
    result = np.zeros((len(columns), rank), columns.dtype)
    result[:, axes] = columns
    return result


class Tiling(NamedTuple):
    """For each tiled axis: a tile's length, its halo, and where the middle of each tile begins."""

    tile: Shape
    halo: Pairs
    firsts: list[NDArray[np.int64]]

    def windows(self) -> Shape:
        """The lengths of a tile with its halo."""
        return tuple(length + sum(halo) for length, halo in zip(self.tile, self.halo, strict=True))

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
    margins = widths.pair_or_int_per_axis(op, "halo", halo, len(shape))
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
    if inside:
        firsts = [np.minimum(own, max(shape[a] - tiles[a], 0)) for a, own in enumerate(firsts)]
    return Tiling(tiles, margins, firsts)


def weights_of_middle(op: str, weights: str | Array, lengths: Shape, halo: Pairs) -> str | Array:
    """`weights` for a patch of `lengths` less its `halo`. An array may have either shape."""
    middle = tuple(n - before - after for n, (before, after) in zip(lengths, halo, strict=True))
    if isinstance(weights, str) or weights.shape == middle:
        return weights
    if weights.shape != lengths:
        wanted = f"that of a patch, {lengths}, or of a patch less its halo, {middle}"
        raise ArgumentError(f"{op}: 'weights' has shape {weights.shape}; it must be {wanted}")
    return weights[region_at((before for before, _ in halo), middle)]


def read_weights(op: str, weights: Any, rank: int) -> str | Array:
    """The name of a profile, or an array of weights for `rank` tiled axes."""
    if isinstance(weights, str):
        check_choice(op, "weights", weights, PROFILES)
        return weights
    given = plain_values(op, "weights", weights)
    if not np.can_cast(given.dtype, np.longdouble):
        raise ArgumentTypeError(f"{op}: 'weights' has dtype {given.dtype}; it must be real numbers")
    if given.ndim != rank:
        raise ArgumentError(f"{op}: 'weights' has shape {given.shape}; it needs {rank} tiled axes")
    given = given.astype(np.promote_types(given.dtype, np.float32), copy=False)
    least, most = given.min(initial=0), given.max(initial=0)
    if least < 0 or not 0 < most < np.inf:
        raise ArgumentError(
            f"{op}: 'weights' holds {least if least < 0 else most}; "
            "they must be finite and not negative, and some must be above 0"
        )
    return given
