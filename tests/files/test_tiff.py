"""TIFF's samples, layouts and stacks."""

import os
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import Base as Tag

from cli_helpers import pad_command  # noqa: F401
from helpers import MODES, assert_same_bytes, random_bits
from padengine._files.images import tiff_writing

WIDTH = "--width '(1,9),(3,0)'"
STACK = random_bits((2, 3, 4, 5, 7), "u2")


def padded(x, axes, mode="constant", **options):
    return np.pad(x, [{"Y": (1, 9), "X": (3, 0)}.get(a, (0, 0)) for a in axes], mode, **options)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "f2", "f4", "f8", "c8"]
)
def test_samples_keep_their_bytes(pad, dtype, order):
    x = random_bits((5, 7), dtype)
    tifffile.imwrite("a.tif", x, byteorder=order, compression="zlib")
    pad(f"a.tif b.tif {WIDTH} --value 7")
    assert_same_bytes(tifffile.imread("b.tif"), padded(x, "YX", constant_values=7))


@pytest.mark.parametrize("channels", [2, 3, 4, 5, 31])
@pytest.mark.parametrize(
    "options",
    [
        {"planarconfig": "contig", "compression": "lzw", "predictor": True},
        {"planarconfig": "contig", "tile": (16, 16), "bigtiff": True},
        {"planarconfig": "separate", "compression": "packbits"},
        {"planarconfig": "separate", "compression": "zstd", "tile": (16, 32)},
    ],
)
def test_layouts_stay(pad, options, channels):
    axes = "SYX" if options["planarconfig"] == "separate" else "YXS"
    x = random_bits([{"Y": 20, "X": 7, "S": channels}[axis] for axis in axes], "u2")
    tifffile.imwrite("a.tif", x, photometric="minisblack", **options)
    pad(f"a.tif b.tif {WIDTH} --mode reflect")
    with tifffile.TiffFile("a.tif") as old, tifffile.TiffFile("b.tif") as new:
        assert_same_bytes(new.asarray(), padded(x, axes, "reflect"))
        assert new.is_bigtiff == old.is_bigtiff
        for name in ("compression", "predictor", "tile", "planarconfig", "extrasamples"):
            assert getattr(new.pages[0], name) == getattr(old.pages[0], name)


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_packed_samples_keep_their_depth(pad, bits, is_compressed):
    x = random_bits((5, 7, 3), "u2") >> 16 - bits
    if is_compressed:
        strip = imagecodecs.zlib_encode(imagecodecs.packints_encode(x, bits, runlen=21))
        tifffile.imwrite("a.tif", iter([strip]), shape=x.shape, dtype="u2", compression="zlib")
        with tifffile.TiffFile("a.tif", mode="r+") as file:
            file.pages[0].tags["BitsPerSample"].overwrite((bits,) * 3)
    else:
        tifffile.imwrite("a.tif", x, bitspersample=bits)
    pad.refuses(f"a.tif b.tif {WIDTH} --value {2**bits}", f"hold 0 to {2**bits - 1}")
    pad(f"a.tif b.tif {WIDTH} --value white")
    with tifffile.TiffFile("b.tif") as new:
        assert_same_bytes(new.asarray(), padded(x, "YXS", constant_values=2**bits - 1))
        assert (new.pages[0].bitspersample, new.pages[0].compression > 1) == (bits, is_compressed)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("dtype", "compression", "predictor"),
    [("?", "packbits", 1), ("i2", "lzw", 2), ("f4", "zlib", 3), ("u2", "packbits", 1)],
)
def test_libtiff_reads_the_strips(pad, monkeypatch, dtype, compression, predictor, order):
    monkeypatch.setattr(tiff_writing, "STRIP_BYTES", 100)
    x = random_bits((20, 7), dtype)
    options = {"compression": compression, "predictor": predictor, "byteorder": order}
    tifffile.imwrite("a.tif", x, photometric="minisblack", **options)
    pad(f"a.tif b.tif {WIDTH} --mode wrap")
    assert_same_bytes(imagecodecs.imread("b.tif", codec="tiff"), padded(x, "YX", "wrap"))
    with tifffile.TiffFile("b.tif") as new:
        assert new.pages[0].predictor == predictor


