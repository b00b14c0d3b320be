"""What gives pixels their meaning is carried or refused, and a crop keeps no hidden picture."""

import base64
import io
import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from cli_helpers import pad_command  # noqa: F401
from padengine._cli import main
from tests.files.test_images import PROFILE, RGB, load, sample

sample("RGB").save(_file := io.BytesIO(), "JPEG")
PREVIEW = _file.getvalue()
ENCODED = base64.b64encode(PREVIEW).decode()
CREDIT = b"\x1c\2\x74\0\3Ada"


def resource(number, data):
    return b"8BIM" + struct.pack(">HHI", number, 0, len(data)) + data + bytes(len(data) % 2)


def segment(number, data):
    return struct.pack(">BBH", 0xFF, 0xE0 + number, len(data) + 2) + data


def xmp(attributes):
    return f"<x:xmpmeta><rdf:RDF><rdf:Description {attributes}/></rdf:RDF></x:xmpmeta>".encode()


def exif(main=(), camera=()):
    tags = Image.Exif()
    tags.update({Tag.Artist: "Ada", **dict(main), IFD.Exif: {Tag.FNumber: 2, **dict(camera)}})
    return tags.tobytes()


def png(chunks=(), **texts):
    info = PngImagePlugin.PngInfo()
    for name, data in dict(chunks).items():
        info.add(name, data)
    for key, text in texts.items():
        info.add_text(key.replace("_", " "), text)
    return {"pnginfo": info}


def raw(data):
    return f"\nname\n{len(data)}\n{data.hex()}\n"


def tag(code, data):
    return {"extratags": [(code, 7, len(data), data, True)]}


def save(name, options):
    if name.endswith("tif"):
        tifffile.imwrite(name, RGB, **options)
    else:
        sample("RGB").save(name, **options)


HIDING_PLACES = {
    "maker note": ("a.jpg", {"exif": exif(camera={Tag.MakerNote: PREVIEW})}),
    "after the EXIF": ("a.jpg", {"exif": exif() + PREVIEW}),
    "private EXIF tag": ("a.webp", {"exif": exif({65000: PREVIEW})}),
    "user comment": ("a.jpg", {"exif": exif(camera={Tag.UserComment: PREVIEW})}),
    "segment": ("a.jpg", {"extra": segment(2, PREVIEW)}),
    "comment": ("a.jpg", {"comment": PREVIEW}),
    "Photoshop segment": (
        "a.jpg",
        {"extra": segment(13, b"Photoshop 3.0\0" + resource(4000, PREVIEW))},
    ),
    "XMP": ("a.jpg", {"xmp": xmp(f'acme:Small="{ENCODED}"')}),
    "broken XMP": ("a.jpg", {"xmp": f"<a>{ENCODED}".encode()}),
    "chunk": ("a.png", png({b"prVw": PREVIEW})),
    "text": ("a.png", png(small=ENCODED)),
    "raw profile": ("a.png", png(Raw_profile_type_app2=raw(PREVIEW))),
    "raw Photoshop": ("a.png", png(Raw_profile_type_8bim=raw(resource(1036, PREVIEW)))),
    "Photoshop tag": ("a.tif", tag(34377, resource(1036, PREVIEW))),
    "IPTC": ("a.tif", tag(33723, CREDIT + b"\x1c\2\xca" + len(PREVIEW).to_bytes(2) + PREVIEW)),
    "private tag": ("a.tif", tag(65000, PREVIEW)),
    "description": ("a.tif", {"description": f"Small: {ENCODED}", "metadata": None}),
}


def shows_the_preview(name):
    data = Path(name).read_bytes()
    return any(form in data for form in (PREVIEW, ENCODED.encode(), PREVIEW.hex().encode()))


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_crop_keeps_no_preview(pad, capsys, place):
    name, options = HIDING_PLACES[place]
    save(name, options)
    assert shows_the_preview(name)
    for result in {"b.jpg", "b.png", "b.tif", "b" + name[1:]}:
        assert not main(["pad", name, result, "--size", "9x5", "--overflow", "crop"])
        assert not shows_the_preview(result)


@pytest.mark.parametrize("place", ["maker note", "segment", "chunk", "raw profile", "private tag"])
def test_a_pad_copies_what_it_does_not_understand(pad, place):
    name, options = HIDING_PLACES[place]
    save(name, options)
    assert "copied" in pad.notes(f"{name} b{name[1:]} --width 1")
    assert shows_the_preview(f"b{name[1:]}")


