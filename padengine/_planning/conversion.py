"""Conversions: the cast, normalisation or table that a pad applies to each cell that it reads."""

import reprlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from padengine._errors import ArgumentError, ArgumentTypeError
from padengine._planning.float_mode import in_ieee_mode
from padengine._planning.layout import (
    Outline,
    Region,
    Shape,
    Shaped,
    broadcast_shape,
    raw_items,
    slab,
    tiles,
)
from padengine._planning.plan import plan
from padengine._planning.sums import BFLOAT16_BITS
from padengine._planning.values import exact_cast, fixed_dtype, is_float, plain_values

Array = NDArray[Any]
KEYWORDS = ("dtype", "mean", "std", "table")
# The conversion keywords that are not `None`. `dtype` is held as an empty array of it, since
# `marshal` cannot encode a dtype.
Keywords = dict[str, Any]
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
        return broadcast_shape(self._shapes().values())

    def _shapes(self) -> dict[str, Shape]:
        if self.table is not None:
            return {"table": self.table.shape[:-1]}
        if self.mean is None or self.std is None:
            return {}
        return {"mean": self.mean.shape, "std": self.std.shape}

    def _over(self, region: Region) -> Self:
        """The conversion of `region` of the result, or of a stack of results."""
        region = region[-len(self.shape) :]
        parts = {
            name: getattr(self, name)[
                tuple(
                    cells if n > 1 else slice(None) for cells, n in zip(region, shape, strict=True)
                )
            ]
            for name, shape in self._shapes().items()
            if max(shape) > 1
        }
        return replace(self, **parts) if parts else self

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
            if np.isfinite(extremes).all() and _holds(extremes, self.dtype):
                return
        for band in tiles(cells.shape, slab(cells.shape, cells.itemsize, _BAND_BYTES)):
            if not _holds(cells[band], self.dtype):
                lost = _first_lost(cells[band].ravel(), self.dtype)
                raise LossError(f"{self.op}: 'dtype' is {self.dtype}, which cannot hold {lost}")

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
            _assign(out, cells)
        else:
            work = out if out.dtype == self.mean.dtype else np.empty(out.shape, self.mean.dtype)
            _assign(work, cells)
            work -= _along_rows(self.mean, work)
            work /= _along_rows(self.std, work)
            if work is not out:
                _assign(out, work)


def _along_rows(values: Array, cells: Array) -> Array:
    """Repeat per-channel values along a row, so that NumPy loops over whole rows and not over 3
    channels.
    """
    if values.shape[-1] == 1 or cells.ndim < 3 or cells.shape[-1] > _FEW_CHANNELS:
        return values
    return values if values.shape[-2] > 1 else values.repeat(cells.shape[-2], axis=-2)


def _look_up(table: Array, cells: Array, out: Array) -> None:
    entries, out = raw_items(table), raw_items(out)
    for index in np.ndindex(table.shape[:-1]):
        part = tuple(i if n > 1 else slice(None) for i, n in zip(index, table.shape, strict=False))
        entries[index].take(cells[(..., *part)], out=out[(..., *part)], mode="wrap")


def _assign(out: Array, cells: Array) -> None:
    """`out[...] = cells`, where either may be the stand-in for bfloat16."""
    cells = _as_numbers(cells)
    if out.dtype != BFLOAT16_BITS:
        np.copyto(out, cells.real if out.dtype.kind in "biuf" else cells, "unsafe")
        return
    floats = cells.astype(np.float32, copy=False)
    bits = floats.view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    out.view(np.uint16)[...] = np.where(np.isnan(floats), bits >> 16 & 0x8000 | 0x7FC0, rounded)


def _as_numbers(cells: Array) -> Array:
    if cells.dtype != BFLOAT16_BITS:
        return cells
    return (cells.view(np.uint16).astype(np.uint32) << 16).view(np.float32)


def _holds(cells: Array, dtype: np.dtype[Any]) -> bool:
    cells = _as_numbers(cells)
    if dtype == BFLOAT16_BITS:
        _assign(rounded := np.empty(cells.shape, dtype), cells.real)
        return bool(
            (np.isinf(_as_numbers(rounded)) == np.isinf(cells)).all() and not cells.imag.any()
        )
    try:
        exact_cast("", "", cells, dtype)
    except ArgumentError:
        return False
    return True


def _first_lost(cells: Array, dtype: np.dtype[Any]) -> Any:
    while len(cells) > 1:
        first, second = np.array_split(cells, 2)
        cells = second if _holds(first, dtype) else first
    return _as_numbers(cells)[0]


def given_keywords(op: str, dtype: Any, mean: Any, std: Any, table: Any) -> Keywords | None:
    """The keywords that are not `None`, if there are any."""
    if dtype is None and mean is None and std is None and table is None:
        return None
    like = None if dtype is None else np.empty(0, _sized_dtype(op, dtype))
    values = zip(KEYWORDS, (like, mean, std, table), strict=True)
    return {name: value for name, value in values if value is not None}


def _sized_dtype(op: str, dtype: Any) -> np.dtype[Any]:
    resolved = fixed_dtype(op, dtype)
    if not resolved.itemsize or resolved.shape:
        raise ArgumentTypeError(f"{op}: 'dtype' is {resolved}; it must be a fixed-size dtype")
    return resolved


