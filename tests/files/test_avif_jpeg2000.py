"""AVIF and JPEG 2000."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base as Tag

from cli_helpers import pad_command  # noqa: F401
from helpers import assert_same_bytes, random_bits
from tests.files.test_images import PROFILE, load, sample


@pytest.mark.parametrize("suffix", ["jp2", "j2k"])
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "I;16"])
def test_jpeg2000_is_lossless(pad, mode, suffix):
    sample(mode).save(f"a.{suffix}")
    pad(f"a.{suffix} b.{suffix} --width 2 --mode wrap")
    x = np.asarray(sample(mode))
    want = np.pad(x, [(2, 2), (2, 2), (0, 0)][: x.ndim], "wrap")
    assert np.array_equal(imagecodecs.jpeg2k_decode(Path(f"b.{suffix}").read_bytes()), want)
    assert load(f"b.{suffix}").codec == suffix


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_avif(pad, mode):
    exif = Image.Exif()
    exif[Tag.Orientation], exif[Tag.Artist] = 6, "Ada"
    sample(mode).save("a.avif", exif=exif, icc_profile=PROFILE)
    want = np.pad(np.rot90(load("a.avif"), -1), [(2, 2), (2, 2), (0, 0)], "edge")
    for name, options, error in [
        ("b.png", "", 0),
        ("b.avif", "", 0),
        ("c.avif", "--quality 90", 40),
    ]:
        pad(f"a.avif {name} --width 2 --mode edge {options}")
        new = load(name)
        assert bool(error) <= np.abs(np.asarray(new, int) - want).mean() <= error
        assert (dict(new.getexif()), new.info["icc_profile"]) == ({Tag.Artist: "Ada"}, PROFILE)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "options", "message"),
    [
        ("a.avif", (8, 8, 3), "u2", {"bitspersample": 10}, "over 8 bits"),
        ("a.avif", (8, 8, 3), "u1", {"primaries": 9}, "wide-gamut"),
        ("a.avif", (8, 8, 3), "u1", {"transfer": 16}, "HDR"),
    ],
)
def test_what_pillow_would_change_is_refused(pad, name, shape, dtype, options, message):
    imagecodecs.imwrite(name, random_bits(shape, "u1").astype(dtype), **options)
    pad.refuses(f"{name} b.tif --width 1", message)


@pytest.mark.parametrize(("mode", "message"), [("I;16", "bit depth"), ("CMYK", "CMYK inks")])
def test_what_avif_cannot_hold_is_refused(pad, mode, message):
    sample(mode).save("a.tif")
    pad.refuses("a.tif b.avif --width 1", message)


@pytest.mark.parametrize(
    ("shape", "dtype", "bits"), [((8, 8, 3), "u2", 16), ((8, 8), "u2", 12), ((8, 8), "i2", 16)]
)
def test_jpeg2000_keeps_its_depth(pad, shape, dtype, bits):
    x = random_bits(shape, dtype) >> 16 - bits
    imagecodecs.imwrite("a.jp2", x, bitspersample=bits)
    pad("a.jp2 b.jp2 --width 0")
    assert_same_bytes(imagecodecs.imread("b.jp2"), x)
    assert Path("b.jp2").read_bytes().partition(b"ihdr")[2][10] % 128 == bits - 1


def test_jpeg2000_keeps_its_boxes(pad):
    exif, xmp = Image.Exif(), b"<x:xmpmeta>Lake</x:xmpmeta>"
    exif[Tag.Copyright] = "Ada"
    sample("RGB").save("a.webp", lossless=True, exif=exif, xmp=xmp, icc_profile=PROFILE)
    pad("a.webp a.jp2 --width 0")
    unknown = struct.pack(">I4s", 28, b"uuid") + b"a" * 20
    Path("a.jp2").write_bytes(
        Path("a.jp2").read_bytes().replace(b"\0\0\0\0jp2c", unknown + b"\0\0\0\0jp2c")
    )
    assert "may no longer be true: the uuid box" in pad.notes("a.jp2 b.jp2 --width 1")
    assert unknown in Path("b.jp2").read_bytes()
    assert "cropped away: the uuid box" in pad.notes("b.jp2 c.jp2 --width -1")
    pad("c.jp2 c.avif --width 0")
    new = load("c.avif")
    assert np.array_equal(new, sample("RGB"))
    assert (new.info["icc_profile"], new.info["xmp"], dict(new.getexif())) == (
        PROFILE,
        xmp,
        dict(exif),
    )
