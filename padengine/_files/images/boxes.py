"""What an AVIF or JPEG 2000 file states in its header, but Pillow silently ignores."""

import io
import re
from collections.abc import Iterator
from typing import Any

from padengine._files.notices import Fate, notify

_AVIF_DEPTH = re.compile(rb"av1C..(.)", re.S)
_IS_DEEP = 0x40
_AVIF_WIDE_COLOURS = re.compile(rb"colrnclx\0[\x09\x0b\x0c]")  # BT.2020 and P3.
_JPEG2000_DEPTH = re.compile(rb"\xff\x4f\xff\x51.{38}(.)", re.S)
_IS_SIGNED = 0x80
_JPEG2000_PROFILE = re.compile(rb"(....)colr[\2\3]..", re.S)
_PIXEL_BOXES = (b"jP  ", b"ftyp", b"rreq", b"jp2h", b"jp2c")


def loss(image: Any, data: bytes) -> str | None:
    """What Pillow would lose of `image`, whose file holds `data`."""
    if image.format == "AVIF":
        if (found := _AVIF_DEPTH.search(data)) and ord(found[1]) & _IS_DEEP:
            return "is an AVIF file of over 8 bits a channel; save it as PNG or TIFF"
        if _AVIF_WIDE_COLOURS.search(data) and "icc_profile" not in image.info:
            return "is an AVIF file with wide-gamut colours and no profile; save it as PNG or TIFF"
    elif found := _JPEG2000_DEPTH.search(data):
        bits, is_signed = ord(found[1]) % _IS_SIGNED + 1, ord(found[1]) >= _IS_SIGNED
        if is_signed or bits != (16 if image.mode == "I;16" else 8):
            samples = f"{'signed ' * is_signed}{bits}-bit samples"
            return f"is a JPEG 2000 file of {samples}, which would be rescaled; save it as TIFF"
    return None


def jpeg2000_profile(data: bytes) -> bytes | None:
    """The colour profile, if any. The file's other metadata is dropped, with a notice."""
    if data[4:8] != _PIXEL_BOXES[0]:  # A bare codestream.
        return None
    if set(_box_names(data)).difference(_PIXEL_BOXES):
        notify(Fate.NOT_CARRIED, "JPEG 2000's metadata boxes, with any georeferencing")
    found = _JPEG2000_PROFILE.search(data, 0, data.find(b"jp2c"))
    return data[found.end() : found.start() + int.from_bytes(found[1])] if found else None


def _box_names(data: bytes) -> Iterator[bytes]:
    from PIL.Jpeg2KImagePlugin import BoxReader

    reader = BoxReader(io.BytesIO(data), len(data))
    try:
        while reader.has_next_box():
            yield reader.next_box_type()
    except SyntaxError:  # The last box need not state its length.
        return
