"""A map stays in its place, as GDAL reads it."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from PIL.ExifTags import Base as Tag
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine

from cli_helpers import pad_command  # noqa: F401
from helpers import random_bits

pytestmark = pytest.mark.filterwarnings(
    "ignore::rasterio.errors.NotGeoreferencedWarning",
    "ignore:Use `@` matmul:PendingDeprecationWarning",
)
X = random_bits((1, 40, 48), "u1") | 1
NORTH_UP = Affine(10, 0, 1000, 0, -20, 5000)
WORLD = "10\n1\n2\n-20\n1005\n4990\n"
# Each with the rows and columns that it adds before the data.
WIDTHS = [("'(3,1),(5,2)'", 3, 5), ("'(-3,1),(-5,-2)'", -3, -5), ("0,4", 0, 0)]


def create(x=X, **options):
    options = {"crs": "EPSG:32633", "transform": NORTH_UP} | options
    count, height, width = x.shape
    file = rasterio.open("a.tif", "w", "GTiff", width, height, count, dtype=x.dtype, **options)
    file.write(x)
    return file


def assert_in_place(old_name, new_name, top, left):
    with rasterio.open(old_name) as old, rasterio.open(new_name) as new:
        assert new.crs == old.crs
        for row, column in [(10, 10), (30, 12), (12, 40)]:
            assert new.xy(row + top, column + left) == pytest.approx(old.xy(row, column))


@pytest.mark.parametrize(("width", "top", "left"), WIDTHS)
@pytest.mark.parametrize("anchor", ["Area", "Point"])
@pytest.mark.parametrize(
    "transform", [NORTH_UP, Affine(10, 2, 1000, 3, -20, 5000), Affine(10, 0, 1000, 0, 20, 5000)]
)
def test_a_transform(pad, transform, anchor, width, top, left):
    with create(transform=transform, endianness="big") as file:
        file.update_tags(AREA_OR_POINT=anchor)
    pad(f"a.tif b.tif --width {width}")
    assert_in_place("a.tif", "b.tif", top, left)
    assert tifffile.imread("b.tif")[10 + top, 10 + left] == X[0, 10, 10]


@pytest.mark.parametrize(("width", "top", "left"), WIDTHS)
def test_control_points_and_rpcs(pad, width, top, left):
    points = [GroundControlPoint(n, 2 * n + 1, 100 + n, 200 - n, 7) for n in range(200)]
    terms = [[float(n == first) for n in range(20)] for first in (0, 2, 1)]
    model = RPC(0, 100, 45, 0.1, terms[0], terms[1], 10, 20, 7, 0.1, terms[0], terms[2], 15, 24)
    create(transform=None, gcps=points, rpcs=model).close()
    pad(f"a.tif b.tif --width {width}")
    with rasterio.open("a.tif") as old, rasterio.open("b.tif") as new:
        found = [(p.row - top, p.col - left, p.x, p.y, p.z) for p in new.gcps[0]]
        assert found == [(p.row, p.col, p.x, p.y, p.z) for p in points]
        offsets = {"line_off": 10 + top, "samp_off": 15 + left}
        assert new.rpcs.to_dict() == old.rpcs.to_dict() | offsets


def test_a_map_is_not_turned_as_gdal_does_not_turn_it(pad):
    tags = [(33550, "d", 3, (10, 20, 0)), (33922, "d", 6, (2, 4, 0, 99, 500, 0)), (274, "H", 1, 6)]
    tifffile.imwrite("a.tif", X[0], extratags=tags)
    pad("a.tif b.tif --width 3")
    assert_in_place("a.tif", "b.tif", 3, 3)
    assert np.array_equal(tifffile.imread("b.tif"), np.pad(X[0], 3))


@pytest.mark.parametrize(
    ("dtype", "bands", "nodata", "options"),
    [
        ("i2", 1, -9999, {}),
        ("u1", 3, 255, {}),
        ("u1", 1, 7, {"photometric": "miniswhite"}),
        ("u1", 1, 7, {"photometric": "palette"}),
        ("u1", 1, 3, {"nbits": 2}),
        ("u1", 1, 1, {"nbits": 1}),
        ("u2", 5, 65535, {"interleave": "band", "compress": "lerc"}),
        ("f4", 1, -3.4e38, {}),
        ("f4", 1, float(np.finfo("f4").min), {}),
        ("f8", 2, np.nan, {"compress": "deflate", "predictor": 3}),
    ],
)
def test_the_border_is_nodata(pad, dtype, bands, nodata, options):
    x = (random_bits((bands, 6, 8), "u1") % min(3, 2 ** options.get("nbits", 8))).astype(dtype)
    create(x, nodata=nodata, **options).close()
    pad("a.tif b.tif --width 2")
    with rasterio.open("b.tif") as new:
        want = np.pad(x, [(0, 0), (2, 2), (2, 2)], constant_values=nodata)
        assert np.array_equal(new.read(), want, equal_nan=True)
        assert not new.read_masks()[:, :2].any()


@pytest.mark.parametrize("nodata", ["-9999", "nan", "0.5", "none"])
def test_a_nodata_that_no_pixel_could_hold_is_not_the_border(pad, nodata):
    tifffile.imwrite("a.tif", X[0], extratags=[(42113, "s", 0, nodata)])
    pad("a.tif b.tif --width 2")
    assert np.array_equal(tifffile.imread("b.tif"), np.pad(X[0], 2))


def test_absent_tiles_stay_nodata(pad):
    x = np.full((1, 32, 32), -3.4e38, "f4")
    x[0, 0, 0] = 1
    create(x, nodata=-3.4e38, tiled=True, blockxsize=16, blockysize=16, sparse_ok=True).close()
    pad("a.tif b.tif --width 0,1 --mode edge")
    assert np.array_equal(tifffile.imread("b.tif"), np.pad(x[0], (0, 1), "edge"))


def test_statistics_go_and_other_fields_stay(pad):
    with create(nodata=0) as file:
        file.update_tags(1, STATISTICS_MINIMUM=1, STATISTICS_MEAN=128, place="Zürich")
        file.update_tags(ns="GEOLOCATION", PIXEL_OFFSET=0)
        file.scales = [0.5]
    assert "the stored statistics" in pad.notes("a.tif b.tif --width 2 --value 9")
    with rasterio.open("b.tif") as new:
        assert not new.tags(ns="GEOLOCATION")
        assert (new.tags(1), new.scales, new.read(1)[0, 0]) == ({"place": "Zürich"}, (0.5,), 9)


@pytest.mark.parametrize(
    ("value", "border"), [("", 0), ("--value 9", 255), ("--value transparent", 0)]
)
def test_overviews_go_and_a_mask_follows(pad, value, border):
    mask = np.where(X[0] > 99, 255, 0).astype("u1")
    options = {"tiled": True, "blockxsize": 16, "blockysize": 16}
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), create(**options) as file:
        file.write_mask(mask)
        file.build_overviews([2, 4])
    assert "true: the overviews" in pad.notes(f"a.tif b.tif --width 3 {value}")
    assert_in_place("a.tif", "b.tif", 3, 3)
    with rasterio.open("b.tif") as new:
        assert np.array_equal(new.read_masks(1), np.pad(mask, 3, constant_values=border))


def test_another_format_gets_no_stale_tags(pad):
    create().close()
    assert "in this format: the georeferencing" in pad.notes("a.tif b.png --width 1")
    with Image.open("b.png") as new:
        assert 33922 not in new.getexif()


@pytest.mark.parametrize(("width", "top", "left"), WIDTHS[:2])
@pytest.mark.parametrize(
    "names",
    [
        "a.tif a.tfw b.tif b.tfw",
        "a.JPG a.JGW b.png b.PGW",
        "a.png a.pngw b.png b.pngw",
        "a.png a.wld b.png b.wld",
        "a.png a.wld a.tif a.tfw",
        "a.tif A.Tfw b.tif b.tfw",
    ],
)
def test_a_world_file(pad, names, width, top, left):
    source, world, result, new_world = names.split()
    Image.fromarray(X[0]).save(source)
    Path(world).write_bytes(WORLD.replace("\n", ",0 \r\n").encode("utf-8-sig") + b"\r\nWGS 84\x1a")
    Path("a.prj").write_text("a projection")
    pad(f"{source} {result} --width {width}")
    Path(world).write_text(WORLD)
    assert_in_place(source, result, top, left)
    assert Path(new_world).exists()
    assert Path(result).with_suffix(".prj").read_text() == "a projection"


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_world_file_follows_a_turn(pad, orientation):
    x, exif = np.zeros((6, 8), "u1"), Image.Exif()
    x[1, 2], exif[Tag.Orientation] = 9, orientation
    Image.fromarray(x).save("a.png", exif=exif)
    Path("a.pgw").write_text(WORLD)
    pad("a.png b.png --width '(3,1),(5,2)'")
    with rasterio.open("a.png") as old, rasterio.open("b.png") as new:
        assert new.xy(*np.argwhere(new.read(1))[0]) == pytest.approx(old.xy(1, 2))


def test_sidecars_are_written_with_their_image_or_not_at_all(pad):
    Image.fromarray(X[0]).save("a.png")
    for text in ["1\n2\n3", WORLD.replace("10", "ten"), WORLD.replace("1005", "nan")]:
        Path("a.pgw").write_text(text)
        pad.refuses("a.png b.png --width 1", "a.pgw is not a world file")
    Path("a.pgw").write_text(WORLD)
    pad.refuses("a.png b.png --width 1 --value red", "is grey")
    Path("b.pgw").write_text("precious")
    pad.refuses("a.png b.png --width 1", "b.pgw exists")
    Path("a.pgw").rename("a.png.aux.xml")
    line = pad.notes("a.png b.png --width 1")
    assert "true: the .png.aux.xml file" in line
    assert "true: the destination's older .pgw file" in line
    assert Path("b.pgw").read_text() == "precious"


def test_a_pattern_may_match_world_files(pad):
    Image.fromarray(X[0]).save("a.png")
    Path("a.pgw").write_text(WORLD)
    pad("* --out-dir out --width 2")
    assert_in_place("a.png", "out/a.png", 2, 2)


@pytest.mark.parametrize("force", ["", "--force"])
def test_images_that_shared_a_world_file_get_one_each(pad, force):
    names = {"a.png": 40, "a.tif": 20, "a.gif": 30}
    for name, height in names.items():
        Image.fromarray(X[0, :height]).save(name)
    Path("a.wld").write_text(WORLD)
    Path("a.prj").write_text("a projection")
    pad(f"* --out-dir out --size 48x48 --align end {force}")
    for name, height in names.items():
        assert_in_place(name, f"out/{name}", 48 - height, 0)


def test_an_older_world_file_does_not_hide_the_new_one(pad):
    Image.fromarray(X[0]).save("a.png")
    Path("a.wld").write_text(WORLD)
    Path("b.pgw").write_text(WORLD)
    pad.refuses("a.png b.png --width 3", "b.pgw exists")
    pad("a.png b.png --width 3 --force")
    assert_in_place("a.png", "b.png", 3, 3)


def test_a_new_world_file_does_not_move_the_source(pad):
    Image.fromarray(X[0]).save("a.jpg")
    Path("a.wld").write_text(WORLD)
    pad("a.jpg a.jpeg --width 3")
    assert_in_place("a.jpg", "a.jpeg", 3, 3)


def test_a_world_file_is_not_written_through_a_link_to_a_source(pad):
    for name in ("a.png", "c.png"):
        Image.fromarray(X[0]).save(name)
    Path("a.pgw").write_text(WORLD)
    Path("out").mkdir()
    Path("out/a.pgw").symlink_to("../c.png")
    pad.refuses("a.png c.png --out-dir out --width 1 --force", "overlap on disk")


def test_no_room_for_the_world_file_keeps_the_older_image(pad, monkeypatch):
    def fsync(descriptor):
        if os.fstat(descriptor).st_size < 100:
            raise OSError(errno.ENOSPC, "No space left")

    Image.fromarray(X[0]).save("a.png")
    Path("a.pgw").write_text(WORLD)
    pad("a.png b.png --width 1")
    monkeypatch.setattr(os, "fsync", fsync)
    pad.refuses("a.png b.png --width 5 --force", "No space left")
