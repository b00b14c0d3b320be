"""Extending a sequence of labels past its ends. A `ValueError` says why that cannot be done."""

from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
import xarray as xr

_NOISE = 0.01  # Labels this share of a step from a straight line still form an even grid.
_STEADY = 0.9  # A series with this share of equal steps is even, but for a few gaps.


def extended(labels: Any, before: int, after: int, is_longitude: bool = False) -> tuple[Any, bool]:
    """`labels` with the new ones, and whether those follow a step or a calendar.

    If they do not, they only repeat the spacing at each end.
    """
    index = xr.Variable("label", labels).to_index().infer_objects()
    if index.inferred_type == "date":
        whole, is_regular = extended(pd.DatetimeIndex(index), before, after)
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
