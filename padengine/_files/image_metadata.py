"""The options that make Pillow save an image with its source's metadata and settings."""

import json
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image, JpegImagePlugin, PngImagePlugin
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

# TIFF keeps its storage layout among the EXIF tags, and the new file has a layout of its own.
_LAYOUT_TAGS = {
    *(254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 292, 293, 317, 320),
    *(322, 323, 324, 325, 330, 338, 339, 347, 513, 514, 529, 530, 531, 532, 34675),
}
_PNG_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")
_IPTC_RESOURCE = 0x0404


def save_options(kind: str, original: Any, size: tuple[int, int], source: Path) -> dict[str, Any]:
    """For a result of `size` in format `kind`. `original` came from `source`."""
    options = {
        key: original.info[key]
        for key in ("icc_profile", "dpi", "xmp", "comment", "transparency")
        if original.info.get(key) is not None
    }
    if original.format == "TIFF" and Tag.XResolution not in original.tag_v2:
        options.pop("dpi", None)  # Pillow reports 1 dpi for a TIFF that states none.
    if exif := _exif(kind, original, size):
        options["exif"] = exif
    return options | _format_options(kind, original, source)


def _exif(kind: str, original: Image.Image, size: tuple[int, int]) -> Image.Exif:
    """The source's tags, changed in place to suit the result."""
    exif = original.getexif()
    for tag in _LAYOUT_TAGS & exif.keys():
        del exif[tag]
    details = exif.get_ifd(IFD.Exif) if IFD.Exif in exif else {}
    if Tag.ExifImageWidth in details:
        details[Tag.ExifImageWidth], details[Tag.ExifImageHeight] = size
    if IFD.Interop in details:  # Or the TIFF encoder copies its old offset.
        details[IFD.Interop] = exif.get_ifd(IFD.Interop)
    if description := _without_shape(exif.pop(Tag.ImageDescription, "")):
        exif[Tag.ImageDescription] = description
    if kind == "TIFF" and (xmp := original.info.get("xmp")):
        exif[Tag.XMLPacket] = xmp
    for tags in (exif, details, exif.get_ifd(IFD.GPSInfo) if IFD.GPSInfo in exif else {}):
        tags.update({tag: _Verbatim(text) for tag, text in tags.items() if isinstance(text, str)})
    return exif


class _Verbatim(str):
    """Pillow reads EXIF text as Latin-1, but writes a "?" for all that is not ASCII.

    Bytes would get past that too, but would change the type of a tag that Pillow does not know.
    """

    def encode(self, encoding: str = "", errors: str = "strict") -> bytes:
        return super().encode("latin-1", errors)


def _without_shape(description: Any) -> Any:
    """tifffile describes an image in JSON, and takes a stale shape there for damage."""
    with suppress(ValueError, TypeError):
        fields = json.loads(description)
        if isinstance(fields, dict) and fields.pop("shape", None):
            return json.dumps(fields) if fields else ""
    return description


def _format_options(kind: str, original: Any, source: Path) -> dict[str, Any]:
    if kind == "JPEG" and isinstance(original, JpegImagePlugin.JpegImageFile):
        # The source's own tables lose the least when it is encoded again.
        return {
            "qtables": original.quantization,
            "subsampling": JpegImagePlugin.get_sampling(original),
            "progressive": "progressive" in original.info,
            "extra": _iptc_segments(original),
        }
    if kind == "PNG":
        return {"pnginfo": _png_chunks(original, source)}
    if kind == original.format == "TIFF":
        # Pillow's compressing encoder cannot write camera or GPS directories.
        is_nested = {IFD.Exif, IFD.GPSInfo} & original.getexif().keys()
        name = "raw" if is_nested else original.info.get("compression", "raw")
        return {"compression": "tiff_adobe_deflate" if "jpeg" in name else name}
    defaults: dict[str, dict[str, Any]] = {
        "JPEG": {"quality": 95, "subsampling": 0},
        "WEBP": {"lossless": True, "exact": True},
        "GIF": {"optimize": False},
    }
    return defaults.get(kind, {})


def _iptc_segments(original: JpegImagePlugin.JpegImageFile) -> bytes:
    """Captions, credits and keywords, without the Photoshop previews and paths beside them."""
    if not (records := original.info.get("photoshop", {}).get(_IPTC_RESOURCE)):
        return b""
    block: bytes = b"8BIM" + struct.pack(">HHI", _IPTC_RESOURCE, 0, len(records)) + records
    body = b"Photoshop 3.0\0" + block + bytes(len(records) % 2)
    return b"\xff\xed" + struct.pack(">H", len(body) + 2) + body


def _png_chunks(original: Image.Image, source: Path) -> PngImagePlugin.PngInfo:
    """The text, and the colour chunks, which Pillow does not write back by itself."""
    chunks = PngImagePlugin.PngInfo()
    if not isinstance(original, PngImagePlugin.PngImageFile):
        if xmp := original.info.get("xmp"):
            chunks.add_itxt("XML:com.adobe.xmp", xmp)
        return chunks
    for key, text in original.text.items():
        # EXIF and XMP can lie in text too, and `info` has them with the rotation removed.
        current = original.info.get(key)
        chunks.add_text(key, current if isinstance(current, str) else text)
    with source.open("rb") as file:
        file.seek(8)
        stream = PngImagePlugin.ChunkStream(file)
        while (chunk := stream.read())[0] != b"IDAT":
            data = file.read(chunk[2] + 4)[:-4]
            if chunk[0] in _PNG_COLOUR_CHUNKS:
                chunks.add(chunk[0], data)
    return chunks
