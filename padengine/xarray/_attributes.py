"""Updating the georeferencing attributes, such as `GeoTransform`, after a pad.

Readers go by them, and not by the coordinates, if a map is rotated or has no indexes.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import xarray as xr

from padengine import _places as places

_ROWS = {"y", "lat", "latitude", "projection_y_coordinate"}
_COLUMNS = {"x", "lon", "longitude", "projection_x_coordinate"}
_CF_NAMES = ("axis", "standard_name")


def move(result: Any, pairs: Mapping[Hashable, tuple[int, int]]) -> None:
    """Update the attributes of the padded `result` in place. Drop any that cannot be updated."""
    parts = [*result.coords.values(), *getattr(result, "data_vars", {}).values()]
    for part in (result, *parts):
        old = dict(part.attrs)
        if old.keys().isdisjoint(places.ATTRIBUTES):
            continue
        dims = _grid(result, old)
        if len(dims) < 2 or pairs.keys().isdisjoint(dims):
            continue
        rows, columns = (pairs.get(dim, (0, 0)) for dim in dims)
        change = places.Change(result.sizes[dims[0]], result.sizes[dims[1]], *rows, *columns)
        for key, new in places.moved(old, change).items():
            if new is None:
                del part.attrs[key]
            else:
                part.attrs[key] = new


def _grid(obj: Any, attrs: dict[str, Any]) -> list[Hashable]:
    """The dimensions of the rows and columns: as stated, or by name or CF axis, or the last two."""
    stated = [dim for dim in attrs.get("spatial:dimensions", ()) if dim in obj.dims]
    words = {
        dim: {str(word).lower() for word in (dim, *map(obj[dim].attrs.get, _CF_NAMES))}
        for dim in obj.dims
    }
    named = [dim for side in (_ROWS, _COLUMNS) for dim in obj.dims if side & words[dim]]
    arrays = [obj] if isinstance(obj, xr.DataArray) else obj.data_vars.values()
    last = max((list(array.dims) for array in arrays), key=len, default=[])
    return stated[-2:] or (named if len(named) == 2 else last[-2:])
