"""Saving through Pillow, and checking that the format kept it all."""

from typing import IO, Any

import numpy as np
from PIL import Image

from padengine._files.images.metadata import Metadata, options_for
from padengine._files.images.picture import Model, Picture, cannot_keep
from padengine._files.job import LOSSY

_MODES = {Model.GREY: "L", Model.RGB: "RGB", Model.CMYK: "CMYK", Model.PALETTE: "P"}
_DEEP_GREY = {"uint16": "<u2", "int16": "=i4", "int32": "=i4", "float32": "=f4"}
_EXACT = {"WEBP": {"lossless": True, "exact": True}, "GIF": {"optimize": False}}


def settings_for(kind: str, metadata: Metadata, quality: int | None) -> dict[str, Any]:
    """Pillow's options: as exact as format `kind` can be, or else at `quality`."""
    settings = {"quality": quality} if quality and kind in LOSSY else _EXACT.get(kind, {})
    return options_for(metadata, kind) | settings


def write(
    target: IO[bytes], kind: str, picture: Picture, metadata: Metadata, quality: int | None
) -> None:
    """Save `picture` as WebP, GIF, BMP or PNM."""
    image = as_image(picture, kind)
    if image.mode == "CMYK":
        raise cannot_keep(kind, "CMYK inks")
    if kind == "GIF" and isinstance(image.info.get("transparency"), bytes | tuple):
        raise cannot_keep(kind, "transparency", ".png")
    options: Any = image.info | settings_for(kind, metadata, quality)
    image.save(target, kind, **options)
    if loss := _loss(image, target, "quality" in options):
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
    if is_lossy:
        return None
    want, got = (np.asarray(each.convert("RGBA")) for each in (image, saved))
    if not np.array_equal(want[..., 3], got[..., 3]):
        return "transparency"
    return "colours" if ((want != got).any(axis=2) & (want[..., 3] > 0)).any() else None


def as_image(picture: Picture, kind: str) -> Image.Image:
    """The image to save in format `kind`, with its palette and transparency."""
    pixels = picture.pixels
    if not picture.is_plain or (picture.model is Model.CMYK and picture.has_alpha):
        raise cannot_keep(kind, "channels")
    if pixels.dtype == np.uint8 and picture.top < 255 and picture.palette is None:
        raise cannot_keep(kind, f"levels of 0 to {picture.top}")  # They would look black.
    if pixels.dtype == np.uint8:
        image = _eight_bit(picture)
    elif picture.channels == 1 and picture.palette is None and pixels.dtype.name in _DEEP_GREY:
        image = Image.fromarray(pixels[..., 0].astype(_DEEP_GREY[pixels.dtype.name], copy=False))
    else:
        raise cannot_keep(kind, "bit depth")
    if picture.palette is not None:
        image.putpalette((picture.palette[:, :3] >> 8).astype(np.uint8).tobytes())
    if (transparency := _transparency(picture)) is not None:
        image.info["transparency"] = transparency
    return image


def _eight_bit(picture: Picture) -> Image.Image:
    alpha = "a" if picture.is_premultiplied else "A" * picture.has_alpha
    mode = "1" if picture.bits == 1 else _MODES[picture.model] + alpha
    data, size = np.ascontiguousarray(picture.pixels).data, picture.pixels.shape[1::-1]
    image = Image.new(mode, size, None)  # `Image.frombytes` would first fill it with black.
    image.frombytes(data, "raw", "1;8" if mode == "1" else mode)
    return image.convert(mode.upper()) if picture.is_premultiplied else image


def _transparency(picture: Picture) -> Any:
    if picture.palette is None:
        return picture.key[0] if picture.key and picture.channels == 1 else picture.key
    alphas = (picture.palette[:, 3] >> 8).astype(np.uint8).tobytes()
    partial = alphas.replace(b"\xff", b"")
    # GIF takes only the first form: the index of its one transparent entry.
    return alphas.index(0) if partial == b"\0" else alphas if partial else None
