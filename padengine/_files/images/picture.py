"""One frame of an image, whatever format it came from, and the colour of its border."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from padengine import ArgumentError
from padengine._files.job import IMAGE_AXES, Request, naming, numbers

Pixels = NDArray[Any]
_DEEP_GREY = {"uint16": "<u2", "int16": "=i4", "int32": "=i4", "float32": "=f4"}
OPAQUE = 65535  # The top level in a palette, which TIFF stores in 16 bits.
TRANSPARENT = ("transparent", "none")
Colour = tuple[int, ...]  # Red, green, blue and alpha, from 0 to 255.
Filled = tuple["Picture", Any]  # The picture with whatever it needed to hold a fill, and that fill.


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


_MODES = {Model.GREY: "L", Model.RGB: "RGB", Model.CMYK: "CMYK", Model.PALETTE: "P"}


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

    def upright(self, orientation: int) -> "Picture":
        """The picture as a viewer shows it. `orientation` is EXIF's number for the turn."""
        pixels = self.pixels.swapaxes(0, 1) if orientation > 4 else self.pixels
        rows = -1 if orientation in (3, 4, 7, 8) else 1
        columns = -1 if orientation in (2, 3, 6, 7) else 1
        return replace(self, pixels=pixels[::rows, ::columns])

    def without_palette(self) -> "Picture":
        """The same colours, in channels."""
        if self.palette is None:
            return self
        has_alpha = self.has_transparency
        pixels = (self.palette[:, : 3 + has_alpha] >> 8).astype(np.uint8)[self.pixels[..., 0]]
        return Picture(pixels, Model.RGB, 8, has_alpha, nodata=self.nodata)

    def with_alpha(self) -> "Picture":
        """The same colours, with any transparency in a channel of its own."""
        picture = self.without_palette()
        if picture.has_alpha:
            return picture
        pixels = np.insert(picture.pixels, picture.model.channels, picture.top, axis=2)
        if picture.key is not None:
            pixels[(picture.pixels == picture.key).all(axis=2), -1] = 0
        bits = 8 if picture.bits == 1 else picture.bits
        return replace(picture, pixels=pixels, bits=bits, has_alpha=True, key=None)

    def as_image(self, kind: str) -> Image.Image:
        """Pillow's image to save in format `kind`, with its palette and transparency."""
        pixels, deep = self.pixels, _DEEP_GREY.get(self.pixels.dtype.name)
        if not self.is_plain or (self.model is Model.CMYK and self.has_alpha):
            raise cannot_keep(kind, "channels")
        if pixels.dtype == np.uint8 and self.top < 255 and self.palette is None:
            raise cannot_keep(kind, f"levels of 0 to {self.top}")  # They would look black.
        if pixels.dtype == np.uint8:
            image = _eight_bit(self)
        elif self.channels == 1 and self.palette is None and deep and kind not in ("JPEG", "BMP"):
            image = Image.fromarray(pixels[..., 0].astype(deep, copy=False))
        else:
            raise cannot_keep(kind, "bit depth")
        if self.palette is not None:
            image.putpalette((self.palette[:, :3] >> 8).astype(np.uint8).tobytes())
        if (transparency := _transparency(self)) is not None:
            image.info["transparency"] = transparency
        return image


def cannot_keep(kind: str, what: str, better: str = ".tif") -> ArgumentError:
    """The error for a format that would lose `what`."""
    return ArgumentError(f"{kind} cannot keep this image's {what}; try {better}")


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


def padded(picture: Picture, request: Request) -> Picture:
    """`picture` with the border that `request` asks for."""
    picture, value = fill_for(picture, request.value) if request.has_fill else (picture, None)
    padding = request.along((0, 1), picture.pixels.shape, picture.pixels.dtype, value)
    with naming(IMAGE_AXES):
        return replace(picture, pixels=padding.of(picture.pixels.__getitem__))


def fill_for(picture: Picture, text: str | None) -> Filled:
    """The fill for `text`, which is `--value`.

    The default is the picture's nodata, else transparent if it has transparency, else black.
    The picture gains a palette entry or an alpha channel if the colour needs one.
    """
    if text is not None:
        text = _with_hash(picture, text.strip().lower())
    elif picture.nodata is not None:
        return picture, picture.nodata
    if picture.palette is not None:
        return _palette_entry(picture, text)
    if text is None:
        if picture.model.is_lab:
            return _pixel(picture, "transparent" if picture.has_alpha else "black")
        if picture.model is Model.CMYK and picture.channels == 4:
            return picture, (0, 0, 0, picture.top)
        return picture, picture.key or 0
    stored = _stored_numbers(picture, text)
    picture, value = _pixel(picture, text) if stored is None else (picture, stored)
    if picture.bits == 1 and not np.isin(value, (0, 255)).all():
        raise ArgumentError(f"--value is {text}, but a 1-bit image holds only black and white")
    if (picture.bits % 8 or picture.maximum) and np.max(value) > picture.top:
        raise ArgumentError(f"--value is {text}, but its samples hold 0 to {picture.top}")
    if picture.is_premultiplied:
        count = picture.model.channels
        scaled = [level * value[count] / picture.top for level in value[:count]]
        value = [*(scaled if picture.top == 1 else map(round, scaled)), *value[count:]]
    return picture, value


def _with_hash(picture: Picture, text: str) -> str:
    """Put `#` before hex digits, unless they are also a number that deep data could hold."""
    if not re.fullmatch(r"[0-9a-f]{6}([0-9a-f]{2})?", text):
        return text
    is_integer_colour = picture.model.channels == 3 and picture.pixels.dtype.char == "H"
    is_colour = picture.bits <= 8 or is_integer_colour or isinstance(numbers(text), str)
    return f"#{text}" if is_colour else text


