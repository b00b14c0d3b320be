"""What an image carries beside its pixels, in the forms that several formats share."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from padengine._files.images.picture import Picture

# How a TIFF page stores its pixels. These lie among the EXIF tags, and the result has its own.
LAYOUT_TAGS = frozenset({
    *(254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 288, 289, 292, 293, 317),
    *(320, 322, 323, 324, 325, 330, 338, 339, 347, *range(512, 522), 529, 530, 531, 532),
    *(32997, 32998, 50674),
})  # fmt: skip
OME_NAMESPACE = "openmicroscopy.org/Schemas/OME"
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation="\d"|<tiff:Orientation>\d</tiff:Orientation>')


@dataclass
class Metadata:
    """`settings` are options for saving in `format`, the source's own."""

    format: str
    exif: Image.Exif
    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    xmp: bytes | None = None
    comment: bytes | str | None = None
    settings: dict[str, Any] = field(default_factory=dict)


def options_for(picture: Picture, metadata: Metadata) -> dict[str, Any]:
    """The options with which Pillow saves `metadata` in any format that has room for it."""
    dpi = metadata.dpi
    options = {
        "exif": exif_for(picture, metadata.exif),
        "icc_profile": metadata.icc_profile,
        "dpi": dpi[::-1] if dpi and picture.is_transposed else dpi,
        "xmp": metadata.xmp and xmp_for(picture, metadata.xmp),
        "comment": metadata.comment,
    }
    return {name: value for name, value in options.items() if value}


def xmp_for(picture: Picture, xmp: bytes) -> bytes:
    """`xmp` without the turn that the pixels have been given."""
    return xmp if picture.orientation == 1 else _XMP_ORIENTATION.sub(b"", xmp)


def exif_for(picture: Picture, source: Image.Exif) -> Image.Exif:
    """The tags of `source`, changed to suit the padded `picture`."""
    exif = Image.Exif()
    exif.endian = source.endian or "<"
    dropped = LAYOUT_TAGS | {Tag.InterColorProfile}
    if picture.has_moved:
        dropped |= {286, 287}  # XPosition and YPosition
    if picture.orientation != 1:
        dropped |= {Tag.Orientation}
    tags = {tag: source[tag] for tag in source.keys() - dropped}
    if picture.is_transposed and {Tag.XResolution, Tag.YResolution} <= tags.keys():
        tags[Tag.XResolution], tags[Tag.YResolution] = tags[Tag.YResolution], tags[Tag.XResolution]
    if description := _without_sizes(tags.pop(Tag.ImageDescription, "")):
        tags[Tag.ImageDescription] = description
    tags.pop(Tag.XMLPacket, None)
    exif.update(_verbatim(tags) | nested_tags(picture, source))
    return exif


def nested_tags(picture: Picture, source: Image.Exif) -> dict[int, dict[int, Any]]:
    """The camera and GPS directories, changed to suit the padded `picture`."""
    nested = {tag: _verbatim(source.get_ifd(tag)) for tag in {IFD.Exif, IFD.GPSInfo} & {*source}}
    details = nested.get(IFD.Exif, {})
    if Tag.ExifImageWidth in details:
        details[Tag.ExifImageWidth], details[Tag.ExifImageHeight] = picture.width, picture.height
    if IFD.Interop in details:  # Or the encoder copies its old offset.
        details[IFD.Interop] = source.get_ifd(IFD.Interop)
    if picture.has_moved:
        details.pop(0x9214, None)  # SubjectArea
        details.pop(Tag.SubjectLocation, None)
    return {int(tag): tags for tag, tags in nested.items()}


def _verbatim(tags: dict[int, Any]) -> dict[int, Any]:
    return {tag: _Verbatim(v) if isinstance(v, str) else v for tag, v in tags.items()}


class _Verbatim(str):
    """Pillow reads EXIF text as Latin-1, but writes a "?" for all that is not ASCII.

    Bytes would get past that too, but would change the type of a tag that Pillow does not know.
    """

    def encode(self, encoding: str = "", errors: str = "strict") -> bytes:
        return super().encode("latin-1", errors)


def _without_sizes(description: Any) -> Any:
    """OME and tifffile describe a TIFF's sizes, and readers take stale ones for damage."""
    with suppress(ValueError, TypeError):
        fields = json.loads(description)
        if isinstance(fields, dict) and fields.pop("shape", None):
            return json.dumps(fields) if fields else ""
    return "" if OME_NAMESPACE in str(description) else description
