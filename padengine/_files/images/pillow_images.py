"""A picture as an image that Pillow can save."""

from typing import Any

import numpy as np
from PIL import Image

from padengine._errors import ArgumentError
from padengine._files.images.picture import Model, Picture

_MODES = {Model.GREY: "L", Model.RGB: "RGB", Model.CMYK: "CMYK", Model.PALETTE: "P"}
_DEEP_GREY = {"uint16": "<u2", "int16": "=i4", "int32": "=i4", "float32": "=f4"}


def cannot_keep(kind: str, what: str, better: str = ".tif") -> ArgumentError:
    """The error for a format that would lose `what`."""
    return ArgumentError(f"{kind} cannot keep this image's {what}; try {better}")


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
    data, size = np.ascontiguousarray(picture.pixels).data, (picture.width, picture.height)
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
