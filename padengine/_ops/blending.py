"""Blending patches as they arrive: each cell becomes the weighted mean of those that cover it.

The total weight of a cell is known before any patch comes. So each patch adds its final share, and
nothing is divided at the end.
"""

import math
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._arguments.starts import Starts
from padengine._arguments.values import plain_values
from padengine._call.blend import Blend
from padengine._call.box import Pairs
from padengine._call.call import Target, Work
from padengine._call.casts import is_float
from padengine._call.float_mode import in_ieee_mode
from padengine._call.layout import Shape, c_order
from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.canvas import Block, Canvas
from padengine._runtime.backends import active_device
from padengine._runtime.buffers import dense
from padengine._runtime.launch import launch
from padengine._runtime.results import new_array

Array = NDArray[Any]
# Each takes the centres of an axis's cells, as fractions of its length.
_PROFILES: dict[str, Any] = {
    "mean": np.ones_like,
    "hann": lambda x: np.sin(np.pi * x) ** 2,
    "gaussian": lambda x: np.exp(-0.5 * (8 * (x - 0.5)) ** 2),
}


class BlendingCanvas(Canvas):
    """`weights` is a name, or an array of the patches' `lengths`."""

    def __init__(
        self, op: str, out: Any, axes: Shape, places: Starts, lengths: Shape, weights: str | Array
    ) -> None:
        dtype = sum_dtype(op, out.dtype)
        real, self._vectors = np.finfo(dtype).dtype, None
        if isinstance(weights, str):
            vectors = in_ieee_mode(_profiles, weights, lengths, real)
            # On a grid the totals too are a product of a vector for each axis, and need no memory.
            self._vectors = vectors if _is_a_grid(places) else None
            self._weights = vectors[-1] if self._vectors else in_ieee_mode(_product, vectors)
        else:
            self._weights = in_ieee_mode(lambda: (weights / (weights.max() or 1)).astype(real, "C"))
        super().__init__(op, out, axes, places, lengths, dtype)

    def _cell_bytes(self) -> int:
        return 0 if self._vectors else self._weights.itemsize

    def _begin(self, places: Starts, lengths: Shape) -> tuple[Any, Array | None]:
        """The state lists the fields of each `Blend` that a patch takes, after its places."""
        if self._vectors:
            totals = [
                _totals(vector, np.unique(places[:, axis])[:, None], (lengths[axis],))
                for axis, vector in enumerate(self._vectors)
            ]
            one = np.ones(1, self._weights.dtype)
            rows = [_product([*own[:-1], one]) for own in (self._vectors, totals)]
            last = [
                own[-1].reshape(*[1] * (len(lengths) - 1), -1) for own in (self._vectors, totals)
            ]
            is_covered = np.ones((), bool) if all(map(np.all, totals)) else _product(totals) > 0
            return [(*rows, *last)], is_covered
        weights, one = self._weights, np.ones((1,) * len(lengths), self._weights.dtype)
        total = _totals(weights, places, lengths)
        blends, is_covered = [(one, one, weights, total)], total > 0
        if not (weights.all() or is_covered.all()):
            # Where all of a cell's weights are 0, its patches count alike.
            spare = (weights == 0).astype(weights.dtype)
            count = _totals(spare, places, lengths)
            blends.append((one, one, spare, np.where(is_covered, np.inf, count)))
            is_covered |= count > 0
        return blends, is_covered

    def _paint(self, block: Block, stack: Array, numbers: slice) -> None:
        for fields in block.state:
            _blend(Blend(self._places[numbers] - block.first, *fields), stack, block.cells)


def _blend(blend: Blend, stack: Array, cells: Array) -> None:
    """By the host backend's kernel if it has one, else by NumPy."""
    device = active_device()
    if device.is_host and "StitchBlend" in device.kernels and cells.dtype.char in "fd":
        target = Target(cells.shape, c_order(cells.ndim), cells.strides)
        launch(device, Work("StitchBlend", blend, cells.dtype, target), (stack,), cells)
    else:
        blend.write(stack, cells)


def _totals(weights: Array, places: Starts, lengths: Shape) -> Array:
    """The sum of `weights` at each of `places`, over an array of `lengths`."""
    total, one = (
        new_array(dense(lengths, weights.dtype)),
        np.ones((1,) * len(lengths), weights.dtype),
    )
    total[...] = 0
    stack = np.broadcast_to(weights, (len(places), *weights.shape))
    # The kernel's vector loop wants rows that it can read.
    rows = (np.ones((*one.shape[1:], own[-1]), weights.dtype) for own in (weights.shape, lengths))
    _blend(Blend(places, one, one, *rows), stack, total)
    return total


def _profiles(name: str, lengths: Shape, dtype: np.dtype[Any]) -> list[Array]:
    return [_PROFILES[name]((np.arange(n) + 0.5) / n).astype(dtype) for n in lengths]


def _product(vectors: list[Array]) -> Array:
    """The outer product. It grows from the last axis out, so that NumPy's loops are long."""
    return reduce(lambda inner, outer: np.multiply.outer(outer, inner), vectors[::-1])


def _is_a_grid(places: Starts) -> bool:
    """Whether `places` hold each combination of their columns' values once."""
    count = math.prod(len(np.unique(column)) for column in places.T)
    return count == len(places) == len(set(map(tuple, places.tolist())))


def sum_dtype(op: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which patches are summed for an `out` of `dtype`."""
    if not is_float(dtype):
        raise ArgumentTypeError(f"{op}: 'out' has dtype {dtype}; to be blended it must hold floats")
    return dtype.newbyteorder("=") if dtype.itemsize >= 4 else np.dtype(np.float32)


def weights_of_middle(op: str, weights: str | Array, lengths: Shape, halo: Pairs) -> str | Array:
    """`weights` for a patch of `lengths` less its `halo`. An array may have either shape."""
    middle = tuple(n - before - after for n, (before, after) in zip(lengths, halo, strict=True))
    if isinstance(weights, str) or weights.shape == middle:
        return weights
    if weights.shape != lengths:
        also = f", or that less its halo, {middle}" if middle != lengths else ""
        raise ArgumentError(
            f"{op}: 'weights' has shape {weights.shape}; it must be a patch's, {lengths}{also}"
        )
    return weights[tuple(slice(at, at + n) for (at, _), n in zip(halo, middle, strict=True))]


def read_weights(op: str, weights: Any, rank: int) -> str | Array:
    """The name of a profile, or an array of weights for `rank` tiled axes."""
    if isinstance(weights, str):
        if weights not in _PROFILES:
            raise ArgumentError(
                f"{op}: 'weights' is {weights!r}; it must be an array, or one of "
                f"{', '.join(_PROFILES)}"
            )
        return weights
    given = plain_values(op, "weights", weights)
    if not np.can_cast(given.dtype, np.longdouble):
        raise ArgumentTypeError(f"{op}: 'weights' has dtype {given.dtype}; it must be real numbers")
    if given.ndim != rank:
        raise ArgumentError(
            f"{op}: 'weights' has shape {given.shape}; it needs one axis for each tiled axis"
        )
    given = given.astype(np.promote_types(given.dtype, np.float32), copy=False)
    least, most = given.min(initial=0), given.max(initial=0)
    if least < 0 or not 0 < most < np.inf:
        raise ArgumentError(
            f"{op}: 'weights' holds {least if least < 0 else most}; "
            "they must be finite and not negative, and some must be above 0"
        )
    return given
