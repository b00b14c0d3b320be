"""JPEG: the segments that Pillow does not write again by itself, and the quality of the pixels."""

import io
import re
import struct
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageFile, JpegImagePlugin

from padengine import ArgumentError
from padengine._files.images import rules
from padengine._files.images.metadata import Metadata, options_for
from padengine._files.images.picture import Picture
from padengine._files.job import Fate, FileJob, notify
from padengine._places import Change

_QUALITY = 95
_WRITTEN_ANEW = (
    *("APP0 JFIF", "APP1 Exif", "APP1 http://ns.adobe.com/xap/1.0/", "APP2 ICC_PROFILE"),
    *("APP13 Photoshop", "APP14 Adobe", "COM"),
)
_PHOTOSHOP = b"Photoshop 3.0\0"
_MOST_SEGMENT_BYTES = 65_533
_END_OF_IMAGE = b"\xff\xd9"
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # The end, or one that a length follows.
_TRAILER = "the bytes after the pixels"
_MOST_BYTES_PER_SAMPLE, _BLOCK_SIDE = 2, 32  # libjpeg-turbo's bound, over whole JPEG blocks.
_MOST_HEADER_BYTES = 2**16  # Apart from the metadata.
_LONGEST_WRITE = 2**30
_LOCK = threading.Lock()


def add_metadata(metadata: Metadata, image: Any, source: Path) -> None:
    """Add what only a JPEG holds. Photoshop's resources may run through several segments."""
    segments = [pair for pair in image.applist if not _name(*pair).startswith(_WRITTEN_ANEW)]
    segments += [pair for pair in image.applist if pair[0] == "COM"][:-1]  # Pillow keeps the last.
    parts = (data for _, data in image.applist if data.startswith(_PHOTOSHOP))
    resources = b"".join(part.removeprefix(_PHOTOSHOP) for part in parts)
    metadata.format, metadata.copyright = "JPEG", rules.copyright_in(resources)
    metadata.own_details = [f"the {marker} segment" for marker, _ in segments]
    if resources:
        metadata.own_details.append("the IPTC captions or Photoshop's settings")
    own = metadata.settings
    own |= {"segments": segments, "resources": resources}
    own |= {"tables": [*image.quantization.values()], "progressive": "progressive" in image.info}
    own["sampling"] = JpegImagePlugin.get_sampling(image)
    if re.search(rb"\xff\xd8\xff|\x89PNG|ftyp", trailer := _trailer(source.read_bytes())):
        notify(Fate.DROPPED, "the pictures or video after the pixels")
    elif trailer.strip(b"\0\xff"):
        own["trailer"] = trailer
        metadata.own_details.append(_TRAILER)


def _trailer(data: bytes) -> bytes:
    """The bytes after the end of the image, where cameras and editors keep data of their own."""
    at = 0
    while (marker := _MARKER.search(data, at)) and marker[0] != _END_OF_IMAGE:
        at = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    return data[marker.end() :] if marker else b""


def _name(marker: str, data: bytes) -> str:
    return marker + " " + data.partition(b"\0")[0][:40].decode("latin-1")


def _segments(own: dict[str, Any], change: Change) -> bytes:
    """The source's segments and resources that still apply, as they stand in the file."""
    kept = [
        (0xFE if marker == "COM" else 0xE0 + int(marker.removeprefix("APP")), data)
        for marker, data in own.get("segments", ())
        if not rules.dropped([f"JPEG {_name(marker, data)}"], change)
        and rules.is_copied(f"the {marker} segment", change)
    ]
    block = rules.updated_resources(own.get("resources", b""), change)
    room = _MOST_SEGMENT_BYTES - len(_PHOTOSHOP)
    kept += [(0xED, _PHOTOSHOP + block[at : at + room]) for at in range(0, len(block), room)]
    return b"".join(struct.pack(">BBH", 0xFF, n, len(data) + 2) + data for n, data in kept)


def write(job: FileJob, target: IO[bytes], picture: Picture, metadata: Metadata) -> None:
    """Save `picture` at `--quality`, or else at least as finely as its source and `_QUALITY`."""
    if picture.has_transparency:
        raise ArgumentError("JPEG cannot keep transparency (RGBA); try .png")
    own, options = metadata.settings, options_for(metadata, "JPEG")
    options |= {
        "extra": _segments(own, metadata.change),
        "progressive": own.get("progressive", False),
    }
    if quality := job.request.quality:
        options |= {"quality": quality, "subsampling": own.get("sampling", -1)}
    elif tables := own.get("tables"):
        # The source's own tables would lose as much again, as its blocks have moved. Only the
        # entries that are finer than the usual ones are kept.
        Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "JPEG", quality=_QUALITY)
        usual: Any = Image.open(file)
        light, colour = usual.quantization.values()
        finest = np.min([light, tables[0]], 0), np.min([colour, *(tables[1:] or tables)], 0)
        options |= {"qtables": np.asarray(finest).tolist(), "subsampling": 0}
    else:
        options |= {"quality": _QUALITY, "subsampling": 0}
    save(picture.without_palette().as_image("JPEG"), target, options)
    if "trailer" in own and rules.is_copied(_TRAILER, metadata.change):
        target.seek(0, io.SEEK_END)
        target.write(own["trailer"])


def save(image: Image.Image, target: IO[bytes], options: dict[str, Any]) -> None:
    """Save `image` to the empty `target`, whose `write` must raise on a short write.

    Pillow lets other threads run only while it encodes to a descriptor, where it ignores short
    writes. With a buffer as large as the file it writes once, so a file with its end is complete.
    """
    samples = (image.width + _BLOCK_SIDE) * (image.height + _BLOCK_SIDE) * len(image.getbands())
    metadata = sum(len(value) for value in options.values() if isinstance(value, bytes))
    most = samples * _MOST_BYTES_PER_SAMPLE + metadata + _MOST_HEADER_BYTES
    if most <= _LONGEST_WRITE:
        with _LOCK:  # Only the pages that the encoder fills take memory.
            ImageFile.MAXBLOCK = max(ImageFile.MAXBLOCK, most)
        with suppress(OSError), open(target.name, "rb+") as file:
            image.save(file, "JPEG", **options)
            # Raise for a file cut inside its header, which could end in a preview's end marker.
            Image.open(file)
            file.seek(-len(_END_OF_IMAGE), io.SEEK_END)
            if file.read() == _END_OF_IMAGE:
                return
    image.save(target, "JPEG", **options)  # After a short write, this raises the disk's error.
