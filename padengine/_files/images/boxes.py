"""The boxes that AVIF and JPEG 2000 files are made of: a length, a name and the data."""

import io
import struct
from collections.abc import Iterator
from typing import IO


def box(name: bytes, *parts: bytes) -> bytes:
    """A box of under 4 GiB."""
    return struct.pack(">I4s", 8 + sum(map(len, parts)), name) + b"".join(parts)


def boxes_in(file: IO[bytes], skipped: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
    """The name and data of each box. Those called `skipped` are left out, and are not read."""
    at, end = 0, file.seek(0, io.SEEK_END)
    while at + 8 <= end:
        file.seek(at)
        length, name = struct.unpack(">I4s", file.read(8))
        length = int.from_bytes(file.read(8)) if length == 1 else length or end - at
        at += max(length, file.tell() - at)
        if name != skipped:
            yield name, file.read(min(at, end) - file.tell())


def children(data: bytes) -> list[tuple[bytes, bytes]]:
    """The name and data of each box in `data`."""
    return [*boxes_in(io.BytesIO(data))]
