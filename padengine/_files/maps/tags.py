"""Adding the tags that GDAL does not carry, such as EXIF and private ones, to its GeoTIFF."""

import io
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
from tifffile import DATATYPE, TIFF

from padengine._files.images import tiff_tags
from padengine._files.images.directories import SIZES, Entry, Layout
from padengine._files.images.tiff_reading import Frame, open_tiff
from padengine._files.images.tiff_tags import ExtraTag
from padengine._files.images.tiff_writing import nested_pointers

_RESOLUTION = (282, 283, 296)


def add(path: Path, file_name: str, frames: list[Frame]) -> None:
    """Give each page of the TIFF at `path` the tags of a frame. Both have one byte order.

    A table cannot grow where it is, so each is written again at the end of the file.
    """
    with open_tiff(path) as tiff:
        layout = Layout(tiff.byteorder, tiff.is_bigtiff)
        pages = [(page.offset, page.aspage().is_mask) for page in tiff.pages]
    link, own = struct.Struct(layout.byteorder + "IQ"[layout.is_big]), iter(frames)
    with path.open("rb+") as file:
        tables = []
        for offset, is_mask in pages:
            old = layout.entries(file, offset)
            tags = [] if is_mask else [*_tags(file, layout, next(own), file_name)]
            added = [_stored(file, layout, link, tag) for tag in tags]
            codes = {entry.code for entry in added}
            tables.append((old, sorted([e for e in old if e.code not in codes] + added)))
        if all(old == new for old, new in tables):
            return
        previous = link.size  # The header links to the first table, and each table to the next.
        for _, entries in tables:
            offset = _append(file, b"")
            layout.write_entries(file, offset, entries)
            end = file.tell()
            file.write(link.pack(0))
            file.seek(previous)
            file.write(link.pack(offset))
            previous = end


def _tags(file: IO[bytes], layout: Layout, frame: Frame, file_name: str) -> Iterator[ExtraTag]:
    yield from tiff_tags.copied(frame.page, frame.picture, file_name)
    yield from map(tiff_tags.raw, filter(None, map(frame.page.tags.get, _RESOLUTION)))
    if frame.nested or tiff_tags.has_nested(frame.page):
        yield from nested_pointers(file, layout, frame)


def _stored(file: IO[bytes], layout: Layout, link: struct.Struct, tag: ExtraTag) -> Entry:
    """The row for `tag`, whose data is added to `file` unless it fits in the row."""
    data = tag.value
    if not isinstance(data, bytes):
        data = np.array(data, layout.byteorder + TIFF.DATA_FORMATS[tag.dtype][-1]).tobytes()
    elif tag.dtype == DATATYPE.ASCII and not data.endswith(b"\0"):
        data += b"\0"
    is_short = len(data) <= link.size
    value = link.unpack(data.ljust(link.size, b"\0"))[0] if is_short else _append(file, data)
    code = tag.code if isinstance(tag.code, int) else TIFF.TAGS[tag.code]
    return Entry(code, tag.dtype, len(data) // SIZES[tag.dtype], value)


def _append(file: IO[bytes], data: bytes) -> int:
    """Add `data` to the end of `file`, at an even offset, and return that."""
    file.write(bytes(file.seek(0, io.SEEK_END) % 2))
    offset = file.tell()
    file.write(data)
    return offset
