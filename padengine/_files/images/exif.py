"""A source's EXIF, written for the padded picture: as one byte string, or as tables in a TIFF."""

import io
import math
import struct
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from padengine._files.images import maker_notes
from padengine._files.images.directories import Layout
from padengine._files.images.exif_changes import changes
from padengine._files.images.exif_patching import patched
from padengine._files.images.maker_notes import MakerNote
from padengine._files.images.picture import Picture
from padengine._files.notices import Fate, notify

Tags = dict[int, Any]
_NESTED = (IFD.Exif, IFD.GPSInfo)
_PREFIX = b"Exif\0\0"
_SPARE_BYTES = 64  # For the header, the rows that point to the note and the tables, and alignment.


class Nested(NamedTuple):
    """The camera and GPS tables, and the maker note that belongs in the first."""

    tables: dict[int, Tags]
    note: MakerNote | None


def block_for(picture: Picture, source: Image.Exif, room: float, credit: bytes) -> bytes:
    """EXIF for a file that has `room` bytes for it. Empty if no tag is left.

    `credit` is a copyright notice to add, or is empty.
    """
    block = patched(source, changes(picture, source))
    # The bytes between the tags may hold a preview, so a crop keeps the tags alone.
    if credit or picture.change.is_cropped:
        return _rebuilt(picture, source, room, credit)
    if block is None or len(_PREFIX + block) > room:
        return _rebuilt(picture, source, room, credit)
    if IFD.Exif in source and Tag.MakerNote in source.get_ifd(IFD.Exif):
        notify(Fate.COPIED, "the maker note")
    return block and _PREFIX + block


def _rebuilt(picture: Picture, source: Image.Exif, room: float, credit: bytes) -> bytes:
    main, nested = (
        main_tags(picture, source, credit),
        nested_tags(picture, source, with_block=False),
    )
    if not (main or nested.tables):
        return b""
    file, layout = io.BytesIO(bytes(8)), Layout(source.endian or "<")
    tables = [(None, main), *nested.tables.items()]
    room -= sum(len(layout.encoded(tags, 0, code)) for code, tags in tables) + _SPARE_BYTES
    main |= write_nested(file, layout, nested, room)
    header = layout.magic + struct.pack(layout.byteorder + "I", layout.append(file, main))
    return _PREFIX + header + file.getvalue()[len(header) :]


def main_tags(picture: Picture, source: Image.Exif, credit: bytes) -> Tags:
    """The tags of the first table, without its pointers to the nested ones."""
    tags = _carried(source, changes(picture, source) | dict.fromkeys(_NESTED))
    return tags | ({Tag.Copyright: credit} if credit else {})


def nested_tags(picture: Picture, source: Image.Exif, *, with_block: bool = True) -> Nested:
    """The camera and GPS tables and the maker note, updated for `picture`.

    With `with_block`, the note comes with all of the source's EXIF bytes, as it may point to any.
    """
    new = changes(picture, source)
    block = patched(source, new) if with_block else None
    note = None if picture.change.is_cropped else maker_notes.read(source, block)
    tables = {int(code): _carried(source.get_ifd(code), new) for code in _NESTED if code in source}
    details = tables.get(IFD.Exif, {})
    if IFD.Interop in details:  # Otherwise the encoder would copy the table's old offset.
        details[IFD.Interop] = source.get_ifd(IFD.Interop)
    if note:
        del details[Tag.MakerNote]
    return Nested(tables, note)


def write_nested(file: IO[bytes], layout: Layout, nested: Nested, room: float = math.inf) -> Tags:
    """Add the tables to the end of `file`. Returns the tags that point to them."""
    note = nested.note and maker_notes.write(file, nested.note, room)
    pointers = {}
    for code, tags in nested.tables.items():
        stand_in = {Tag.MakerNote: b"\0"} if note and code == IFD.Exif else {}
        pointers[code] = offset = layout.append(file, tags | stand_in, code)
        if note and stand_in:
            rows = [note if row.code == note.code else row for row in layout.entries(file, offset)]
            layout.write_entries(file, offset, rows)
    return pointers


def _carried(tags: Mapping[int, Any], new: Tags) -> Tags:
    """`tags` as they can be written at other offsets, with the values in `new`."""
    values = {code: (new if code in new else tags)[code] for code in tags}
    return {
        c: _Verbatim(v) if isinstance(v, str) else v for c, v in values.items() if v is not None
    }


class _Verbatim(str):
    """Pillow reads EXIF text as Latin-1, but writes a "?" for all that is not ASCII.

    This string encodes as Latin-1 instead. Bytes would work too, but would change the type of a tag
    that Pillow does not know.
    """

    def encode(self, encoding: str = "", errors: str = "strict") -> bytes:
        return super().encode("latin-1", errors)
