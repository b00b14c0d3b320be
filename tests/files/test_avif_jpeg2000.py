"""AVIF and JPEG 2000."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base as Tag

from cli_helpers import pad_command  # noqa: F401
from helpers import random_bits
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
    for name, error in [("b.png", 0), ("b.avif", 3)]:
        pad(f"a.avif {name} --width 2 --mode edge")
        new = load(name)
        assert np.abs(np.asarray(new, int) - want).mean() <= error
        assert (dict(new.getexif()), new.info["icc_profile"]) == ({Tag.Artist: "Ada"}, PROFILE)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "options", "message"),
    [
        ("a.avif", (8, 8, 3), "u2", {"bitspersample": 10}, "over 8 bits"),
        ("a.avif", (8, 8, 3), "u1", {"primaries": 9}, "wide-gamut"),
        ("a.jp2", (8, 8, 3), "u2", {}, "16-bit samples"),
        ("a.jp2", (8, 8), "u2", {"bitspersample": 12}, "12-bit samples"),
        ("a.jp2", (8, 8), "i2", {}, "signed 16-bit samples"),
    ],
)
def test_what_pillow_would_change_is_refused(pad, name, shape, dtype, options, message):
    imagecodecs.imwrite(name, random_bits(shape, "u1").astype(dtype), **options)
    pad.refuses(f"{name} b.tif --width 1", message)


@pytest.mark.parametrize(("mode", "message"), [("I;16", "bit depth"), ("CMYK", "CMYK inks")])
def test_what_avif_cannot_hold_is_refused(pad, mode, message):
    sample(mode).save("a.tif")
    pad.refuses("a.tif b.avif --width 1", message)


def test_jpeg2000s_profile_is_kept_and_its_other_boxes_are_named(pad):
    def box(name, data):
        return struct.pack(">I4s", len(data) + 8, name) + data

    sample("RGB").save("a.jp2")
    data = Path("a.jp2").read_bytes()
    start, colours, end = (data.index(name) - 4 for name in (b"jp2h", b"colr", b"jp2c"))
    header = box(b"jp2h", data[start + 8 : colours] + box(b"colr", b"\2\0\0" + PROFILE))
    Path("a.jp2").write_bytes(data[:start] + header + box(b"uuid", bytes(20)) + data[end:])
    assert "with any georeferencing" in pad.notes("a.jp2 b.png --width 1")
    assert load("b.png").info["icc_profile"] == PROFILE
