"""The tables of tags in EXIF and TIFF, with each value as it is stored.

Pillow would change the types and the text of tags, and both it and tifffile move a maker note.
"""

import io
import math
import struct
from collections.abc import Iterator
from fractions import Fraction
from typing import IO, Any, NamedTuple

import numpy as np
from PIL.ExifTags import IFD, Base
from PIL.TiffTags import LONG, LONG8

from padengine._files.job import Fate, notify

UTF8 = 129  # EXIF's newer kind of text.
POINTERS = (IFD.Exif, IFD.GPSInfo, IFD.Interop)
# NumPy's name for one value of each kind.
_CLASSIC = ("u1", "u1", "u2", "u4", "2u4", "i1", "u1", "i2", "i4", "2i4", "f4", "f8", "u4")
FORMATS = dict(enumerate(_CLASSIC, 1)) | {LONG8: "u8", 17: "i8", 18: "u8", UTF8: "u1"}
PREFIX = b"Exif\0\0"
_THUMBNAIL_TAGS = {Base.JpegIFOffset: Base.JpegIFByteCount, Base.StripOffsets: Base.StripByteCounts}
_FARTHEST_OFFSET = 2**20  # The gap before the note is wasted.
_MOST_OVERHANG_BYTES = 1024  # Some cameras state a length that leaves out the last values.
_SPARE_BYTES = 32  # For the note's row, and alignment.
_START_OF_JPEG = b"\xff\xd8\xff"


class Tag(NamedTuple):
    """A row of a table. `value` is bytes, an array of numbers, or the tags of a nested table."""

    code: int
    kind: int
    value: Any
    offset: int = 0  # Where the value lies in its file.
    is_written: bool = False  # Whether it already lies there in the result.

    @property
    def data(self) -> bytes:
        """The value as it was stored."""
        return self.value if isinstance(self.value, bytes) else bytes(self.value.tobytes())


def find(tags: Any, *path: int) -> Any:
    """The value of a tag, or None. `path` has the codes of the tables above it, then its own."""
    for code in path:
        tags = next((tag.value for tag in tags or () if tag.code == code), None)
    return tags


def as_fraction(value: Any) -> Fraction:
    """The first number in a tag's value."""
    return Fraction(*np.ravel(value[0]).tolist())


