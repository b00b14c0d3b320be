"""World files, which GDAL reads and moves as if they lay beside an image of one pixel."""

import codecs
import io
import os
import re
from pathlib import Path

import affine
from PIL import Image
from rasterio.io import MemoryFile

from padengine._files.maps.description import described
from padengine._files.maps.source import unusable
from padengine._places import Change

# GDAL would read a word as 0, and stop at the second comma of 1,000,000.
_NUMBER = rb"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
_SIX_LINES = re.compile(rb"(\s*%b([ \t]+[^\d\s].*)?[ \t\x1a]*([\r\n]|$)){6}" % _NUMBER)


def moved(path: Path, change: Change) -> bytes:
    """The world file at `path`, for its image after `change`."""
    text, folder = path.read_bytes().removeprefix(codecs.BOM_UTF8), os.urandom(8).hex()
    Image.new("L", (1, 1)).save(pixel := io.BytesIO(), "PNG")
    with (
        MemoryFile(text, folder, "a.wld"),
        MemoryFile(pixel.getvalue(), folder, "a.png") as image,
        image.open(driver="PNG") as dataset,
    ):
        numbers = described(dataset, change).findtext("GeoTransform")
    if not (numbers and _SIX_LINES.match(text)):
        raise unusable(path, "a world file is six lines of one plain number, in UTF-8 encoding")
    return str(affine.dumpsw(affine.Affine.from_gdal(*map(float, numbers.split(","))))).encode()
