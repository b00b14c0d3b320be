"""What an image carries beside its pixels, in the forms that several formats share."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from padengine._errors import ArgumentError
from padengine._files.images import jpeg_segments, rules, xmp
from padengine._files.images.exif import block_for
from padengine._files.images.picture import Picture
from padengine._files.notices import Fate, notify

_EXIF_ROOM = {"JPEG": 65_533, **dict.fromkeys(("PNG", "WEBP", "AVIF", "JPEG2000"), math.inf)}
_RIGHTS = re.compile(rb"(?s)<dc:rights.*?>\s*[^<\s].*?</dc:rights>|dc:rights=.\w")
_ADOBE_RGB = "R03"  # As EXIF's interoperability index.


@dataclass
class Metadata:
    """`settings` are what only `format`, the source's own, can use when it saves."""

    format: str = ""
    exif: Image.Exif = field(default_factory=Image.Exif)
    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    xmp: bytes | None = None
    comment: bytes | str | None = None
    segments: list[tuple[str, bytes]] = field(default_factory=list)  # A JPEG's, by marker.
    resources: bytes = b""  # Photoshop's, in a JPEG.
    copyright: bytes = b""  # A notice that is not in EXIF or XMP.
    settings: dict[str, Any] = field(default_factory=dict)
    # The names of what only `format` can hold. Without a meaning, the pixels would be misread.
    own_details: list[str] = field(default_factory=list)
    own_meanings: list[str] = field(default_factory=list)


def check_carried(metadata: Metadata, kind: str) -> None:
    """Refuse format `kind` if it cannot hold something that gives the pixels their meaning."""
    exif, is_other = metadata.exif, kind != metadata.format
    lost = metadata.own_meanings * is_other
    if kind not in (*_EXIF_ROOM, "TIFF"):
        has_index = IFD.Exif in exif and IFD.Interop in exif.get_ifd(IFD.Exif)
        stated = {
            "colour profile": metadata.icc_profile,
            "colour space": has_index and _ADOBE_RGB in exif.get_ifd(IFD.Interop).values(),
            "copyright": metadata.copyright or _notice(exif) or _RIGHTS.search(metadata.xmp or b""),
            "GPS position": GPS.GPSLatitude in exif.get_ifd(IFD.GPSInfo),
        }
        lost += [name for name, value in stated.items() if value]
        if metadata.xmp or (exif and metadata.format != "TIFF"):
            notify(Fate.NOT_CARRIED, "the EXIF or XMP")
    if lost:
        raise ArgumentError(
            f"{kind} cannot keep this image's {lost[0]}; choose another format, or pass --strip"
        )
    for what in metadata.own_details * is_other:
        notify(Fate.NOT_CARRIED, what)
    if metadata.comment and is_other and kind not in ("JPEG", "GIF"):
        notify(Fate.NOT_CARRIED, "the comment")


def _notice(exif: Image.Exif) -> str:
    """EXIF's copyright notice. Cameras that have none write blanks."""
    return str(exif.get(Tag.Copyright) or "").strip("\0 ")


def credit_for(metadata: Metadata, kind: str) -> bytes:
    """The copyright notice that must move into EXIF, since format `kind` has no other place."""
    return b"" if kind == metadata.format or _notice(metadata.exif) else metadata.copyright


def options_for(picture: Picture, metadata: Metadata, kind: str) -> dict[str, Any]:
    """The options with which Pillow saves `metadata` in format `kind`, if that has room."""
    dpi, change, credit = metadata.dpi, picture.change, credit_for(metadata, kind)
    options: dict[str, Any] = {
        "exif": kind in _EXIF_ROOM and block_for(picture, metadata.exif, _EXIF_ROOM[kind], credit),
        "icc_profile": metadata.icc_profile,
        "dpi": dpi[::-1] if dpi and picture.is_transposed else dpi,
        "xmp": metadata.xmp and xmp.updated(metadata.xmp, change),
        "extra": jpeg_segments.carried(metadata.segments, metadata.resources, change, kind),
    }
    if not rules.shows_too_much("the comment", metadata.comment, change):
        options["comment"] = metadata.comment
    return {name: value for name, value in options.items() if value}
