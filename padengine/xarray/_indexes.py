"""Extending the indexes of the padded dimensions, and the bounds of their cells."""

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
import xarray as xr
from xarray.coding.times import decode_cf_datetime, encode_cf_datetime

from padengine._call.call import check_host_fits
from padengine._errors import ArgumentError
from padengine._places import MALFORMED
from padengine.xarray._metadata import bounds_of, fit, is_time

_LONGITUDE_WORDS = {"lon", "longitude", "degrees_east", "degree_east", "degrees_e", "degreee"}
_BYTES_PER_LABEL = 64  # While it is worked out.
_NOISE = 0.01  # Labels this share of a step from a straight line still form an even grid.
_STEADY = 0.9  # A series with this share of equal steps is even, but for a few gaps.
_TOUCHING = 1e-3  # Cells that are closer than this share of their width have no gap between them.


def continued(
    name: Hashable, variables: Mapping[Any, xr.Variable], before: int, after: int, step: Any
) -> dict[Hashable, xr.Variable]:
    """The index `name` and its bounds, with the new cells. `step` is the transform's, if any."""
    labels = variables[name]
    check_host_fits((before + len(labels) + after,), _BYTES_PER_LABEL)
    old: dict[Hashable, Any] = {name: labels}
    bounds: Any = variables.get(bounds_of(labels), labels)
    if bounds.size and bounds.ndim > 1 and labels.dims[0] in bounds.dims:
        vertex = next(dim for dim in bounds.dims[::-1] if dim not in labels.dims)
        if bounds.sizes[vertex] == 2:  # Files that were joined give the bounds further dimensions.
            old[bounds_of(labels)] = bounds.transpose(*labels.dims, ..., vertex)
    try:
        with np.errstate(all="ignore"):
            wholes = _continued(name, [*old.values()], before, after, step)
            return {
                key: _as_variable(x, whole, before).transpose(*variables[key].dims)
                for (key, x), whole in zip(old.items(), wholes, strict=True)
            }
    except (ValueError, OverflowError, TypeError) as error:
        raise ArgumentError(
            f"pad: the index {name!r} cannot go on into the border: {error}; "
            "replace the index, or drop it with drop_vars"
        ) from None


def _continued(name: Hashable, old: list[Any], before: int, after: int, step: Any) -> list[Any]:
    """The values of the labels and of any bounds, which `old` holds in that order."""
    attrs, count = old[0].attrs, len(old[0])
    words = {str(word).lower() for word in (name, attrs.get("units"), attrs.get("standard_name"))}
    is_longitude = count > 1 and bool(words & _LONGITUDE_WORDS)
    parts, clock = [old[0].to_index(), *(_one_grid(x.values) for x in old[1:])], None
    if re.match("(day|hour|minute|second)s? since", str(attrs.get("units"))):
        with suppress(*MALFORMED, ImportError):  # Times that cannot be decoded stay numbers.
            given = attrs["units"], attrs.get("calendar")
            parts, clock = [decode_cf_datetime(np.asarray(x), *given, True) for x in parts], given
    if len(parts) > 1:
        *wholes, is_regular = _with_cells(parts[0], parts[1], before, after, is_longitude)
    elif count == 1 and step and parts[0].dtype.kind == "f":
        return [parts[0][0] + step * np.arange(-before, after + 1)]
    else:
        *wholes, is_regular = _extended(parts[0], before, after, is_longitude)
    if is_time(old[0]) and not is_regular:
        raise ValueError("its times follow no fixed step and no calendar")
    return [encode_cf_datetime(x, *clock, np.dtype(float))[0] if clock else x for x in wholes]


def _one_grid(bounds: Any) -> Any:
    """The pair of edges of each cell, which must be the same along the inner axes."""
    grids = bounds.reshape(len(bounds), -1, 2)
    widths = abs(grids[:, :1, 1:] - grids[:, :1, :1])
    if not (abs(grids - grids[:, :1]) <= widths * _TOUCHING).all():
        raise ValueError("its bounds are missing, or differ along another dimension")
    return grids[:, 0]


def _as_variable(old: xr.Variable, whole: Any, before: int) -> xr.Variable:
    """`old`, with the new cells of `whole` around its own."""
    if not isinstance(old.dtype, np.dtype):
        whole = pd.Index(whole, dtype=old.dtype)
    elif not isinstance(whole, pd.Index):  # An array would lose the frequency.
        whole = whole.reshape(-1, *[1] * (old.ndim - 2), *whole.shape[1:])
        data = np.broadcast_to(whole, (len(whole), *old.shape[1:])).astype(old.dtype)
        if old.dtype.kind in "iu" and (data != whole).any():
            raise ValueError(f"{old.dtype} cannot hold the new values")
        data[before : before + len(old)], whole = old.values, data
    new = xr.Variable(old.dims, whole, old.attrs, old.encoding)
    fit(new, [whole])
    return new