def test_black_is_black_where_zero_is_white(pad):
    x = random_bits((5, 7), "u2")
    tifffile.imwrite("a.tif", x, photometric="miniswhite")
    pad(f"a.tif b.tif {WIDTH}")
    assert_same_bytes(tifffile.imread("b.tif"), padded(x, "YX", constant_values=65535))
    pad(f"a.tif b.png {WIDTH}")
    assert_same_bytes(imagecodecs.imread("b.png"), padded(~x, "YX"))


def test_a_fax_stays_one(pad):
    pages = [Image.fromarray(x > 127) for x in random_bits((2, 9, 13), "u1")]
    pages[0].save("a.tif", compression="group4", save_all=True, append_images=pages[1:])
    pad(f"a.tif b.tif {WIDTH} --value white")
    with Image.open("b.tif") as new:
        for number, page in enumerate(pages):
            new.seek(number)
            assert new.info["compression"] == "group4"
            assert np.array_equal(new, padded(page, "YX", constant_values=True))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("options", [{}, {"truncate": True}, {"compression": "zlib"}])
def test_an_imagej_hyperstack(pad, options, mode):
    labels = [f"plane {number}" for number in range(24)]
    fields = {"axes": "TZCYX", "spacing": 2.5, "unit": "um", "xorigin": 4, "Labels": labels}
    tifffile.imwrite("a.tif", STACK, imagej=True, resolution=(4, 5), metadata=fields, **options)
    pad(f"a.tif b.tif {WIDTH} --mode {mode}")
    with tifffile.TiffFile("a.tif") as old, tifffile.TiffFile("b.tif") as new:
        assert len(old.pages) == (1 if "truncate" in options else 24)
        assert_same_bytes(new.asarray(), padded(STACK, "TZCYX", mode))
        assert (new.series[0].axes, new.pages[0].resolution) == ("TZCYX", (4, 5))
        assert new.imagej_metadata == old.imagej_metadata | {"xorigin": 7, "yorigin": 1}


@pytest.mark.parametrize("is_imagej", [False, True])
def test_a_stack_too_large_for_offsets_of_32_bits(pad, monkeypatch, is_imagej):
    monkeypatch.setattr(tiff_writing, "CLASSIC_BYTES", 1000)
    tifffile.imwrite("a.tif", STACK, imagej=is_imagej, photometric="minisblack")
    pad(f"a.tif b.tif {WIDTH}")
    with tifffile.TiffFile("b.tif") as new:
        assert (new.is_bigtiff, len(new.pages)) == ((False, 1) if is_imagej else (True, 24))
        assert_same_bytes(new.asarray(), padded(STACK, "TZCYX"))


def test_imagej_regions_go_only_if_the_data_moves(pad):
    fields = {"Info": "stain: DAPI", "ROI": b"Iout" + bytes(60)}
    tifffile.imwrite("a.tif", STACK, imagej=True, metadata=fields)
    pad("a.tif b.tif --width 0,4")
    assert "true: the marked regions" in pad.notes("a.tif c.tif --width 4,0")
    for name, kept in [("b.tif", {"Info", "ROI"}), ("c.tif", {"Info"})]:
        with tifffile.TiffFile(name) as new:
            assert new.imagej_metadata.keys() & fields.keys() == kept


def test_an_ome_file_of_two_images(pad):
    fields = {"axes": "TCZYX", "PhysicalSizeX": 0.25, "Channel": {"Name": ["a", "µ", "c"]}}
    with tifffile.TiffWriter("a.ome.tif") as writer:
        for x in (STACK, STACK[::-1]):
            writer.write(x, photometric="minisblack", metadata=fields)
    pad(f"a.ome.tif b.ome.tif {WIDTH} --mode wrap")
    with tifffile.TiffFile("a.ome.tif") as old, tifffile.TiffFile("b.ome.tif") as new:
        for series, x in zip(new.series, (STACK, STACK[::-1]), strict=True):
            assert (series.kind, series.axes) == ("ome", "TCZYX")
            assert_same_bytes(series.asarray(), padded(x, "TCZYX", "wrap"))
        before, after = (ElementTree.fromstring(f.ome_metadata).iter() for f in (old, new))
        changed = {
            name
            for a, b in zip(before, after, strict=True)
            for name, _ in a.attrib.items() ^ b.attrib.items()
        }
    assert changed == {"SizeX", "SizeY", "UUID"}


