"""The tables of tags in EXIF and TIFF, with each value as it is stored.

Pillow would change the types and the text of tags, and both it and tifffile move a maker note.
"""

import io
import struct
from collections.abc import Iterable
from fractions import Fraction
from typing import IO, Any, NamedTuple

import numpy as np
from PIL.ExifTags import IFD

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, LONG8, UTF8 = 1, 2, 3, 4, 5, 7, 16, 129
POINTERS = (IFD.Exif, IFD.GPSInfo, IFD.Interop)
# NumPy's name for one value of each kind.
_CLASSIC = ("u1", "u1", "u2", "u4", "2u4", "i1", "u1", "i2", "i4", "2i4", "f4", "f8", "u4")
FORMATS = dict(enumerate(_CLASSIC, 1)) | {LONG8: "u8", 17: "i8", 18: "u8", UTF8: "u1"}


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

    byteorder: str = "<"
    is_big: bool = False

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

    def linked(self, file: IO[bytes], tag: Tag) -> Tag:
        """`tag` as a row holds it. A nested table is added to `file`, and becomes its offset."""
        if tag.code not in POINTERS:
            return tag
        return Tag(tag.code, LONG8 if self.is_big else LONG, [self.append(file, tag.value)])

    def append(self, file: IO[bytes], tags: Iterable[Tag]) -> int:
        """Add a table to the end of `file`, and return its offset. It ends with an empty link."""
        (count, row, link), rows = self._structs(), []
        for tag in sorted((self.linked(file, tag) for tag in tags), key=lambda tag: tag.code):
            dtype, data = np.dtype(self.byteorder + FORMATS[tag.kind]), tag.value
            data = data if isinstance(data, bytes) else np.asarray(data, dtype.base).tobytes()
            length = len(data) // dtype.itemsize
            if len(data) > link.size:
                data = link.pack(tag.offset if tag.is_written else _append(file, data))
            rows.append(row.pack(tag.code, tag.kind, length, data))
        return _append(file, count.pack(len(rows)) + b"".join(rows) + bytes(link.size))

    def chain(self, file: IO[bytes], tables: Iterable[Iterable[Tag]]) -> None:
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
