"""PGM and PPM files whose white is not 255. Pillow would rescale their levels."""

import re
from pathlib import Path
from typing import IO, Any

import numpy as np

from padengine import ArgumentError
from padengine._files.images.picture import Model, Picture


def maximum_of(image: Any) -> int | None:
    """The level of white in a file that Pillow has opened, if Pillow would change the numbers."""
    layout = image.tile[0].args
    is_scaled = image.tile[0].codec_name != "raw" and image.mode != "1"
    return int(layout[-1]) if is_scaled and layout[-1] != 255 else None


def read(source: Path, image: Any, maximum: int) -> Picture:
    """The pixels of a file that has a `maximum_of`."""
    shape = (image.height, image.width, len(image.getbands()))
    data, dtype = source.read_bytes()[image.tile[0].offset :], np.min_scalar_type(maximum)
    if image.tile[0].codec_name == "ppm_plain":
        levels = np.array(re.sub(rb"#.*", b"", data).split(), np.uint32)
    else:
        levels = np.frombuffer(data, dtype.newbyteorder(">"), len(data) // dtype.itemsize)
    levels = levels[: np.prod(shape)]
    if levels.size < np.prod(shape) or levels.max() > maximum:
        raise ArgumentError(f"{source} is truncated, or has levels above its maximum of {maximum}")
    pixels, model = levels.astype(dtype).reshape(shape), Model.RGB if shape[2] == 3 else Model.GREY
    if maximum > 1 and not maximum & (maximum + 1):
        return Picture(pixels, model, maximum.bit_length())
    return Picture(pixels, model, 8 * dtype.itemsize, maximum=maximum)


def takes(picture: Picture) -> bool:
    """Whether `write` saves `picture`, and not Pillow."""
    is_simple = picture.is_plain and picture.model in (Model.GREY, Model.RGB)
    is_opaque = is_simple and not picture.has_transparency
    return is_opaque and picture.pixels.dtype.char in "BH" and picture.top != 255


def write(target: IO[bytes], picture: Picture) -> None:
    """Save the numbers of `picture`, under its own maximum."""
    magic = "P6" if picture.model is Model.RGB else "P5"
    height, width, _ = picture.pixels.shape
    target.write(f"{magic}\n{width} {height}\n{picture.top}\n".encode())
    target.write(np.ascontiguousarray(picture.pixels, picture.pixels.dtype.newbyteorder(">")).data)
