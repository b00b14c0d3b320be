"""JPEG 2000: the pixels through imagecodecs, and the boxes around them.

Pillow's codec cannot be interrupted, rescales other depths, and never ends on a full disk.
"""

import re
import struct
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np

from padengine import ArgumentError
from padengine._files.images import exif, rules
from padengine._files.images.boxes import box, boxes_in, children
from padengine._files.images.metadata import Metadata, options_for
from padengine._files.images.picture import Model, Picture, cannot_keep, with_alpha, without_palette
from padengine._places import Change

SIGNATURE, CODESTREAM = b"\0\0\0\x0cjP  \r\n\x87\n", b"\xff\x4f\xff\x51"
_DEPTH = re.compile(CODESTREAM + rb".{38}(.)", re.S)
_IS_SIGNED = 0x80
_XMP, _EXIF = bytes.fromhex("be7acfcb97a942e89c71999491e3afac"), b"JpgTiffExif->JP2"
_GEOTIFF = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_WORLD = bytes.fromhex("96a9f1f1dc98402da7aed68e34451809")
_WRITTEN_ANEW = (b"jP  ", b"ftyp", b"rreq", b"jp2h", b"free")
_COLOUR_SPACES = {Model.CMYK: 12, Model.RGB: 16, Model.GREY: 17}
_SYCC = 18  # The decoder converts it to RGB.
_BY_NUMBER, _BY_PROFILE, _UNKNOWN_METHOD = b"\1", (b"\2", b"\3"), b"\4"


def _boxes(source: Path) -> list[tuple[bytes, bytes]]:
    with source.open("rb") as file:
        return [*boxes_in(file, b"jp2c")] if file.read(len(SIGNATURE)) == SIGNATURE else []


def _is_gdals(name: bytes, data: bytes) -> bool:
    marks = {b"uuid": (_GEOTIFF, _WORLD), b"asoc": [b"gml.data"], b"xml ": [b"<GDALMultiDomain"]}
    return any(mark in data[:64] for mark in marks.get(name, ()))


def is_map(source: Path) -> bool:
    """Whether a box holds georeferencing, or GDAL's metadata."""
    return any(_is_gdals(*pair) for pair in _boxes(source))


def _colours(boxes: list[tuple[bytes, bytes]]) -> bytes:
    """The data of the first box that states the colour space."""
    return dict(reversed(children(dict(boxes).get(b"jp2h", b"")))).get(b"colr", b"")


def metadata_of(source: Path) -> Metadata:
    """The profile, XMP and EXIF, and as a setting the boxes that we do not understand."""
    boxes, metadata = _boxes(source), Metadata("JPEG2000", settings={"boxes": []})
    if _colours(boxes).startswith(_BY_PROFILE):
        metadata.icc_profile = _colours(boxes)[3:]
    for name, data in boxes:
        if name == b"uuid" and data.startswith(_XMP):
            metadata.xmp = data.removeprefix(_XMP)
        elif name == b"uuid" and data.startswith(_EXIF):
            metadata.exif = exif.parsed(data.removeprefix(_EXIF))
        elif name not in _WRITTEN_ANEW and not _is_gdals(name, data):
            metadata.settings["boxes"].append((name, data))
            names = metadata.own_meanings if name == b"jp2i" else metadata.own_details
            names.append("copyright" if name == b"jp2i" else _label(name))
    return metadata


def _label(name: bytes) -> str:
    return f"the {name.decode('latin-1').strip()} box"


