"""The one table of the metadata that a pad makes false, in any format, and what becomes of it.

Metadata that gives the pixels' position or size is updated. Any that cannot be updated is dropped,
and the user is told. Bytes that we do not understand are copied by a pad, and dropped by a crop.
"""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from fractions import Fraction
from operator import attrgetter
from typing import Any, NamedTuple

from PIL.ExifTags import Base

from padengine._files.images.tags import as_fraction
from padengine._files.job import Fate, notify
from padengine._places import MALFORMED, Change, Fields

_MOVED, _REFRAMED = attrgetter("has_moved"), attrgetter("is_reframed")
_X_POSITION, _Y_POSITION = 286, 287
# The tags of a map. GDAL writes them anew.
PLACE_TAGS = {33920, 33922, 34264}
GDAL_TAGS = {*PLACE_TAGS, 33550, 34735, 34736, 34737, 42112, 42113, 50844}
# A streak camera's axes, as "#offset,length". "Other" is its word for an axis with no table.
_SCALING_TABLE = re.compile(r'File="[#*+][\d,]+"')
_IMAGE_START = re.compile("\xff\xd8\xff|\x89PNG")
# Base64 or hex, in lines or not.
_ENCODED = re.compile(r"(?a)(?:[\w+/]{60,}+(?:\s|&#\w+;)++){4,}[\w+/=]*|[\w+/]{256,}=*")


def _always(change: Change) -> bool:
    return True


def _shifted_or_cut(change: Change) -> bool:
    return change.has_moved or change.is_cropped


def is_copied(what: str, change: Change) -> bool:
    """Whether to copy bytes that we do not understand. The user is told either way."""
    notify(Fate.CUT if change.is_cropped else Fate.COPIED, what)
    return not change.is_cropped


def shows_too_much(what: str, value: Any, change: Change) -> bool:
    """Whether a crop must drop the text `value`, as it seems to hold an encoded picture."""
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    if change.is_cropped and isinstance(text, str):
        return any(p.search(text) for p in (_IMAGE_START, _ENCODED)) and not is_copied(what, change)
    return False


def without_pictures(text: str, change: Change) -> str:
    """A description, without anything in it that a crop must drop."""
    if shows_too_much("the encoded data in the description", text, change):
        return _ENCODED.sub("", _IMAGE_START.split(text)[0])
    return text


def description(text: str, change: Change) -> str:
    """A description in no known format, without the parts that point into the source file.

    The user gets a notice if it looks like a device's `key=value` settings, and not a caption.
    """
    if text.count("=") > 1:
        notify(Fate.COPIED, "the settings in the description")
    text, count = _SCALING_TABLE.subn('File="Other"', text)
    if count:
        notify(Fate.DROPPED, "the scaling tables that the description points to")
    return without_pictures(text, change)


class TagRule(NamedTuple):
    """When some metadata becomes false, and how to update it. With no `update`, it is dropped.

    `keys` are TIFF and EXIF tags by number, and other metadata by name or by `prefix*`. `update`
    takes the key, the fields that were stated with it, and the change. It returns the new value, or
    None if there is no true one.
    """

    what: str  # Its name in a notice. If this is empty, the notice names the key.
    keys: Collection[int | str]
    is_false: Callable[[Change], bool]
    update: Callable[[Any, Fields, Change], Any] | None = None


def _size(key: int | str, fields: Fields, change: Change) -> int:
    return change.width if key in _WIDTHS else change.height


def _centre(key: str, fields: Fields, change: Change) -> float:
    return float(fields[key]) + (change.left if key.endswith("X") else change.top)


