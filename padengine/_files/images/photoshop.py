"""Photoshop's resources and IPTC's records, which JPEG, TIFF and PNG can each hold."""

import re
import struct
from collections.abc import Iterator

from padengine._files.images import rules
from padengine._places import Change

_IPTC = 1028
# Resolution, the names and colours of channels, caption, copyright flag, URL, and IPTC's digest.
_STILL_TRUE = {1005, 1006, 1007, 1008, 1034, 1035, 1045, 1053, 1061, 1077}
_COPIES = {1039, 1058, 1059, 1060}  # Of the profile, EXIF and XMP, which are written on their own.
_COPYRIGHT, _FIRST_BINARY_RECORD = (2, 116), (2, 200)
_RECORD = re.compile(rb"\x1c(.)(.)([\0-\x7f].)", re.S)


def _resources(block: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """The number, the header and the data of each resource. Headers and data have even lengths."""
    at = 0
    while block.startswith(b"8BIM", at) and at + 12 <= len(block):
        start = at + 12 + block[at + 6] // 2 * 2
        end = start + int.from_bytes(block[start - 4 : start])
        yield int.from_bytes(block[at + 4 : at + 6]), block[at : start - 4], block[start:end]
        at = end + (end - start) % 2


def updated(block: bytes, change: Change) -> bytes:
    """The resources in `block` that still apply."""
    kept = []
    for number, header, data in _resources(block):
        if number in _COPIES or rules.dropped([f"8BIM {number}"], change):
            continue
        if number == _IPTC:
            data = captions(data, change)
        elif number not in _STILL_TRUE and not rules.is_copied("Photoshop's settings", change):
            continue
        kept.append(header + struct.pack(">I", len(data)) + data + bytes(len(data) % 2))
    return b"".join(kept)


def _records(data: bytes) -> Iterator[tuple[tuple[int, int], bytes]]:
    """The number and the bytes of each record, up to the first that is too long to be text."""
    at = 0
    while record := _RECORD.match(data, at):
        at = record.end() + int.from_bytes(record[3])
        yield (ord(record[1]), ord(record[2])), data[record.start() : at]


def captions(data: bytes, change: Change) -> bytes:
    """IPTC's records, which a crop keeps without their preview."""
    texts = b"".join(record for key, record in _records(data) if key < _FIRST_BINARY_RECORD)
    is_all = texts.rstrip(b"\0") == data.rstrip(b"\0")
    return data if is_all or rules.is_copied("IPTC's binary records", change) else texts


def copyright_in(data: bytes) -> bytes:
    """The copyright notice in resources or in bare records. Empty if there is none."""
    data = next((own for number, _, own in _resources(data) if number == _IPTC), data)
    return dict(_records(data)).get(_COPYRIGHT, b"")[5:]
