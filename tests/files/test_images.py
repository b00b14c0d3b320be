"""`padengine pad` on images."""

import io
import itertools
import os
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from cli_helpers import pad_command  # noqa: F401
from helpers import MODES, random_bits

RGB = random_bits((6, 8, 3), "u1")
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def load(name):
    image = Image.open(io.BytesIO(Path(name).read_bytes()))
    image.load()
    return image


def sample(mode):
    if mode in ("I;16", "I;16B", "I", "F"):
        return Image.fromarray(
            (RGB[..., 0] * 251.0).astype(
                {"I;16": "<u2", "I;16B": ">u2", "I": "i4", "F": "f4"}[mode]
            )
        )
    if mode == "RGBA":
        return Image.fromarray(random_bits((6, 8, 4), "u1"))
    image = Image.fromarray(RGB)
    return image.quantize(9) if mode == "P" else image.convert(mode)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("suffix", ["PNG", "tif", "webp", "bmp", "ppm"])
def test_only_height_and_width_are_padded(pad, mode, suffix):
    sample("RGB").save(f"a.{suffix}", lossless=True)
    pad(f"a.{suffix} b.{suffix} --width '(1,9),(3,0)' --mode {mode}")
    assert np.array_equal(load(f"b.{suffix}"), np.pad(RGB, [(1, 9), (3, 0), (0, 0)], mode))


@pytest.mark.parametrize(
    ("mode", "suffix", "value", "pixel"),
    [
        ("1", "png", "white", 255),
        ("1", "tif", "1", 255),
        ("1", "pbm", None, 0),
        ("L", "png", "gray", 128),
        ("L", "pgm", "7", 7),
        ("L", "png", "101010", 16),
        ("RGB", "png", "000080", (0, 0, 128)),
        ("RGB", "png", "1E5000", (30, 80, 0)),
        ("RGB", "png", "NAVY", (0, 0, 128)),
        ("RGBA", "png", "00008040", (0, 0, 128, 64)),
        ("I", "tif", "100000", 100000),
        ("LA", "png", "white", (255, 255)),
        ("LA", "png", "9,8", (9, 8)),
        ("RGB", "png", "'#ff8800'", (255, 136, 0)),
        ("RGB", "png", "9", (9, 9, 9)),
        ("RGBA", "png", None, (0, 0, 0, 0)),
        ("RGBA", "tif", "1,2,3", (1, 2, 3, 255)),
        ("RGBA", "webp", "'#01020304'", (1, 2, 3, 4)),
        ("CMYK", "tif", None, (0, 0, 0, 255)),
        ("CMYK", "tif", "red", (0, 255, 255, 0)),
        ("I;16", "png", "white", 65535),
        ("I;16", "pgm", "white", 65535),
        ("I;16B", "tif", "300", 300),
        ("I", "tif", "-70000", -70000),
        ("F", "tif", "0.5", 0.5),
    ],
)
def test_modes_and_colours(pad, mode, suffix, value, pixel):
    sample(mode).save(f"a.{suffix}", lossless=True)
    pad(f"a.{suffix} b.{suffix} --width 1" + (f" --value {value}" if value else ""))
    old, new = load(f"a.{suffix}"), load(f"b.{suffix}")
    assert (new.mode, new.getpixel((0, 0))) == (old.mode, pixel)
    assert np.array_equal(np.asarray(new)[1:-1, 1:-1], old)


@pytest.mark.parametrize("suffix", ["png", "gif"])
@pytest.mark.parametrize(
    ("options", "value", "colour"),
    [
        ({}, "", (0, 0, 0, 255)),
        ({}, "--value red", (255, 0, 0, 255)),
        ({}, "--value transparent", None),
        ({"transparency": 2}, "", None),
        ({"transparency": 2}, "--value 1,2,3", (1, 2, 3, 255)),
    ],
)
def test_palettes_keep_their_indices(pad, suffix, options, value, colour):
    sample("P").save(f"a.{suffix}", optimize=False, **options)
    pad(f"a.{suffix} b.{suffix} --width 1 {value}")
    old, new = load(f"a.{suffix}"), load(f"b.{suffix}")
    assert np.array_equal(np.asarray(new)[1:-1, 1:-1], old)
    shown = np.asarray(new.convert("RGBA"))
    assert np.array_equal(shown[1:-1, 1:-1], old.convert("RGBA"))
    assert tuple(shown[0, 0]) == colour if colour else shown[0, 0, 3] == 0


