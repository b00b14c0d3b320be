"""A disk that fills is an error, wherever in the result it happens."""

import resource
from contextlib import contextmanager
from pathlib import Path

import imagecodecs
import numpy as np
import psutil
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image, ImageFile

from cli_helpers import pad_command  # noqa: F401
from helpers import random_bits
from padengine._files.destination import Output
from padengine._files.images import jpeg

GREY = random_bits((150, 150), "u1")
DEEP = random_bits((50, 50, 3), "u2")


def pillow(name):
    Image.fromarray(GREY).save(name)


def a_map(name, driver, **options):
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500, 0, -10, 900)}
    with rasterio.open(name, "w", driver, 150, 150, 1, dtype="uint8", **place, **options) as file:
        file.write(GREY, 1)


SOURCES = {
    **dict.fromkeys(["a.jpg", "a.png", "a.webp", "a.gif", "a.bmp", "a.pgm", "a.tif"], pillow),
    **dict.fromkeys(["a.jp2", "a.avif"], pillow),
    "map.tif": lambda name: a_map(name, "GTiff"),
    "map.jp2": lambda name: a_map(name, "JP2OpenJPEG", quality=100, reversible=True),
    "map.png": lambda name: a_map(name, "PNG"),
    "deep.png": lambda name: imagecodecs.imwrite(name, DEEP),
    "stack.tif": lambda name: tifffile.imwrite(name, GREY.reshape(5, 30, 150), imagej=True),
    "tiles.tif": lambda name: tifffile.imwrite(name, DEEP, tile=(16, 16), compression="zlib"),
    "fax.tif": lambda name: Image.fromarray(GREY > 127).save(name, compression="group4"),
    "yxc.tif": lambda name: tifffile.imwrite(
        name, GREY.reshape(9, 50, 50), metadata={"axes": "YXC"}
    ),
    "a.npy": lambda name: np.save(name, GREY),
    "a.zarr": lambda name: zarr.create_array(name, data=GREY, chunks=(200, 200)),
}


@contextmanager
def room_for(size):
    """A limit on a file's size cuts a write short just as a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("source", SOURCES)
def test_the_old_destination_survives_and_is_named(pad, source):
    SOURCES[source](source)
    destination = Path(f"old-{source}")
    # Not cpu, whose compiler would inherit the limit.
    line = f"{source} {destination} --width 1 --force --backend reference"
    pad(line)
    size = max(path.stat().st_size for path in [destination, *destination.rglob("*")])
    for room in (10, size // 2, size - 1):
        with room_for(room):
            pad.refuses(line, f"padengine: cannot write {destination}: File too large")
    with room_for(2 * size if source == "map.jp2" else size):  # That is copied from a TIFF.
        pad(line)


def test_a_jpeg_that_is_cut_where_a_preview_ends(pad):
    Image.fromarray(GREY).save("a.jpg", comment=b"\xff\xd8 a preview \xff\xd9")
    line = "a.jpg b.jpg --width 1 --force --backend reference"
    pad(line)
    with room_for(Path("b.jpg").read_bytes().index(b"\xff\xd9") + 2):
        pad.refuses(line, "cannot write b.jpg")


@pytest.mark.skipif(not hasattr(psutil.Process, "io_counters"), reason="counts the writes")
def test_a_jpeg_takes_one_write_by_the_encoder_itself(monkeypatch):
    """After a short write a second one might find room, and leave a gap that nothing shows."""
    monkeypatch.setattr(ImageFile, "MAXBLOCK", 1024)
    monkeypatch.setattr(Output, "write", None)  # With it, Pillow would hold the GIL.
    image = Image.fromarray(random_bits((300, 300, 3), "?") * np.uint8(255))
    options = {"quality": 100, "subsampling": 0, "icc_profile": bytes(200_000)}
    with Output(Path("a.jpg")) as target:
        Image.preinit()
        before = psutil.Process().io_counters().write_count
        jpeg.save(image, target, options)
        assert psutil.Process().io_counters().write_count == before + 1
