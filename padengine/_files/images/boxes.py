"""AVIF and JPEG 2000, whose files are made of boxes: a length, a name and the data."""

import io
import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np

from padengine import ArgumentError
from padengine._files.images import rules
from padengine._files.images.metadata import Metadata, options_for
from padengine._files.images.picture import Model, Picture, cannot_keep
from padengine._files.images.tags import PREFIX, parsed_exif
from padengine._files.job import FileJob

_AVIF_DEPTH, _IS_DEEP = re.compile(rb"av1C..(.)", re.S), 0x40
# BT.2020 and P3 primaries, or the PQ and HLG curves.
_NOT_SRGB = re.compile(rb"colrnclx\0([\x09\x0b\x0c]|.\0[\x10\x12])", re.S)
_SPEED = 8  # AVIF's default takes 50 times as long, for a file a quarter smaller.
_MOST_THREADS = 8
_LOCATION = struct.Struct(">HHHII")  # libavif's: item, file, extents (one), offset and length.
_COLOUR_ITEM = 1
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


def _box(name: bytes, *parts: bytes) -> bytes:
    """A box of under 4 GiB."""
    return struct.pack(">I4s", 8 + sum(map(len, parts)), name) + b"".join(parts)


def _boxes_in(file: IO[bytes], skipped: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
    """The name and data of each box. Those called `skipped` are left out, and are not read."""
    at, end = 0, file.seek(0, io.SEEK_END)
    while at + 8 <= end:
        file.seek(at)
        length, name = struct.unpack(">I4s", file.read(8))
        length = int.from_bytes(file.read(8)) if length == 1 else length or end - at
        at += max(length, file.tell() - at)
        if name != skipped:
            yield name, file.read(min(at, end) - file.tell())


def _children(data: bytes) -> list[tuple[bytes, bytes]]:
    return [*_boxes_in(io.BytesIO(data))]


def avif_loss(image: Any, data: bytes) -> str | None:
    """What Pillow would lose of `image`, whose file holds `data`."""
    if (found := _AVIF_DEPTH.search(data)) and ord(found[1]) & _IS_DEEP:
        return "is an AVIF file of over 8 bits a channel; save it as PNG or TIFF"
    if _NOT_SRGB.search(data) and "icc_profile" not in image.info:
        return "is an AVIF file with wide-gamut or HDR colours and no profile; save it as PNG"
    return None


def write_avif(job: FileJob, target: IO[bytes], picture: Picture, metadata: Metadata) -> None:
    """Save `picture` without loss, or else at the job's quality.

    Pillow always converts to YUV, which loses. imagecodecs does not, but writes no metadata.
    """
    picture = picture.with_alpha() if picture.has_transparency else picture.without_palette()
    mode = (image := picture.as_image("AVIF")).mode
    if mode[0] in "IFC":
        raise cannot_keep("AVIF", "CMYK inks" if mode == "CMYK" else "bit depth")
    if quality := job.request.quality:
        image.save(target, "AVIF", quality=quality, **options_for(metadata, "AVIF"))
    else:
        pixels = np.asarray(image.convert("L") if mode == "1" else image)
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        bare = imagecodecs.avif_encode(pixels, 100, speed=_SPEED, numthreads=threads)
        target.write(_with_metadata(bytes(bare), options_for(metadata, "AVIF")))


def _with_metadata(bare: bytes, options: dict[str, Any]) -> bytes:
    """A file of libavif's, with the profile, EXIF and XMP that are in Pillow's `options`."""
    file = dict(_children(bare))
    meta, data = dict(_children(file[b"meta"][4:])), file[b"mdat"]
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
        entries = meta[b"iinf"][6:] + _box(b"infe", struct.pack(">B3xHH", 2, item, 0), kind)
        meta[b"iinf"] = struct.pack(">4xH", len(places)) + entries
        link = _box(b"cdsc", struct.pack(">3H", item, 1, _COLOUR_ITEM))
        meta[b"iref"] = meta.get(b"iref", bytes(4)) + link
    if profile := options.get("icc_profile"):
        meta[b"iprp"] = _with_profile(meta[b"iprp"], profile)

    def header(start: int) -> bytes:
        rows = [_LOCATION.pack(n, 0, 1, start + at, size) for n, (at, size) in places.items()]
        parts = meta | {b"iloc": b"".join([meta[b"iloc"][:6], len(rows).to_bytes(2), *rows])}
        listed = map(_box, parts, parts.values())
        return _box(b"ftyp", file[b"ftyp"]) + _box(b"meta", bytes(4), *listed)

    # The header holds the offsets of the data that follows it, so it is built twice.
    return header(len(header(0)) + 8) + _box(b"mdat", data)


def _with_profile(properties: bytes, profile: bytes) -> bytes:
    """An `iprp` box's data, with `profile` as one more property of its first item."""
    (_, listed), (_, links) = _children(properties)
    count, end = links[10], 11 + links[10]
    number = len(_children(listed)) + 1
    links = links[:10] + bytes([count + 1]) + links[11:end] + bytes([number]) + links[end:]
    return _box(b"ipco", listed, _box(b"colr", b"prof", profile)) + _box(b"ipma", links)


def _boxes(source: Path) -> list[tuple[bytes, bytes]]:
    with source.open("rb") as file:
        return [*_boxes_in(file, b"jp2c")] if file.read(len(SIGNATURE)) == SIGNATURE else []


def _is_gdals(name: bytes, data: bytes) -> bool:
    marks = {b"uuid": (_GEOTIFF, _WORLD), b"asoc": [b"gml.data"], b"xml ": [b"<GDALMultiDomain"]}
    return any(mark in data[:64] for mark in marks.get(name, ()))


def is_jpeg2000_map(source: Path) -> bool:
    """Whether a box holds georeferencing, or GDAL's metadata."""
    return any(_is_gdals(*pair) for pair in _boxes(source))


def _colours(boxes: list[tuple[bytes, bytes]]) -> bytes:
    """The data of the first box that states the colour space."""
    return dict(reversed(_children(dict(boxes).get(b"jp2h", b"")))).get(b"colr", b"")


def jpeg2000_metadata(source: Path) -> Metadata:
    """The profile, XMP and EXIF, and as a setting the boxes that we do not understand."""
    boxes, metadata = _boxes(source), Metadata("JPEG2000", settings={"boxes": []})
    if _colours(boxes).startswith(_BY_PROFILE):
        metadata.icc_profile = _colours(boxes)[3:]
    for name, data in boxes:
        if name == b"uuid" and data.startswith(_XMP):
            metadata.xmp = data.removeprefix(_XMP)
        elif name == b"uuid" and data.startswith(_EXIF):
            metadata.exif = parsed_exif(data.removeprefix(_EXIF))
        elif name not in _WRITTEN_ANEW and not _is_gdals(name, data):
            metadata.settings["boxes"].append((name, data))
            names = metadata.own_meanings if name == b"jp2i" else metadata.own_details
            names.append("copyright" if name == b"jp2i" else _label(name))
    return metadata


def _label(name: bytes) -> str:
    return f"the {name.decode('latin-1').strip()} box"


def read_jpeg2000(source: Path) -> Picture:
    """The pixels, with the numbers that are stored.

    Pillow's codec cannot be interrupted, rescales other depths, and never ends on a full disk.
    """
    data, colours = source.read_bytes(), _colours(boxes := _boxes(source))
    if colours.startswith(_BY_PROFILE):  # Hide the profile, or the decoder would apply it.
        data = data.replace(b"colr" + colours[:1], b"colr" + _UNKNOWN_METHOD, 1)
    pixels = np.atleast_3d(imagecodecs.jpeg2k_decode(data, planar=False))
    if not (depth := _DEPTH.search(data, max(data.find(b"jp2c" + CODESTREAM), 0))):
        raise ArgumentError(f"{source} is a JPEG 2000 file with no codestream")
    header = dict(_children(dict(boxes).get(b"jp2h", b"")))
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


def write_jpeg2000(job: FileJob, target: IO[bytes], picture: Picture, metadata: Metadata) -> None:
    """Save `picture` without loss, as a file of boxes or, for "J2K", as a bare codestream."""
    kind = job.kind
    picture = picture.with_alpha() if picture.has_transparency else picture.without_palette()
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
        header = _box(b"ihdr", struct.pack(">IIHBBxx", *pixels.shape, depth, 7))
        space = _BY_NUMBER + struct.pack(">2xI", _COLOUR_SPACES[picture.model])
        header += _box(b"colr", b"\2\0\0" + profile if profile else space)
        if picture.has_alpha:  # Each channel's number, its kind, and the colour that it belongs to.
            last = picture.channels - 1
            rows = np.array([*((n, 0, n + 1) for n in range(last)), (last, 1, 0)], ">u2")
            header += _box(b"cdef", struct.pack(">H", len(rows)), rows.tobytes())
        target.write(SIGNATURE + _box(b"ftyp", b"jp2 \0\0\0\0jp2 ") + _box(b"jp2h", header))
        target.write(metadata_boxes(metadata))
        target.write(struct.pack(">I4s", 0, b"jp2c"))  # A length of 0 runs to the end of the file.
    target.write(stream)


def metadata_boxes(metadata: Metadata) -> bytes:
    """The boxes that hold the EXIF and the XMP, and those of the source that are copied."""
    options, boxes = options_for(metadata, "JPEG2000"), []
    if "exif" in options:
        boxes.append(_box(b"uuid", _EXIF, options["exif"].removeprefix(PREFIX)))
    if "xmp" in options:
        boxes.append(_box(b"uuid", _XMP, options["xmp"]))
    for name, data in metadata.settings.get("boxes", ()):
        if name == b"jp2i" or rules.is_copied(_label(name), metadata.change):
            boxes.append(_box(name, data))
    return b"".join(boxes)