def test_a_full_palette(pad):
    image = Image.frombytes("P", (16, 16), bytes(range(256)))
    image.putpalette([level for i in range(256) for level in (i, 9, 9)])
    image.save("a.png")
    pad.refuses("a.png b.png --width 1 --value red", "--value index:255")
    pad("a.png b.png --width 1 --value index:255")
    assert load("b.png").getpixel((0, 0)) == 255
    image.putpalette([level for i in range(256) for level in (abs(i - 70), 9, 9)])
    image.save("c.png")
    pad("c.png d.png --width 1")
    assert np.array_equal(load("d.png"), np.pad(image, 1, constant_values=70))
    pad("c.png e.png --width 1 --value transparent")
    assert np.array_equal(load("e.png"), np.pad(image.convert("RGBA"), [(1, 1), (1, 1), (0, 0)]))


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize("mode", ["1", "L", "RGB"])
def test_transparent_adds_alpha(pad, mode, suffix):
    sample(mode).save("a.png")
    pad(f"a.png b.{suffix} --width 1 --value transparent")
    want = np.pad(sample(mode).convert("RGBA"), [(1, 1), (1, 1), (0, 0)])
    assert np.array_equal(load(f"b.{suffix}").convert("RGBA"), want)


def test_a_colour_key_stays_transparent(pad):
    sample("RGB").save("a.png", transparency=(255, 0, 0))
    pad.refuses("a.png b.png --width 1 --value red", "shows as transparent")
    pad("a.png b.png --width 1")
    assert load("b.png").convert("RGBA").getpixel((0, 0))[3] == 0


