"""Saving as any format but PNG and TIFF, and checking that the format kept it all."""

import struct
from typing import IO, Any

import numpy as np
from PIL import Image

from padengine._errors import ArgumentError
from padengine._files.images import jpeg_writing
from padengine._files.images.metadata import Metadata, options_for
from padengine._files.images.picture import Picture, with_alpha, without_palette
from padengine._files.images.pillow_images import as_image, cannot_keep

# Checked first, as the encoders fail obscurely, and libjpeg prints a line of its own.
_LONGEST_SIDE = {"JPEG": 65_500, "GIF": 65_535, "WEBP": 16_383, "AVIF": 32_768}
_CODESTREAMS = (".j2k", ".j2c", ".jpc")  # JPEG 2000 with no boxes round it.
_SETTINGS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True},
    "GIF": {"optimize": False},
    "AVIF": {"quality": 95, "subsampling": "4:4:4"},
}


def check_size(kind: str, picture: Picture) -> None:
    """Refuse a picture that is too large for format `kind`."""
    if (side := max(picture.height, picture.width)) > (most := _LONGEST_SIDE.get(kind, 2**31)):
        raise ArgumentError(
            f"the result has a side of {side:,} pixels, and {kind} allows {most:,}; try .tif"
        )


def write(target: IO[bytes], kind: str, picture: Picture, metadata: Metadata, suffix: str) -> None:
    """Save `picture` in format `kind`, for a file whose name ends in `suffix`."""
    check_size(kind, picture)
    if kind == "JPEG" and picture.has_transparency:
        raise ArgumentError("JPEG cannot keep transparency (RGBA); try .png")
    if kind in ("AVIF", "JPEG2000") and picture.has_transparency:
        picture = with_alpha(picture)
    has_palettes = kind not in ("JPEG", "AVIF", "JPEG2000")
    image = as_image(picture if has_palettes else without_palette(picture), kind)
    if kind == "JPEG2000" and image.mode == "1":
        image = image.convert("L")
    settings = metadata.settings if metadata.format == kind else None
    options: Any = image.info | options_for(picture, metadata, kind)
    options |= settings or _SETTINGS.get(kind, {})
    try:
        if kind == "JPEG":
            jpeg_writing.save(image, target, options)
        else:
            image.save(target, kind, no_jp2=suffix.lower() in _CODESTREAMS, **options)
    except (OSError, ValueError, TypeError, RuntimeError, struct.error) as error:
        if getattr(error, "errno", None):
            raise
        raise ArgumentError(f"cannot save this image as {kind}: {error}") from error
    if kind != "JPEG" and (loss := _loss(image, target, metadata)):
        raise cannot_keep(kind, loss)


def _loss(image: Image.Image, target: IO[bytes], metadata: Metadata) -> str | None:
    """Read `target` back, and name what it lost of `image`, if anything.

    These encoders silently convert or drop what they cannot store.
    """
    saved = Image.open(target)
    saved.load()
    if metadata.icc_profile and not saved.info.get("icc_profile"):
        return "colour profile"
    if image.mode[0] in "IF":
        is_same = np.array_equal(np.asarray(image), np.asarray(saved), equal_nan=True)
        return None if is_same else "bit depth"
    if image.mode == "CMYK":
        return None if saved.mode == "CMYK" else "CMYK inks"
    if saved.format == "AVIF":  # It is lossy.
        return None
    want, got = (np.asarray(each.convert("RGBA")) for each in (image, saved))
    if not np.array_equal(want[..., 3], got[..., 3]):
        return "transparency"
    return "colours" if ((want != got).any(axis=2) & (want[..., 3] > 0)).any() else None
