"""Saving an image with its source's metadata, and checking that the format kept it all."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from padengine._errors import ArgumentError
from padengine._files.image_reading import FORMATS

# TIFF keeps its storage layout among the EXIF tags, and the new file has a layout of its own.
_LAYOUT_TAGS = {
    *(254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 292, 293, 317, 320),
    *(322, 323, 324, 325, 330, 338, 339, 347, 513, 514, 529, 530, 531, 532, 34675),
}
_PNG_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP")


def format_of(destination: Path) -> str:
    """The format that the extension names, in either case."""
    name = Image.registered_extensions().get(destination.suffix.lower())
    if name not in FORMATS:
        raise ArgumentError(
            f"{destination} needs the extension of an image format: {', '.join(FORMATS)}"
        )
    return name


def write(image: Image.Image, target: Path, kind: str, original: Any, source: Path) -> None:
    """Save `image` in format `kind`, with the settings of `original`, which came from `source`."""
    options = {
        key: original.info[key]
        for key in ("icc_profile", "dpi", "xmp", "comment", "transparency")
        if original.info.get(key) is not None
    }
    if exif := _exif(original, image.size):
        options["exif"] = exif
    options |= _format_options(kind, original, source)
    try:
        image.save(target, kind, **options)
    except (OSError, ValueError, TypeError, RuntimeError, struct.error) as error:
        if getattr(error, "errno", None):
            raise
        raise ArgumentError(f"cannot save this image as {kind}: {error}") from error
    if loss := _loss(image, target, kind):
        raise ArgumentError(f"{kind} cannot keep this image's {loss}; try .png or .tif")


def _exif(original: Image.Image, size: tuple[int, int]) -> bytes | None:
    exif = Image.Exif()
    exif.load(original.getexif().tobytes())
    for tag in _LAYOUT_TAGS & exif.keys():
        del exif[tag]
    if IFD.Exif in exif and Tag.ExifImageWidth in (details := exif.get_ifd(IFD.Exif)):
        details[Tag.ExifImageWidth], details[Tag.ExifImageHeight] = size
    return exif.tobytes() if exif else None


def _format_options(kind: str, original: Any, source: Path) -> dict[str, Any]:
    if kind == "JPEG" and isinstance(original, JpegImagePlugin.JpegImageFile):
        # The source's own tables lose the least when it is encoded again.
        return {
            "qtables": original.quantization,
            "subsampling": JpegImagePlugin.get_sampling(original),
            "progressive": "progressive" in original.info,
        }
    if kind == original.format == "PNG":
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


def _png_chunks(original: PngImagePlugin.PngImageFile, source: Path) -> PngImagePlugin.PngInfo:
    """The text, and the colour chunks, which Pillow does not write back by itself."""
    chunks = PngImagePlugin.PngInfo()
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


def _loss(image: Image.Image, target: Path, kind: str) -> str | None:
    """Pillow's encoders convert or drop what they cannot store, so read the file back."""
    with target.open("rb") as file:
        saved = Image.open(file)
        saved.load()
    if image.info.get("icc_profile") and not saved.info.get("icc_profile"):
        return "colour profile"
    if kind == "JPEG":
        return "transparency" if image.has_transparency_data else None
    if image.mode[0] in "IF":
        is_same = np.array_equal(np.asarray(image), np.asarray(saved), equal_nan=True)
        return None if is_same else "bit depth"
    if image.mode == "CMYK":
        return None if saved.mode == "CMYK" and saved.tobytes() == image.tobytes() else "CMYK inks"
    want, got = (np.asarray(each.convert("RGBA")) for each in (image, saved))
    if not np.array_equal(want[..., 3], got[..., 3]):
        return "transparency"
    return "colours" if ((want != got).any(axis=2) & (want[..., 3] > 0)).any() else None
