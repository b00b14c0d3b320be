"""The files beside a map follow it, together or not at all."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from PIL.ExifTags import Base as Tag

from cli_helpers import pad_command  # noqa: F401
from tests.files.test_maps import MODEL, WIDTHS, X, assert_in_place, create, pytestmark  # noqa: F401

WORLD = "10\n1\n2\n-20\n1005\n4990\n"
ELSEWHERE = "<PAMDataset><GeoTransform>700000,10,0,5000000,0,-10</GeoTransform></PAMDataset>"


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
def test_a_photograph_with_a_world_file_stays_in_place(pad, orientation):
    x, exif = np.zeros((6, 8), "u1"), Image.Exif()
    x[1, 2], exif[Tag.Orientation] = 9, orientation
    Image.fromarray(x).save("a.png", exif=exif)
    Path("a.pgw").write_text(WORLD)
    pad("a.png b.png --width '(3,1),(5,2)'")
    with rasterio.open("a.png") as old, rasterio.open("b.png") as new:
        assert new.xy(*np.argwhere(new.read(1))[0]) == pytest.approx(old.xy(1, 2))


def test_sidecars_are_written_with_their_image_or_not_at_all(pad):
    Image.fromarray(X[0]).save("a.png")
    for text in [
        "1\n2\n3",
        WORLD.replace("10", "ten"),
        *(WORLD.replace("1005", n) for n in ("nan", "1,005.5", "1 005", "1D3")),
    ]:
        Path("a.pgw").write_text(text)
        pad.refuses("a.png b.png --width 1", "GDAL cannot use a.pgw")
    Path("a.pgw").write_text(WORLD)
    pad.refuses("a.png b.png --width 1 --value red", "is grey")
    Path("b.pgw").write_text("precious")
    pad.refuses("a.png b.png --width 1", "b.pgw exists")
    Path("a.pgw").write_text(WORLD, "utf-16")
    pad.refuses("a.png c.png --width 1", "UTF-8")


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


@pytest.mark.parametrize("options", [{"RPB": True}, {"RPCTXT": True}])
def test_rpcs_and_a_mask_in_files(pad, options):
    mask = np.where(X[0] > 99, 255, 0).astype("u1")
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False),
        create(rpcs=MODEL, profile="baseline", **options) as file,
    ):
        file.write_mask(mask)
    pad("* --out-dir out --width '(3,1),(5,2)'")
    assert os.listdir("out") == ["a.tif"]
    assert_in_place("a.tif", "out/a.tif", 3, 5)
    with rasterio.open("out/a.tif") as new:
        assert (new.rpcs.line_off, new.rpcs.samp_off) == (13, 20)
        assert np.array_equal(new.read_masks(1), np.pad(mask, [(3, 1), (5, 2)]))


@pytest.mark.parametrize("source", ["a.tif", "a.png"])
def test_the_old_destinations_sidecars_block_the_job_or_go(pad, source):
    create().close()
    Image.fromarray(X[0]).save("a.png")
    Path("b.tif.aux.xml").write_text(ELSEWHERE)
    pad.refuses(f"{source} b.tif --width 1", "b.tif.aux.xml exists")
    for name in ("b.tif", "b.tif.ovr", "b.tif.msk", "B.TFW", "b.RPB", "b.aux", "b.tab"):
        Path(name).write_text("old")
    pad(f"{source} b.tif --width 1 --force")
    # The last two are LaTeX's and a spreadsheet's.
    assert sorted(os.listdir()) == ["a.png", "a.tif", "b.aux", "b.tab", "b.tif"]


def test_a_neighbours_sidecars_are_left_alone(pad):
    for name in ("a.png", "b.jpg"):
        Image.fromarray(X[0]).save(name)
    Path("b.wld").write_text(WORLD)
    pad.refuses("a.png b.png --width 1 --force", "b.wld belongs to b.jpg")
    for name in ("a.pgw", "a.prj", "c.flt", "c.prj"):
        Path(name).write_text(WORLD if name == "a.pgw" else name)
    pad.refuses("a.png c.png --width 1 --force", "c.prj belongs to c.flt")
    pad("a.png b.png --width 3")
    assert_in_place("a.png", "b.png", 3, 3)
    assert Path("b.wld").read_text() == WORLD


@pytest.mark.parametrize("failing", range(5))
def test_a_failed_rename_puts_the_old_files_back(pad, monkeypatch, failing):
    def move(*paths, move=shutil.move, count=iter(range(99))):  # noqa: B008
        if next(count) == failing:
            raise OSError(errno.ENOSPC, "No space left")
        move(*paths)

    create(nodata=5).close()
    pad("a.tif b.jpg --width 1")
    monkeypatch.setattr(shutil, "move", move)
    pad.refuses("a.tif b.jpg --width 2 --force", "No space left")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tif.aux.xml", "<PAMDataset>", "it is not XML"),
        ("a.tif.aux.xml", ELSEWHERE.replace("700000", "700000,5"), "it is damaged"),
        ("a.RPB", "nothing", "a.RPB: it is damaged"),
        ("a.aux", "EHFA_HEADER_TAG", "not supported"),
        ("a.tif.points", "mapX,mapY", "not supported"),
        ("a.tif.msk", '<VRTDataset rasterXSize="48" rasterYSize="40"/>', "it is not a TIFF"),
    ],
)
def test_a_sidecar_that_gdal_would_ignore_is_refused(pad, name, text, message):
    create().close()
    Path(name).write_text(text)
    pad.refuses("a.tif b.tif --width 1", message)
    pad("a.tif b.tif --width 1 --strip")


@pytest.mark.timeout(30)
def test_no_file_makes_gdal_open_another(pad):
    """Opening the pipe would never return."""
    os.mkfifo(pipe := Path("pipe").absolute())
    source = f"<SimpleSource><SourceFilename>{pipe}</SourceFilename></SimpleSource>"
    band = f"<VRTRasterBand>{source}</VRTRasterBand>"
    virtual = f'<VRTDataset rasterXSize="9" rasterYSize="9">{band}</VRTDataset>'
    named = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{pipe}</MDI></Metadata>'
    create().close()
    Path("a.tif.ovr").write_text(virtual)
    assert "the overviews" in pad.notes("a.tif b.tif --width 1")
    Path("a.tif.aux.xml").write_text(f"<PAMDataset>{named}</PAMDataset>")
    pad.refuses("a.tif c.tif --width 1", "OVERVIEW_FILE")
    Path("v.tif").write_text(virtual)
    Path("v.tfw").write_text(WORLD)
    pad.refuses("v.tif c.tif --width 1", "is not a .npy file")


def test_a_name_that_gdal_would_read_as_syntax(pad):
    create().close()
    os.rename("a.tif", name := "zip:a?if=VRT&b!é <c>.tif")
    Path(f"{name}.aux.xml").write_text(f'<?xml version="1.0"?>{ELSEWHERE}', "utf-8-sig")
    pad(f"'{name}' b.tif --width 1")
    with rasterio.open("b.tif") as new:
        assert new.xy(1, 1, offset="ul") == (700000, 5000000)


@pytest.mark.parametrize("suffix", ["webp", "avif", "pgm", "tif"])
def test_any_format_can_have_a_world_file(pad, suffix):
    more = {"save_all": True, "append_images": [Image.fromarray(X[0])]} if suffix == "tif" else {}
    Image.fromarray(X[0]).save(f"a.{suffix}", **more)
    Path("a.wld").write_text("1\n0\n0\n1\n0.5\n0.5")
    pad(f"a.{suffix} b.{suffix} --width '(3,1),(5,2)'")
    assert np.loadtxt("b.wld").tolist() == [1, 0, 0, 1, -4.5, -2.5]


def test_statistics_beside_a_photograph_do_not_stop_its_turn(pad):
    exif = Image.Exif()
    exif[Tag.Orientation] = 6
    Image.fromarray(X[0]).save("a.jpg", exif=exif)
    with rasterio.open("a.jpg") as file:
        file.stats()
    assert "the stored statistics" in pad.notes("a.jpg b.jpg --width '(1,0),(0,0)'")
    with Image.open("b.jpg") as new:
        assert new.size == (40, 49)


def test_a_mask_for_each_band_is_refused(pad):
    create(x := np.repeat(X, 2, axis=0)).close()
    with rasterio.open("a.tif.msk", "w", "GTiff", 48, 40, 2, dtype="uint8") as masks:
        masks.write(x)
        masks.update_tags(INTERNAL_MASK_FLAGS_1=0, INTERNAL_MASK_FLAGS_2=0)
    pad.refuses("a.tif b.tif --width 1", "a mask for each band")


@pytest.mark.parametrize("options", [{"imagej": True}, {"metadata": {"axes": "YXC"}}])
def test_a_stack_that_gdal_would_misread_is_refused(pad, options):
    tifffile.imwrite("a.tif", np.repeat(X, 5, axis=0), **options)
    Path("a.tfw").write_text(WORLD)
    pad.refuses("a.tif b.tif --width 1", "an ImageJ or tifffile stack")


def test_sidecars_with_no_place_are_copied(pad):
    Image.fromarray(X[0]).save("a.tif")
    for ending in (".prj", ".tif.vat.dbf"):
        Path(f"a{ending}").write_text(ending)
    assert "the .dbf file" in pad.notes("a.tif b.tif --width 1")
    assert [Path(f"b{e}").read_text() for e in (".prj", ".tif.vat.dbf")] == [".prj", ".tif.vat.dbf"]


def test_rpcs_that_only_a_product_file_states(pad):
    fields = {
        f"{name}{part}": 10
        for name in ("LINE", "SAMP", "LAT", "LONG", "HEIGHT")
        for part in ("OFFSET", "SCALE")
    }
    for name in ("LINENUMCOEF", "LINEDENCOEF", "SAMPNUMCOEF", "SAMPDENCOEF"):
        fields[f"{name}List"] = f"<{name}>1{' 0' * 19}</{name}>"
    model = "".join(f"<{name}>{text}</{name}>" for name, text in fields.items())
    Image.fromarray(X[0]).save("a.tif")
    Path("a.XML").write_text(f'<?xml version="1.0"?><isd><RPB><IMAGE>{model}</IMAGE></RPB></isd>')
    pad("a.tif b.tif --width (2,0),(3,0)")
    with rasterio.open("b.tif") as result:
        assert (result.rpcs.line_off, result.rpcs.samp_off) == (12, 13)


def test_a_mapinfo_file_that_gdal_does_not_read(pad):
    Image.fromarray(X[0]).save("a.pgm")
    Path("a.tab").write_text("!table\n!version 300\n")
    pad.refuses("a.pgm b.tif --width 1", "not read beside a PNM file")
