"""Which tags padding makes false, and what they become."""

import json
import re
from contextlib import suppress
from typing import Any

from PIL import Image
from PIL.ExifTags import Base as Tag

from padengine._files.images.picture import Picture
from padengine._files.notices import Fate, notify

# How a TIFF page stores its pixels. These lie among the EXIF tags, and the result has its own.
LAYOUT_TAGS = frozenset({
    *(254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 288, 289, 292, 293, 317),
    *(320, 322, 323, 324, 325, 330, 338, 339, 347, *range(512, 522), 529, 530, 531, 532),
    *(32997, 32998, 50674),
})  # fmt: skip
# These hold offsets into their file or its sizes, so they are false in any other.
FILE_BOUND_TAGS = frozenset({
    *(330, 400, 33424, 33858, 34263, 34954, 50933),  # Further tables of tags.
    *(37724, 40976, 40977, *range(48320, 48324), 65426, 65432),  # Layers and other pixel data.
    *(*range(33628, 33632), 33471, 33560, 34361, 34362, 34412, 37706, 43314),  # Microscopes'.
})  # fmt: skip
OME_NAMESPACE = "openmicroscopy.org/Schemas/OME"
# A streak camera's axes are tables in the file, named as "#offset,length". Its software
# writes "Other" for an axis that has none.
_TABLE_OFFSET = re.compile(r'(?<=File=")[#*+]\d+(,\d+)*(?=")')


def changes(picture: Picture, source: Image.Exif) -> dict[int, Any]:
    """The new value of each tag that changes, if the source has it. None drops the tag."""
    new: dict[int, Any] = dict.fromkeys([*LAYOUT_TAGS, Tag.InterColorProfile, Tag.XMLPacket])
    new |= {Tag.ExifImageWidth: picture.width, Tag.ExifImageHeight: picture.height}
    if picture.has_moved:  # XPosition, YPosition and SubjectArea
        new |= dict.fromkeys([286, 287, 0x9214, Tag.SubjectLocation])
    if picture.orientation != 1:
        new[Tag.Orientation] = None
    if picture.is_transposed and {Tag.XResolution, Tag.YResolution} <= source.keys():
        new[Tag.XResolution] = source[Tag.YResolution]
        new[Tag.YResolution] = source[Tag.XResolution]
    if isinstance(old := source.get(Tag.ImageDescription), str) and (
        (text := without_offsets(_without_sizes(old))) != old
    ):
        new[Tag.ImageDescription] = text.encode("latin-1") or None
    return new


def without_offsets(description: str) -> str:
    """`description` without its references to other places in the file."""
    text, count = _TABLE_OFFSET.subn("Other", description)
    if count:
        notify(Fate.DROPPED, "the scaling tables that the description points to")
    return text


def _without_sizes(description: str) -> str:
    """OME and tifffile describe a TIFF's sizes, and readers take stale ones for damage."""
    with suppress(ValueError):
        fields = json.loads(description)
        if isinstance(fields, dict) and fields.pop("shape", None):
            return json.dumps(fields) if fields else ""
    return "" if OME_NAMESPACE in description else description
