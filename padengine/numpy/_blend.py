"""Blending patches as they arrive: each cell becomes the weighted mean of those that cover it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._ops.blend import multiply_add
from padengine._planning.box import Pairs
from padengine._planning.float_mode import in_ieee_mode
from padengine._planning.layout import Region, Shape
from padengine._planning.values import plain_values
from padengine.numpy._shares import Shares

Array = NDArray[Any]
_OP = "stitch"
# Each takes the centres of an axis's cells, as fractions of its length.
_PROFILES: dict[str, Any] = {
    "mean": np.ones_like,
    "hann": lambda x: np.sin(np.pi * x) ** 2,
    "gaussian": lambda x: np.exp(-0.5 * (8 * (x - 0.5)) ** 2),
}


class Blender:
    """Blends the patches at `starts` into `out`, in order. `weights` speak of `axes` alone."""

    def __init__(self, out: Any, starts: Array, halo: Pairs, axes: Shape, weights: Any) -> None:
        self._out, self._starts, self._halo, self._axes = out, starts, halo, axes
        self._weights, self._dtype = _read_weights(weights, len(axes)), _work_dtype(out.dtype)
        self._shape: Shape | None = None

    def check(self, name: str, shape: Shape) -> None:
        """All patches must have the first one's shape, since the overlaps are computed from it."""
        if self._shape is None:
            self._shape = shape
            in_ieee_mode(self._begin, shape)
        elif shape != self._shape:
            raise ArgumentError(
                f"{_OP}: '{name}' holds a patch of shape {shape}; with 'weights', "
                f"all must have the shape of the first, {self._shape}"
            )

    def _begin(self, shape: Shape) -> None:
        self._middle = tuple(slice(a, n - b) for n, (a, b) in zip(shape, self._halo, strict=True))
        lengths = tuple(cells.stop - cells.start for cells in self._middle)
        places = self._starts.clip(np.negative(shape), self._out.shape) + np.array(self._halo)[:, 0]
        self._is_inside = (
            np.maximum(places, 0) < np.minimum(places + lengths, self._out.shape)
        ).all(1)
        self._numbers, self._places = self._is_inside.cumsum() - 1, places
        weights = self._on_every_axis(shape, lengths)
        self._shares = Shares(places[self._is_inside], lengths, weights, self._dtype)

    def _on_every_axis(self, shape: Shape, lengths: Shape) -> Array | list[Array]:
        weights, axes = self._weights, self._axes
        spread = [length if axis in axes else 1 for axis, length in enumerate(lengths)]
        if isinstance(weights, str):
            return [_PROFILES[weights]((np.arange(n) + 0.5) / max(n, 1)) for n in spread]
        whole, middle = (tuple(own[axis] for axis in axes) for own in (shape, lengths))
        if weights.shape == whole:
            weights = weights[tuple(self._middle[axis] for axis in axes)]
        elif weights.shape != middle:
            also = f", or that less its halo, {middle}" if middle != whole else ""
            raise ArgumentError(
                f"{_OP}: 'weights' has shape {weights.shape}; it must be a patch's, {whole}{also}"
            )
        weights = weights.transpose(np.argsort(axes)).reshape(spread)
        return np.ascontiguousarray(weights / (weights.max(initial=0) or 1), self._dtype)

    def add(self, stack: Array, first: int) -> None:
        """Blend in the patches that belong to the starts from row `first` on."""
        with np.errstate(all="ignore"):
            for row, patch in enumerate(stack, first):
                if self._is_inside[row]:
                    in_ieee_mode(self._add, patch[self._middle], row)

    def _add(self, patch: Array, row: int) -> None:
        out, place, share = (
            self._out,
            self._places[row].tolist(),
            self._shares.of(self._numbers[row]),
        )
        ends = list(zip(place, patch.shape, out.shape, strict=True))
        region = tuple([slice(max(at, 0), min(at + n, size)) for at, n, size in ends])
        inside = tuple([slice(max(-at, 0), min(n, size - at)) for at, n, size in ends])
        is_lazy = not isinstance(out, np.ndarray)
        cells = np.require(out[region], requirements="W") if is_lazy else out[region]
        _clear(cells, share.fresh, inside)
        multiply_add(patch[inside], share.factors[inside], cells)
        if is_lazy:
            out[region] = cells


def _clear(cells: Array, fresh: list[Region] | Array, inside: Region) -> None:
    """Zero the cells that no earlier patch covered.

    `fresh` is in patch coordinates, and `cells` is the patch's `inside` region of `out`.
    """
    if isinstance(fresh, list):
        for box in fresh:
            ends = ((a.start - b.start, a.stop - b.start) for a, b in zip(box, inside, strict=True))
            cells[tuple([slice(max(low, 0), max(high, 0)) for low, high in ends])] = 0
    else:
        np.copyto(cells, cells.dtype.type(0), where=fresh[inside])


def _work_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind not in "fc" and dtype.name != "bfloat16":
        raise ArgumentTypeError(
            f"{_OP}: 'out' has dtype {dtype}; with 'weights' it must hold floats"
        )
    return np.finfo(np.promote_types(dtype, np.float32)).dtype


def _read_weights(weights: Any, rank: int) -> str | Array:
    if isinstance(weights, str):
        if weights not in _PROFILES:
            raise ArgumentError(
                f"{_OP}: 'weights' is {weights!r}; it must be an array, or one of "
                f"{', '.join(_PROFILES)}"
            )
        return weights
    given = plain_values(_OP, "weights", weights)
    if not np.can_cast(given.dtype, np.longdouble):
        raise ArgumentTypeError(
            f"{_OP}: 'weights' has dtype {given.dtype}; it must be real numbers"
        )
    if given.ndim != rank:
        raise ArgumentError(
            f"{_OP}: 'weights' has shape {given.shape}; it needs one axis per column of 'starts'"
        )
    given = given.astype(np.promote_types(given.dtype, np.float32), copy=False)
    least, most = given.min(initial=0), given.max(initial=0)
    if least < 0 or not 0 < most < np.inf:
        raise ArgumentError(
            f"{_OP}: 'weights' holds {least if least < 0 else most}; "
            "they must be finite and not negative, and some must be above 0"
        )
    return given