class Layout(NamedTuple):
    """How a file stores its tables."""

    byteorder: Any = "<"
    is_big: bool = False

    @property
    def header(self) -> bytes:
        """The start of a file that has no table yet."""
        fields, version = ("2sHH10x", (43, 8)) if self.is_big else ("2sH4x", (42,))
        mark = b"II" if self.byteorder == "<" else b"MM"
        return struct.pack(self.byteorder + fields, mark, *version)

    def _structs(self) -> tuple[struct.Struct, ...]:
        """A table's count of rows, a row, and an offset."""
        fields = ("Q", "HHQ8s", "Q") if self.is_big else ("H", "HHI4s", "I")
        return tuple(struct.Struct(self.byteorder + field) for field in fields)

    def read(self, file: Any, offset: int, depth: int = 2) -> tuple[list[Tag], int]:
        """The table at `offset`, as far as a damaged file holds it, and the next one's offset."""
        (count, row, link), end = self._structs(), file.seek(0, io.SEEK_END)
        if not 8 <= offset <= end - count.size:
            return [], 0
        file.seek(offset)
        rows = min(count.unpack(file.read(count.size))[0], (end - file.tell()) // row.size, 2**16)
        table, tags = file.read(rows * row.size + link.size), []
        for code, kind, length, data in row.iter_unpack(table[: rows * row.size]):
            dtype, (at,) = np.dtype(self.byteorder + FORMATS.get(kind, "u1")), link.unpack(data)
            if length * dtype.itemsize > link.size:
                file.seek(min(at, end))
                data = file.read(min(length * dtype.itemsize, end - file.tell()))
            numbers = np.frombuffer(data, dtype, min(length, len(data) // dtype.itemsize))
            if kind not in FORMATS or not numbers.size or (code in POINTERS and not depth):
                continue
            if code in POINTERS:
                tags.append(Tag(code, kind, self.read(file, int(numbers.flat[0]), depth - 1)[0]))
            else:
                tags.append(Tag(code, kind, bytes(numbers) if dtype == "u1" else numbers, at))
        return tags, link.unpack(table[rows * row.size :].ljust(link.size, b"\0"))[0]

    def append(self, file: IO[bytes], tags: list[Tag]) -> int:
        """Add a table to the end of `file`, and return its offset. It ends with an empty link."""
        (count, row, link), rows = self._structs(), []
        nested = {tag.code: self.append(file, tag.value) for tag in tags if tag.code in POINTERS}
        for tag in sorted(tags, key=lambda tag: tag.code):
            if tag.code in nested:  # The row of a nested table holds its offset.
                tag = Tag(tag.code, LONG8 if self.is_big else LONG, [nested[tag.code]])
            dtype, data = np.dtype(self.byteorder + FORMATS[tag.kind]), tag.value
            data = data if isinstance(data, bytes) else np.asarray(data, dtype.base).tobytes()
            length = len(data) // dtype.itemsize
            if len(data) > link.size:
                data = link.pack(tag.offset if tag.is_written else _append(file, data))
            rows.append(row.pack(tag.code, tag.kind, length, data))
        return _append(file, count.pack(len(rows)) + b"".join(rows) + bytes(link.size))

    def chain(self, file: IO[bytes], tables: list[list[Tag]]) -> None:
        """Add `tables` to the end of `file`, and make them its pages."""
        link = self._structs()[-1]
        previous = link.size  # The header links to the first table, and each table to the next.
        for tags in tables:
            offset = self.append(file, tags)
            own_link = file.tell() - link.size
            file.seek(previous)
            file.write(link.pack(offset))
            previous = own_link


def _append(file: IO[bytes], data: bytes) -> int:
    """Add `data` to the end of `file`, at an even offset, and return that."""
    file.write(bytes(file.seek(0, io.SEEK_END) % 2))
    offset = file.tell()
    file.write(data)
    return offset


class Exif(NamedTuple):
    """The first table of tags."""

    tags: list[Tag] = []  # noqa: RUF012
    byteorder: str = "<"  # A maker note is read in its file's order, so the result keeps this.
    after_note: bytes = b""  # The bytes that follow the maker note, which it may point to.


def parsed_exif(block: bytes) -> Exif:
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
    note = _note_in(tags)
    after_note = data[note.offset + len(note.data) :] if note else b""
    return Exif(tags, layout.byteorder, bytes(after_note))


def as_block(exif: Exif, room: float = math.inf) -> bytes:
    """The bytes of EXIF, for a file that has `room` for so many. Empty if there are no tags."""
    layout = Layout(exif.byteorder)
    file = io.BytesIO(layout.header)
    layout.chain(file, [place_note(file, exif, room - len(PREFIX))])
    return PREFIX + file.getvalue() if exif.tags else b""


def _note_in(tags: list[Tag]) -> Tag | None:
    return next((tag for tag in find(tags, IFD.Exif) or () if tag.code == Base.MakerNote), None)


def bytes_after_note(file: Any, tags: list[Tag], pixel_offsets: Any) -> bytes:
    """What a TIFF's note points to just past its end. A preview that lies farther off is lost."""
    if not (note := _note_in(tags)):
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


def place_note(file: IO[bytes], exif: Exif, room: float = math.inf) -> list[Tag]:
    """Write the maker note at its old offset if possible: many hold offsets from the header.

    Returns the tags to write next. With them, the file stays within `room` bytes.
    """
    if not (note := _note_in(exif.tags)):
        return exif.tags
    camera = [tag for tag in find(exif.tags, IFD.Exif) if tag.code != Base.MakerNote]
    tags = [tag._replace(value=camera) if tag.code == IFD.Exif else tag for tag in exif.tags]
    Layout().append(others := io.BytesIO(), tags)
    end, room = file.seek(0, io.SEEK_END), room - others.tell() - _SPARE_BYTES
    length = max(len(note.data), reach(note))
    if end <= note.offset <= min(_FARTHEST_OFFSET, room - length):
        # Zeros at the end are padding, or were the thumbnail.
        kept = (note.data + exif.after_note).rstrip(b"\0").ljust(length, b"\0")
        file.write((bytes(note.offset - end) + kept)[: int(min(room - end, 2**62))])
        camera.append(note._replace(is_written=True))
    elif not reach(note) and end + length <= room:
        camera.append(note)
    notify(Fate.COPIED if _note_in(tags) else Fate.DROPPED, "the maker note")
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
