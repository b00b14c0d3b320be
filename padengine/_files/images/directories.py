"""The tables of tags in EXIF and TIFF, as bytes at an offset."""

import io
import struct
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import TiffImagePlugin, TiffTags

# The bytes of one value of each type.
SIZES = dict(enumerate([1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4], 1)) | dict.fromkeys((16, 17, 18), 8)


class Entry(NamedTuple):
    """A row of a table. `value` is the offset of any data that does not fit in the row."""

    code: int
    dtype: int
    length: int
    value: int

    @property
    def size(self) -> int:
        return SIZES.get(self.dtype, 0) * self.length


class Layout(NamedTuple):
    """How a file stores its tables."""

    byteorder: str
    is_big: bool = False

    @property
    def magic(self) -> bytes:
        order = b"II" if self.byteorder == "<" else b"MM"
        return order + struct.pack(self.byteorder + "H", 43 if self.is_big else 42)

    @property
    def row_count(self) -> struct.Struct:
        return struct.Struct(self.byteorder + ("Q" if self.is_big else "H"))

    @property
    def row(self) -> struct.Struct:
        return struct.Struct(self.byteorder + ("HHQQ" if self.is_big else "HHII"))

    def entries(self, file: IO[bytes], offset: Any) -> list[Entry]:
        """The table at `offset`, as far as a damaged file holds it."""
        if not isinstance(offset, int) or offset < 8:
            return []
        file.seek(offset)
        (count,) = self.row_count.unpack(
            file.read(self.row_count.size).ljust(self.row_count.size, b"\0")
        )
        rows = file.read(min(count, 2**16) * self.row.size)
        whole = len(rows) - len(rows) % self.row.size
        return [*map(Entry._make, self.row.iter_unpack(rows[:whole]))]

    def numbers(self, file: IO[bytes], entry: Entry) -> list[int]:
        """The values of a row of unsigned integers in EXIF."""
        file.seek(entry.value)
        data = file.read(entry.size) if entry.size > 4 else self.row.pack(*entry)[8:][: entry.size]
        size = SIZES.get(entry.dtype, 1)
        return [*map(int, np.frombuffer(data, f"{self.byteorder}u{size}", len(data) // size))]

    def write_entries(self, file: IO[bytes], offset: int, entries: list[Entry]) -> None:
        """Replace the rows of the table at `offset`, and leave their data where it is."""
        file.seek(offset)
        file.write(self.row_count.pack(len(entries)))
        file.writelines(self.row.pack(*entry) for entry in entries)

    def encoded(self, tags: dict[int, Any], offset: int, group: int | None = None) -> bytes:
        """A table and then its data, to be written at `offset`."""
        header = self.magic.ljust(16 if self.is_big else 8, b"\0")
        directory = TiffImagePlugin.ImageFileDirectory_v2(header, group=group)
        # Some programs store text where the standard has numbers, which Pillow could not write.
        texts = [code for code, value in tags.items() if isinstance(value, str)]
        directory.tagtype.update(dict.fromkeys(texts, TiffTags.ASCII))
        directory.update(tags)
        return directory.tobytes(offset)

    def append(self, file: IO[bytes], tags: dict[int, Any], group: int | None = None) -> int:
        """Add a table to the end of `file`. Returns its offset."""
        file.write(bytes(file.seek(0, io.SEEK_END) % 2))
        offset = file.tell()
        file.write(self.encoded(tags, offset, group))
        return offset