def read(source: Path) -> Picture:
    """The pixels, with the numbers that are stored."""
    data, colours = source.read_bytes(), _colours(boxes := _boxes(source))
    if colours.startswith(_BY_PROFILE):  # Hide the profile, or the decoder would apply it.
        data = data.replace(b"colr" + colours[:1], b"colr" + _UNKNOWN_METHOD, 1)
    pixels = np.atleast_3d(imagecodecs.jpeg2k_decode(data, planar=False))
    if not (depth := _DEPTH.search(data, max(data.find(b"jp2c" + CODESTREAM), 0))):
        raise ArgumentError(f"{source} is a JPEG 2000 file with no codestream")
    header = dict(children(dict(boxes).get(b"jp2h", b"")))
    bits = 8 * pixels.itemsize if b"pclr" in header else ord(depth[1]) % _IS_SIGNED + 1
    channels, space = pixels.shape[2], int.from_bytes(colours[3:7]) * (colours[:1] == _BY_NUMBER)
    if space not in (0, _SYCC, *_COLOUR_SPACES.values()):
        raise ArgumentError(f"{source} is in JPEG 2000's colour space {space}, which is not kept")
    model = {n: model for model, n in _COLOUR_SPACES.items()}.get(space, Model.RGB)
    model = model if channels >= model.channels else Model.GREY
    # Channels beyond the colours are data, unless a box says what they are or they look like alpha.
    has_alpha = channels == model.channels + 1 and (b"cdef" in header or bits == 8)
    if bits == 1:
        return Picture(pixels, model, 8, maximum=1)
    return Picture(pixels, model, bits, has_alpha)


def write(
    target: IO[bytes], kind: str, picture: Picture, metadata: Metadata, change: Change
) -> None:
    """Save `picture` without loss, as a file of boxes or, for "J2K", as a bare codestream."""
    picture = with_alpha(picture) if picture.has_transparency else without_palette(picture)
    pixels, bits = np.ascontiguousarray(picture.pixels), 8 if picture.bits == 1 else picture.bits
    if pixels.dtype.kind not in "iu" or pixels.itemsize > 2 or (picture.maximum or 255) < 255:
        raise cannot_keep(kind, "bit depth")
    is_inks_alone = (kind, picture.model) == ("J2K", Model.CMYK)  # They would pass for RGBA.
    if not picture.is_plain or picture.is_premultiplied or is_inks_alone:
        raise cannot_keep(kind, "channels")
    stream = imagecodecs.jpeg2k_encode(
        pixels, codecformat="j2k", planar=False, bitspersample=bits, reversible=True
    )
    if kind != "J2K":
        depth, profile = bits - 1 + _IS_SIGNED * (pixels.dtype.kind == "i"), metadata.icc_profile
        header = box(b"ihdr", struct.pack(">IIHBBxx", *pixels.shape, depth, 7))
        space = _BY_NUMBER + struct.pack(">2xI", _COLOUR_SPACES[picture.model])
        header += box(b"colr", b"\2\0\0" + profile if profile else space)
        if picture.has_alpha:  # Each channel's number, its kind, and the colour that it belongs to.
            last = picture.channels - 1
            rows = np.array([*((n, 0, n + 1) for n in range(last)), (last, 1, 0)], ">u2")
            header += box(b"cdef", struct.pack(">H", len(rows)), rows.tobytes())
        target.write(SIGNATURE + box(b"ftyp", b"jp2 \0\0\0\0jp2 ") + box(b"jp2h", header))
        target.write(metadata_boxes(metadata, change))
        target.write(struct.pack(">I4s", 0, b"jp2c"))  # A length of 0 runs to the end of the file.
    target.write(stream)


def metadata_boxes(metadata: Metadata, change: Change) -> bytes:
    """The boxes that hold the EXIF and the XMP, and those of the source that are copied."""
    options, boxes = options_for(metadata, "JPEG2000"), []
    if "exif" in options:
        boxes.append(box(b"uuid", _EXIF, options["exif"].removeprefix(exif.PREFIX)))
    if "xmp" in options:
        boxes.append(box(b"uuid", _XMP, options["xmp"]))
    for name, data in metadata.settings.get("boxes", ()):
        if name == b"jp2i" or rules.is_copied(_label(name), change):
            boxes.append(box(name, data))
    return b"".join(boxes)
