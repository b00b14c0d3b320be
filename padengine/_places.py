"""Where the cells of a grid lie after a pad, as Zarr's and xarray's attributes state it."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

Fields = Mapping[Any, Any]
MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError)  # What a bad value raises here.
_ROWS = {"y", "lat", "latitude", "row", "rlat", "northing", "projection_y_coordinate"}
_COLUMNS = {"x", "lon", "longitude", "col", "column", "rlon", "easting", "projection_x_coordinate"}
_NOT_SPATIAL = {"band", "bands", "channel", "channels", "c", "time", "t", "level", "lev", "depth"}
_STATISTICS = re.compile(r"STATISTICS_.*|actual_(range|min|max)|data_m(in|ax)(imum)?")
_EXTENTS = re.compile(
    r"geospatial_\w+_m(in|ax)|geospatial_bounds|time_coverage_(start|end|duration)"
    r"|(north|south|east|west)(ernmost|_?bound(ing)?)_?(l\w+itude|\w+ing|coordinate)|bbox|bounds|extent"
    r"|m(in|ax)_?l(at|on)|GRIB_(N[xy]|numberOfPoints|\w+GridPointInDegrees)",
    re.IGNORECASE,
)


class Change(NamedTuple):
    """What a job did to a grid of pixels: first a turn, by EXIF's number for it, and then a pad."""

    height: int  # Of the result.
    width: int
    top: int = 0  # A crop is negative.
    bottom: int = 0
    left: int = 0
    right: int = 0
    orientation: int = 1

    @property
    def is_turned(self) -> bool:
        return self.orientation != 1

    @property
    def is_transposed(self) -> bool:
        """Whether the rows are the source's columns."""
        return self.orientation > 4

    @property
    def has_moved(self) -> bool:
        """Whether positions that count pixels from the top left are now wrong."""
        return bool(self.top or self.left or self.is_turned)

    @property
    def is_reframed(self) -> bool:
        """Whether any edge has moved."""
        return bool(self.has_moved or self.bottom or self.right)

    @property
    def is_cropped(self) -> bool:
        """Whether any pixel was cut away."""
        return min(self.top, self.bottom, self.left, self.right) < 0


def grid_axes(names: Sequence[Collection[Any]], shape: Sequence[int], attrs: Fields) -> list[int]:
    """The spatial axes of an array, which end with the rows and the columns.

    `names` has the words that name each axis. The axes are those in `spatial:dimensions`; failing
    that, those called y and x or the like; then two that match `spatial:shape`; then the last two.
    A single row or column lacks one of them, and has `len(shape)` in its place.
    """
    stated = [a for d in attrs.get("spatial:dimensions", ()) for a, n in enumerate(names) if d in n]
    words = [{str(word).lower() for word in axis} for axis in names]
    named = [axis for side in (_ROWS, _COLUMNS) for axis, own in enumerate(words) if side & own]
    if len(stated) > 1 or len(named) == 2:
        return stated if len(stated) > 1 else named
    size = list(attrs.get("spatial:shape", attrs.get("proj:shape", ())))
    sized = [[row, row + 1] for row in range(len(shape) - 1) if list(shape[row : row + 2]) == size]
    others = [axis for axis in range(len(shape)) if not words[axis] & _NOT_SPATIAL]
    if len(named) == 1 and not sized:
        row = named[0] if words[named[0]] & _ROWS else named[0] - 1
        return [axis if axis in others else len(shape) for axis in (row, row + 1)]
    return sized[-1] if sized else others[-2:]


def summaries(attrs: Fields) -> list[str]:
    """The attributes that sum up the values or the coordinates, and that any pad makes false."""
    # As text, `bounds` is CF's name of a variable.
    is_name = isinstance(attrs.get("bounds"), str)
    keys = (key for key in attrs if isinstance(key, str) and not (key == "bounds" and is_name))
    return [key for key in keys if _STATISTICS.fullmatch(key) or is_extent(key)]


def is_extent(key: str) -> bool:
    """Whether a summary is of the coordinates, and not of the values."""
    return bool(_EXTENTS.fullmatch(key))


def steps(attrs: Fields) -> tuple[float, float] | None:
    """How far apart the rows and the columns are, if a transform says so and is not rotated."""
    for key in attrs.keys() & {"spatial:transform", "proj:transform", "transform", "GeoTransform"}:
        with suppress(*MALFORMED):
            numbers = _numbers(attrs[key])
            order = (1, 2, 4, 5) if key == "GeoTransform" or _is_gdals(numbers) else (0, 1, 3, 4)
            across, *rotation, down = (numbers[at] for at in order)
            return None if any(rotation) else (down, across)
    return None


