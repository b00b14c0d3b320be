"""What an image carries beside its pixels, in the forms that several formats share."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

from PIL.ExifTags import GPS, IFD, Base

from padengine import ArgumentError
from padengine._files.images import exif, rules, xmp
from padengine._files.images.exif import Exif
from padengine._files.images.tags import ASCII, Tag, find
from padengine._files.job import Fate, FileJob, notify
from padengine._places import Change

# The formats that hold EXIF, XMP and a profile, with their room for EXIF in bytes.
_ROOM = {"JPEG": 65_533, **dict.fromkeys(("PNG", "TIFF", "WEBP", "AVIF", "JPEG2000"), math.inf)}
_RIGHTS = re.compile(rb"(?s)<dc:rights.*?>\s*[^<\s].*?</dc:rights>|dc:rights=.\w")
_INDEX, _ADOBE_RGB = 1, b"R03"  # As EXIF's interoperability index.


@dataclass
class Metadata:
    """`settings` are what only `format`, the source's own, can use when it saves."""

    format: str = ""
    exif: Exif = field(default_factory=Exif)
    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    xmp: bytes | None = None
    comment: bytes | str | None = None
    copyright: bytes = b""  # A notice that is not in EXIF or XMP.
    settings: dict[str, Any] = field(default_factory=dict)
    # The names of what only `format` can hold. Without a meaning, the pixels would be misread.
    own_details: list[str] = field(default_factory=list)
    own_meanings: list[str] = field(default_factory=list)


def carried(metadata: Metadata, job: FileJob, change: Change) -> Metadata:
    """What the job's result holds of `metadata`, which must include all that gives it meaning."""
    if job.request.strip:
        return Metadata()
    kind, tags = job.kind, metadata.exif.tags
    # Cameras that have no notice write blanks.
    notice = bytes(find(tags, Base.Copyright) or b"").strip(b"\0 ")
    lost = metadata.own_meanings * (kind != metadata.format)
    if kind not in _ROOM:
        stated = {
            "colour profile": metadata.icc_profile,
            "colour space": _ADOBE_RGB in (find(tags, IFD.Exif, IFD.Interop, _INDEX) or b""),
            "copyright": metadata.copyright or notice or _RIGHTS.search(metadata.xmp or b""),
            "GPS position": find(tags, IFD.GPSInfo, GPS.GPSLatitude) is not None,
        }
        lost += [name for name, value in stated.items() if value]
        if metadata.xmp or (tags and metadata.format != "TIFF"):
            notify(Fate.NOT_CARRIED, "the EXIF or XMP")
        metadata = replace(metadata, exif=Exif(), xmp=None)
    if lost:
        raise ArgumentError(
            f"{kind} cannot keep this image's {lost[0]}; choose another format, or pass --strip"
        )
    tags = [*exif.updated(metadata.exif, change)]
    if kind != metadata.format:
        has_no_place = metadata.comment and kind not in ("JPEG", "GIF")
        for what in metadata.own_details + (["the comment"] if has_no_place else []):
            notify(Fate.NOT_CARRIED, what)
        if metadata.copyright and not notice:  # EXIF is the one place that formats share.
            tags = [tag for tag in tags if tag.code != Base.Copyright]
            tags.append(Tag(Base.Copyright, ASCII, metadata.copyright + b"\0"))
    comment, dpi = metadata.comment, metadata.dpi
    return replace(
        metadata,
        exif=metadata.exif._replace(tags=tags),
        dpi=dpi[::-1] if dpi and change.is_transposed else dpi,
        xmp=metadata.xmp and xmp.updated(metadata.xmp, change),
        comment=None if rules.shows_too_much("the comment", comment, change) else comment,
    )


def options_for(metadata: Metadata, kind: str) -> dict[str, Any]:
    """The options with which Pillow saves `metadata` in format `kind`."""
    options = {name: getattr(metadata, name) for name in ("icc_profile", "dpi", "xmp", "comment")}
    options["exif"] = exif.as_block(metadata.exif, _ROOM.get(kind, 0))
    return {name: value for name, value in options.items() if value}
