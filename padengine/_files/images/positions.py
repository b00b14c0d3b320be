"""The sizes and positions in an image's tags and XMP, after a pad.

Each function takes a stated value, the change, and the fields that were stated with it. It returns
the new value, or None if there is no true one.
"""

from fractions import Fraction
from typing import Any

from padengine._places import Change, Fields

_X_RESOLUTION, _Y_RESOLUTION = 282, 283


def width(value: Any, change: Change, fields: Fields) -> int:
    return change.width


def height(value: Any, change: Change, fields: Fields) -> int:
    return change.height


def column(value: Any, change: Change, fields: Fields) -> float:
    return float(value) + change.left


def row(value: Any, change: Change, fields: Fields) -> float:
    return float(value) + change.top


def x_position(value: Any, change: Change, fields: Fields) -> Fraction | None:
    return _on_page(value, change.left, fields[_X_RESOLUTION])


def y_position(value: Any, change: Change, fields: Fields) -> Fraction | None:
    return _on_page(value, change.top, fields[_Y_RESOLUTION])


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
