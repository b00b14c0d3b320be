"""Extending a sequence of labels past its ends. A `ValueError` says why that cannot be done."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
import xarray as xr

_TURN = 360
_MOST_DECIMALS = 8
_NOISE = 0.01  # Labels this share of a step from a straight line still form an even grid.
_DAY = np.timedelta64(1, "D")


class Ends(NamedTuple):
    """The new labels before and after, in order."""

    head: Any
    tail: Any
    is_regular: bool  # False if they only repeat the spacing at each end.


def beyond(index: Any, before: int, after: int, is_longitude: bool = False) -> Ends:
    """The labels that continue the pandas `index`."""
    counts = np.arange(-before, 0), np.arange(1, after + 1)
    if isinstance(index, pd.DatetimeIndex) and index.freq:
        return _by_offset(index, before, after, index.freq)
    if isinstance(index, pd.PeriodIndex):
        head, tail, is_regular = _by_step(index.asi8, counts)
        periods = (pd.PeriodIndex.from_ordinals(end, freq=index.freq) for end in (head, tail))
        return Ends(next(periods), next(periods), is_regular)
    if len(index) < 2:
        raise ValueError(f"it has {'one value' if len(index) else 'no values'}, and no step")
    if index.hasnans:
        raise ValueError("it has missing values")
    if isinstance(index, pd.DatetimeIndex | xr.CFTimeIndex):
        return _times(index, counts)
    if index.dtype.kind == "m":
        head, tail, is_regular = _by_step(index.asi8, counts)
        return Ends(head.view(index.dtype), tail.view(index.dtype), is_regular)
    if index.dtype.kind not in "iuf" or index.nlevels > 1:
        raise ValueError(f"values such as {index[:1].tolist()[0]!r} have no step")
    return _by_step(index.to_numpy(), counts, is_longitude)


def _by_step(values: Any, counts: tuple[Any, Any], is_longitude: bool = False) -> Ends:
    """Go on by the step of an even grid, and otherwise by the spacing at each end."""
    if len(values) < 2 or not np.isfinite(values).all():
        raise ValueError("its values give no step")
    is_float = values.dtype.kind == "f"
    # Python's integers cannot overflow.
    line = values.astype(float if is_float else object)
    if is_longitude and not _is_sorted(line):
        line = np.unwrap(values.astype(float if is_float else int), period=_TURN).astype(line.dtype)
    steps, ends = [line[1] - line[0], line[-1] - line[-2]], values[[0, -1]].tolist()
    if not (_is_sorted(line) and all(steps)):
        raise ValueError("its values do not steadily rise or fall")
    offsets, places = (line - line[0]).astype(float), np.arange(len(line))
    step = offsets[-1] / places[-1]
    error = np.abs(offsets - step * places).max()
    is_regular = error <= max(_NOISE * abs(step), _rounding(values, step) if is_float else 0)
    if is_regular and not is_float:
        steps = [round((line[-1] - line[0]) // (len(line) - 1))] * 2 if error else steps
    elif is_regular and error <= 2 * np.spacing(np.abs(values).max()):
        steps = [step, step]  # The last step's rounding error would add up.
    elif is_regular:
        step, origin = np.polyfit(places, offsets, 1)
        steps, ends = (
            [step, step],
            [ends[0] + origin, ends[1] + origin + step * places[-1] - offsets[-1]],
        )
    head, tail = (_stepped(*side, values.dtype) for side in zip(ends, steps, counts, strict=True))
    for part in (np.append(head, values[0]), np.append(values[-1], tail)):
        if not np.isfinite(part).all() or (part[1:] == part[:-1]).any():
            raise ValueError(f"{values.dtype} cannot hold the new values")
    return Ends(head, tail, is_regular)


def _is_sorted(values: Any) -> bool:
    return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())


def _rounding(values: Any, step: float) -> float:
    """How far the labels of an even grid may be from their places, if they look rounded."""
    grain = float(np.spacing(np.abs(values).max().astype(np.float32)))
    for unit in 10.0 ** -np.arange(_MOST_DECIMALS):
        if np.abs(values - np.round(values.astype(float) / unit) * unit).max() <= grain:
            return float(min(unit + 2 * grain, abs(step) / 4))
    return min(2 * grain, abs(step) / 4)


def _stepped(end: Any, step: Any, counts: Any, dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return (end + step * counts).astype(dtype)
    for count in counts[:1].tolist() + counts[-1:].tolist():
        np.array(end + step * count, dtype)  # This raises on an overflow.
    # Unsigned arithmetic wraps, so it is right for any result that fits.
    return (np.uint64(end % 2**64) + np.uint64(step % 2**64) * counts.astype(np.uint64)).astype(
        dtype
    )


def _by_offset(index: Any, before: int, after: int, offset: Any) -> Ends:
    head = pd.date_range(index[0], periods=before + 1, freq=-offset, unit=index.unit)
    tail = pd.date_range(index[-1], periods=after + 1, freq=offset, unit=index.unit)
    return Ends(head[:0:-1], tail[1:], True)


def _times(index: Any, counts: tuple[Any, Any]) -> Ends:
    """Go on by whole months, or by the frequency that pandas finds, or by a fixed step."""
    is_pandas = isinstance(index, pd.DatetimeIndex)
    months = np.asarray(index.year, np.int64) * 12 + np.asarray(index.month) - 1
    if (period := months[1] - months[0]) and (np.diff(months) == period).all():
        local = index.tz_localize(None).to_numpy() if is_pandas else index.to_numpy()
        for stamp in _stamps(local, months[0], abs(period)):
            if (stamp(months) == local).all():
                ends = [
                    stamp(at + period * n) for at, n in zip(months[[0, -1]], counts, strict=True)
                ]
                if is_pandas:
                    ends = [pd.DatetimeIndex(end).as_unit(index.unit) for end in ends]
                    ends = [end.tz_localize(index.tz) for end in ends]
                return Ends(ends[0], ends[1], True)
    if is_pandas:
        if name := len(index) > 2 and xr.infer_freq(index):  # type: ignore[no-untyped-call]
            offset = pd.tseries.frequencies.to_offset(name)
            return _by_offset(index, len(counts[0]), len(counts[1]), offset)
        head, tail, is_regular = _by_step(index.asi8, counts)
        ends = [pd.DatetimeIndex(end.view(f"M8[{index.unit}]")) for end in (head, tail)]
        ends = [end.tz_localize("UTC").tz_convert(index.tz) if index.tz else end for end in ends]
        return Ends(ends[0], ends[1], is_regular)
    first, values = index[0], index.to_numpy()
    head, tail, is_regular = _by_step((values - first).astype("m8[us]").view(np.int64), counts)
    ends = [first + end.view("m8[us]").astype(object) for end in (head, tail)]
    return Ends(ends[0], ends[1], is_regular)


def _stamps(times: Any, first_month: int, period: int) -> list[Callable[[Any], Any]]:
    """The usual ways to put one time in each `period` of months, fitted to the first of `times`.

    Each takes months since the year 0. They give the middle of the period, a fixed time after the
    month's start or before its end, and a fixed time on the middle day.
    """
    first, is_numpys = times[0], times.dtype.kind == "M"

    def start(months: Any) -> Any:
        if is_numpys:
            return (months - 1970 * 12).astype("M8[M]").astype("M8[s]")
        midnight = first.replace(day=1, hour=0, minute=0, second=0, microsecond=0)
        return np.array([midnight.replace(year=n // 12, month=n % 12 + 1) for n in months.tolist()])

    def middle(months: Any, unit: Any) -> Any:
        low = start(months - period // 2)
        unit = unit if is_numpys else unit.astype("m8[us]").item()
        return low + (start(months - period // 2 + period) - low) // (2 * unit) * unit

    def fitted(anchor: Callable[[Any], Any]) -> Callable[[Any], Any]:
        lag = first - anchor(np.array([first_month]))[0]
        # pandas refuses a time that its unit cannot hold, where NumPy would wrap.
        kind = pd.DatetimeIndex if is_numpys else np.array
        return lambda months: kind(anchor(months)) + lag if len(months) else times[:0]

    def exact_middle(months: Any) -> Any:
        return middle(months, np.timedelta64(1, "s")) if len(months) else times[:0]

    anchors = (start, lambda months: start(months + 1), lambda months: middle(months, _DAY))
    return [exact_middle, *map(fitted, anchors)]
