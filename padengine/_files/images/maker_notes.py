"""Carrying a camera's maker note into another file.

Many notes hold offsets from the file's header, so a note keeps its own offset where it can.
"""

import io
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from padengine._files.images.directories import SIZES, Entry, Layout
from padengine._files.notices import Fate, notify

_FARTHEST_OFFSET = 2**20  # The gap before the note is wasted.
_MOST_OVERHANG_BYTES = 1024  # Some cameras state a length that leaves out the last values.
_START_OF_JPEG = b"\xff\xd8\xff"


class MakerNote(NamedTuple):
    """`kept` is the source's bytes from `start` on: the note, and what it may point to."""

    entry: Entry
    data: bytes
    start: int
    kept: bytes


def read(source: Image.Exif, block: bytes | None) -> MakerNote | None:
    """The note of `source`. `block` is the whole of its EXIF, if that may be copied with it."""
    data = source.get_ifd(IFD.Exif).get(Tag.MakerNote) if IFD.Exif in source else None
    layout = Layout(source.endian or "<", source.bigtiff)
    if not isinstance(data, bytes) or len(data) < layout.row.size:
        return None
    entry = {row.code: row for row in layout.entries(source.fp, source[IFD.Exif])}[Tag.MakerNote]
    if block:
        return MakerNote(entry, data, 0, block)
    source.fp.seek(entry.value)
    kept = source.fp.read(max(len(data), reach(data, entry.value)))
    note = MakerNote(entry, data, entry.value, kept)
    _check_preview(source, note)
    return note


def write(file: IO[bytes], note: MakerNote, room: float) -> Entry | None:
    """Add `note` to the end of `file`, within its first `room` bytes. Returns the row for it."""
    end, offset = file.seek(0, io.SEEK_END), note.entry.value
    if end <= offset <= _FARTHEST_OFFSET and note.start + len(note.kept) <= room:
        file.write(note.kept[file.seek(max(end, note.start)) - note.start :])
        notify(Fate.COPIED, "the maker note")
        return note.entry
    if not reach(note.data, offset) and end + len(note.data) <= room:
        file.write(bytes(end % 2) + note.data)
        notify(Fate.COPIED, "the maker note")
        return note.entry._replace(value=end + end % 2)
    notify(Fate.DROPPED, "the maker note")
    return None


def reach(data: bytes, offset: int) -> int:
    """How far past its start a note at `offset` points, by offsets from the file's header."""
    spans = ((row.value - offset, row.size) for row in _possible_rows(data))
    most = len(data) + _MOST_OVERHANG_BYTES
    return max((at + size for at, size in spans if size >= 4 and 0 <= at <= most - size), default=0)


def _check_preview(source: Image.Exif, note: MakerNote) -> None:
    """Tell the user if the note points to a JPEG that is not kept with it."""
    # A TIFF's own strips can be JPEGs, and a small number in the note can equal their offset.
    pixels = {*np.ravel(source.get(Tag.StripOffsets) or source.get(Tag.TileOffsets) or ())}
    values = {row.value for row in _possible_rows(note.data)}
    for place in values | {note.entry.value + value for value in values}:
        if place not in pixels and not 0 <= place - note.start < len(note.kept):
            source.fp.seek(place)
            if source.fp.read(len(_START_OF_JPEG)) == _START_OF_JPEG:
                notify(Fate.DROPPED, "the maker note's preview")


def _possible_rows(data: bytes) -> Iterator[Entry]:
    """Every 12 bytes of `data` that could be a row of tags, as each maker has its own layout."""
    for order in "<>":
        row = np.dtype(f"{order}u2,{order}u2,{order}u4,{order}u4")
        rows = np.ndarray(max(len(data) - row.itemsize + 1, 0), row, data, strides=(1,))
        yield from map(Entry._make, rows[np.isin(rows["f1"], [*SIZES])].tolist())
