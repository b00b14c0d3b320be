"""A JPEG's application segments that Pillow does not write again by itself."""

import struct
from typing import Any

from padengine._files.images import photoshop, rules
from padengine._files.notices import Fate, notify
from padengine._places import Change

_WRITTEN_ANEW = (
    *("APP0 JFIF", "APP1 Exif", "APP1 http://ns.adobe.com/xap/1.0/", "APP2 ICC_PROFILE"),
    *("APP13 Photoshop", "APP14 Adobe", "COM"),
)
_PHOTOSHOP = b"Photoshop 3.0\0"
_MOST_BYTES = 65_533


def of(image: Any) -> list[tuple[str, bytes]]:
    """The marker and data of each such segment of `image`."""
    return [pair for pair in image.applist if not _name(*pair).startswith(_WRITTEN_ANEW)]


def resources_of(image: Any) -> bytes:
    """Photoshop's resources, which may run through several segments."""
    parts = (data for _, data in image.applist if data.startswith(_PHOTOSHOP))
    return b"".join(part.removeprefix(_PHOTOSHOP) for part in parts)


def carried(
    segments: list[tuple[str, bytes]], resources: bytes, change: Change, kind: str
) -> bytes:
    """Those of the segments and resources that format `kind` keeps, as they stand in the file."""
    kept = []
    for marker, data in segments:
        if rules.dropped([f"JPEG {_name(marker, data)}"], change):
            continue
        if kind != "JPEG":
            notify(Fate.NOT_CARRIED, f"the {marker} segment")
        elif rules.is_copied(f"the {marker} segment", change):
            kept.append((int(marker.removeprefix("APP")), data))
    if resources and kind != "JPEG":
        notify(Fate.NOT_CARRIED, "the IPTC captions or Photoshop's settings")
    elif resources:
        block, room = photoshop.updated(resources, change), _MOST_BYTES - len(_PHOTOSHOP)
        kept += [(13, _PHOTOSHOP + block[at : at + room]) for at in range(0, len(block), room)]
    return b"".join(struct.pack(">BBH", 0xFF, 0xE0 + n, len(data) + 2) + data for n, data in kept)


def _name(marker: str, data: bytes) -> str:
    return marker + " " + data.partition(b"\0")[0][:40].decode("latin-1")