def _numbers(value: Any) -> list[float]:
    """The numbers in a sequence, or in any other form of text."""
    if isinstance(value, str | Mapping):
        return [*map(float, re.findall(r"[-+]?[\d.]*\d(?:[eE][-+]?\d+)?", str(value)))]
    return [*map(float, np.ravel(value))]


def _is_gdals(numbers: Sequence[float]) -> bool:
    """Whether the zeros of a north-up map show that a transform is in GDAL's order."""
    return len(numbers) == 6 and numbers[2] == numbers[4] == 0 != numbers[5]


def moved(attrs: Fields, change: Change) -> dict[str, Any]:
    """The new value of each attribute that places the grid, or None where there is no true one."""
    new: dict[str, Any] = {}
    for key in attrs.keys() & ATTRIBUTES if change.is_reframed else ():
        new[key] = None
        with suppress(*MALFORMED):
            new[key] = ATTRIBUTES[key](attrs[key], change, attrs)
    return {key: value for key, value in new.items() if attrs[key] is not None}


def _transform(value: Any, change: Change, fields: Fields, is_gdals: bool = False) -> Any:
    """A matrix that takes (column, row, 1) to a place. GDAL's has each origin before its steps."""
    if not change.has_moved:
        return value
    if isinstance(value, Mapping) or not _is_affine(numbers := _numbers(value), fields):
        return None
    for across, down, origin in ((1, 2, 0), (4, 5, 3)) if is_gdals else ((0, 1, 2), (3, 4, 5)):
        numbers[origin] -= numbers[across] * change.left + numbers[down] * change.top
    if type(value).__name__ == "Affine":
        return type(value)(*numbers[:6])
    if isinstance(value, str):  # As netCDF and rioxarray hold it.
        return " ".join(map(repr, numbers))
    return np.reshape(numbers, np.shape(value)).tolist()


def _is_affine(value: Sequence[float], fields: Fields) -> bool:
    return fields.get("spatial:transform_type", "affine") == "affine" and len(value) in (6, 9)


def _bare_transform(value: Any, change: Change, fields: Fields) -> Any:
    """`transform`: in rasterio's order, or else in GDAL's. A word such as "log10" is no place."""
    numbers: list[float] = []
    with suppress(*MALFORMED):
        numbers = _numbers(value)
    return value if len(numbers) < 4 else _transform(value, change, fields, _is_gdals(numbers))


def _shape(value: Sequence[int], change: Change, fields: Fields) -> list[int]:
    return [*value[:-2], change.height, change.width]


def _bounding_box(value: Sequence[float], change: Change, fields: Fields) -> list[float] | None:
    """GeoZarr's. Its sides move as the grid's do, whether it holds cell centres or whole cells."""
    west, south, east, north = value
    if len(transform := fields.get("spatial:transform", fields.get("proj:transform", ()))):
        if not _is_affine(transform, fields):
            return None
        steps = np.reshape(transform, (-1, 3))[:2, :2]
    elif change.top == change.bottom:  # Then it does not matter which way the rows run.
        is_node = fields.get("spatial:registration") == "node"
        columns = change.width - change.left - change.right - is_node
        rows = change.height - change.top - change.bottom - is_node
        steps = np.diag([(east - west) / columns, (north - south) / rows])
    else:
        return None
    first, last = steps * (-change.left, -change.top), steps * (change.right, change.bottom)
    low, high = np.where(steps > 0, first, last), np.where(steps > 0, last, first)
    return [*map(float, np.add(value, [*low.sum(axis=1), *high.sum(axis=1)]))]


def _control_points(value: Any, change: Change, fields: Fields) -> Any:
    """rioxarray's: GeoJSON, as a dict or as text."""
    points = json.loads(value if isinstance(value, str) else json.dumps(value))
    for point in points["features"]:
        point["properties"]["row"] += change.top
        point["properties"]["col"] += change.left
    return json.dumps(points) if isinstance(value, str) else points


def _rpcs(value: Any, change: Change, fields: Fields) -> Any:
    """rioxarray's satellite camera model, as a dict or as text."""
    model = json.loads(value) if isinstance(value, str) else dict(value)
    model["line_off"] += change.top
    model["samp_off"] += change.left
    return json.dumps(model) if isinstance(value, str) else model


# Each function takes the stated value, the change, and the attributes that were stated with it.
# `proj:` is STAC's older spelling.
ATTRIBUTES: dict[str, Callable[[Any, Change, Fields], Any]] = {
    **dict.fromkeys(("spatial:transform", "proj:transform"), _transform),
    **dict.fromkeys(("spatial:shape", "proj:shape"), _shape),
    **dict.fromkeys(("spatial:bbox", "proj:bbox"), _bounding_box),
    **dict.fromkeys(("GeoTransform", "geotransform"), partial(_transform, is_gdals=True)),
    "transform": _bare_transform,
    "gcps": _control_points,
    "rpcs": _rpcs,
}