def _on_page(key: int, fields: Fields, change: Change) -> Fraction | None:
    """Where the new corner lies on the page, if TIFF's unsigned number can say so."""
    added = change.left if key == _X_POSITION else change.top
    density = fields[Base.XResolution if key == _X_POSITION else Base.YResolution]
    new = as_fraction(fields[key]) - added / as_fraction(density)
    return new.limit_denominator((2**32 - 1) // (int(new) + 1)) if 0 <= new < 2**32 else None


def _panorama(key: str, fields: Fields, change: Change) -> Any:
    """The pixels cover a part of a full panorama, unless they now reach outside it."""
    crop = dict(fields)
    for length, start, new, added, after in [
        ("Width", "Left", change.width, change.left, change.right),
        ("Height", "Top", change.height, change.top, change.bottom),
    ]:
        size_key, old = f"GPano:CroppedAreaImage{length}Pixels", new - added - after
        start_key = f"GPano:CroppedArea{start}Pixels"
        scale = float(fields.get(size_key, old)) / old  # The photo may have been resized.
        size, at = round(new * scale), round(float(fields.get(start_key, 0)) - added * scale)
        full = round(float(fields.get(f"GPano:FullPano{length}Pixels", 2**31)))
        is_round = length == "Width" and f"GPano:FullPano{length}Pixels" in fields
        if size > full or not (is_round or 0 <= at <= full - size):
            return None
        crop |= {size_key: size, start_key: at % full}
    return crop[key]


_WIDTHS = (40962, "exif:PixelXDimension", "tiff:ImageWidth")
# ImageHeight is often written for ImageLength.
_HEIGHTS = (40963, "exif:PixelYDimension", "tiff:ImageLength", "tiff:ImageHeight")
_GAIN_MAP = ("hdrgm:*", "HDRGainMap:*", "apdi:*", "JPEG APP2 urn:iso:std:iso:ts:21496*")
_APPENDED = ("JPEG APP2 MPF", "Container:*", "GCamera:MotionPhoto*", "GCamera:MicroVideo*")
_PREVIEWS = ("xmp:Thumbnails", "JPEG APP0 JFXX", "JPEG APP2 FPXR", "8BIM 1033", "8BIM 1036")
_PHOTOSHOP_POSITIONS = [f"8BIM {n}" for n in (1025, 1032, 1050, 1074, 1080, *range(2000, 3001))]
# These count from the corner or the centre of the frame.
_CALIBRATION = (
    *("drone-dji:Dewarp*", "drone-dji:RelativeOpticalCenter*", "drone-dji:CalibratedHMatrix"),
    *("drone-dji:Vignetting*", "Camera:PrincipalPoint", "Camera:Vignetting*", "Camera:Fisheye*"),
    "Camera:PerspectiveDistortion",
)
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
    TagRule("", (*_WIDTHS, *_HEIGHTS), _always, _size),
    TagRule("the position on the page", (_X_POSITION, _Y_POSITION), _MOVED, _on_page),
    TagRule("the georeferencing", GDAL_TAGS, _REFRAMED),  # Here, in a photograph's EXIF.
    TagRule("the optical centre", ["drone-dji:CalibratedOpticalCenter*"], _MOVED, _centre),
    TagRule("the lens calibration", _CALIBRATION, _REFRAMED),
    TagRule("the panorama's crop", ["GPano:*"], _REFRAMED, _panorama),
    TagRule("the stored statistics", (280, 281, 340, 341), _REFRAMED),
    TagRule("Photoshop's paths, guides or slices", _PHOTOSHOP_POSITIONS, _REFRAMED),
    TagRule("the subject's place", _SUBJECT, _MOVED),
    TagRule("the marked regions", _PIXEL_REGIONS, _shifted_or_cut),
    TagRule("the marked regions", _RELATIVE_REGIONS, _REFRAMED),
    TagRule("the editor's crop", ("crs:Crop*", "crs:HasCrop"), _REFRAMED),
    TagRule("the depth map", ["GDepth:*", "GImage:*"], _REFRAMED),
    TagRule("the thumbnail", _PREVIEWS, _always),
    TagRule("the gain map", _GAIN_MAP, _always),
    TagRule("the pictures or video after the pixels", _APPENDED, _always),
    TagRule("the extended XMP", ("xmpNote:*", "JPEG APP1 http://ns.adobe.com/xmp/ext*"), _always),
    TagRule("the signature or extension layers", ["JPEG APP11 JP*"], _always),
    TagRule("", _FILE_BOUND, _always),
)
_BY_KEY = {key: rule for rule in RULES for key in rule.keys}
_BY_PREFIX = {str(key)[:-1]: rule for key, rule in _BY_KEY.items() if str(key).endswith("*")}


def _rule_for(key: int | str) -> TagRule | None:
    if key in _BY_KEY or isinstance(key, int):
        return _BY_KEY.get(key)
    return next((rule for prefix, rule in _BY_PREFIX.items() if key.startswith(prefix)), None)


def updates(fields: Fields, change: Change, name: Callable[[Any], str] = str) -> dict[Any, Any]:
    """The new value of each field that `change` makes false. None drops the field."""
    new: dict[Any, Any] = {}
    for key in fields:
        if (rule := _rule_for(key)) and rule.is_false(change):
            new[key] = None
            # If EXIF's orientation turned the pixels, only sizes can still be updated.
            if rule.update and (rule.is_false is _always or not change.is_turned):
                with suppress(*MALFORMED):
                    new[key] = rule.update(key, fields, change)
            if new[key] is None:
                notify(Fate.DROPPED, rule.what or name(key))
    return new


def dropped(keys: Collection[str], change: Change) -> set[str]:
    """Which of `keys` must be dropped after `change`. It is for metadata that has no update."""
    return set(updates(dict.fromkeys(keys), change))
