"""Carrying a camera's maker note into another file.

Many notes hold offsets from the file's header, so a note keeps its own offset where it can.
"""

import io
import math
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from PIL.ExifTags import IFD, Base

from padengine._files.images.tags import FORMATS, Layout, Tag, find
from padengine._files.job import Fate, notify

_FARTHEST_OFFSET = 2**20  # The gap before the note is wasted.
_MOST_OVERHANG_BYTES = 1024  # Some cameras state a length that leaves out the last values.
_SPARE_BYTES = 32  # For the note's row, and alignment.
_START_OF_JPEG = b"\xff\xd8\xff"


def note_in(tags: list[Tag]) -> Tag | None:
    """The maker note in the camera's table."""
    return next((tag for tag in find(tags, IFD.Exif) or () if tag.code == Base.MakerNote), None)


def bytes_after(file: Any, tags: list[Tag], pixel_offsets: Any) -> bytes:
    """What a TIFF's note points to just past its end. A preview that lies farther off is lost."""
    if not (note := note_in(tags)):
        return b""
    length = max(len(note.data), reach(note))
    places = {place for value, _ in _possible_rows(note) for place in (value, note.offset + value)}
    # A TIFF's own strips can be JPEGs, and a small number in the note can equal their offset.
    for place in places - {*pixel_offsets}:
        file.seek(place)
        if not 0 <= place - note.offset < length and file.read(3) == _START_OF_JPEG:
            notify(Fate.DROPPED, "the maker note's preview")
    file.seek(note.offset + len(note.data))
    return bytes(file.read(length - len(note.data)))


def place(file: IO[bytes], tags: list[Tag], after: bytes, room: float = math.inf) -> list[Tag]:
    """Write the note in `tags` at its old offset, and the bytes `after` it, if that can be done.

    Returns the tags to write next. With them, the file stays within `room` bytes.
    """
    if not (note := note_in(tags)):
        return tags
    camera = [tag for tag in find(tags, IFD.Exif) if tag.code != Base.MakerNote]
    tags = [tag._replace(value=camera) if tag.code == IFD.Exif else tag for tag in tags]
    Layout().append(others := io.BytesIO(), tags)
    end, room = file.seek(0, io.SEEK_END), room - others.tell() - _SPARE_BYTES
    length = max(len(note.data), reach(note))
    if end <= note.offset <= min(_FARTHEST_OFFSET, room - length):
        # Zeros at the end are padding, or were the thumbnail.
        kept = (note.data + after).rstrip(b"\0").ljust(length, b"\0")
        file.write((bytes(note.offset - end) + kept)[: int(min(room - end, 2**62))])
        camera.append(note._replace(is_written=True))
    elif not reach(note) and end + length <= room:
        camera.append(note)
    notify(Fate.COPIED if note_in(tags) else Fate.DROPPED, "the maker note")
    return tags


def reach(note: Tag) -> int:
    """How far past its start `note` points, by offsets from the file's header."""
    spans = ((value - note.offset, size) for value, size in _possible_rows(note))
    most = len(note.data) + _MOST_OVERHANG_BYTES
    return max((at + size for at, size in spans if size >= 4 and 0 <= at <= most - size), default=0)


def _possible_rows(note: Tag) -> Iterator[tuple[int, int]]:
    """The value and size of every 12 bytes that could be a row: each maker has its own layout."""
    for order in "<>":
        row = np.dtype(f"{order}u2,{order}u2,{order}u4,{order}u4")
        rows = np.ndarray(max(len(note.data) - row.itemsize + 1, 0), row, note.data, strides=(1,))
        for _, kind, length, value in rows[np.isin(rows["f1"], [*FORMATS])].tolist():
            yield value, length * np.dtype(FORMATS[kind]).itemsize
