"""From `--value` to the numbers that an image stores for that colour."""

from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from padengine._errors import ArgumentError
from padengine._files.request import numbers

Rgba = tuple[int, ...]


def fill_for(image: Image.Image, text: str | None) -> Any:
    """The pixel for `text`: by default transparent if the image has transparency, else black.

    A palette gains the colour if it lacks it.
    """
    if image.mode == "P":
        return _palette_index(image, text)
    key = image.info.get("transparency")
    if text is None:
        return key if key is not None else (0, 0, 0, 255) if image.mode == "CMYK" else 0
    value = numbers(text)
    bands = len(image.getbands())
    if image.mode == "1" and value == 1:
        value = 255
    if isinstance(value, str) or np.size(np.asarray(value, object)) != bands:
        rgba = _rgba(text)
        value = _pixel(image, text, rgba)
        if value == key and rgba[3]:
            raise ArgumentError(f"--value is {text}, which this image shows as transparent")
    if image.mode == "1" and value not in (0, 255):
        raise ArgumentError(f"--value is {text}, but a 1-bit image holds only black and white")
    return value


def _rgba(text: str) -> Rgba:
    value = numbers(text)
    if text.lower() == "transparent":
        return (0, 0, 0, 0)
    if isinstance(value, str):
        with suppress(ValueError):
            value = ImageColor.getrgb(text)
    levels = list(value) if isinstance(value, tuple | list) else [value]
    if not 1 <= len(levels) <= 4 or not all(type(n) is int and 0 <= n <= 255 for n in levels):
        raise ArgumentError(
            f"--value is {text}; give a colour such as white, '#ff8800' or 255,136,0, "
            "with levels from 0 to 255"
        )
    if len(levels) < 3:
        levels[:1] *= 3
    return (*levels, 255)[:4]


def _pixel(image: Image.Image, text: str, rgba: Rgba) -> Any:
    *rgb, alpha = rgba
    mode = image.mode
    if alpha == 0 and "transparency" in image.info:
        return image.info["transparency"]
    if alpha != 255 and mode not in ("LA", "RGBA"):
        raise ArgumentError(f"--value is {text}, but this image (mode {mode}) has no alpha channel")
    if mode in ("RGB", "RGBA"):
        return rgba[: len(mode)]
    if mode == "CMYK":
        top = max(rgb)
        return (*(round(255 * (top - level) / (top or 1)) for level in rgb), 255 - top)
    if len(set(rgb)) > 1:
        raise ArgumentError(f"--value is {text}, but this image is grey (mode {mode})")
    if mode in ("I", "F") and rgb[0]:
        raise ArgumentError(f"--value is {text}, but mode {mode} has no white; give one number")
    return (rgb[0], alpha) if mode == "LA" else rgb[0] * (257 if ";16" in mode else 1)


def _palette_index(image: Image.Image, text: str | None) -> int:
    table = _palette(image)
    if text is not None and text.startswith("index:"):
        index = numbers(text.removeprefix("index:"))
        if type(index) is not int or not 0 <= index < len(table):
            raise ArgumentError(f"--value is {text}; the palette has entries 0 to {len(table) - 1}")
        return index
    is_opaque = all(entry[3] == 255 for entry in table)
    wanted = _rgba(text if text is not None else "black" if is_opaque else "transparent")
    for index, entry in enumerate(table):
        if entry == wanted or entry[3] == wanted[3] == 0:
            return index
    unused = [index for index, count in enumerate(image.histogram()) if not count]
    if not unused:
        nearest = np.square(np.subtract(table, wanted)).sum(axis=1).argmin()
        raise ArgumentError(
            f"the palette is full and lacks the colour {wanted}; "
            f"the nearest is {table[nearest]}: pass --value index:{nearest}"
        )
    index = len(table) if len(table) < 256 else unused[-1]
    table[index : index + 1] = [wanted]
    image.putpalette([level for entry in table for level in entry[:3]])
    alphas = bytes(entry[3] for entry in table)
    image.info.pop("transparency", None)
    if partial := alphas.replace(b"\xff", b""):
        # GIF takes only the first form: the index of its one clear entry.
        image.info["transparency"] = alphas.index(0) if partial == b"\0" else alphas
    return index


def _palette(image: Image.Image) -> list[Rgba]:
    """Every entry, with the transparency that files keep apart from the palette."""
    count = max(len(image.getpalette() or ()) // 3, int(np.asarray(image).max()) + 1)
    strip = image.crop((0, 0, count, 1))
    strip.frombytes(bytes(range(count)))
    return [tuple(entry) for entry in np.asarray(strip.convert("RGBA"))[0].tolist()]