def test_photoshops_paths_go_and_its_captions_stay(pad):
    save("a.tif", tag(34377, resource(2000, b"a path") + resource(1028, CREDIT)))
    assert "Photoshop's paths" in pad.notes("a.tif b.tif --width 1")
    assert load("b.tif").tag_v2[34377] == resource(1028, CREDIT)


def test_a_drones_optical_centre_moves(pad):
    save("a.jpg", {"xmp": xmp('drone-dji:CalibratedOpticalCenterX="4" drone-dji:DewarpData="1"')})
    assert "the lens calibration" in pad.notes("a.jpg b.jpg --width 16")
    assert load("b.jpg").info["xmp"] == xmp('drone-dji:CalibratedOpticalCenterX="20.0"')


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.jpg", {"exif": exif({Tag.Copyright: "Ada"})}),
        ("a.jpg", {"extra": segment(13, b"Photoshop 3.0\0" + resource(1028, CREDIT))}),
        ("a.png", png(Copyright="Ada")),
        ("a.tif", tag(33723, CREDIT)),
    ],
)
def test_copyright_is_carried_or_the_job_is_refused(pad, name, options):
    save(name, options)
    pad.refuses(f"{name} b.bmp --width 1", "BMP cannot keep this image's copyright")
    pad(f"{name} b.bmp --width 1 --strip")
    assert not main(["pad", name, "b.webp", "--width", "-1"])
    assert load("b.webp").getexif()[Tag.Copyright] == "Ada"


def test_a_gps_position_is_not_lost(pad):
    save("a.jpg", {"exif": exif({IFD.GPSInfo: {GPS.GPSLatitude: (1, 2, 3)}})})
    pad.refuses("a.jpg b.ppm --width 1", "GPS position")


def test_a_pngs_colour_space_is_carried_or_the_job_is_refused(pad):
    save("a.png", png({b"cICP": bytes([9, 16, 0, 1])}))
    pad.refuses("a.png b.tif --width 1", "colour space (cICP)")
    save("a.png", png({b"gAMA": struct.pack(">I", 100_000)}))
    pad("a.png b.tif --width 1 --value 128")
    profiles = io.BytesIO(load("b.tif").info["icc_profile"]), io.BytesIO(PROFILE)
    shown = ImageCms.profileToProfile(load("b.tif"), *profiles)
    assert np.allclose(shown.getpixel((0, 0)), 188, atol=1)  # Half the light, in sRGB.


@pytest.mark.parametrize("first", ["jpg", "png", "tif"])
@pytest.mark.parametrize("second", ["jpg", "png", "tif", "avif"])
def test_strip_writes_the_upright_pixels_alone(pad, first, second):
    options = {"exif": exif({Tag.Orientation: 6}), "xmp": xmp(""), "icc_profile": PROFILE}
    sample("RGB").save(f"a.{first}", **options)
    pad(f"a.{first} b.{second} --width 0 --strip")
    new = load(f"b.{second}")
    assert new.size == (6, 8)
    assert not new.info.keys() & options.keys()
    assert not new.getexif().keys() & {Tag.Artist, IFD.Exif}


@pytest.mark.parametrize("progressive", [False, True])
def test_the_bytes_after_a_jpeg(pad, progressive):
    options = {"progressive": progressive, "restart_marker_blocks": 1, "comment": b"\xff\xd9 text"}
    Image.fromarray(RGB).save(file := io.BytesIO(), "JPEG", **options)
    Path("a.jpg").write_bytes(file.getvalue() + b"an editor's rating")
    assert "copied" in pad.notes("a.jpg b.jpg --width 1")
    assert Path("b.jpg").read_bytes().endswith(b"\xff\xd9an editor's rating")
    assert "the bytes after the pixels" in pad.notes("a.jpg b.png --width 1")
    assert "cropped away" in pad.notes("a.jpg c.jpg --width -1")
    Path("a.jpg").write_bytes(file.getvalue() * 2)
    assert "pictures or video" in pad.notes("a.jpg d.jpg --width 1")
    Path("a.jpg").write_bytes(file.getvalue() + bytes(9))
    pad("a.jpg e.jpg --width 1")
    for name in "cde":
        data = Path(f"{name}.jpg").read_bytes()
        assert data.endswith(b"\xff\xd9")
        assert data.count(b"\xff\xd8\xff") == 1


def test_each_comment_of_a_jpeg_is_kept(pad):
    Image.fromarray(RGB).save("a.jpg", extra=segment(30, b"one"), comment=b"two")
    pad.notes("a.jpg b.jpg --width 1")
    with Image.open("b.jpg") as image:
        assert [data for name, data in image.applist if name == "COM"] == [b"one", b"two"]
