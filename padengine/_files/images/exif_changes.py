"""What becomes of each of a source's EXIF tags."""

import json
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import Any

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from padengine._files.images import photoshop, rules
from padengine._files.images.picture import Picture
from padengine._places import Change

# How a TIFF page stores its pixels. These lie among the EXIF tags, and the result has its own.
LAYOUT_TAGS = frozenset({
    *(254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 288, 289, 292, 293, 317),
    *(320, 322, 323, 324, 325, 330, 338, 339, 347, *range(512, 522), 529, 530, 531, 532),
    *(32997, 32998, 50674),
})  # fmt: skip
OME_NAMESPACE = "openmicroscopy.org/Schemas/OME"
# The standard tags, without DNG's and those whose bytes only their maker can read.
UNDERSTOOD = {*(code for code in Tag if code < 50000), *LAYOUT_TAGS} - {Tag.MakerNote}
_HANDLED_APART = {*LAYOUT_TAGS, Tag.InterColorProfile, Tag.XMLPacket, Tag.ImageDescription}
_FILTERS = {Tag.ImageResources: photoshop.updated, Tag.IPTCNAA: photoshop.captions}


def tag_changes(tags: dict[int, Any], change: Change, name: Callable[[int], str]) -> dict[int, Any]:
    """The new value of each of these TIFF or EXIF tags that changes. None drops the tag."""
    new = rules.updates(tags, change, name)
    for code in tags.keys() - new.keys() - _HANDLED_APART:
        value, what = tags[code], "the maker note" if code == Tag.MakerNote else name(code)
        if code in _FILTERS and isinstance(value, bytes):
            if (kept := _FILTERS[Tag(code)](value, change)) != value:
                new[code] = kept or None
        elif change.is_cropped and (code not in UNDERSTOOD or code in _FILTERS):
            rules.is_copied(what, change)
            new[code] = None
        elif rules.shows_too_much(what, value, change):
            new[code] = None
    return new


def changes(picture: Picture, source: Image.Exif) -> dict[int, Any]:
    """The new value of each tag that changes, if the source has it. None drops the tag."""
    camera = source.get_ifd(IFD.Exif) if IFD.Exif in source else {}
    tags = {code: source[code] for code in source.keys() - LAYOUT_TAGS} | camera
    new = {
        code: TiffImagePlugin.IFDRational(value) if isinstance(value, Fraction) else value
        for code, value in tag_changes(tags, picture.change, "tag {}".format).items()
    }
    new |= dict.fromkeys([*LAYOUT_TAGS, Tag.InterColorProfile, Tag.XMLPacket])
    if picture.orientation != 1:
        new[Tag.Orientation] = None
    if picture.is_transposed and {Tag.XResolution, Tag.YResolution} <= source.keys():
        new[Tag.XResolution] = source[Tag.YResolution]
        new[Tag.YResolution] = source[Tag.XResolution]
    if isinstance(old := source.get(Tag.ImageDescription), str):
        text = _without_sizes(old)
        if text == old and not text.startswith("ImageJ="):
            text = rules.description(text, picture.change)
        if text != old:
            new[Tag.ImageDescription] = text.encode("latin-1") or None
    return new


def _without_sizes(description: str) -> str:
    """`description` without OME's or tifffile's sizes, as readers take stale ones for damage."""
    with suppress(ValueError):
        fields = json.loads(description)
        if isinstance(fields, dict) and fields.pop("shape", None):
            return json.dumps(fields) if fields else ""
    return "" if OME_NAMESPACE in description else description
