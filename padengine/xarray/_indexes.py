"""The indexes of the padded dimensions, and the bounds of their cells."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
import xarray as xr

from padengine._call.call import check_host_fits
from padengine._errors import ArgumentError
from padengine.xarray._labels import Ends, beyond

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
    is_decoded = isinstance(variable.to_index(), pd.DatetimeIndex | xr.CFTimeIndex)
    return is_decoded or " since " in str(variable.attrs.get("units"))


def continued(
    name: Hashable, variables: Mapping[Any, xr.Variable], pair: tuple[int, int], step: float | None
) -> dict[Hashable, Any]:
    """The new values of the index `name`, and of its bounds. `step` is the transform's, if any."""
    labels, length = variables[name], len(variables[name]) + sum(pair)
    check_host_fits((length,), _BYTES_PER_LABEL)
    try:
        with np.errstate(all="ignore"):
            return _continued(name, labels, variables.get(bounds_of(labels)), pair, step)
    except (ValueError, OverflowError) as error:
        raise ArgumentError(
            f"pad: the index {name!r} cannot go on into the border: {error}; "
            "replace the index, or drop it with drop_vars"
        ) from None


def _continued(
    name: Hashable, labels: xr.Variable, bounds: Any, pair: tuple[int, int], step: float | None
) -> dict[Hashable, Any]:
    words = (name, *map(labels.attrs.get, ("units", "standard_name")))
    is_longitude = not _LONGITUDE_WORDS.isdisjoint(str(word).lower() for word in words)
    index, (dim,), (before, after) = labels.to_index(), labels.dims, np.maximum(pair, 0).tolist()
    kept = slice(max(-pair[0], 0), len(index) + min(pair[1], 0))
    vertex = next((d for d in getattr(bounds, "dims", ())[::-1] if d != dim), None)
    has_bounds = vertex is not None and dim in bounds.dims and bounds.sizes[vertex] == 2
    ends, new = None, {}
    if len(index) == 1 and step and index.dtype.kind == "f":
        line = index[0] + step * np.arange(-before, after + 1)
        ends = Ends(line[:before], line[before + 1 :], True)
    elif len(index) != 1 or not has_bounds:
        ends = beyond(index, before, after, is_longitude)
    if has_bounds:
        # Files that were joined give the bounds further dimensions, with the same cells in each.
        moved = bounds.transpose(..., dim, vertex)
        grids, parts = moved.values.reshape(-1, len(index), 2), []
        for number, cells in enumerate(grids):
            if not (number and np.array_equal(cells, grids[number - 1])):
                own, (head, tail) = _cells(index, cells, ends, before, after, is_longitude)
            parts.append(np.concatenate([head, cells[kept], tail]).astype(cells.dtype))
        ends, shape = own, (*moved.shape[:-2], -1, 2)
        new[bounds_of(labels)] = (
            xr.Variable(moved.dims, np.reshape(parts, shape)).transpose(*bounds.dims).data
        )
    assert ends
    if is_time(labels) and not ends.is_regular:
        raise ValueError("its times follow no fixed step and no calendar")
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iufO":
        values = np.concatenate([ends.head, index[kept].to_numpy(), ends.tail]).astype(labels.dtype)
    else:
        values = type(index)(ends.head, dtype=index.dtype).append(
            [index[kept], type(index)(ends.tail, dtype=index.dtype)]
        )
    return {name: values} | new


def _cells(
    index: Any, cells: Any, ends: Ends | None, before: int, after: int, is_longitude: bool
) -> tuple[Ends, list[Any]]:
    """The new labels, and the bounds of the new cells on each side.

    `ends` is how the labels go on by themselves. If that is a guess, the cells' edges decide.
    """

    def going_on(values: Any, more: int = 0) -> Ends:
        labels = xr.Variable("edge", values).to_index()
        head, tail, is_regular = beyond(labels, before + more, after + more, is_longitude)
        return Ends(np.asarray(head)[:before], np.asarray(tail)[more:], is_regular)

    way = next((way for way in (1, -1) if _do_touch(cells[:, ::way], is_longitude)), None)
    if way is None:
        assert ends
        if ends.is_regular:
            sides = [going_on(side) for side in cells.T]
            return ends, [np.stack([side[end] for side in sides], 1) for end in (0, 1)]
        return ends, [
            cells[at] + (np.asarray(new) - index.to_numpy()[at])[:, None]
            for at, new in ((0, ends.head), (-1, ends.tail))
        ]
    edges = np.append(cells[:, ::way][:, 0], cells[:, ::way][-1, 1:])
    # Beside even labels, the end cells may be halves, as at the poles.
    skips_ends = bool(ends and ends.is_regular and len(cells) > 2)
    outer = going_on(edges[1:-1], 1) if skips_ends else going_on(edges)
    runs = np.append(outer.head, edges[:1]), np.append(edges[-1:], outer.tail)
    new = [np.stack([run[:-1], run[1:]], 1) for run in runs]
    if not (ends and ends.is_regular):  # Each label keeps the end label's place within its cell.
        old = cells[:, ::way][[0, -1]]
        shares = (index.to_numpy()[[0, -1]] - old[:, 0]) / (old[:, 1] - old[:, 0])
        head, tail = (
            c[:, 0] + (c[:, 1] - c[:, 0]) * share for c, share in zip(new, shares, strict=True)
        )
        if index.dtype.kind in "iu" and (np.append(head, tail) % 1).any():
            raise ValueError(f"{index.dtype} cannot hold the middles of the new cells")
        ends = Ends(head, tail, outer.is_regular)
    return ends, [part[:, ::way] for part in new]


def _do_touch(cells: Any, is_longitude: bool) -> bool:
    """Whether each cell begins where the one before it ends."""
    gaps, widths = cells[1:, 0] - cells[:-1, 1], cells[1:, 1] - cells[1:, 0]
    if is_longitude:
        gaps = (gaps + 180) % 360 - 180
    return bool((abs(gaps) <= abs(widths) * _TOUCHING).all())