def _with_cells(
    index: Any, cells: Any, before: int, after: int, is_longitude: bool
) -> tuple[Any, Any, bool]:
    """The labels and their bounds with the new cells, and whether they follow a rule."""
    count, places = len(cells), np.arange(-before, len(cells) + after)
    if count > 1 and (np.ptp(cells, 0) <= np.ptp(np.asarray(index)) * _TOUCHING).any():
        raise ValueError("its bounds do not move with it")
    if is_longitude:  # An edge may be stated a turn from its label.
        cells = cells + 360 * ((np.asarray(index)[:, None] - cells) / 360).round()
    way = next((way for way in (1, -1) if _do_touch(cells[:, ::way])), 0)
    cells = cells[:, :: way or 1]
    whole, is_regular = index, False
    if count > 2 or not way:
        whole, is_regular = _extended(index, before, after, is_longitude)
    if way and not is_regular:  # The edges decide, and each label keeps its place in its cell.
        edges = np.append(cells[:, 0], cells[-1, 1])
        edges, is_regular = _extended(edges, before, after, is_longitude)
        new = np.stack([edges[:-1], edges[1:]], 1)
        lags, widths = np.asarray(index) - cells[:, 0], cells[:, 1] - cells[:, 0]
        share = 0.5 if (lags * 2 == widths).all() else int((lags / widths > 0.75).all())
        nearest = places.clip(0, count - 1)
        whole = new[:, 0] + lags[nearest] + (new[:, 1] - new[:, 0] - widths[nearest]) * share
    elif cells.dtype.kind in "MO" and abs(whole[-1] - whole[-2]) >= timedelta(28):
        sides, are_regular = zip(*(_extended(side, before, after) for side in cells.T), strict=True)
        new, is_regular = np.stack(sides, 1), is_regular and all(are_regular)
    else:  # The end cells of a grid may be halves, as at the poles, so the next ones are copied.
        nearest = places.clip(abs(way), count - 1 - abs(way))
        values = np.asarray(whole, {"u": np.int64, "M": cells.dtype}.get(whole.dtype.kind))
        new = cells[nearest] + (values - values[nearest + before])[:, None]
        if way:  # Each new cell starts where its neighbour ends.
            new[before : before + count] = cells
            new[:before, 1] = new[1 : before + 1, 0]
            new[before + count :, 0] = new[before + count - 1 : -1, 1]
    return whole, new[:, :: way or 1], is_regular


def _do_touch(cells: Any) -> bool:
    """Whether the end cells meet their neighbours, and run the same way."""
    if len(cells) < 2:
        return True
    gaps, widths = (cells[1:, 0] - cells[:-1, 1])[[0, -1]], (cells[:, 1] - cells[:, 0])[[0, -1]]
    slack = widths * (_TOUCHING if cells.dtype.kind == "f" else 0)
    return bool((abs(gaps) <= abs(slack)).all() and len({*(widths > widths * 0)}) == 1)


def _extended(labels: Any, before: int, after: int, is_longitude: bool = False) -> tuple[Any, bool]:
    """`labels` with the new ones, and whether those follow a step or a calendar.

    If they do not, they only repeat the spacing at each end. If that fails, it is a `ValueError`.
    """
    index = xr.Variable("label", labels).to_index().infer_objects()
    if index.inferred_type == "date":
        whole, is_regular = _extended(pd.DatetimeIndex(index), before, after)
        return whole.date, is_regular
    is_pandas = isinstance(index, pd.DatetimeIndex)
    if is_pandas and index.freq and len(index):
        return _by_offset(index, before, after, index.freq), True
    if len(index) < 2:
        raise ValueError(f"it has {'one value' if len(index) else 'no values'}, and no step")
    if index.hasnans:
        raise ValueError("it has missing values")
    if is_pandas or isinstance(index, xr.CFTimeIndex):
        if (whole := _by_months(index, before, after)) is not None:
            return whole, True
        if freq := is_pandas and len(index) > 2 and xr.infer_freq(index):  # type: ignore[no-untyped-call]
            return _by_offset(index, before, after, pd.tseries.frequencies.to_offset(freq)), True
    if isinstance(index, xr.CFTimeIndex):
        ticks = (index.values - index[0]).astype("m8[us]").view(np.int64)
        ticks, is_regular = _by_step(ticks, before, after)
        return index[0] + ticks.view("m8[us]").astype(object), is_regular
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
        ticks, is_regular = _by_step(index.asi8, before, after)
        if isinstance(index, pd.PeriodIndex):
            return pd.PeriodIndex.from_ordinals(ticks, freq=index.freq), is_regular
        return pd.Index(ticks, dtype=index.dtype), is_regular
    if index.dtype.kind not in "iuf":
        raise ValueError(f"values such as {index[:1].tolist()[0]!r} have no step")
    return _by_step(index.to_numpy(), before, after, is_longitude)


