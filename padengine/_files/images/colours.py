"""A picture's border: from `--value` to the numbers that it stores for that colour."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageColor

from padengine import ArgumentError
from padengine._files.images.picture import OPAQUE, Model, Picture, with_alpha
from padengine._files.job import Request, numbers
from padengine._files.padding import IMAGE_AXES, naming

TRANSPARENT = ("transparent", "none")
Filled = tuple[Picture, Any]  # The picture with whatever it needed to hold a fill, and that fill.


class Colour(NamedTuple):
    red: int
    green: int
    blue: int
    alpha: int = 255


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
        value = _premultiplied(picture, value)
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
    if (
        is_colour
        and fits
        and picture.model.channels == 3
        and any(given)
        and not (is_alike or is_raw)
    ):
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
        return Colour(0, 0, 0, 0)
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
    return Colour(*(levels * 3 if len(levels) == 1 else levels))


def _pixel(picture: Picture, text: str) -> Filled:
    colour = _colour(text)
    if picture.key is not None and not colour.alpha:
        return picture, picture.key
    if picture.model is Model.NUMBERS:
        if colour != Colour(0, 0, 0):
            raise ArgumentError(f"--value is {text}, but this image has no colours; give a number")
        return picture, 0
    if colour.alpha != 255:
        picture = with_alpha(picture)
    levels = _levels(picture, text, colour) + [colour.alpha] * picture.has_alpha
    scaled = np.multiply(levels, picture.top / 255)
    value = scaled.tolist() if picture.top == 1 else list(map(round, scaled))
    if tuple(value) == picture.key:
        raise ArgumentError(f"--value is {text}, which this image shows as transparent")
    return picture, value + [0] * (picture.channels - len(value))


def _levels(picture: Picture, text: str, colour: Colour) -> list[float]:
    rgb: list[float] = [colour.red, colour.green, colour.blue]
    if picture.model.is_lab:
        return _lab_levels(picture, colour)
    if picture.model is Model.RGB:
        return rgb
    if picture.model is Model.CMYK:
        top = max(rgb)
        return [*(round(255 * (top - level) / (top or 1)) for level in rgb), 255 - top]
    if len(set(rgb)) > 1:
        raise ArgumentError(f"--value is {text}, but this image is grey")
    if picture.pixels.dtype.kind != "u" and colour.red:
        raise ArgumentError(
            f"--value is {text}, but {picture.pixels.dtype.name} data has no white; give one number"
        )
    return [colour.red]


def _lab_levels(picture: Picture, colour: Colour) -> list[float]:
    lightness, a, b = Image.new("RGB", (1, 1), colour[:3]).convert("LAB").tobytes()
    # 16-bit data stores a and b, and in ICC's form lightness too, as 256 times the 8-bit level. The
    # caller multiplies by `top / 255`, so `step` corrects for the difference.
    step = (picture.top + 1) / 256 * 255 / picture.top
    if picture.model is Model.CIELAB:
        return [lightness, a * step, b * step]
    return [lightness * step, (a ^ 128) * step, (b ^ 128) * step]


def _premultiplied(picture: Picture, value: list[Any]) -> list[Any]:
    count = picture.model.channels
    scaled = [level * value[count] / picture.top for level in value[:count]]
    return [*(scaled if picture.top == 1 else map(round, scaled)), *value[count:]]


def _palette_entry(picture: Picture, text: str | None) -> Filled:
    assert picture.palette is not None
    table = (picture.palette >> 8).astype(int)
    if text is not None and text.startswith("index:"):
        index = numbers(text.removeprefix("index:"))
        if type(index) is not int or not 0 <= index < len(table):
            raise ArgumentError(f"--value is {text}; the palette has entries 0 to {len(table) - 1}")
        return picture, index
    wanted = _colour(text or ("transparent" if picture.has_transparency else "black"))
    matches = (table == wanted).all(axis=1) if wanted.alpha else table[:, 3] == 0
    if matches.any():
        return picture, int(matches.argmax())
    if (index := _free_entry(picture, len(table))) is not None:
        entry = np.array([wanted], np.uint16) * (OPAQUE // 255)
        palette = np.concatenate([picture.palette[:index], entry, picture.palette[index + 1 :]])
        return replace(picture, palette=palette), index
    nearest = int(np.square(table - wanted).sum(axis=1).argmin())
    if text is None:
        return picture, nearest
    if wanted.alpha != 255:
        return with_alpha(picture), list(wanted)
    raise ArgumentError(
        f"the palette is full and lacks the colour {tuple(wanted)}; "
        f"the nearest is {tuple(table[nearest].tolist())}: pass --value index:{nearest}"
    )


def _free_entry(picture: Picture, count: int) -> int | None:
    """A palette index for a new colour: the next one, else one that no pixel uses, else None."""
    if count <= picture.top:
        return count
    is_used = np.zeros(count, bool)
    is_used[picture.pixels] = True
    return None if is_used.all() else int(np.flatnonzero(~is_used)[-1])
