"""AVIF without loss. Pillow always converts to YUV, and imagecodecs writes no metadata."""

import os
import re
import struct
from typing import IO, Any

import imagecodecs
import numpy as np

from padengine._files.images import pillow_writing
from padengine._files.images.boxes import box, children
from padengine._files.images.exif import PREFIX
from padengine._files.images.metadata import Metadata, options_for
from padengine._files.images.picture import Picture, cannot_keep, with_alpha, without_palette

_DEPTH, _IS_DEEP = re.compile(rb"av1C..(.)", re.S), 0x40
# BT.2020 and P3 primaries, or the PQ and HLG curves.
_NOT_SRGB = re.compile(rb"colrnclx\0([\x09\x0b\x0c]|.\0[\x10\x12])", re.S)
_SPEED = 8  # The default takes 50 times as long, for a file that is a quarter smaller.
_MOST_THREADS = 8
_LOCATION = struct.Struct(">HHHII")  # libavif's: item, file, extents (one), offset and length.
_COLOUR_ITEM = 1


def loss(image: Any, data: bytes) -> str | None:
    """What Pillow would lose of `image`, whose file holds `data`."""
    if (found := _DEPTH.search(data)) and ord(found[1]) & _IS_DEEP:
        return "is an AVIF file of over 8 bits a channel; save it as PNG or TIFF"
    if _NOT_SRGB.search(data) and "icc_profile" not in image.info:
        return "is an AVIF file with wide-gamut or HDR colours and no profile; save it as PNG"
    return None


def write(target: IO[bytes], picture: Picture, metadata: Metadata, quality: int | None) -> None:
    """Save `picture` without loss, or else at `quality`."""
    picture = with_alpha(picture) if picture.has_transparency else without_palette(picture)
    mode = (image := pillow_writing.as_image(picture, "AVIF")).mode
    if mode[0] in "IFC":
        raise cannot_keep("AVIF", "CMYK inks" if mode == "CMYK" else "bit depth")
    if quality:
        image.save(target, "AVIF", quality=quality, **options_for(metadata, "AVIF"))
    else:
        pixels = np.asarray(image.convert("L") if mode == "1" else image)
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        bare = imagecodecs.avif_encode(pixels, 100, speed=_SPEED, numthreads=threads)
        target.write(_with_metadata(bytes(bare), options_for(metadata, "AVIF")))


def _with_metadata(bare: bytes, options: dict[str, Any]) -> bytes:
    """A file of libavif's, with the profile, EXIF and XMP that are in Pillow's `options`."""
    file = dict(children(bare))
    meta, data = dict(children(file[b"meta"][4:])), file[b"mdat"]
    rows = [*_LOCATION.iter_unpack(meta[b"iloc"][8:])]
    first = min(row[3] for row in rows)
    places = {item: (offset - first, length) for item, _, _, offset, length in rows}
    added = {
        b"Exif\0": "exif" in options and bytes(4) + options["exif"].removeprefix(PREFIX),
        b"mime\0application/rdf+xml\0": options.get("xmp"),
    }
    for kind, payload in ((kind, payload) for kind, payload in added.items() if payload):
        item = max(places) + 1
        places[item], data = (len(data), len(payload)), data + payload
        entries = meta[b"iinf"][6:] + box(b"infe", struct.pack(">B3xHH", 2, item, 0), kind)
        meta[b"iinf"] = struct.pack(">4xH", len(places)) + entries
        link = box(b"cdsc", struct.pack(">3H", item, 1, _COLOUR_ITEM))
        meta[b"iref"] = meta.get(b"iref", bytes(4)) + link
    if profile := options.get("icc_profile"):
        meta[b"iprp"] = _with_profile(meta[b"iprp"], profile)

    def header(start: int) -> bytes:
        rows = b"".join(
            _LOCATION.pack(n, 0, 1, start + at, size) for n, (at, size) in places.items()
        )
        parts = meta | {b"iloc": meta[b"iloc"][:6] + struct.pack(">H", len(places)) + rows}
        listed = map(box, parts, parts.values())
        return box(b"ftyp", file[b"ftyp"]) + box(b"meta", bytes(4), *listed)

    # The header holds the offsets of the data that follows it, so it is built twice.
    return header(len(header(0)) + 8) + box(b"mdat", data)


def _with_profile(properties: bytes, profile: bytes) -> bytes:
    """An `iprp` box's data, with `profile` as one more property of its first item."""
    (_, listed), (_, links) = children(properties)
    count, end = links[10], 11 + links[10]
    number = len(children(listed)) + 1
    links = links[:10] + bytes([count + 1]) + links[11:end] + bytes([number]) + links[end:]
    return box(b"ipco", listed, box(b"colr", b"prof", profile)) + box(b"ipma", links)
