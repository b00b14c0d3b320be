"""What an image carries beside its pixels, in the forms that several formats share."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from PIL.ExifTags import GPS, IFD, TAGS, Base
from PIL.TiffTags import ASCII, BYTE, LONG, RATIONAL

from padengine import ArgumentError
from padengine._files.images import rules
from padengine._files.images.tags import POINTERS, Exif, Tag, as_block, find, reach
from padengine._files.job import Fate, FileJob, notify
from padengine._places import Change

# The formats that hold EXIF, XMP and a profile, with their room for EXIF in bytes.
_ROOM = {"JPEG": 65_533, **dict.fromkeys(("PNG", "TIFF", "WEBP", "AVIF", "JPEG2000"), math.inf)}
_RIGHTS = re.compile(rb"(?s)<dc:rights.*?>\s*[^<\s].*?</dc:rights>|dc:rights=.\w")
_INDEX, _ADOBE_RGB = 1, b"R03"  # As EXIF's interoperability index.
OME_NAMESPACE = "openmicroscopy.org/Schemas/OME"
# How a TIFF page stores its pixels. These lie among the EXIF tags, and the result has its own.
_LAYOUT_TAGS = {*range(254, 260), 262, 266, 273, 277, 278, 279, 284, 288, 289, 292, 293, 317, 320}
_LAYOUT_TAGS |= {*range(322, 326), 338, 339, 347, *range(512, 522), *range(529, 533)}
_LAYOUT_TAGS |= {32997, 32998, 50674}  # A volume's depths, and LERC's parameters.
# The standard tags, without DNG's and those whose bytes only their maker can read.
_UNDERSTOOD = {code for code in Base if code < 50000} - {Base.MakerNote}
_WRITTEN_ANEW = {*_LAYOUT_TAGS, Base.InterColorProfile, Base.XMLPacket}
_FILTERS: dict[int, Any] = {
    Base.ImageResources: rules.updated_resources,
    Base.IPTCNAA: rules.captions,
}
_DENSITIES = {Base.XResolution, Base.YResolution}
_TABLE_KINDS = (13, 18)  # The value is an offset into the source file.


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
    change: Change = Change(0, 0)  # noqa: RUF009  # What the job does. `carried` sets it.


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
    tags = [*_updated(metadata.exif.tags, change)]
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
        change=change,
        exif=metadata.exif._replace(tags=tags),
        dpi=dpi[::-1] if dpi and change.is_transposed else dpi,
        xmp=metadata.xmp and rules.updated_xmp(metadata.xmp, change),
        comment=None if rules.shows_too_much("the comment", comment, change) else comment,
    )


def options_for(metadata: Metadata, kind: str) -> dict[str, Any]:
    """The options with which Pillow saves `metadata` in format `kind`."""
    options = {name: getattr(metadata, name) for name in ("icc_profile", "dpi", "xmp", "comment")}
    options["exif"] = as_block(metadata.exif, _ROOM.get(kind, 0))
    return {name: value for name, value in options.items() if value}


def _updated(tags: list[Tag], change: Change, *, is_camera: bool = False) -> Iterator[Tag]:
    """The tags that still apply after `change`, with their new values."""
    tags = [tag for tag in tags if tag.code not in _WRITTEN_ANEW]
    new = rules.updates({tag.code: tag.value for tag in tags}, change, _label)
    for tag in tags:
        code, label = tag.code, _label(tag.code)
        if code in new:
            if isinstance(new[code], Fraction):
                yield Tag(code, RATIONAL, [new[code].as_integer_ratio()])
            elif new[code] is not None:
                yield Tag(code, LONG, [new[code]])
        elif code == IFD.Exif:
            yield tag._replace(value=[*_updated(tag.value, change, is_camera=True)])
        elif code in POINTERS:
            yield tag
        elif code in _DENSITIES and change.is_transposed:
            yield tag._replace(code=min(_DENSITIES - {code}))
        elif code == Base.Orientation and change.is_turned:
            continue
        elif code == Base.ImageDescription:
            if text := _description(tag.data.rstrip(b"\0").decode("latin-1"), change):
                yield Tag(code, ASCII, text.encode("latin-1") + b"\0")
        elif code in _FILTERS:
            if data := _FILTERS[code](tag.data, change):
                yield tag if data == tag.data else Tag(code, BYTE, data)
        elif code == Base.MakerNote and is_camera and not change.is_cropped:
            yield tag  # `place_note` decides whether it can be kept.
        elif tag.kind in _TABLE_KINDS or (code == Base.MakerNote and reach(tag)):
            notify(Fate.DROPPED, label)
        elif code not in _UNDERSTOOD:
            if rules.is_copied(label, change):
                yield tag
        elif not rules.shows_too_much(label, tag.value, change):
            yield tag


def _label(code: int) -> str:
    name = f"tag {code} {TAGS.get(code, '')}"
    return "the maker note" if code == Base.MakerNote else name.strip()


def _description(text: str, change: Change) -> str:
    """`text` without OME's or tifffile's sizes, as readers take stale ones for damage."""
    with suppress(ValueError):
        fields = json.loads(text)
        if isinstance(fields, dict) and fields.pop("shape", None):
            return rules.without_pictures(json.dumps(fields), change) if fields else ""
    return "" if OME_NAMESPACE in text else rules.description(text, change)
