"""Saving an image, and checking that the format kept it all."""

import struct
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from padengine._errors import ArgumentError
from padengine._files.image_metadata import save_options
from padengine._files.image_reading import FORMATS

# Checked first, as the encoders fail obscurely, and libjpeg prints a line of its own.
_LONGEST_SIDE = {"JPEG": 65_500, "GIF": 65_535, "WEBP": 16_383}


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
    if max(image.size) > (most := _LONGEST_SIDE.get(kind, 2**31)):
        raise ArgumentError(
            f"the result has a side of {max(image.size):,} pixels, and {kind} allows {most:,}; "
            "try .tif"
        )
    options = save_options(kind, original, image.size, source)
    try:
        image.save(target, kind, **options)
    except (OSError, ValueError, TypeError, RuntimeError, struct.error) as error:
        if getattr(error, "errno", None):
            raise
        raise ArgumentError(f"cannot save this image as {kind}: {error}") from error
    if loss := _loss(image, target, kind):
        raise ArgumentError(f"{kind} cannot keep this image's {loss}; try .tif")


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
