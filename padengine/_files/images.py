"""Images, padded in height and width as a viewer shows them."""

from pathlib import Path

import numpy as np

from padengine._errors import ArgumentError
from padengine._extras import needs_extra
from padengine._files.request import Request
from padengine._ops.gather import gather_array
from padengine._planning.layout import c_order
from padengine._planning.plan import call_for
from padengine._planning.sides import Outline

with needs_extra("images"):
    from PIL import ExifTags, Image, ImageOps

    from padengine._files import colours, image_reading, image_writing


def pad_file(source: Path, target: Path, request: Request, destination: Path) -> None:
    """Write the padded image to `target`, in the format that `destination` names."""
    # The guard is for strangers' uploads; it would refuse the user's own large scan.
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        image = image_reading.read(source)
        kind = image_writing.format_of(destination)
        _turn_upright(image)
        image_writing.write(_padded(image, request), target, kind, image, source)
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def _turn_upright(image: Image.Image) -> None:
    if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) and "dpi" in image.info:
        image.info["dpi"] = image.info["dpi"][::-1]
    ImageOps.exif_transpose(image, in_place=True)


def _padded(original: Image.Image, request: Request) -> Image.Image:
    # Pillow widens 16-bit PGM to 32 bits.
    is_widened = (original.format, original.mode) == ("PPM", "I")
    image = original.convert("I;16") if is_widened else original
    value = colours.fill_for(image, request.value) if request.has_fill else None
    pixels = np.asarray(image.convert("L") if image.mode == "1" else image)
    box, mode, fill = request.padding(Outline(pixels.shape, pixels.dtype), (0, 1), value)
    height, width = box[0].length, box[1].length
    if not 0 < min(height, width) <= max(height, width) < 2**31:
        raise ArgumentError(f"an image cannot be {height} pixels high and {width} wide")
    call = call_for(box, mode, fill, pixels.dtype, pixels.strides, c_order(len(box)))
    result = gather_array(call, pixels)
    layout = "1;8" if image.mode == "1" else image.mode
    padded = Image.frombytes(image.mode, (width, height), result.data, "raw", layout)
    if image.mode == "P":
        padded.putpalette(image.getpalette() or [])
    kept = ("icc_profile", "transparency")
    padded.info = {key: image.info[key] for key in kept if image.info.get(key) is not None}
    return padded
