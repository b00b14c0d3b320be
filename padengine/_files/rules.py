"""The one table of the metadata that a pad makes false, in any format, and what becomes of it.

Metadata that gives the pixels' position or size is updated. Any that cannot be updated is dropped,
and the user is told.
"""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple

from padengine import _places as places
from padengine._files.notices import Fate, notify
from padengine._places import Change, Fields

_MOVED, _REFRAMED = attrgetter("has_moved"), attrgetter("is_reframed")
_GDAL_ITEM = r"(?s)\s*<Item\s[^>]*{}[^>]*?(/>|>.*?</Item>)"
# Parts of a text that go while the rest stays: the pattern of each, and what takes its place.
_IN_GDAL_METADATA = {
    "the stored statistics": (_GDAL_ITEM.format('name="STATISTICS_'), ""),
    "the places in GDAL's metadata": (_GDAL_ITEM.format('domain="(GEOLOCATION|RPC)"'), ""),
}
_IN_DESCRIPTIONS = {
    # A streak camera's axes, as "#offset,length". "Other" is its word for an axis with no table.
    "the scaling tables that the description points to": (r'File="[#*+][\d,]+"', 'File="Other"'),
}


def _always(change: Change) -> bool:
    return True


def _panorama(key: str) -> "TagRule":
    def update(value: Any, change: Change, fields: Fields) -> Any:
        crop = places.panorama_crop(change, fields)
        return crop and crop.get(key, value)

    return TagRule("the panorama's crop", [key], _REFRAMED, update)


def _without(parts: dict[str, tuple[str, str]], text: str) -> str:
    for what, (pattern, replacement) in parts.items():
        text, count = re.subn(pattern, replacement, text)
        if count:
            notify(Fate.DROPPED, what)
    return text


def description(text: str) -> str:
    """A description in no known format, without the parts that point into the source file.

    The user gets a notice if it looks like a device's `key=value` settings, and not a caption.
    """
    if text.count("=") > 1:
        notify(Fate.COPIED, "the settings in the description")
    return _without(_IN_DESCRIPTIONS, text)


class TagRule(NamedTuple):
    """When some metadata becomes false, and how to update it. With no `update`, it is dropped.

    `keys` are TIFF and EXIF tags by number, and other metadata by name or by `prefix*`.
    """

    what: str  # Its name in a notice. If this is empty, the notice names the key.
    keys: Collection[int | str]
    is_false: Callable[[Change], bool]
    update: Callable[[Any, Change, Fields], Any] | None = None


_GAIN_MAP = ("hdrgm:*", "HDRGainMap:*", "apdi:*", "JPEG APP2 urn:iso:std:iso:ts:21496*")
_APPENDED = ("JPEG APP2 MPF", "Container:*", "GCamera:MotionPhoto*", "GCamera:MicroVideo*")
_PREVIEWS = ("xmp:Thumbnails", "JPEG APP0 JFXX", "JPEG APP2 FPXR")
_RELATIVE_REGIONS = ("mwg-rs:Regions", "MP:RegionInfo", "Iptc4xmpExt:ImageRegion")
_PIXEL_REGIONS = ("ImageJ ROI", "ImageJ Overlays", "OME ROI")
_SUBJECT = (37396, 41492, "exif:SubjectArea", "exif:SubjectLocation")
# Tags that hold offsets into their file or its sizes, so they are false in any other file.
_FILE_BOUND = {
    *(330, 400, 33424, 33858, 34263, 34954, 50933),  # Further tables of tags.
    *(37724, 40976, 40977, *range(48320, 48324), 65426, 65432),  # Layers and other pixel data.
    *(*range(33628, 33632), 33471, 33560, 34361, 34362, 34412, 37706, 43314),  # Microscopes'.
}
RULES = (
    TagRule("", (40962, "exif:PixelXDimension", "tiff:ImageWidth"), _always, places.width),
    TagRule("", (40963, "exif:PixelYDimension", "tiff:ImageLength"), _always, places.height),
    TagRule("", ["tiff:ImageHeight"], _always, places.height),  # Often written for ImageLength.
    TagRule("the position on the page", [286], _MOVED, places.x_position),
    TagRule("the position on the page", [287], _MOVED, places.y_position),
    TagRule("the tie points", [33922], _MOVED, places.tie_points),
    TagRule("the transformation matrix", (33920, 34264), _MOVED, places.model_matrix),
    TagRule("the RPCs", [50844], _MOVED, places.rpc),
    *(TagRule("", [key], _REFRAMED, update) for key, update in places.ATTRIBUTES.items()),
    *(_panorama(f"GPano:CroppedArea{part}Pixels") for part in ("Left", "Top")),
    *(_panorama(f"GPano:CroppedAreaImage{part}Pixels") for part in ("Width", "Height")),
    _panorama("GPano:*"),
    TagRule(
        "GDAL's metadata", [42112], _REFRAMED, lambda text, *_: _without(_IN_GDAL_METADATA, text)
    ),
    TagRule(
        "the stored statistics", (280, 281, 340, 341, "STATISTICS_*", "actual_range"), _REFRAMED
    ),
    TagRule("the subject's place", _SUBJECT, _MOVED),
    TagRule("the marked regions", _PIXEL_REGIONS, _MOVED),
    TagRule("the marked regions", _RELATIVE_REGIONS, _REFRAMED),
    TagRule("the editor's crop", ("crs:Crop*", "crs:HasCrop"), _REFRAMED),
    TagRule("the depth map", ["GDepth:*"], _REFRAMED),
    TagRule("the thumbnail", _PREVIEWS, _always),
    TagRule("the gain map", _GAIN_MAP, _always),
    TagRule("the pictures or video after the pixels", _APPENDED, _always),
    TagRule("the extended XMP", ("xmpNote:*", "JPEG APP1 http://ns.adobe.com/xmp/ext*"), _always),
    TagRule("the signature or extension layers", ["JPEG APP11 JP*"], _always),
    TagRule("", _FILE_BOUND, _always),
)
_BY_KEY = {key: rule for rule in RULES for key in rule.keys}
_BY_PREFIX = {str(key)[:-1]: rule for key, rule in _BY_KEY.items() if str(key).endswith("*")}


def rule_for(key: int | str) -> TagRule | None:
    if key in _BY_KEY or isinstance(key, int):
        return _BY_KEY.get(key)
    return next((rule for prefix, rule in _BY_PREFIX.items() if key.startswith(prefix)), None)


def updates(fields: Fields, change: Change, name: Callable[[Any], str] = str) -> dict[Any, Any]:
    """The new value of each field that `change` makes false. None drops the field."""
    new: dict[Any, Any] = {}
    for key in fields:
        if (rule := rule_for(key)) and rule.is_false(change):
            new[key] = None
            # If EXIF's orientation turned the pixels, only sizes can still be updated.
            if rule.update and (rule.is_false is _always or not change.is_turned):
                with suppress(*places.MALFORMED):
                    new[key] = rule.update(fields[key], change, fields)
            if new[key] is None:
                notify(Fate.DROPPED, rule.what or name(key))
    return new


def dropped(keys: Collection[str], change: Change) -> set[str]:
    """Which of `keys` must be dropped after `change`. It is for metadata that has no update."""
    return set(updates(dict.fromkeys(keys), change))
