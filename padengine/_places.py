"""Where the pixels lie after a pad, in each of the ways that files and attributes state it.

Each function takes a stated value, the change, and the fields that were stated with it. It returns
the new value, or None if there is no true one.
"""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

Fields = Mapping[Any, Any]
PIXEL_SCALE, X_RESOLUTION, Y_RESOLUTION = 33550, 282, 283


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
    def old_height(self) -> int:
        return self.height - self.top - self.bottom

    @property
    def old_width(self) -> int:
        return self.width - self.left - self.right

    @property
    def is_turned(self) -> bool:
        return self.orientation != 1

    @property
    def has_moved(self) -> bool:
        """Whether positions that count pixels from the top left are now wrong."""
        return bool(self.top or self.left or self.is_turned)

    @property
    def is_reframed(self) -> bool:
        """Whether any edge has moved."""
        return bool(self.has_moved or self.bottom or self.right)


MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError)  # What a bad value raises here.


def width(value: Any, change: Change, fields: Fields) -> int:
    return change.width


def height(value: Any, change: Change, fields: Fields) -> int:
    return change.height


def tie_points(value: Sequence[float], change: Change, fields: Fields) -> list[float]:
    """GeoTIFF's rows of column, row, 0, x, y and z: one corner, or many control points."""
    points = np.array(value, float).reshape(-1, 6)
    across, down = fields.get(PIXEL_SCALE, (0, 0))[:2]
    if len(points) == 1 and across > 0 and down > 0:
        # Many readers assume that a lone tie point is the top left corner, so move its map position
        # and not its pixel position.
        points[:, 3:5] += -change.left * across, change.top * down
    else:
        points[:, :2] += change.left, change.top
    return [*map(float, points.flat)]


def _with_new_origin(matrix: Sequence[float], columns: int, change: Change) -> list[float]:
    """A matrix, row by row, that takes (column, row, ..., 1) to a place."""
    new = list(matrix)
    for row in range(0, len(new) - columns + 1, columns):
        new[row + columns - 1] -= new[row] * change.left + new[row + 1] * change.top
    return new


def model_matrix(value: Sequence[float], change: Change, fields: Fields) -> list[float]:
    """GeoTIFF's 4x4 transformation."""
    return _with_new_origin(value, 4, change)


def rpc(value: Sequence[float], change: Change, fields: Fields) -> list[float]:
    """A satellite's camera model: two errors, the line and sample offsets, and then the rest."""
    return [*value[:2], value[2] + change.top, value[3] + change.left, *value[4:]]


def world(value: Sequence[float], change: Change) -> list[float]:
    """A world file's steps along a row and down a column, and the centre of its first pixel."""
    across, down, origin = np.reshape(value, (3, 2))
    if change.orientation > 4:
        across, down = down, across
    if change.orientation in (2, 3, 6, 7):
        origin, across = origin + across * (change.old_width - 1), -across
    if change.orientation in (3, 4, 7, 8):
        origin, down = origin + down * (change.old_height - 1), -down
    origin = origin - across * change.left - down * change.top
    return [float(number) + 0.0 for number in (*across, *down, *origin)]  # Never -0.0.


def affine(value: Sequence[float], change: Change, fields: Fields) -> Sequence[float] | None:
    """GeoZarr's transform."""
    if not change.has_moved:
        return value
    return _with_new_origin(value, 3, change) if _is_affine(value, fields) else None


def _is_affine(value: Sequence[float], fields: Fields) -> bool:
    return fields.get("spatial:transform_type", "affine") == "affine" and len(value) in (6, 9)


def gdal_transform(value: Any, change: Change, fields: Fields) -> Any:
    """GDAL's order, with each origin before its steps. netCDF and rioxarray hold it as text."""
    x, a, b, y, d, e = map(float, value.split() if isinstance(value, str) else value)
    _, _, x, _, _, y = _with_new_origin([a, b, x, d, e, y], 3, change)
    new = [x, a, b, y, d, e]
    return " ".join(map(repr, new)) if isinstance(value, str) else new


def shape(value: Sequence[int], change: Change, fields: Fields) -> list[int]:
    return [*value[:-2], change.height, change.width]


def bounding_box(value: Sequence[float], change: Change, fields: Fields) -> list[float] | None:
    """GeoZarr's. Its sides move as the grid's do, whether it holds cell centres or whole cells."""
    west, south, east, north = value
    if len(transform := fields.get("spatial:transform", fields.get("proj:transform", ()))):
        if not _is_affine(transform, fields):
            return None
        steps = np.reshape(transform, (-1, 3))[:2, :2]
    elif change.top == change.bottom:  # Then it does not matter which way the rows run.
        is_node = fields.get("spatial:registration") == "node"
        columns, rows = change.old_width - is_node, change.old_height - is_node
        steps = np.diag([(east - west) / columns, (north - south) / rows])
    else:
        return None
    first, last = steps * (-change.left, -change.top), steps * (change.right, change.bottom)
    low, high = np.where(steps > 0, first, last), np.where(steps > 0, last, first)
    return [*map(float, np.add(value, [*low.sum(axis=1), *high.sum(axis=1)]))]


# The attributes that place a Zarr array or an xarray object. `proj:` is STAC's older spelling.
ATTRIBUTES: dict[str, Callable[[Any, Change, Fields], Any]] = {
    **dict.fromkeys(("spatial:transform", "proj:transform"), affine),
    **dict.fromkeys(("spatial:shape", "proj:shape"), shape),
    **dict.fromkeys(("spatial:bbox", "proj:bbox"), bounding_box),
    "GeoTransform": gdal_transform,
}


def x_position(value: Any, change: Change, fields: Fields) -> Fraction | None:
    return _on_page(value, change.left, fields[X_RESOLUTION])


def y_position(value: Any, change: Change, fields: Fields) -> Fraction | None:
    return _on_page(value, change.top, fields[Y_RESOLUTION])


def _on_page(position: Any, added: int, density: Any) -> Fraction | None:
    """Where the new corner lies on the page, if TIFF's unsigned number can say so."""
    new = Fraction(position) - added / Fraction(density)
    return new.limit_denominator((2**32 - 1) // (int(new) + 1)) if 0 <= new < 2**32 else None


def panorama_crop(change: Change, fields: Fields) -> dict[str, int] | None:
    """The part of a full panorama that the pixels cover, unless they now reach outside it."""
    crop: dict[str, int] = {}
    for length, start, new, old, added in [
        ("Width", "Left", change.width, change.old_width, change.left),
        ("Height", "Top", change.height, change.old_height, change.top),
    ]:
        size_key = f"GPano:CroppedAreaImage{length}Pixels"
        start_key = f"GPano:CroppedArea{start}Pixels"
        scale = float(fields.get(size_key, old)) / old  # The photo may have been resized.
        size, at = round(new * scale), round(float(fields.get(start_key, 0)) - added * scale)
        full = round(float(fields.get(f"GPano:FullPano{length}Pixels", 2**31)))
        is_round = length == "Width" and f"GPano:FullPano{length}Pixels" in fields
        if size > full or not (is_round or 0 <= at <= full - size):
            return None
        crop |= {size_key: size, start_key: at % full}
    return crop
