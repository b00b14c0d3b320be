"""One output of tiled inference: its shape and scale, which the first result sets."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.starts import Starts, Tiling, combinations
from padengine._call.casts import is_float
from padengine._call.layout import Shape
from padengine._errors import ArgumentError
from padengine._ops.batch import NewArray
from padengine._ops.blending import BlendingCanvas, weights_of_middle
from padengine._ops.canvas import Canvas, Joiner
from padengine._ops.copying import CopyingCanvas
from padengine._ops.stitch import without_halo

Array = NDArray[Any]
_OP = "map_tiles"


class TileOutput:
    """Takes the results for each batch of tiles, of an array of `shape`, into `array`."""

    def __init__(
        self,
        stack: Array,
        shape: Shape,
        axes: Shape,
        tiling: Tiling,
        weights: str | Array | None,
        out: Any,
        new: NewArray,
    ) -> None:
        self._shape, self._dtype = stack.shape[1:], stack.dtype
        self._axes = _tiled_axes(self._shape, len(shape), axes, tiling)
        lengths = tuple(self._shape[axis] for axis in self._axes)
        whole, halos, firsts = list(self._shape), [], []
        for place, (axis, own) in enumerate(zip(axes, self._axes, strict=True)):
            whole[own], halo, starts = _scaled(axis, shape[axis], tiling, place, lengths[place])
            halos.append(halo)
            firsts.append(starts)
        self._halo, self.array = (
            tuple(halos),
            new(tuple(whole), stack.dtype) if out is None else out,
        )
        if tuple(self.array.shape) != tuple(whole):
            raise ArgumentError(
                f"{_OP}: 'out' has shape {self.array.shape}; the results make one of {tuple(whole)}"
            )
        middle = tuple(n - sum(halo) for n, halo in zip(lengths, halos, strict=True))
        arguments = _OP, self.array, self._axes, combinations(firsts), middle
        self._joiner, self._left = Joiner(), math.prod(map(len, firsts))
        if weights is not None and is_float(stack.dtype):
            weights = weights_of_middle(_OP, weights, lengths, self._halo)
            self._canvas: Canvas = BlendingCanvas(*arguments, weights)
        else:
            cuts = [_cuts(*axis) for axis in zip(firsts, middle, strict=True)]
            bounds = (
                combinations([own[:-1] for own in cuts]),
                combinations([own[1:] for own in cuts]),
            )
            self._canvas = CopyingCanvas(*arguments, self.array.dtype, bounds=bounds)

    def add(self, name: str, stack: Array, count: int) -> None:
        """Take the result, called `name`, for the next `count` tiles."""
        if (stack.shape, stack.dtype) != ((count, *self._shape), self._dtype):
            raise ArgumentError(
                f"{_OP}: {name} has shape {stack.shape} and dtype {stack.dtype}; "
                f"for its {count} tiles it must have {(count, *self._shape)} and {self._dtype}"
            )
        self._left -= count
        ready = self._joiner.add(name, stack)
        for first, joined in ready if self._left else ready + self._joiner.rest():
            self._canvas.add(first, without_halo(joined, self._axes, self._halo))


def check_weights(shape: Shape, tiling: Tiling) -> None:
    """Refuse an array of weights that could suit no result, at any scale."""
    for length, tile, halo in zip(shape, tiling.tile, tiling.halo, strict=True):
        if not (_ratio(length, tile) or _ratio(length, tile + sum(halo))):
            raise ArgumentError(
                f"{_OP}: 'weights' has shape {shape}; it must be that of a tile's result"
            )


def _ratio(length: int, window: int) -> Fraction | None:
    """`length / window`, if one is a whole multiple of the other."""
    return (
        Fraction(length, window)
        if length and not max(length, window) % min(length, window)
        else None
    )


def _tiled_axes(result: Shape, rank: int, axes: Shape, tiling: Tiling) -> Shape:
    """Where `axes` are in a tile's result. With another rank, they stay the last or the first."""
    growth, windows = (
        len(result) - rank,
        [n + sum(halo) for n, halo in zip(*tiling[:2], strict=True)],
    )
    choices = [axes] if not growth or max(axes) < len(axes) else []
    if min(axes) == rank - len(axes):
        choices.insert(0, tuple(axis + growth for axis in axes))
    for own in choices if len(result) >= len(axes) else ():
        lengths = zip((result[axis] for axis in own), tiling.tile, windows, strict=True)
        if all(n == tile or _ratio(n, window) for n, tile, window in lengths):
            return own
    raise ArgumentError(
        f"{_OP}: batch 0 gave tiles of shape {result}. On axes {axes} they must have the window's "
        f"lengths {tuple(windows)}, those times or over a whole number, or the tile's {tiling.tile}"
    )


def _scaled(
    axis: int, size: int, tiling: Tiling, place: int, length: int
) -> tuple[int, tuple[int, int], Starts]:
    """The output's size, the halo and the tiles' places on one axis, for results of `length`."""
    tile, (before, after), firsts = tiling.tile[place], tiling.halo[place], tiling.firsts[place]
    if length == tile:
        return size, (0, 0), firsts
    up, down = Fraction(length, before + tile + after).as_integer_ratio()
    problems = {
        f"pad the array to a multiple of {down} there": size % down,
        f"'tile', 'overlap' and 'halo' must be multiples of {down} cells there": (
            before % down or after % down or (firsts % down).any()
        ),
    }
    if remedy := next((remedy for remedy, applies in problems.items() if applies), None):
        raise ArgumentError(
            f"{_OP}: 'function' makes axis {axis} {down} times shorter, "
            f"and the tiles do not then start on whole cells; {remedy}"
        )
    return size * up // down, (before * up // down, after * up // down), firsts * up // down


def _cuts(firsts: Starts, length: int) -> Starts:
    """The ends of the cells that lie nearer to each tile's centre than to another's."""
    return np.r_[0, (firsts[:-1] + firsts[1:] + length + 1) // 2, firsts[-1] + length]  # type: ignore[no-any-return]
