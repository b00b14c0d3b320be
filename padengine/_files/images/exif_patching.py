"""Changing the bytes of EXIF in place, so that every offset in them stays true."""

import io
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from padengine._files.images.directories import Entry, Layout
from padengine._files.notices import Fate, notify

_ONE_ROW_BYTES = 18  # A table's count, one row, and its link to the next table.
_THUMBNAIL_TAGS = [(Tag.JpegIFOffset, Tag.JpegIFByteCount), (Tag.StripOffsets, Tag.StripByteCounts)]


def patched(source: Image.Exif, changes: dict[int, Any]) -> bytes | None:
    """The EXIF bytes with `changes` and no thumbnail, or None if `source` came from no bytes."""
    if not source.endian or not isinstance(source.fp, io.BytesIO):
        return None
    file, layout = io.BytesIO(source.fp.getvalue()), Layout(source.endian)
    (first,) = struct.unpack(layout.byteorder + "4xI", source.head)
    _erase_thumbnail(file, layout, first)
    _patch_table(file, layout, source.get(IFD.Exif, 0), changes)
    if not _patch_table(file, layout, first, changes):
        return b""
    file.write(bytes(4))  # The link to the thumbnail's table.
    return file.getvalue()


def _patch_table(file: io.BytesIO, layout: Layout, offset: int, changes: dict[int, Any]) -> int:
    """Apply `changes` to the table at `offset`. Return its row count, with `file` at its end."""
    old, new = layout.entries(file, offset), []
    for entry in old:
        if entry.code not in changes:
            new.append(entry)
        elif (value := changes[entry.code]) is not None:
            # Placed so that any data of the row lands at the end of `file`.
            file.write(bytes(file.seek(0, io.SEEK_END) % 2))
            table = layout.encoded({entry.code: value}, file.tell() - _ONE_ROW_BYTES)
            file.write(table[_ONE_ROW_BYTES:])
            new.append(Entry._make(layout.row.unpack_from(table, 2)))
    if old:
        layout.write_entries(file, offset, [Entry(0, 0, 0, 0)] * len(old))
        layout.write_entries(file, offset, new)
    return len(new)


def _in_use(file: io.BytesIO, layout: Layout, offset: int, depth: int = 2) -> Iterator[range]:
    """The bytes of a table, of its data, and of the tables that it points to."""
    entries = layout.entries(file, offset)
    yield range(offset, offset + 2 + layout.row.size * len(entries))
    for entry in entries:
        if depth and entry.code in (IFD.Exif, IFD.GPSInfo, IFD.Interop):
            yield from _in_use(file, layout, entry.value, depth - 1)
        elif entry.size > 4:
            yield range(entry.value, entry.value + entry.size)


def _erase_thumbnail(file: io.BytesIO, layout: Layout, first: int) -> None:
    """Zero the thumbnail's bytes, since it could show what a crop has removed.

    Editors leave wrong thumbnail offsets, so bytes that other tags use are never zeroed.
    """
    data = np.frombuffer(file.getvalue(), np.uint8)
    file.seek(first + 2 + layout.row.size * len(layout.entries(file, first)))
    (second,) = struct.unpack(layout.byteorder + "I", file.read(4).ljust(4, b"\0"))
    tags = {entry.code: entry for entry in layout.entries(file, second)}
    is_kept = np.ones(len(data), bool)
    for codes in filter(lambda codes: tags.keys() >= {*codes}, _THUMBNAIL_TAGS):
        notify(Fate.DROPPED, "the thumbnail")
        starts, counts = (layout.numbers(file, tags[code]) for code in codes)
        for start, count in zip(starts, counts, strict=False):
            is_kept[start : start + count] = False
    for span in (range(8), *_in_use(file, layout, first)):
        is_kept[span.start : span.stop] = True
    file.seek(0)
    file.write((data * is_kept)[: np.flatnonzero(is_kept)[-1] + 1].tobytes())
    file.truncate()
