"""Saving as JPEG, WebP, AVIF, GIF, BMP or PNM, and checking that the format kept it all."""

import io
import struct
from typing import IO, Any

import numpy as np
from PIL import Image

from padengine._errors import ArgumentError
from padengine._files.image_formats import LOSSY
from padengine._files.images import avif, jpeg_writing
from padengine._files.images.metadata import Metadata, options_for
from padengine._files.images.picture import Picture, with_alpha, without_palette
from padengine._files.images.pillow_images import as_image, cannot_keep

_JPEG_QUALITY = 95


def _usual_tables() -> list[list[int]]:
    """libjpeg's quantisation tables at `_JPEG_QUALITY`: for brightness, and for colour."""
    Image.new("RGB", (1, 1)).save(file := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    saved: Any = Image.open(file)
    return [*saved.quantization.values()]


def settings_for(kind: str, metadata: Metadata, quality: int | None) -> dict[str, Any]:
    """Pillow's options for the pixels: as exact as format `kind` can be, or else at `quality`."""
    if kind != "JPEG":
        exact = {"WEBP": {"lossless": True, "exact": True}, "GIF": {"optimize": False}}
        return {"quality": quality} if quality and kind in LOSSY else exact.get(kind, {})
    settings = {"progressive": metadata.settings.get("progressive", False)}
    if quality:
        return settings | {"quality": quality, "subsampling": metadata.settings.get("sampling", -1)}
    # The source's own tables would lose as much again, as its blocks have moved. Only the entries
    # that are finer than the usual ones are kept.
    tables, own = _usual_tables(), metadata.settings.get("tables")
    if own:
        tables = [np.min([tables[0], own[0]], 0), np.min([tables[1], *(own[1:] or own)], 0)]
    return settings | {"qtables": np.asarray(tables).tolist(), "subsampling": 0}


def write(
    target: IO[bytes], kind: str, picture: Picture, metadata: Metadata, quality: int | None
) -> None:
    """Save `picture` in format `kind`."""
    if kind == "JPEG" and picture.has_transparency:
        raise ArgumentError("JPEG cannot keep transparency (RGBA); try .png")
    if kind == "AVIF" and picture.has_transparency:
        picture = with_alpha(picture)
    image = as_image(without_palette(picture) if kind in ("JPEG", "AVIF") else picture, kind)
    if kind == "AVIF" and (
        loss := {"I": "bit depth", "F": "bit depth", "C": "CMYK inks"}.get(image.mode[0])
    ):
        raise cannot_keep(kind, loss)
    options: Any = image.info | options_for(picture, metadata, kind)
    options |= settings_for(kind, metadata, quality)
    try:
        if kind == "JPEG":
            jpeg_writing.save(image, target, options)
        elif kind == "AVIF" and not quality:
            target.write(avif.encoded(image, options))
        else:
            image.save(target, kind, **options)
    except (OSError, ValueError, TypeError, RuntimeError, struct.error) as error:
        if getattr(error, "errno", None):
            raise
        raise ArgumentError(f"cannot save this image as {kind}: {error}") from error
    if kind != "JPEG" and (loss := _loss(image, target, bool(quality and kind in LOSSY))):
        raise cannot_keep(kind, loss)


def _loss(image: Image.Image, target: IO[bytes], is_lossy: bool) -> str | None:
    """Read `target` back, and name what it lost of `image`, if anything.

    These encoders silently convert or drop what they cannot store.
    """
    saved = Image.open(target)
    saved.load()
    if image.mode[0] in "IF":
        is_same = np.array_equal(np.asarray(image), np.asarray(saved), equal_nan=True)
        return None if is_same else "bit depth"
    if image.mode == "CMYK":
        return None if saved.mode == "CMYK" else "CMYK inks"
    if is_lossy:
        return None
    want, got = (np.asarray(each.convert("RGBA")) for each in (image, saved))
    if not np.array_equal(want[..., 3], got[..., 3]):
        return "transparency"
    return "colours" if ((want != got).any(axis=2) & (want[..., 3] > 0)).any() else None
