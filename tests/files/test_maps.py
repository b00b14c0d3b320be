"""A map stays in its place, as GDAL reads it."""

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
from helpers import MODES, random_bits, run_python

pytestmark = pytest.mark.filterwarnings(
    "ignore::rasterio.errors.NotGeoreferencedWarning",
    "ignore:Use `@` matmul:PendingDeprecationWarning",
)
X = random_bits((1, 40, 48), "u1") | 1
NORTH_UP = Affine(10, 0, 1000, 0, -20, 5000)
TERMS = [[float(n == first) for n in range(20)] for first in (0, 2, 1)]
MODEL = RPC(0, 100, 45, 0.1, TERMS[0], TERMS[1], 10, 20, 7, 0.1, TERMS[0], TERMS[2], 15, 24)
# Each with the rows and columns that it adds before the data.
WIDTHS = [("'(3,1),(5,2)'", 3, 5), ("'(-3,1),(-5,-2)'", -3, -5), ("0,4", 0, 0)]


def create(x=X, **options):
    options = {"crs": "EPSG:32633", "transform": NORTH_UP, "dtype": x.dtype} | options
    count, height, width = x.shape
    file = rasterio.open("a.tif", "w", "GTiff", width, height, count, **options)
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
    points = [GroundControlPoint(n, 2 * n + 1, 100 + n / 7, 200 - n, 7) for n in range(200)]
    create(transform=None, gcps=points, rpcs=MODEL).close()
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
    with rasterio.open("a.tif") as old, rasterio.open("b.tif") as new:
        assert repr(new.nodata) == repr(old.nodata)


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
        assert new.tags(ns="GEOLOCATION") == {"PIXEL_OFFSET": "2.0", "LINE_OFFSET": "2.0"}
        assert (new.tags(1), new.scales, new.read(1)[0, 0]) == ({"place": "Zürich"}, (0.5,), 9)