@pytest.mark.parametrize("axes", ["TZCYX", "TZYXC", "TYXZC"])
@pytest.mark.parametrize("truncate", [False, True])
def test_an_array_that_tifffile_stored(pad, axes, truncate):
    fields = {"axes": axes, "stain": "DAPI"}
    tifffile.imwrite("a.tif", STACK, photometric="minisblack", metadata=fields, truncate=truncate)
    pad(f"a.tif b.tif {WIDTH} --mode edge")
    with tifffile.TiffFile("b.tif") as new:
        assert_same_bytes(new.asarray(), padded(STACK, axes, "edge"))
        assert fields.items() <= new.shaped_metadata[0].items()


def test_each_page_keeps_its_tags(pad):
    with tifffile.TiffWriter("a.tif", byteorder=">") as writer:
        for number in range(3):
            tags = [
                (Tag.DocumentName, "s", 0, f"page {number}"),
                (65000, "d", 2, (number, 0.5)),
                (65001, "2i", 1, (-1, 3)),
                (286, "2I", 1, (5, 1)),
            ]
            writer.write(STACK[0, 0, number], metadata=None, extratags=tags, resolution=(2, 2))
    assert "may no longer be true: tag 65000" in pad.notes(f"a.tif b.tif {WIDTH}")
    sizes = {"ImageWidth", "ImageLength", "RowsPerStrip", "StripOffsets", "StripByteCounts"}
    with tifffile.TiffFile("a.tif") as old, tifffile.TiffFile("b.tif") as new:
        for pages in zip(old.pages, new.pages, strict=True):
            before, after = (
                {tag.name: (tag.dtype, tag.value) for tag in page.tags if tag.name not in sizes}
                for page in pages
            )
            assert after == before | {"XPosition": (5, (7, 2))}


