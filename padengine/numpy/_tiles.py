"""Cutting an array into overlapping tiles, and putting the results together again."""

from __future__ import annotations  # or `help` would spell out each alias

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Never, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from padengine._arguments.fits import read_tiling
from padengine._arguments.sides import ModeLike
from padengine._arguments.spellings import refuse_keywords
from padengine._arguments.values import readable
from padengine._arguments.widths import as_shape
from padengine._call.casts import BFLOAT16_BITS
from padengine._ops.stitch import stitch_into
from padengine._ops.tiles import TileJob
from padengine._runtime.pool import empty_array, returned

Out = TypeVar("Out")
Halo = Sequence[int | Sequence[int]] | int
Weights = Literal["mean", "hann", "gaussian"] | ArrayLike | None


def tile_starts(
    shape: Sequence[int],
    tile: Sequence[int] | int,
    halo: Halo = 0,
    *,
    overlap: Sequence[float] | float = 0,
    inside: bool = False,
) -> NDArray[np.int64]:
    """The starts of the windows whose middles, of size `tile`, cover `shape`.

    A window is its middle with a `halo` on each side; an axis's may be a (before, after) pair.
    Neighbouring middles share `overlap` cells; a float under 1 is a share of the tile. The last
    middle on an axis may hang over its end. With `inside` it moves back instead, as in `map_tiles`.

    >>> tile_starts((4, 5), (4, 3), halo=1).tolist()
    [[-1, -1], [-1, 2]]
    >>> tile_starts([8], 4, halo=[(3, 0)], overlap=2).tolist()
    [[-3], [-1], [1]]
    >>> tile_starts([9], 4, overlap=0.25, inside=True).tolist()
    [[0], [3], [5]]
    """
    op = "tile_starts"
    return returned(read_tiling(op, as_shape(op, shape), tile, halo, overlap, inside).starts())


def map_tiles(
    function: Callable[[NDArray[Any]], Any],
    array: ArrayLike,
    tile: Sequence[int] | int,
    *,
    overlap: Sequence[float] | float = 0,
    halo: Halo = 0,
    mode: ModeLike = "reflect",
    constant_value: Any = None,
    weights: Weights = "gaussian",
    axes: Sequence[int] | int | None = None,
    batch_size: int = 1,
    out: Any = None,
    progress: bool = False,
    **unknown: Never,
) -> Any:
    """Run `function` on `array` tile by tile, and put its results together.

    `function` gets a stack of up to `batch_size` windows: tiles with their `halo`, cut along
    `axes`. Those are by default the last `len(tile)` axes, or all for an int. The tiles are those
    of `tile_starts(inside=True)`, so `mode` and `constant_value` make only the halo, and what an
    array lacks of one tile.

    The first result sets the output. On a tiled axis it may have the window's length (the halo is
    dropped), the tile's (a valid convolution), or the window's times or over a whole number. Its
    other axes may have any lengths. A tuple or dict of results gives a tuple or dict. A shape that
    can be read in two ways is refused, unless that of `out` tells which.

    Floats are blended by `weights`, as in `stitch`. For integers, or with `weights=None`, each cell
    comes from the tile in which it is most central.

    `array` and `out` may be Zarr or h5py arrays. Then a band of tiles is in memory, and each chunk
    of `out` is written once. `progress` shows a bar, and needs the extra of that name.

    >>> map_tiles(lambda stack: stack.repeat(2, axis=-1), np.arange(5), 3, overlap=1)
    array([0, 0, 1, 1, 2, 2, 3, 3, 4, 4])
    """
    if unknown:
        refuse_keywords("map_tiles", unknown)
    source = readable("map_tiles", "array", array)
    job = TileJob(source, tile, overlap, halo, (mode, constant_value), weights, axes, batch_size)
    return job.run(function, out, progress, _new)


def _new(shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """NumPy has no dtype for the bfloat16 tensors that a function may give, so those widen."""
    return empty_array(tuple(shape), np.dtype(np.float32) if dtype == BFLOAT16_BITS else dtype)


def stitch(
    patches: ArrayLike | Iterable[ArrayLike],
    starts: ArrayLike,
    out: Out,
    halo: Halo = 0,
    *,
    weights: Weights = None,
    axes: Sequence[int] | int | None = None,
) -> Out:
    """Write each patch, less its `halo`, at its place in `out`, and return `out`.

    What hangs over is dropped, and where patches overlap, the later one wins. `starts`, `halo` and
    `weights` apply to `axes`; the other axes are taken whole, so 3 channels may go into a model and
    14 classes come out. `halo` is an int, or for each axis an int or a (before, after) pair.

    `patches` is a stack, or any iterable of patches or of stacks. A stack, a list or a tuple is
    checked before anything is written. `out` is an array, a memmap, a torch tensor on the CPU, or
    a Zarr or h5py array, which is written a whole chunk at a time. Its dtype must hold the patches.

    With `weights`, each covered cell of a float `out` becomes the weighted mean of its patches,
    whatever it held. A second call would overwrite the first where they overlap: give one call all
    the `starts`, and the batches as an iterator. The patches must have one shape, and are summed in
    float32 or wider. Along each axis of a patch less its halo, the weights are:

    `"mean"`
        All alike.
    `"hann"`
        `sin(pi * (i + 0.5) / n) ** 2`, which is never 0.
    `"gaussian"`
        A bell whose sigma is an eighth of the length.
    an array
        Finite and not negative, in the shape of a patch, with or without its halo. Where all of a
        cell's weights are 0, its patches count alike.

    >>> x, starts = np.arange(5), tile_starts([5], 2, halo=1)
    >>> stitch(10 * pe.numpy.windows(x, starts, 4), starts, np.empty_like(x), halo=1)
    array([ 0, 10, 20, 30, 40])
    >>> stitch([[1, 1], [3, 3]], [0, 1], np.empty(3), weights="mean")
    array([1., 2., 3.])
    """
    stitch_into(patches, starts, out, halo, weights, axes)
    return out
