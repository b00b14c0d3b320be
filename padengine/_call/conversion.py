"""Conversions: the cast, normalisation or table that a pad applies to each cell that it reads."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from padengine._call import layout
from padengine._call.casts import as_numbers, assign, held_in, in_ieee_mode, is_float
from padengine._call.layout import Array, Region, Shape, part_over, slab, tiles
from padengine._errors import ArgumentError

_BAND_BYTES = 512 * 1024  # A band stays in the cache from one step of the formula to the next.
_FEW_CHANNELS = 16


class LossError(ArgumentError):
    """A cast met a value that the result's dtype cannot hold."""


@dataclass(frozen=True, eq=False)
class Conversion:
    """What turns cells of `source_dtype` into cells of `dtype`. Treat its arrays as frozen.

    With `mean` and `std`, which have one dtype `w`, it is `((x.astype(w) - mean) / std)` rounded to
    `dtype`. With `table`, it is `table[..., x]`. With neither it is a cast, and if that `may_lose`
    a value, a host kernel must then raise the error of `check`. The arrays have an axis for each of
    the source's, and broadcast over the result as a fill does.
    """

    op: str
    source_dtype: np.dtype[Any]
    dtype: np.dtype[Any]
    mean: Array | None = None
    std: Array | None = None
    table: Array | None = None
    may_lose: bool = False

    @cached_property
    def shape(self) -> Shape:
        """The shape over which it varies. A cast has none."""
        return layout.broadcast_shape(self._shapes().values())

    def _shapes(self) -> dict[str, Shape]:
        if self.table is not None:
            return {"table": self.table.shape[:-1]}
        if self.mean is None or self.std is None:
            return {}
        return {"mean": self.mean.shape, "std": self.std.shape}

    def _over(self, region: Region) -> Self:
        """The conversion of `region` of the result, or of a stack of results."""
        region = region[-len(self.shape) :]
        parts: dict[str, Any] = {n: part_over(getattr(self, n), region) for n in self._shapes()}
        return replace(self, **parts) if max(self.shape, default=1) > 1 else self

    def by_bits(self) -> Array:
        """For a source of 8 or 16 bits, the result of each bit pattern, along a last axis."""
        width = self.source_dtype.itemsize
        cells = np.arange(256**width, dtype=f"u{width}").view(self.source_dtype)
        if self.table is not None:
            return self.table.take(cells, axis=-1)
        result = np.empty((*self.shape, len(cells)), self.dtype)
        mean, std = (None if a is None else a[..., None] for a in (self.mean, self.std))
        whole = replace(self, mean=mean, std=std, may_lose=False)
        whole.write(np.broadcast_to(cells, result.shape), result)
        return result

    def check(self, cells: Array) -> None:
        """Refuse `cells` if the cast would lose any of them."""
        if not (self.may_lose and cells.size):
            return
        kind = cells.dtype.kind
        if kind in "iu" or (kind == "f" and is_float(self.dtype)):
            extremes = np.array([cells.min(), cells.max()])
            if np.isfinite(extremes).all() and held_in(extremes, self.dtype) is not None:
                return
        for band in tiles(cells.shape, slab(cells.shape, cells.itemsize, _BAND_BYTES)):
            if held_in(cells[band], self.dtype) is None:
                lost = cells[band].ravel()
                while len(lost) > 1:  # Find the first cell at fault, by halves.
                    first, second = np.array_split(lost, 2)
                    lost = first if held_in(first, self.dtype) is None else second
                value = as_numbers(lost)[0]
                raise LossError(f"{self.op}: 'dtype' is {self.dtype}, which cannot hold {value}")

    def write(self, cells: Array, out: Array) -> None:
        """Convert `cells` into `out`, which has their shape, by NumPy and a band at a time."""
        with np.errstate(all="ignore"):
            if out.nbytes <= 2 * _BAND_BYTES:
                in_ieee_mode(self._write, cells, out)
                return
            for band in tiles(out.shape, slab(out.shape, out.itemsize, _BAND_BYTES)):
                in_ieee_mode(self._over(band)._write, cells[band], out[band])

    def _write(self, cells: Array, out: Array) -> None:
        if self.table is not None:
            _look_up(self.table, cells, out)
        elif self.mean is None or self.std is None:
            self.check(cells)
            assign(out, cells)
        else:
            work = out if out.dtype == self.mean.dtype else np.empty(out.shape, self.mean.dtype)
            assign(work, cells)
            work -= _along_rows(self.mean, work)
            work /= _along_rows(self.std, work)
            if work is not out:
                assign(out, work)


def _along_rows(values: Array, cells: Array) -> Array:
    """Repeat per-channel values along a row, so that NumPy loops over rows, not over channels."""
    if values.shape[-1] == 1 or cells.ndim < 3 or cells.shape[-1] > _FEW_CHANNELS:
        return values
    return values if values.shape[-2] > 1 else values.repeat(cells.shape[-2], axis=-2)


def _look_up(table: Array, cells: Array, out: Array) -> None:
    entries, out = layout.raw_items(table), layout.raw_items(out)
    for index in np.ndindex(table.shape[:-1]):
        part = tuple(i if n > 1 else slice(None) for i, n in zip(index, table.shape, strict=False))
        entries[index].take(cells[(..., *part)], out=out[(..., *part)], mode="wrap")
