"""The indexes of the padded dimensions, and the bounds of their cells."""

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
from padengine.xarray._encoding import fit
from padengine.xarray._labels import extended

_LONGITUDE_WORDS = {"lon", "longitude", "degrees_east", "degree_east", "degrees_e", "degreee"}
_BYTES_PER_LABEL = 64  # While it is worked out.
_TOUCHING = 1e-3  # Cells that are closer than this share of their width have no gap between them.


def bounds_of(variable: xr.Variable) -> Hashable | None:
    """The name of the variable that CF's attributes give as the bounds of `variable`."""
    fields = variable.encoding | variable.attrs
    name = fields.get("bounds", fields.get("climatology"))
    return name if isinstance(name, str) else None


def is_time(variable: xr.Variable) -> bool:
    """Whether the 1-D `variable` holds dates, decoded or not."""
    is_decoded = isinstance(variable.to_index(), pd.DatetimeIndex | pd.PeriodIndex | xr.CFTimeIndex)
    return is_decoded or " since " in str(variable.attrs.get("units"))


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
        *wholes, is_regular = extended(parts[0], before, after, is_longitude)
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
        whole, is_regular = extended(index, before, after, is_longitude)
    if way and not is_regular:  # The edges decide, and each label keeps its place in its cell.
        edges = np.append(cells[:, 0], cells[-1, 1])
        edges, is_regular = extended(edges, before, after, is_longitude)
        new = np.stack([edges[:-1], edges[1:]], 1)
        lags, widths = np.asarray(index) - cells[:, 0], cells[:, 1] - cells[:, 0]
        share = 0.5 if (lags * 2 == widths).all() else int((lags / widths > 0.75).all())
        nearest = places.clip(0, count - 1)
        whole = new[:, 0] + lags[nearest] + (new[:, 1] - new[:, 0] - widths[nearest]) * share
    elif cells.dtype.kind in "MO" and abs(whole[-1] - whole[-2]) >= timedelta(28):
        sides, are_regular = zip(*(extended(side, before, after) for side in cells.T), strict=True)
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
