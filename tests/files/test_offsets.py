"""Metadata that points into its file stays readable, or is dropped and named."""

import struct
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from cli_helpers import pad_command  # noqa: F401
from helpers import random_bits

X = random_bits((6, 8), "u1")
SUFFIXES = ["jpg", "png", "webp", "tif"]
LENS = b"A 50 mm lens\0"
THUMBNAIL = b"\xff\xd8 all that a crop removes \xff\xd9"
COPIED_NOTE = "copied, but may no longer be true: the maker note"
TEXT, SHORT, LONG, RATIONAL, BINARY, TABLE = 2, 3, 4, 5, 7, 13


def table(order, *rows, link=0):
    packed = [struct.pack(order + ("HHIH2x" if r[1] == SHORT else "HHII"), *r) for r in rows]
    return struct.pack(order + "H", len(rows)) + b"".join(packed) + struct.pack(order + "I", link)


def exif(order="<", at=900, *, base=None, overhang=0, thumbnail_at=600, main=()):
    """A turned picture's tags, and at `at` a note whose one row points to the lens's name."""
    note = table(order, (1, TEXT, len(LENS), (at if base is None else base) + 18)) + LENS
    rows = [(Tag.Orientation, SHORT, 1, 6), (282, RATIONAL, 1, 500), (283, RATIONAL, 1, 508)]
    camera = [(Tag.MakerNote, BINARY, len(note) - overhang, at), (40962, SHORT, 1, 8)]
    parts = {
        0: (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(order + "I", 8),
        8: table(order, *sorted([*main, *rows, (IFD.Exif, LONG, 1, 300)]), link=400 * (not main)),
        300: table(order, *camera),
        400: table(order, (513, LONG, 1, thumbnail_at), (514, LONG, 1, len(THUMBNAIL))),
        500: struct.pack(order + "4I", 72, 1, 96, 1),
        600: THUMBNAIL,
        700: X.tobytes(),
        at: note,
    }
    data = b""
    for offset, part in parts.items():
        data = data.ljust(offset, b"\0") + part
    return data


def save(name, *args, **options):
    if name.endswith("tif"):
        pixels = {256: 8, 257: 6, 258: 8, 262: 1, 273: 700, 278: 6, 279: X.size}
        main = [(code, SHORT, 1, value) for code, value in pixels.items()]
        Path(name).write_bytes(exif(*args, main=main, **options))
    else:
        density = {"dpi": (72, 96)} if name.endswith("jpg") else {}
        Image.fromarray(X).save(name, exif=b"Exif\0\0" + exif(*args, **options), **density)


def read(name):
    """The main tags, the camera's, and the bytes in which their offsets count."""
    with Image.open(name) as image:
        data = image.info.get("exif", Path(name).read_bytes()).removeprefix(b"Exif\0\0")
    tags = Image.Exif()
    tags.load(data)
    return tags, tags.get_ifd(IFD.Exif), data


def lens(name):
    tags, camera, data = read(name)
    length, offset = struct.unpack_from(tags.endian + "6xII", camera[Tag.MakerNote])
    return data[offset : offset + length]


@pytest.mark.parametrize("first", SUFFIXES)
@pytest.mark.parametrize("second", SUFFIXES)
@pytest.mark.parametrize(("order", "overhang"), [("<", 0), (">", len(LENS))])
def test_a_maker_note_stays_readable(pad, first, second, order, overhang):
    save(f"a.{first}", order, overhang=overhang)
    assert COPIED_NOTE in pad.notes(f"a.{first} b.{second} --width 0,1")
    assert lens(f"a.{first}") == lens(f"b.{second}") == LENS
    tags, camera, data = read(f"b.{second}")
    assert (tags.get(Tag.Orientation, 1), tags[282], tags[283], camera[40962]) == (1, 96, 72, 7)
    assert THUMBNAIL not in data
    assert not tags.get_ifd(IFD.IFD1)


def test_a_note_stays_readable_in_exif_that_fills_its_segment(pad):
    Image.fromarray(X).save("a.jpg", exif=(b"Exif\0\0" + exif()).ljust(65_533, b"\xff"))
    assert COPIED_NOTE in pad.notes("a.jpg b.jpg --width 1")
    assert lens("b.jpg") == LENS


def test_a_wrong_offset_of_the_thumbnail_harms_no_note(pad):
    save("a.jpg", thumbnail_at=910)
    assert "true: the thumbnail" in pad.notes("a.jpg b.jpg --width 1")
    assert lens("b.jpg") == LENS


@pytest.mark.parametrize(
    ("names", "at"), [("a.png b.jpg", 70_000), ("a.tif b.jpg", 70_000), ("a.tif b.tif", 2**21)]
)
def test_a_note_that_must_move_is_kept_only_if_it_can_bear_it(pad, names, at):
    source, result = names.split()
    save(source, at=at)
    assert f"would no longer be true: the maker note ({source})" in pad.notes(f"{names} --width 1")
    assert read(result)[1] == {40962: 8}
    save(source, at=at, base=0)
    assert COPIED_NOTE in pad.notes(f"{names} --width 1 --force")
    assert read(result)[1][Tag.MakerNote] == read(source)[1][Tag.MakerNote]


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_tags_that_point_into_a_tiff(pad, suffix):
    tags = [(37706, LONG, 1, 8), (65100, TABLE, 1, 8), (65101, LONG, 1, 8), (65102, LONG, 1, 10**6)]
    tifffile.imwrite("a.tif", X, extratags=tags)
    assert pad.notes(f"a.tif b.{suffix} --width 1") == (
        "padengine: copied, but may no longer be true: tag 65101 (a.tif), tag 65102 (a.tif); "
        "dropped, as it would no longer be true: tag 37706 (a.tif), tag 65100 (a.tif)\n"
    )
    kept = read(f"b.{suffix}")[0]
    assert {code: kept[code] for code, *_ in tags if code in kept} == {65101: 8, 65102: 10**6}


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_a_description_loses_only_its_offsets(pad, suffix):
    text = '[Scaling],ScalingXScalingFile="{}",ScalingYScalingFile="Focus",Serial="#12"'
    tifffile.imwrite("a.tif", X, description=text.format("#0000400,0008"), metadata=None)
    assert "scaling tables" in pad.notes(f"a.tif b.{suffix} --width 1")
    assert read(f"b.{suffix}")[0][Tag.ImageDescription] == text.format("Other")


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_a_makers_description_is_copied_and_named(pad, suffix):
    text = "[Camera],Width=8,Height=6"
    tifffile.imwrite("a.tif", X, description=text, metadata=None)
    assert "may no longer be true: the settings in" in pad.notes(f"a.tif b.{suffix} --width 1")
    assert read(f"b.{suffix}")[0][Tag.ImageDescription] == text
    tifffile.imwrite("a.tif", X, description="A lake, at f=50 mm", metadata=None)
    pad(f"a.tif c.{suffix} --width 1")


def test_a_folder_gets_one_line(pad):
    for name in "abc":
        tifffile.imwrite(f"{name}.tif", X, extratags=[(37706, LONG, 1, 8)])
    save("d.tif", at=2**21)
    np.save("e.npy", X)
    line = pad.notes("* --out-dir out --width 1")
    assert line.endswith("true: tag 37706 (a.tif and 2 more), the maker note (d.tif)\n")


def save_with_gps(row, data=b""):
    main = b"II*\0\x08\0\0\0" + table("<", (IFD.GPSInfo, LONG, 1, 26))
    Image.fromarray(X).save("a.jpg", exif=b"Exif\0\0" + main + table("<", row) + data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_tag_that_points_past_the_end_prints_nothing(pad, suffix):
    save_with_gps((GPS.GPSLatitude, RATIONAL, 3, 9000))
    pad(f"a.jpg b.{suffix} --width 1")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_text_where_the_standard_has_numbers_stays_text(pad, suffix):
    save_with_gps((GPS.GPSLatitude, TEXT, 8, 44), b"12.3456\0")
    pad("a.jpg b.tif --width 1")
    pad(f"b.tif c.{suffix} --width 1")
    assert read(f"c.{suffix}")[0].get_ifd(IFD.GPSInfo) == {GPS.GPSLatitude: "12.3456"}


@pytest.mark.parametrize("suffix", ["tif", "jpg"])
@pytest.mark.parametrize("origin", [0, 900], ids=["from the header", "from the note"])
def test_a_preview_outside_a_tiffs_note_is_named(pad, suffix, origin):
    save("a.tif", base=5000 - origin - 18)
    assert "preview" not in pad.notes(f"a.tif b.{suffix} --width 1")
    Path("a.tif").write_bytes(Path("a.tif").read_bytes().ljust(5000, b"\0") + b"\xff\xd8\xff\xdb")
    assert "true: the maker note's preview (a.tif)" in pad.notes(f"a.tif c.{suffix} --width 1")
