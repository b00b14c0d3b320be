"""A source's EXIF or TIFF tags, and what becomes of each."""

import io
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

from PIL.ExifTags import IFD, Base

from padengine._files.images import maker_notes, photoshop, rules
from padengine._files.images.tags import ASCII, BYTE, LONG, POINTERS, RATIONAL, Layout, Tag
from padengine._files.job import Fate, notify
from padengine._places import Change

PREFIX = b"Exif\0\0"
OME_NAMESPACE = "openmicroscopy.org/Schemas/OME"
# How a TIFF page stores its pixels. These lie among the EXIF tags, and the result has its own.
LAYOUT_TAGS = frozenset({
    *(254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 288, 289, 292, 293, 317),
    *(320, 322, 323, 324, 325, 330, 338, 339, 347, *range(512, 522), 529, 530, 531, 532),
    *(32997, 32998, 50674),
})  # fmt: skip
# The standard tags, without DNG's and those whose bytes only their maker can read.
_UNDERSTOOD = {code for code in Base if code < 50000} - {Base.MakerNote}
_WRITTEN_ANEW = {*LAYOUT_TAGS, Base.InterColorProfile, Base.XMLPacket}
_FILTERS: dict[int, Any] = {
    Base.ImageResources: photoshop.updated,
    Base.IPTCNAA: photoshop.captions,
}
_TRANSPOSED: dict[int, int] = {
    Base.XResolution: Base.YResolution,
    Base.YResolution: Base.XResolution,
}
_HEADERS = {"<": b"II*\0", ">": b"MM\0*"}
_THUMBNAIL_TAGS = {Base.JpegIFOffset: Base.JpegIFByteCount, Base.StripOffsets: Base.StripByteCounts}
_TABLE_KINDS = (13, 18)  # The value is an offset into the source file.


class Exif(NamedTuple):
    """The first table of tags."""

    tags: list[Tag] = []  # noqa: RUF012
    byteorder: str = "<"  # A maker note is read in its file's order, so the result keeps this.
    after_note: bytes = b""  # The bytes that follow the maker note, which it may point to.
    names: Any = {}  # noqa: RUF012  # Of tags by their code, for notices.

    def label(self, code: int) -> str:
        """A tag's name in a notice."""
        name = f"tag {code} {self.names.get(code, '')}".strip()
        return "the maker note" if code == Base.MakerNote else name


def parsed(block: bytes) -> Exif:
    """The tags in the bytes of EXIF, without the thumbnail."""
    data = bytearray(block.removeprefix(PREFIX).removeprefix(PREFIX))  # Some programs add two.
    layout = Layout(">" if data.startswith(b"MM") else "<")
    first = int.from_bytes(data[4:8], "big" if data.startswith(b"MM") else "little")
    tags, second = layout.read(file := io.BytesIO(data), first)
    thumbnail = {tag.code: tag.value for tag in layout.read(file, second)[0]}
    for starts, counts in _THUMBNAIL_TAGS.items():
        for start, count in zip(thumbnail.get(starts, ()), thumbnail.get(counts, ()), strict=False):
            notify(Fate.DROPPED, "the thumbnail")
            cells = slice(int(start), int(start) + int(count))
            data[cells] = bytes(len(data[cells]))
    note = maker_notes.note_in(tags)
    after_note = data[note.offset + len(note.data) :] if note else b""
    return Exif(tags, layout.byteorder, bytes(after_note))


def updated(exif: Exif, change: Change, *, is_camera: bool = False) -> Iterator[Tag]:
    """The tags that still apply after `change`, with their new values."""
    tags = [tag for tag in exif.tags if tag.code not in _WRITTEN_ANEW]
    new = rules.updates({tag.code: tag.value for tag in tags}, change, exif.label)
    for tag in tags:
        code, label = tag.code, exif.label(tag.code)
        if code in new:
            if isinstance(new[code], Fraction):
                yield Tag(code, RATIONAL, [new[code].as_integer_ratio()])
            elif new[code] is not None:
                yield Tag(code, LONG, [new[code]])
        elif code == IFD.Exif:
            yield tag._replace(
                value=[*updated(exif._replace(tags=tag.value), change, is_camera=True)]
            )
        elif code in POINTERS:
            yield tag
        elif code in _TRANSPOSED and change.is_transposed:
            yield tag._replace(code=_TRANSPOSED[code])
        elif code == Base.Orientation and change.is_turned:
            continue
        elif code == Base.ImageDescription:
            if text := _description(tag.data.rstrip(b"\0").decode("latin-1"), change):
                yield Tag(code, ASCII, text.encode("latin-1") + b"\0")
        elif code in _FILTERS:
            if data := _FILTERS[code](tag.data, change):
                yield tag if data == tag.data else Tag(code, BYTE, data)
        elif code == Base.MakerNote and is_camera and not change.is_cropped:
            yield tag  # `maker_notes.place` has the last word.
        elif tag.kind in _TABLE_KINDS or (code == Base.MakerNote and maker_notes.reach(tag)):
            notify(Fate.DROPPED, label)
        elif code not in _UNDERSTOOD:
            if rules.is_copied(label, change):
                yield tag
        elif not rules.shows_too_much(label, tag.value, change):
            yield tag


def _description(text: str, change: Change) -> str:
    """`text` without OME's or tifffile's sizes, as readers take stale ones for damage."""
    with suppress(ValueError):
        fields = json.loads(text)
        if isinstance(fields, dict) and fields.pop("shape", None):
            return rules.without_pictures(json.dumps(fields), change) if fields else ""
    return "" if OME_NAMESPACE in text else rules.description(text, change)


def as_block(exif: Exif, room: float = math.inf) -> bytes:
    """The bytes of EXIF, for a file that has `room` for so many. Empty if there are no tags."""
    file, layout = io.BytesIO(_HEADERS[exif.byteorder] + bytes(4)), Layout(exif.byteorder)
    layout.chain(file, [maker_notes.place(file, exif.tags, exif.after_note, room - len(PREFIX))])
    return PREFIX + file.getvalue() if exif.tags else b""