@pytest.mark.parametrize("suffix", ["JPG", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_rotation_is_applied_and_metadata_kept(pad, suffix, orientation):
    exif = Image.Exif()
    exif[Tag.Orientation], exif[Tag.Artist] = orientation, "Ada"
    exif[IFD.Exif] = {Tag.LensModel: "50mm"}
    sample("RGB").save(f"a.{suffix}", exif=exif.tobytes(), icc_profile=PROFILE)
    upright = ImageOps.exif_transpose(load(f"a.{suffix}"))
    want = np.pad(upright, [(2, 0), (0, 0), (0, 0)])
    for name in ("b.png", f"c.{suffix}"):
        pad(f"a.{suffix} {name} --width '(2,0),(0,0)'")
        new = load(name)
        assert np.shape(new) == want.shape
        assert new.format == "JPEG" or np.array_equal(new, want)
        assert new.getexif().get(Tag.Orientation, 1) == 1
        assert new.getexif()[Tag.Artist] == "Ada"
        assert new.getexif().get_ifd(IFD.Exif)[Tag.LensModel] == "50mm"
        assert new.info["icc_profile"] == PROFILE


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_exif_text_and_nested_directories_are_kept(pad, suffix, orientation):
    exif, owner, lens = Image.Exif(), "© Jörg".encode(), "Ø 50".encode()
    exif[Tag.Orientation], exif[Tag.Copyright] = orientation, owner
    exif[IFD.Exif] = {Tag.LensModel: "lens?", IFD.Interop: {1: "R98"}}
    sample("RGB").save("a.jpg", exif=exif.tobytes().replace(b"lens?", lens))
    pad(f"a.jpg b.{suffix} --width 1")
    pad(f"b.{suffix} c.{suffix} --width 1")
    new = load(f"c.{suffix}").getexif()
    assert new[Tag.Copyright].encode("latin-1") == owner
    assert new.get_ifd(IFD.Exif)[Tag.LensModel].encode("latin-1") == lens
    assert new.get_ifd(IFD.Interop) == {1: "R98"}


def test_format_settings_are_kept(pad):
    sample("RGB").save("a.jpg", quality=98, subsampling=0, dpi=(300, 300))
    pad("a.jpg b.JPEG --multiple 16")
    assert load("b.JPEG").quantization == load("a.jpg").quantization
    assert load("b.JPEG").info["dpi"] == (300, 300)
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Title", "Zürich")
    chunks.add(b"gAMA", struct.pack(">I", 50000))
    sample("RGB").save("a.png", pnginfo=chunks)
    pad("a.png b.png --width 1")
    assert load("b.png").info == {"Title": "Zürich", "gamma": 0.5}


def test_no_resolution_is_invented(pad):
    sample("RGB").save("a.tif")
    pad("a.tif b.png --width 1")
    assert "dpi" not in load("b.png").info


@pytest.mark.parametrize("first", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("second", ["jpg", "png", "tif", "webp"])
def test_xmp_passes_between_formats(pad, first, second):
    xmp = "<x:xmpmeta>Zürich</x:xmpmeta>".encode()
    sample("RGB").save("a.jpg", xmp=xmp)
    pad(f"a.jpg b.{first} --width 1")
    pad(f"b.{first} c.{second} --width 1")
    assert load(f"c.{second}").info["xmp"] == xmp


def test_a_jpeg_keeps_its_caption(pad):
    segment = b"\xff\xed\0\x26Photoshop 3.0\x008BIM\4\4\0\0\0\0\0\x09\x1c\2\x78\0\4Lake\0"
    sample("RGB").save("a.jpg", extra=segment)
    pad("a.jpg b.jpg --width 1")
    assert IptcImagePlugin.getiptcinfo(load("b.jpg")) == {(2, 120): b"Lake"}


def test_tiff_compression_is_kept(pad):
    sample("RGB").save("a.tif", compression="tiff_lzw", artist="Jörg".encode())
    pad("a.tif b.tif --width 1")
    assert load("b.tif").getexif()[Tag.Artist].encode("latin-1") == "Jörg".encode()
    assert load("b.tif").info["compression"] == "tiff_lzw"


def test_a_photo_with_an_embedded_preview(pad):
    sample("RGB").save("a.jpg", "MPO", save_all=True, append_images=[sample("RGB")])
    assert "true: the pictures or video after the pixels" in pad.notes("a.jpg b.jpg --width 1")
    assert (load("b.jpg").format, load("b.jpg").size) == ("JPEG", (10, 8))


def test_a_makers_segment_is_copied_and_named(pad):
    sample("RGB").save("a.jpg", extra=b"\xff\xe5\0\x0aAcme\0abc")
    assert "copied, but may no longer be true: the APP5" in pad.notes("a.jpg b.jpg --width 1")
    assert load("b.jpg").app["APP5"] == b"Acme\0abc"
    assert "cannot be written in this format: the APP5" in pad.notes("a.jpg b.png --width 1")


def one_pixel_png(name, depth, colour_type, pixel, key=None):
    with open(name, "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        PngImagePlugin.putchunk(file, b"IHDR", struct.pack(">IIBB3x", 1, 1, depth, colour_type))
        if key:
            PngImagePlugin.putchunk(file, b"tRNS", key)
        PngImagePlugin.putchunk(file, b"IDAT", zlib.compress(b"\0" + pixel))
        PngImagePlugin.putchunk(file, b"IEND")


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_a_grey_key_stays_transparent_at_any_depth(pad, depth):
    one_pixel_png("a.png", depth, 0, bytes([1 << 8 - depth]), key=b"\0\1")
    pad("a.png b.png --width 1")
    assert not imagecodecs.imread("b.png")[..., 1].any()


def two_frames(name):
    sample("RGB").save(name, save_all=True, append_images=[Image.new("RGB", (8, 6))])


def tiff(pixels, **options):
    return lambda name: tifffile.imwrite(name, pixels, **options)


def cut_short(name):
    sample("RGB").save(name)
    os.truncate(name, 100)


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.avif", two_frames, "animation in AVIF format"),
        ("a.tif", two_frames, "has 2 frames"),
        ("a.ppm", lambda n: Path(n).write_bytes(b"P6 1 1 4095 123456"), "above its maximum"),
        ("a.tif", tiff(RGB[..., 0].astype("u4") << 16), "cannot keep this image's bit depth"),
        ("a.tif", tiff(RGB[..., 0].astype("f8")), "cannot keep this image's bit depth"),
        ("a.tif", tiff(RGB[..., [0, 1, 2, 0]], photometric="rgb", extrasamples=[0]), "channels"),
        ("a.pcx", lambda n: sample("L").save(n), "PCX format"),
        ("a.png", cut_short, "truncated"),
        ("a.png", lambda n: Path(n).write_text("hello"), "is not a .npy file"),
    ],
)
def test_sources_that_cannot_be_kept(pad, name, make, message):
    make(name)
    pad.refuses(f"{name} b.png --width 1", message)


@pytest.mark.parametrize(
    ("mode", "saved_with", "rest", "message"),
    [
        ("RGBA", {}, "b.jpg --width 1", "RGBA"),
        ("RGBA", {}, "b.ppm --width 1", "transparency"),
        ("I;16", {}, "b.webp --width 1", "bit depth"),
        ("RGB", {"icc_profile": PROFILE}, "b.gif --width 1", "colour profile"),
        ("L", {}, "b.gif --size None,65536", "GIF allows 65,535"),
        ("L", {}, "b.jpg --size 65501,None", "JPEG allows 65,500"),
        ("I;16", {}, "b.jpg --width 1", "JPEG cannot keep this image's bit depth; try .tif"),
        ("I;16", {}, "b.bmp --width 1", "BMP cannot keep this image's bit depth; try .tif"),
        ("RGB", {}, "b.npy --width 1", "extension"),
        ("RGB", {}, "b.png --width -3", "0 pixels high"),
        ("RGB", {}, "b.png --width 1 --value blurple", "give a colour"),
        ("RGB", {}, "b.jpg --width 1 --value transparent", "JPEG cannot keep transparency"),
        ("RGB", {}, "b.png --width 1 --value 1,2,300", "cannot hold"),
        ("L", {}, "b.png --width 1 --value 0,5", "with a point for decimals"),
        ("LA", {}, "b.png --width 1 --value 1,000", "no leading zero"),
        ("RGB", {}, "b.png --width 1 --quality 50", "--quality is for JPEG"),
        ("L", {}, "b.avif --size 20000x20000", "AVIF allows 268,435,456"),
        ("L", {}, "b.png --width 1 --value red", "is grey"),
        ("L", {}, "b.png --width 1 --value 000080", "is grey"),
        ("1", {}, "b.png --width 1 --value gray", "black and white"),
    ],
)
def test_results_that_cannot_be_kept(pad, mode, saved_with, rest, message):
    sample(mode).save("a.png", **saved_with)
    pad.refuses(f"a.png {rest}", message)


def test_a_size_is_refused_before_any_pixel_is_padded(pad, monkeypatch):
    monkeypatch.setattr("padengine._files.job.window", pytest.fail)
    two_frames("a.gif")
    pad.refuses("a.gif b.webp --size 17000x800", "WEBP allows 16,383")


def test_a_coarse_jpeg_does_not_lose_as_much_again(pad):
    sample("RGB").resize((64, 48), Image.NEAREST).save("a.jpg", quality=75)
    errors = {}
    for name, options in {"b.jpg": "", "c.jpg": "--quality 75", "c.webp": "--quality 75"}.items():
        pad(f"a.jpg {name} --width 5 {options}")
        errors[name] = np.abs(np.asarray(load(name), int)[5:-5, 5:-5] - load("a.jpg")).max()
    assert errors["b.jpg"] < 16 < min(errors["c.jpg"], errors["c.webp"])
    assert load("c.jpg").quantization == load("a.jpg").quantization


@pytest.mark.parametrize(
    ("magic", "maximum"), [("P5", 4095), ("P2", 1000), ("P6", 65535), ("P5", 15)]
)
def test_a_pnm_keeps_its_numbers_and_maximum(pad, magic, maximum):
    x = (random_bits((3, 4, 3 if magic == "P6" else 1), "u2") % maximum).astype(
        ">u2" if maximum > 255 else "u1"
    )
    data = " ".join(map(str, x.flat)).encode() if magic == "P2" else x.tobytes()
    Path("a.pnm").write_bytes(f"{magic} 4 3\n# A comment\n{maximum}\n".encode() + data)
    want = np.pad(x, [(1, 1), (1, 1), (0, 0)], constant_values=maximum)
    pad("a.pnm b.pnm --width 1 --value white")
    assert Path("b.pnm").read_bytes()[3:] == f"6 5\n{maximum}\n".encode() + want.tobytes()
    pad("a.pnm b.tif --width 1 --value white")
    assert np.array_equal(tifffile.imread("b.tif"), want.squeeze())


@pytest.mark.parametrize("bits", [2, 4])
def test_few_bits_keep_their_numbers(pad, bits):
    x = RGB[..., 0] % 2**bits
    tifffile.imwrite("a.tif", x, bitspersample=bits)
    for old, new in itertools.pairwise(["a.tif", "b.tif", "c.png", "d.png", "e.jp2", "f.tif"]):
        pad(f"{old} {new} --width 1 --value 2")
    with tifffile.TiffFile("f.tif") as file:
        assert file.pages[0].bitspersample == bits
        assert np.array_equal(file.asarray(), np.pad(x, 5, constant_values=2))
    pad.refuses("a.tif b.jpg --width 1", f"levels of 0 to {2**bits - 1}")


def test_three_small_numbers_in_a_deep_image_are_ambiguous(pad):
    tifffile.imwrite("a.tif", RGB.astype("u2"))
    pad.refuses("a.tif b.tif --width 1 --value 255,136,0", "'#ff8800' for the colour")
    pad("a.tif b.tif --width 1 --value RAW:255,136,0")
    assert tifffile.imread("b.tif")[0, 0].tolist() == [255, 136, 0]