@pytest.mark.parametrize(
    ("value", "border"), [("", 0), ("--value 9", 255), ("--value Transparent", 0)]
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


@pytest.mark.parametrize("suffix", ["png", "jp2", "j2k"])
def test_another_format_keeps_the_meaning(pad, suffix):
    x, mask = X.astype("u2") * 200, np.where(X[0] > 99, 255, 0).astype("u1")
    with create(x, nodata=7, rpcs=MODEL) as file:
        file.scales, file.offsets, file.units = [0.1 + 0.2], [-5], ["m"]
        file.write_mask(mask)
    for old, result in [
        ("a.tif", f"b.{suffix}"),
        (f"b.{suffix}", f"c.{suffix}"),
        (f"c.{suffix}", "d.tif"),
    ]:
        pad(f"{old} {result} --width 1")
    assert_in_place("a.tif", "d.tif", 3, 3)
    with rasterio.open("d.tif") as new:
        assert np.array_equal(new.read(1), np.pad(x[0], 3, constant_values=7))
        assert np.array_equal(new.read_masks(1), np.pad(mask, 3))
        assert (new.nodata, new.scales, new.offsets) == (7, (0.1 + 0.2,), (-5,))
        assert (new.units, new.rpcs.line_off, new.rpcs.samp_off) == (("m",), 13, 18)


def test_what_a_format_cannot_keep_is_refused_or_stripped(pad):
    create(X.astype("i2"), nodata=5).close()
    pad.refuses("a.tif b.png --width 1", "PNG cannot keep this map's sample type")
    create(nodata=5).close()
    pad.refuses("a.tif b.webp --width 1", "WEBP cannot keep this map's bands")
    pad.refuses("a.tif b.avif --width 1", "cannot open a map in AVIF format")
    for name in ("b.avif", "b.tif"):
        pad(f"a.tif {name} --width 1 --strip")
        with Image.open(name) as new:
            assert np.array_equal(new, np.pad(X[0], 1, constant_values=5))
            assert not new.getexif().keys() & {33922, 34735, 42113}
    assert len([*Path().iterdir()]) == 3


def test_in_a_jpeg_a_mask_stands_for_nodata(pad):
    create(nodata=int(X[0, 0, 0])).close()
    pad("a.tif b.jpg --width 2")
    with rasterio.open("b.jpg") as new:
        assert np.array_equal(new.read_masks(1) > 0, np.pad(X[0] != X[0, 0, 0], 2))


RAMPS = np.stack([*np.mgrid[:40, :48] * 3, np.full((40, 48), 90), X[0]]).astype("u1")
VOIDS = np.where(X > 30, X / 7, np.nan).astype("f4")


@pytest.mark.parametrize("is_placed", [True, False])
@pytest.mark.parametrize(
    ("x", "options"),
    [
        (VOIDS, {"compress": "lerc"}),
        (VOIDS, {"compress": "lzw", "predictor": 2}),
        (RAMPS, {"compress": "lerc"}),
        (RAMPS[:3], {"compress": "jpeg", "photometric": "minisblack"}),
        (RAMPS, {"photometric": "cmyk"}),
        (X * np.complex64(1 - 1j), {"dtype": "complex_int16"}),
    ],
)
def test_what_gdal_writes_keeps_its_values(pad, x, options, is_placed):
    create(x, **options, **({} if is_placed else {"crs": None, "transform": None})).close()
    pad("a.tif b.tif --width 2 --mode wrap")
    with rasterio.open("a.tif") as old, rasterio.open("b.tif") as new:
        want = np.pad(old.read(), [(0, 0), (2, 2), (2, 2)], "wrap")
        assert np.array_equal(new.read(), want, equal_nan=True)
        assert (new.dtypes, new.colorinterp) == (old.dtypes, old.colorinterp)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("options", [{}, {"tiled": True, "blockxsize": 16, "blockysize": 16}])
def test_many_tiles(pad, monkeypatch, mode, options):
    monkeypatch.setattr("padengine._files.job.TILE_BYTES", 4096)
    monkeypatch.setattr("padengine._files.images.tiff_writing.STRIP_BYTES", 1024)
    reads, read = [], rasterio.DatasetReader.read
    monkeypatch.setattr(
        rasterio.DatasetReader, "read", lambda *a, **k: reads.append(1) or read(*a, **k)
    )
    create(RAMPS[:3], **options).close()
    pad(f"a.tif b.tif --width '(-3,90),(50,-2)' --mode {mode}")
    assert len(reads) > 4
    want = np.pad(RAMPS[:3, 3:, :-2], [(0, 0), (0, 90), (50, 0)], mode)
    assert np.array_equal(np.moveaxis(tifffile.imread("b.tif"), -1, 0), want)


@pytest.mark.parametrize("options", [{}, {"tiled": True}, {"compress": "lzw"}])
def test_a_map_that_is_cut_short(pad, options):
    create(np.tile(X, (1, 9, 9)), **options).close()
    Path("a.tif").write_bytes(Path("a.tif").read_bytes()[:9000])
    pad.refuses("a.tif b.tif --width 1", "cannot pad a.tif")


@pytest.mark.parametrize(
    ("options", "value", "pixel", "is_valid"),
    [
        ({}, "orange", [255, 165, 0], True),
        ({}, "transparent", [0, 0, 0, 0], False),
        ({"nodata": 9}, "transparent", [9, 9, 9], False),
        ({"photometric": "minisblack"}, "transparent", [0, 0, 0], False),
        ({"photometric": "minisblack"}, "1,2,3", [1, 2, 3], True),
    ],
)
def test_colours(pad, options, value, pixel, is_valid):
    create(RAMPS[:3] | 16, **options).close()
    pad(f"a.tif b.tif --width 1 --value {value}")
    with rasterio.open("b.tif") as new:
        assert new.read()[:, 0, 0].tolist() == pixel
        assert (new.dataset_mask()[0, 0] > 0, new.dataset_mask()[1:-1, 1:-1].all()) == (
            is_valid,
            True,
        )


def test_nodata_in_all_bands_together(pad):
    with create(RAMPS[:3]) as file:
        file.update_tags(NODATA_VALUES="255 254 253")
    pad("a.tif b.tif --width 1")
    with rasterio.open("b.tif") as new:
        assert (new.read()[:, 0, 0].tolist(), new.dataset_mask()[0, 0]) == ([255, 254, 253], 0)


def test_classes_keep_their_palette_and_names(pad):
    with create(X % 4, photometric="palette") as file:
        file.write_colormap(1, {n: (n, 9, 9) for n in range(256)})
    names = "<CategoryNames><Category>sea</Category></CategoryNames>"
    Path("a.tif.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1">{names}</PAMRasterBand></PAMDataset>'
    )
    for value, index, colour in [("7", 7, (7, 9, 9, 255)), ("red", 255, (255, 0, 0, 255))]:
        pad(f"a.tif b.tif --width 1 --value {value} --force")
        with rasterio.open("b.tif") as new:
            assert np.array_equal(new.read(1), np.pad(X[0] % 4, 1, constant_values=index))
            assert new.colormap(1)[index] == colour
        assert "<Category>sea</Category>" in Path("b.tif.aux.xml").read_text()


@pytest.mark.parametrize("options", [{}, {"byteorder": ">", "bigtiff": True}])
def test_pages_and_other_tags_are_kept(pad, options):
    x = random_bits((2, 40, 48), "u2")
    place = [(33550, "d", 3, (10, 20, 0)), (33922, "d", 6, (0, 0, 0, 99, 500, 0))]
    tags = [*place, (Tag.Copyright, "s", 0, "Ada"), (65100, "H", 3, (1, 2, 3))]
    tifffile.imwrite("a.tif", x, extratags=tags, resolution=(7, 9), **options)
    assert "may no longer be true: tag 65100" in pad.notes("a.tif b.tif --width 2")
    assert_in_place("a.tif", "b.tif", 2, 2)
    with tifffile.TiffFile("b.tif") as new:
        assert np.array_equal(new.asarray(), np.pad(x, [(0, 0), (2, 2), (2, 2)]))
        found = [new.pages[0].tags.valueof(code) for code in (Tag.Copyright, 65100, 282)]
        assert found == ["Ada", (1, 2, 3), (7, 1)]
    assert "cropped away: tag 65100" in pad.notes("a.tif c.tif --width -2")
    pad.refuses("a.tif b.png --width 2", "has 2 pages")


def test_a_picture_does_not_load_gdal(tmp_path):
    for name in ("a.png", "a.tif", "a.jp2"):
        Image.fromarray(X[0]).save(name)
    run_python("""
        import sys
        from padengine._cli import main
        assert not main("pad a.png a.tif a.jp2 --out-dir out --width 1".split())
        assert "rasterio" not in sys.modules
    """)


def test_white_stays_white_where_it_is_zero(pad):
    create(photometric="miniswhite").close()
    for name in ("b.tif", "b.png"):
        pad(f"a.tif {name} --width 1 --value white")
        with Image.open(name) as new:  # Pillow cannot read one band that is marked as planar.
            assert np.array_equal(new.convert("L"), np.pad(255 - X[0], 1, constant_values=255))
