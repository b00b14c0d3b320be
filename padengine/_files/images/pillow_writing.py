"""Saving as JPEG, WebP, GIF, BMP or PNM, and checking that the format kept it all."""

import struct
from typing import IO, Any

import numpy as np
from PIL import Image

from padengine._errors import ArgumentError
from padengine._files.images import jpeg_writing
from padengine._files.images.metadata import Metadata, options_for
from padengine._files.images.picture import Picture, without_palette
from padengine._files.images.pillow_images import as_image, cannot_keep

# Checked first, as the encoders fail obscurely, and libjpeg prints a line of its own.
_LONGEST_SIDE = {"JPEG": 65_500, "GIF": 65_535, "WEBP": 16_383}
_SETTINGS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "exact": True},
    "GIF": {"optimize": False},
}


def write(target: IO[bytes], kind: str, picture: Picture, metadata: Metadata) -> None:
    """Save `picture` in format `kind`."""
    if (side := max(picture.height, picture.width)) > (most := _LONGEST_SIDE.get(kind, 2**31)):
        raise ArgumentError(
            f"the result has a side of {side:,} pixels, and {kind} allows {most:,}; try .tif"
        )
    if kind == "JPEG" and picture.has_transparency:
        raise ArgumentError("JPEG cannot keep transparency (RGBA); try .png")
    image = as_image(without_palette(picture) if kind == "JPEG" else picture, kind)
    settings = metadata.settings if metadata.format == kind else None
    options: Any = image.info | options_for(picture, metadata, kind)
    options |= settings or _SETTINGS.get(kind, {})
    try:
        if kind == "JPEG":
            jpeg_writing.save(image, target, options)
        else:
            image.save(target, kind, **options)
    except (OSError, ValueError, TypeError, RuntimeError, struct.error) as error:
        if getattr(error, "errno", None):
            raise
        raise ArgumentError(f"cannot save this image as {kind}: {error}") from error
    if kind != "JPEG" and (loss := _loss(image, target, metadata)):
        raise cannot_keep(kind, loss)


def _loss(image: Image.Image, target: IO[bytes], metadata: Metadata) -> str | None:
    """These encoders convert or drop what they cannot store, so read the file back."""
    saved = Image.open(target)
    saved.load()
    if metadata.icc_profile and not saved.info.get("icc_profile"):
        return "colour profile"
    if image.mode[0] in "IF":
        is_same = np.array_equal(np.asarray(image), np.asarray(saved), equal_nan=True)
        return None if is_same else "bit depth"
    if image.mode == "CMYK":
        return "CMYK inks"
    want, got = (np.asarray(each.convert("RGBA")) for each in (image, saved))
    if not np.array_equal(want[..., 3], got[..., 3]):
        return "transparency"
    return "colours" if ((want != got).any(axis=2) & (want[..., 3] > 0)).any() else None
