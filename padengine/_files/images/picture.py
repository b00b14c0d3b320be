"""One frame of an image, whatever format it came from."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from padengine import ArgumentError

Pixels = NDArray[Any]
OPAQUE = 65535  # The top level in a palette, which TIFF stores in 16 bits.


class Model(Enum):
    """What a picture's first channels mean."""

    GREY = "grey"
    RGB = "RGB"
    CMYK = "CMYK"
    PALETTE = "palette"
    CIELAB = "CIELAB"  # With a and b as signed numbers.
    ICCLAB = "ICCLAB"  # With a and b counted from the middle level.
    NUMBERS = "numbers"  # Data that has no colours, or none that a name could stand for.

    @property
    def channels(self) -> int:
        return 3 if self.is_lab else {Model.RGB: 3, Model.CMYK: 4}.get(self, 1)

    @property
    def is_lab(self) -> bool:
        return self in (Model.CIELAB, Model.ICCLAB)


@dataclass(frozen=True)
class Picture:
    """A frame. `pixels` has the axes height, width and channel; 1-bit pixels are 0 and 255."""

    pixels: Pixels
    model: Model
    bits: int
    has_alpha: bool = False  # In the channel after the colours.
    is_premultiplied: bool = False
    palette: NDArray[np.uint16] | None = None  # Red, green, blue and alpha for each index.
    key: tuple[int, ...] | None = None  # The one colour that is shown as transparent.
    maximum: int | None = None  # The level of white, if `bits` do not give it.
    nodata: list[Any] | None = None  # The pixel that marks a gap in a map.

    @property
    def channels(self) -> int:
        return int(self.pixels.shape[2])

    @property
    def top(self) -> int:
        """The level of white, and of full opacity."""
        kind = self.pixels.dtype.kind
        if kind in "fc":
            return 1
        return self.maximum or (1 << (8 if self.bits == 1 else self.bits) - (kind == "i")) - 1

    @property
    def is_plain(self) -> bool:
        """Whether it has no channels but colours and alpha."""
        has_colours = self.model is not Model.NUMBERS and not self.model.is_lab
        return has_colours and self.channels == self.model.channels + self.has_alpha

    @property
    def has_transparency(self) -> bool:
        if self.palette is not None:
            return bool((self.palette[:, 3] != OPAQUE).any())
        return self.has_alpha or self.key is not None


def cannot_keep(kind: str, what: str, better: str = ".tif") -> ArgumentError:
    """The error for a format that would lose `what`."""
    return ArgumentError(f"{kind} cannot keep this image's {what}; try {better}")


def upright(picture: Picture, orientation: int) -> Picture:
    """`picture` as a viewer shows it. `orientation` is EXIF's number for the turn."""
    pixels = picture.pixels.swapaxes(0, 1) if orientation > 4 else picture.pixels
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return replace(picture, pixels=pixels[::rows, ::columns])


def without_palette(picture: Picture) -> Picture:
    """The same colours, in channels."""
    if picture.palette is None:
        return picture
    has_alpha = picture.has_transparency
    pixels = (picture.palette[:, : 3 + has_alpha] >> 8).astype(np.uint8)[picture.pixels[..., 0]]
    return replace(
        picture, pixels=pixels, model=Model.RGB, bits=8, has_alpha=has_alpha, palette=None
    )


def with_alpha(picture: Picture) -> Picture:
    """The same colours, with any transparency in a channel of its own."""
    picture = without_palette(picture)
    if picture.has_alpha:
        return picture
    pixels = np.insert(picture.pixels, picture.model.channels, picture.top, axis=2)
    if picture.key is not None:
        pixels[(picture.pixels == picture.key).all(axis=2), -1] = 0
    bits = 8 if picture.bits == 1 else picture.bits
    return replace(picture, pixels=pixels, bits=bits, has_alpha=True, key=None)