def _by_step(values: Any, before: int, after: int, is_longitude: bool = False) -> tuple[Any, bool]:
    """Go on by the step of an even grid, and otherwise by the spacing at each end."""
    is_float = values.dtype.kind == "f"
    line = values.astype(float if is_float else np.int64)
    gaps = np.diff(line)
    if is_longitude:  # On a coarse grid, a sorted step of over half a turn is no jump.
        gaps = np.diff(np.unwrap(line, 270 if gaps.min() * gaps.max() > 0 else 180, period=360))
    if not (gaps[0] and gaps[-1] and (gaps * np.sign(gaps[0]) >= 0).all()):
        raise ValueError("its values do not steadily rise or fall")
    places = np.arange(-before, len(values) + after)
    nearest = places.clip(0, len(gaps))
    steps, step = np.where(places < 0, gaps[0], gaps[-1]), gaps.mean()
    errors = np.append(0, np.cumsum(gaps - step))
    error, grain = np.abs(errors).max(), min(_grain(line) if is_float else 1, abs(step) / 4)
    is_even = error <= _NOISE * abs(step) or max(error, np.ptp(gaps)) <= grain
    if is_even and np.ptp(gaps):  # The rounding error of one step would add up.
        steps = step + np.polyfit(np.arange(len(errors)), errors, 1)[0]
    moves = steps * (places - nearest)
    moves = moves if is_float else moves.round().astype(np.int64)
    whole = (line[nearest] + moves).astype(values.dtype)
    # An integer that overflows goes back, and a float that is too coarse stands still.
    goes_on = (np.greater if gaps[0] > 0 else np.less)(whole[1:], whole[:-1])
    if not (np.isfinite(whole).all() and goes_on[np.diff(nearest) == 0].all()):
        raise ValueError(f"{values.dtype} cannot hold the new values")
    return whole, is_even or _is_steady(gaps)


def _is_steady(gaps: Any) -> bool:
    return bool(0 != gaps[0] == gaps[-1] and (gaps == gaps[0]).mean() >= _STEADY)


def _grain(values: Any) -> float:
    """How far rounding, to float32 or to a few decimals, may have moved `values` from a line."""
    grain = 2 * float(np.spacing(np.float32(np.abs(values).max())))
    units = (10.0**-n for n in range(8) if np.abs(values - values.round(n)).max() <= grain / 2)
    return grain + next(units, 0)


def _by_offset(index: Any, before: int, after: int, freq: Any) -> Any:
    first = pd.date_range(index[0], periods=before + 1, freq=-freq, unit=index.unit)[-1]
    whole = pd.date_range(first, periods=before + len(index) + after, freq=freq, unit=index.unit)
    if not whole[before : len(whole) - after].equals(index):
        raise ValueError(f"its frequency, {freq}, does not lead back to the same times")
    return whole


def _by_months(index: Any, before: int, after: int) -> Any:
    """Go on by whole months, if each time has the same place in its month or its period."""
    is_pandas = isinstance(index, pd.DatetimeIndex)
    months = np.asarray(index.year, np.int64) * 12 + np.asarray(index.month) - 1
    if not _is_steady(np.diff(months)):
        return None
    period, (months, _) = abs(months[1] - months[0]), _by_step(months, before, after)
    times = index.tz_localize(None) if is_pandas else index.values

    def start(months: Any) -> Any:
        if is_pandas:  # pandas refuses a time that its unit cannot hold, where NumPy would wrap.
            return pd.DatetimeIndex((months - 1970 * 12).astype("M8[M]")).as_unit(index.unit)
        midnight = times[0].replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        return np.array([midnight.replace(year=n // 12, month=n % 12 + 1) for n in months.tolist()])

    first, following, low = start(months), start(months + 1), start(months - period // 2)
    half, day = (start(months - period // 2 + period) - low) // 2, timedelta(1)
    # The 30th is more likely a month's last day than a date that February lacks.
    ends = (following, first) if times[0].day > 29 else (first, following)
    for number, anchors in enumerate((low + half, *ends, low + half // day * day)):
        lags = times - anchors[before : len(months) - after]
        if (lags == lags[0]).all() and (number or not lags[0]):  # The middle must be exact.
            whole = anchors + lags[0]
            if number and not ((first <= whole) & (whole < following)).all():
                raise ValueError(f"some of the new months have no day {times[0].day}")
            return whole.as_unit(index.unit).tz_localize(index.tz) if is_pandas else whole
    return None
