"""Carrying an index on past its ends."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from padengine._errors import ArgumentError


def continued(name: Hashable, labels: xr.Variable, before: int, after: int) -> Any:
    """The values of the 1-D `labels`, with more at each end by its last step, or cropped."""
    index = labels.to_index()
    try:
        if len(index) < 2:
            raise ValueError(f"it has {'one value' if len(index) else 'no values'}, and no step")
        if index.dtype.kind == "b" or index.dtype.name == "category" or index.nlevels > 1:
            raise TypeError
        # As Python's own numbers and times, which do not overflow unnoticed.
        head = _beyond(index[1::-1].tolist(), before)[::-1]
        tail = _beyond(index[-2:].tolist(), after)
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
        f"pad: the index {name!r} cannot go on: {problem}; replace it, or drop it with drop_vars"
    )


def _beyond(last_two: list[Any], count: int) -> list[Any]:
    if count <= 0:
        return []
    inner, end = last_two
    step = end - inner
    if inner == end or step != step:  # NaN and NaT differ from themselves.
        raise ValueError(f"it ends in {inner} and {end}, which give no step")
    return [end + step * number for number in range(1, count + 1)]
