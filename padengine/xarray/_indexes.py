"""Extending an index past its ends."""

from collections.abc import Hashable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
import xarray as xr

from padengine._errors import ArgumentError


def continued(name: Hashable, labels: xr.Variable, before: int, after: int) -> Any:
    """The values of the 1-D `labels`, extended at each end by the step there, or cropped."""
    index = labels.to_index()
    try:
        if len(index) < 2:
            raise ValueError(f"it has {'one value' if len(index) else 'no values'}, and no step")
        if index.dtype.kind == "b" or index.dtype.name == "category" or index.nlevels > 1:
            raise TypeError
        head, tail = _by_calendar(index, before, after) or (
            _beyond(index[::-1], before)[::-1],
            _beyond(index, after),
        )
        kept = index[max(-before, 0) : len(index) + min(after, 0)]
        if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iufcO":
            ends = np.array(head, labels.dtype), np.array(tail, labels.dtype)
            return np.concatenate([ends[0], kept.to_numpy(labels.dtype), ends[1]])
        first, last = (type(index)(end, dtype=index.dtype) for end in (head, tail))
        return first.append([kept, last])
    except TypeError:
        problem = f"values such as {index[:1].tolist()[0]!r} have no step"
    except (ValueError, OverflowError) as error:
        problem = str(error)
    raise ArgumentError(
        f"pad: the index {name!r} cannot go on into the border: {problem}; "
        "replace the index, or drop it with drop_vars"
    )


def _by_calendar(index: Any, before: int, after: int) -> tuple[list[Any], list[Any]] | None:
    """The new times at each end, if the step is one of varying length, such as a month."""
    if index.dtype.kind != "M" and not isinstance(index, xr.CFTimeIndex):
        return None
    # A series on the 15th of each month has no named frequency, but one on the 1st has.
    for days in (0, index[0].day - 1):
        lag = timedelta(days)
        with suppress(ValueError):  # Two times are too few to tell.
            unit = getattr(index, "freqstr", None)
            unit = unit or xr.infer_freq(index - lag)  # type: ignore[no-untyped-call]
            if unit and unit[-1].isupper():  # Hours and shorter units are in lower case.
                break
    else:
        return None
    first, last = index[:1] - lag, index[-1:] - lag
    head = [first.shift(number, unit)[0] + lag for number in range(-before, 0)]
    return head, [last.shift(number + 1, unit)[0] + lag for number in range(after)]


def _beyond(index: Any, count: int) -> list[Any]:
    """The `count` values that follow the end of `index`.

    They are Python's own numbers and times, so that an overflow cannot pass unnoticed.
    """
    if count <= 0:
        return []
    inner, end = index[-2:].tolist()
    step = end - inner
    if inner == end or step * 0 != step - step:  # Only a finite step gives zero both ways.
        raise ValueError(f"it ends in {inner} and {end}, which give no step")
    if index.dtype.kind == "f":
        # On an even grid, use the mean step: the last step's rounding error would add up.
        values = index.to_numpy()
        even = np.linspace(float(values[0]), end, len(values))
        if np.abs(values - even).max() <= 2 * np.spacing(np.abs(values).max()):
            step = (end - float(values[0])) / (len(values) - 1)
    return [end + step * number for number in range(1, count + 1)]
