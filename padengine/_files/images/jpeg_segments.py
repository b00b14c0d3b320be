"""A JPEG's application segments that Pillow does not write again by itself."""

import struct
from typing import Any

from padengine._files import rules
from padengine._files.notices import Fate, notify
from padengine._places import Change

_WRITTEN_ANEW = (
    *("APP0 JFIF", "APP1 Exif", "APP1 http://ns.adobe.com/xap/1.0/", "APP2 ICC_PROFILE"),
    *("APP13 Photoshop", "APP14 Adobe", "COM"),
)
_PHOTOSHOP, _IPTC_RESOURCE = b"Photoshop 3.0\0", 0x0404


def of(image: Any) -> list[tuple[str, bytes]]:
    """The marker and data of each such segment of `image`."""
    own = [pair for pair in image.applist if not _name(*pair).startswith(_WRITTEN_ANEW)]
    return _captions(image.info.get("photoshop", {}).get(_IPTC_RESOURCE)) + own


def carried(segments: list[tuple[str, bytes]], change: Change, kind: str) -> bytes:
    """Those of `segments` that a result in format `kind` keeps, as they stand in the file."""
    kept = b""
    for marker, data in segments:
        if rules.dropped([f"JPEG {_name(marker, data)}"], change):
            continue
        is_caption = data.startswith(_PHOTOSHOP)
        what = "the IPTC captions" if is_caption else f"the {marker} segment"
        if kind != "JPEG":
            notify(Fate.NOT_CARRIED, what)
            continue
        if not is_caption:
            notify(Fate.COPIED, what)
        number = int(marker.removeprefix("APP"))
        kept += struct.pack(">BBH", 0xFF, 0xE0 + number, len(data) + 2) + data
    return kept


def _name(marker: str, data: bytes) -> str:
    return marker + " " + data.partition(b"\0")[0][:40].decode("latin-1")


def _captions(records: bytes | None) -> list[tuple[str, bytes]]:
    """IPTC's captions, credits and keywords, without the previews and paths beside them."""
    if not records:
        return []
    block = b"8BIM" + struct.pack(">HHI", _IPTC_RESOURCE, 0, len(records)) + records
    return [("APP13", _PHOTOSHOP + block + bytes(len(records) % 2))]