def _stored_numbers(picture: Picture, text: str) -> Any:
    """The numbers in `text` if they are to be stored as they are, or None if it is a colour."""
    value, is_raw = numbers(text.removeprefix("raw:")), text.startswith("raw:")
    given = list(value) if isinstance(value, tuple | list) else [value]
    if not all(isinstance(number, int | float | complex) for number in given):
        return None
    is_ordinary = picture.is_plain and picture.top == 255
    is_colour = len(given) in (3, 4) and all(type(n) is int and 0 <= n <= 255 for n in given)
    is_alike = picture.top == 255 and picture.model is Model.RGB
    fits = len(given) in (picture.channels, picture.channels - picture.has_alpha)
    is_ambiguous = is_colour and fits and picture.model.channels == 3 and any(given)
    if is_ambiguous and not (is_alike or is_raw):
        raise ArgumentError(
            f"--value is {text}, which in this image could be a colour or the stored numbers; "
            f"write '#{bytes(given).hex()}' for the colour, or raw:{text} for the numbers"
        )
    if len(given) == picture.channels:
        return 255 if picture.bits == 1 and given == [1] else given
    if (is_ordinary and not is_raw) or not (fits or len(given) == 1):
        return None
    given *= (picture.channels - picture.has_alpha) // len(given)
    if picture.has_alpha:
        given.insert(picture.model.channels, picture.top)
    return given


def _colour(text: str) -> Colour:
    if text in TRANSPARENT:
        return 0, 0, 0, 0
    value = numbers(text)
    if isinstance(value, str):
        with suppress(ValueError):
            value = ImageColor.getrgb(text)
    levels = list(value) if isinstance(value, tuple | list) else [value]
    if len(levels) not in (1, 3, 4) or not all(type(n) is int and 0 <= n <= 255 for n in levels):
        raise ArgumentError(
            f"--value is {text}; give a colour such as white, ff8800 or 255,136,0 "
            "(levels from 0 to 255), or one number for each channel, with a point for decimals"
        )
    levels *= 3 if len(levels) == 1 else 1
    return (*levels, 255)[:4]


def _pixel(picture: Picture, text: str) -> Filled:
    *rgb, alpha = _colour(text)
    if picture.key is not None and not alpha:
        return picture, picture.key
    if picture.model is Model.NUMBERS:
        if any(rgb) or alpha != 255:
            raise ArgumentError(f"--value is {text}, but this image has no colours; give a number")
        return picture, 0
    if alpha != 255:
        picture = picture.with_alpha()
    levels = [*_levels(picture, text, rgb)] + [alpha] * picture.has_alpha
    scaled = np.multiply(levels, picture.top / 255)
    value = scaled.tolist() if picture.top == 1 else list(map(round, scaled))
    if tuple(value) == picture.key:
        raise ArgumentError(f"--value is {text}, which this image shows as transparent")
    return picture, value + [0] * (picture.channels - len(value))


def _levels(picture: Picture, text: str, rgb: list[int]) -> Sequence[float]:
    if picture.model.is_lab:
        return _lab_levels(picture, rgb)
    if picture.model is Model.RGB:
        return rgb
    if picture.model is Model.CMYK:
        top = max(rgb)
        return [*(round(255 * (top - level) / (top or 1)) for level in rgb), 255 - top]
    if len(set(rgb)) > 1:
        raise ArgumentError(f"--value is {text}, but this image is grey")
    if picture.pixels.dtype.kind != "u" and any(rgb):
        raise ArgumentError(f"--value is {text}, but signed or float data needs one number")
    return rgb[:1]


def _lab_levels(picture: Picture, rgb: list[int]) -> list[float]:
    lightness, a, b = Image.new("RGB", (1, 1), tuple(rgb)).convert("LAB").tobytes()
    # 16-bit data stores a and b, and in ICC's form lightness too, as 256 times the 8-bit level. The
    # caller multiplies by `top / 255`, so `step` corrects for the difference.
    step = (picture.top + 1) / 256 * 255 / picture.top
    if picture.model is Model.CIELAB:
        return [lightness, a * step, b * step]
    return [lightness * step, (a ^ 128) * step, (b ^ 128) * step]


def _palette_entry(picture: Picture, text: str | None) -> Filled:
    assert picture.palette is not None
    table = (picture.palette >> 8).astype(int)
    if text is not None and text.startswith("index:"):
        index = numbers(text.removeprefix("index:"))
        if type(index) is not int or not 0 <= index < len(table):
            raise ArgumentError(f"--value is {text}; the palette has entries 0 to {len(table) - 1}")
        return picture, index
    wanted = _colour(text or ("transparent" if picture.has_transparency else "black"))
    matches = (table == wanted).all(axis=1) if wanted[3] else table[:, 3] == 0
    if matches.any():
        return picture, int(matches.argmax())
    # A new colour takes the next entry, or else the last that no pixel uses.
    is_free = np.append(np.ones(len(table), bool), len(table) <= picture.top)
    if not is_free[-1]:
        is_free[picture.pixels] = False
    if is_free.any():
        index = int(np.flatnonzero(is_free)[-1])
        entry = np.array([wanted], np.uint16) * (OPAQUE // 255)
        palette = np.concatenate([picture.palette[:index], entry, picture.palette[index + 1 :]])
        return replace(picture, palette=palette), index
    nearest = int(np.square(table - wanted).sum(axis=1).argmin())
    if text is None:
        return picture, nearest
    if wanted[3] != 255:
        return picture.with_alpha(), list(wanted)
    raise ArgumentError(
        f"the palette is full and lacks the colour {wanted}; "
        f"the nearest is {tuple(table[nearest].tolist())}: pass --value index:{nearest}"
    )
