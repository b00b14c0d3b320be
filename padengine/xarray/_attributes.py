"""The attributes that place the cells, such as `GeoTransform`, or that sum them up.

Readers go by them, and not by the coordinates, if a map is rotated or has no indexes.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import xarray as xr

from padengine import _places as places
from padengine._errors import ArgumentError
from padengine.xarray._indexes import is_time

_CF_NAMES = ("axis", "standard_name")


def steps(obj: Any) -> dict[Hashable, float]:
    """The step along the rows and along the columns, if a transform states them."""
    for part in _parts(obj):
        if (both := places.steps(part.attrs)) and len(dims := _grid(obj, part.attrs)) == 2:
            return dict(zip(dims, both, strict=True))
    return {}


def move(result: Any, pairs: Mapping[Hashable, tuple[int, int]]) -> None:
    """Update the attributes of the padded `result` in place, and drop those that are now false."""
    are_times = {dim in result.indexes and is_time(result[dim].variable) for dim in pairs}
    for part in _parts(result):
        for key in places.summaries(part.attrs) if pairs.keys() & part.dims else ():
            if not places.is_extent(key) or key.startswith("time") in are_times:
                del part.attrs[key]
        is_placed = part.attrs.keys() & places.ATTRIBUTES
        if not is_placed or len(dims := _grid(result, part.attrs)) < 2:
            continue
        rows, columns = (
            pairs.get(dim, (0, 0))[:: -1 if _runs_against(result, dim, step) else 1]
            for dim, step in zip(dims, places.steps(part.attrs) or (0, 0), strict=True)
        )
        change = places.Change(result.sizes[dims[0]], result.sizes[dims[1]], *rows, *columns)
        for key, new in places.moved(part.attrs, change).items():
            # A GeoTransform fails only if it is malformed, and then it placed nothing.
            if new is None and not key.endswith(("bbox", "GeoTransform")):
                raise ArgumentError(f"pad: the attribute {key!r} cannot follow the pad; delete it")
            if new is None:
                del part.attrs[key]
            else:
                part.attrs[key] = new


def _runs_against(obj: Any, dim: Hashable, step: float) -> bool:
    """Whether the labels run the other way than the transform does, as in GDAL's netCDF files."""
    labels = obj.indexes.get(dim, ())
    return len(labels) > 1 and labels.dtype.kind == "f" and (labels[-1] - labels[0]) * step < 0


def _parts(obj: Any) -> list[Any]:
    return [obj, *obj.coords.values(), *getattr(obj, "data_vars", {}).values()]


def _grid(obj: Any, attrs: dict[str, Any]) -> list[Hashable]:
    """The dimensions of the rows and of the columns."""
    arrays = [obj] if isinstance(obj, xr.DataArray) else obj.data_vars.values()
    last = max((list(array.dims) for array in arrays), key=len, default=[])
    dims = [dim for dim in obj.dims if dim not in last] + last
    names = [{dim, *map(obj[dim].attrs.get, _CF_NAMES)} for dim in dims]
    axes = places.grid_axes(names, [obj.sizes[dim] for dim in dims], attrs)
    return [dims[axis] for axis in axes[-2:]]