@pytest.mark.parametrize("options", [{}, {"truncate": True}])
def test_a_stack_that_is_cut_short(pad, options):
    tifffile.imwrite("a.tif", STACK, imagej=True, **options)
    os.truncate("a.tif", os.path.getsize("a.tif") // 2)
    pad.refuses("a.tif b.tif --width 1", "truncated")


def test_stacks_that_cannot_be_kept(pad):
    tifffile.imwrite("a.tif", STACK, imagej=True, truncate=True)
    pad.refuses("a.tif b.png --width 1", "24 frames, and PNG keeps one")
    with tifffile.TiffWriter("c.tif") as writer:
        writer.write(STACK[0, 0, 0])
        writer.write(STACK[0, 0, 0, 1:])
    pad.refuses("c.tif b.tif --width 1", "unlike pages")


@pytest.mark.parametrize("extras", [(999,), (2, 7)])
@pytest.mark.parametrize("options", [{}, {"compression": "lzw", "byteorder": ">"}])
def test_unknown_kinds_of_channel_are_kept(pad, extras, options):
    x = random_bits((2, 5, 7, 3 + len(extras)), "u1")
    tifffile.imwrite("a.tif", x, photometric="rgb", planarconfig="contig", **options)
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        for page in file.pages:
            page.tags["ExtraSamples"].overwrite(extras)
    pad(f"a.tif b.tif {WIDTH} --mode wrap")
    with tifffile.TiffFile("b.tif") as new:
        assert [page.extrasamples for page in new.pages] == [extras] * 2
        assert_same_bytes(new.asarray(), padded(x, "ZYXS", "wrap"))


@pytest.mark.timeout(20)
def test_pages_that_run_in_a_circle(pad):
    tifffile.imwrite("a.tif", STACK[0, 0, :2], metadata=None)
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        file.filehandle.seek(file.pages.next_page_offset)
        file.filehandle.write(file.pages.first.offset.to_bytes(4, "little"))
    pad.refuses("a.tif b.tif --width 1", "damaged")


@pytest.mark.parametrize("axes", ["YXS", "SYX"])
def test_a_frame_of_many_strips(pad, monkeypatch, axes):
    monkeypatch.setattr(tiff_writing, "STRIP_BYTES", 100)
    x = random_bits([{"Y": 20, "X": 7, "S": 3}[axis] for axis in axes], "u2")
    tifffile.imwrite("a.tif", x, photometric="rgb", byteorder=">")
    pad(f"a.tif b.tif {WIDTH}")
    assert_same_bytes(tifffile.imread("b.tif"), padded(x, axes))


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg"])
def test_a_palette_beside_an_alpha_channel_is_refused(pad, suffix):
    Image.new("RGBA", (4, 4), (9, 9, 9, 9)).convert("PA").save("a.tif")
    pad.refuses(f"a.tif b.{suffix} --width 1", "a.tif has both a palette and an alpha")


@pytest.mark.parametrize(
    ("photometric", "dtype", "value", "pixel"),
    [
        ("cielab", "u1", "--value white", [255, 0, 0]),
        ("cielab", "u1", "--value blue", [75, 68, 256 - 112]),  # L 29.6, a 68.3, b -112.0
        ("cielab", "u1", "--value raw:1,2,3", [1, 2, 3]),
        ("cielab", "u1", "--value transparent", [0, 0, 0, 0]),
        ("cielab", "u2", "--value blue", [75 * 257, 68 * 256, 65536 - 112 * 256]),
        ("icclab", "u1", "", [0, 128, 128]),
        ("icclab", "u2", "--value white", [65280, 32768, 32768]),
    ],
)
def test_colours_in_lab(pad, photometric, dtype, value, pixel):
    x = random_bits((5, 7, 3), dtype)
    tifffile.imwrite("a.tif", x, photometric=photometric)
    pad(f"a.tif b.tif --width 1 {value}")
    with tifffile.TiffFile("b.tif") as new:
        assert new.pages[0].photometric.name.lower() == photometric
        assert new.asarray()[0, 0].tolist() == pixel
        assert np.array_equal(new.asarray()[1:-1, 1:-1, :3], x)
    pad.refuses("a.tif b.png --width 1", "channels")


@pytest.mark.parametrize("step", [1, 2])
def test_a_page_that_only_previews_a_nested_image(pad, step):
    x = np.ones((8, 12), "u1")
    with tifffile.TiffWriter("a.tif") as file:
        file.write(x[::step, ::step], subifds=1, metadata=None)
        file.write(x, metadata=None)
    pad.refuses("a.tif b.tif --width 1", "full-size image in a SubIFD")
    pad.refuses("a.tif b.png --width 1", "full-size image in a SubIFD")


def test_nested_overviews_are_dropped(pad):
    x = np.ones((8, 12), "u1")
    with tifffile.TiffWriter("a.tif") as file:
        file.write(x, subifds=1, metadata=None)
        file.write(x[::2, ::2], subfiletype=1, metadata=None)
    assert "dropped" in pad.notes("a.tif b.tif --width 1")
    assert np.array_equal(tifffile.imread("b.tif"), np.pad(x, 1))


def test_a_phase_one_raw_file(pad):
    Image.effect_mandelbrot((32, 32), (-2, -1, 1, 1), 9).save(
        "a.iiq", "TIFF", compression="packbits"
    )
    with open("a.iiq", "rb+") as file:
        file.seek(8)
        file.write(b"IIIICwaR")
    pad.refuses("a.iiq b.tif --width 1", "Phase One")


def test_a_planar_volume(pad):
    options = {"volumetric": True, "tile": (1, 16, 16), "planarconfig": "separate"}
    tifffile.imwrite("a.tif", np.ones((3, 3, 7, 9), "u1"), photometric="rgb", **options)
    pad.refuses("a.tif b.tif --width 1", "a plane for each channel")