def is_number(dtype: np.dtype[Any]) -> bool:
    """Whether `dtype` holds booleans, integers or floats, real or complex."""
    return dtype.kind in "biu" or is_float(dtype) or dtype == BFLOAT16_BITS


def read_conversion(op: str, x: Shaped, keywords: Keywords | None) -> Conversion | None:
    """The conversion that `keywords` ask for, or `None` if it would change nothing."""
    if not keywords:
        return None
    return plan(_read, Outline((0,) * len(x.shape), x.dtype), op, keywords)


def _read(x: Shaped, op: str, keywords: Keywords) -> Conversion | None:
    dtype = keywords["dtype"].dtype if "dtype" in keywords else None
    if "table" in keywords:
        if other := next((name for name in ("mean", "std") if name in keywords), None):
            raise ArgumentError(
                f"{op}: 'table' does not go with '{other}'; put the formula in the table"
            )
        return _by_table(op, x, keywords["table"], dtype)
    if dtype is None or len(keywords) > 1:
        return _normalising(op, x, keywords, np.dtype(np.float32) if dtype is None else dtype)
    if dtype == x.dtype:
        return None
    if not (is_number(x.dtype) and is_number(dtype)):
        raise ArgumentTypeError(
            f"{op}: 'dtype' is {dtype}, and the input has {x.dtype}; both must hold numbers"
        )
    return Conversion(op, x.dtype, dtype, may_lose=_may_lose(x.dtype, dtype))


def _may_lose(source: np.dtype[Any], dtype: np.dtype[Any]) -> bool:
    if source.kind in "iu":
        limits = np.iinfo(source)
        return not _holds(np.array([limits.min, limits.max], source), dtype)
    source = np.dtype(np.float32) if source == BFLOAT16_BITS else source
    return source.kind != "b" and not (dtype.kind in "fc" and np.can_cast(source, dtype))


def _normalising(op: str, x: Shaped, keywords: Keywords, dtype: np.dtype[Any]) -> Conversion:
    name = "mean" if "mean" in keywords else "std"
    if dtype.kind in "biuc" or not is_number(dtype):
        raise ArgumentTypeError(f"{op}: 'dtype' is {dtype}; with '{name}' it must be a real float")
    if x.dtype.kind == "c" or not is_number(x.dtype):
        raise ArgumentTypeError(f"{op}: '{name}' needs real numbers, but the input has {x.dtype}")
    work = np.dtype(np.float64 if dtype.char == "d" else np.float32)
    mean = _parameter(op, "mean", keywords.get("mean", 0), work, len(x.shape))
    std = _parameter(op, "std", keywords.get("std", 1), work, len(x.shape))
    if not in_ieee_mode(np.all, std):
        given = reprlib.repr(keywords["std"])
        raise ArgumentError(f"{op}: 'std' is {given}; it must not hold 0, in {work}")
    if any(1 != a != b != 1 for a, b in zip(mean.shape, std.shape, strict=True)):
        raise ArgumentError(
            f"{op}: 'mean' and 'std', read as shapes {mean.shape} and {std.shape}, "
            "do not broadcast together"
        )
    return Conversion(op, x.dtype, dtype, mean, std)


def _parameter(op: str, name: str, given: Any, work: np.dtype[Any], rank: int) -> Array:
    values = plain_values(op, name, given)
    if values.dtype.kind == "c" or not is_number(values.dtype):
        raise ArgumentTypeError(f"{op}: '{name}' is {reprlib.repr(given)}; it must be real numbers")
    with np.errstate(all="ignore"):
        values = in_ieee_mode(values.astype, work)
    if not np.isfinite(values).all():
        raise ArgumentError(f"{op}: '{name}' is {reprlib.repr(given)}; it must be finite in {work}")
    return _with_rank(op, name, values, rank)


def _by_table(op: str, x: Shaped, given: Any, dtype: np.dtype[Any] | None) -> Conversion:
    if x.dtype.kind not in "iu" or x.dtype.itemsize > 2:
        raise ArgumentTypeError(
            f"{op}: 'table' needs integers of 8 or 16 bits, but the input has {x.dtype}"
        )
    table, entries = plain_values(op, "table", given), 256**x.dtype.itemsize
    if table.dtype.hasobject or not table.itemsize:
        raise ArgumentTypeError(f"{op}: 'table' has dtype {table.dtype}; it must be fixed-size")
    if table.shape[-1:] != (entries,):
        raise ArgumentError(
            f"{op}: 'table' has shape {table.shape}; "
            f"for {x.dtype}, its last axis must have {entries:,} entries"
        )
    if dtype is not None and dtype != table.dtype:
        raise ArgumentError(
            f"{op}: 'dtype' is {dtype}, but the result has the dtype of 'table', {table.dtype}"
        )
    own = raw_items(table).copy().view(table.dtype)  # The call may be cached.
    return Conversion(
        op, x.dtype, table.dtype, table=_with_rank(op, "table", own, len(x.shape) + 1)
    )


def _with_rank(op: str, name: str, values: Array, rank: int) -> Array:
    if values.ndim > rank:
        raise ArgumentError(
            f"{op}: '{name}' has shape {values.shape}; its rank must be {rank} or less"
        )
    return values.reshape((1,) * (rank - values.ndim) + values.shape)
