"""PNG's 16-bit colour, and its chunks."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import Base as Tag

from cli_helpers import pad_command  # noqa: F401
from helpers import MODES, random_bits

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6


def save(name, x, colour_type, chunks=(), depth=None):
    """With no library, so that the file holds these chunks and no others."""
    header = struct.pack(">IIBB3x", x.shape[1], x.shape[0], depth or 8 * x.itemsize, colour_type)
    rows = b"".join(b"\0" + row.astype(x.dtype.newbyteorder(">")).tobytes() for row in x)
    parts = [b"\x89PNG\r\n\x1a\n"]
    for kind, data in [(b"IHDR", header), *chunks, (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]:
        parts += [len(data).to_bytes(4), kind, data, zlib.crc32(kind + data).to_bytes(4)]
    Path(name).write_bytes(b"".join(parts))


def chunks_of(name):
    data, at, found = Path(name).read_bytes(), 8, []
    while at < len(data):
        end = at + 8 + int.from_bytes(data[at : at + 4])
        assert zlib.crc32(data[at + 4 : end]).to_bytes(4) == data[end : end + 4]
        found.append((data[at + 4 : at + 8], data[at + 8 : end]))
        at = end + 4
    return [chunk for chunk in found if chunk[0] not in (b"IHDR", b"IDAT", b"IEND")]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("colour_type", "channels"), [(RGB, 3), (GREY_ALPHA, 2), (RGBA, 4)])
def test_sixteen_bits_stay(pad, colour_type, channels, mode):
    x = random_bits((5, 7, channels), "u2")
    save("a.png", x, colour_type)
    want = np.pad(x, [(1, 9), (1, 9), (0, 0)], mode)
    pad(f"a.png b.png --width 1,9 --mode {mode}")
    assert np.array_equal(imagecodecs.imread("b.png"), want)
    pad(f"a.png b.tif --width 1,9 --mode {mode}")
    assert np.array_equal(tifffile.imread("b.tif"), want)


@pytest.mark.parametrize(
    ("value", "pixel"),
    [
        ("white", [65535] * 3),
        ("000080", [0, 0, 0x8080]),
        ("1,2,300", [1, 2, 300]),
        ("transparent", [0] * 4),
    ],
)
def test_colours_at_sixteen_bits(pad, value, pixel):
    x = random_bits((2, 2, 3), "u2")
    save("a.png", x, RGB)
    pad(f"a.png b.png --width 1 --value {value}")
    y = imagecodecs.imread("b.png")
    assert y[0, 0].tolist() == pixel
    assert np.array_equal(y[1:-1, 1:-1, :3], x)
    assert (y[1:-1, 1:-1, 3:] == 65535).all()


KEPT = [
    (b"cHRM", struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)),
    (b"gAMA", struct.pack(">I", 45455)),
    (b"sRGB", b"\1"),
    (b"cICP", bytes([1, 13, 0, 1])),
    (b"sBIT", b"\5\6\5"),
    (b"pHYs", struct.pack(">IIB", 3, 4, 0)),
    (b"sCAL", b"\1" + b"1e-6\0" + b"2e-6"),
    (b"sPLT", b"few\0\x08" + bytes(6)),
    (b"tIME", struct.pack(">H5B", 2001, 2, 3, 4, 5, 6)),
    (b"tEXt", b"Note\0one"),
    (b"tEXt", b"Note\0two"),
    (b"zTXt", b"Title\0\0" + zlib.compress(b"caf\xe9")),
    (b"iTXt", b"Title\0\0\0de\0Titel\0" + "Zürich".encode()),
    (b"prVt", b"safe to copy"),
    (b"PLTE", bytes(range(6))),
    (b"tRNS", struct.pack(">3H", 1, 2, 3)),
    (b"bKGD", struct.pack(">3H", 7, 8, 9)),
]


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_every_chunk_is_kept_updated_or_known_to_be_stale(pad, dtype):
    offset, stale = (b"oFFs", struct.pack(">iix", 10, 20)), [(b"hIST", bytes(4)), (b"prVT", b"?")]
    save("a.png", random_bits((3, 4, 3), dtype), RGB, [offset, *KEPT, *stale])
    assert pad.notes("a.png b.png --width '(1,0),(2,0)'") == (
        "padengine: copied, but may no longer be true: the prVt chunk (a.png); "
        "dropped, as it would no longer be true: the hIST chunk (a.png), the prVT chunk (a.png)\n"
    )
    assert chunks_of("b.png") == [(b"oFFs", struct.pack(">iix", 8, 19)), *KEPT]


def test_chunks_follow_a_change_of_channels(pad):
    colours = bytes(level for index in range(256) for level in (index, 9, 9))
    chunks = [(b"sBIT", b"\5\6\5"), (b"PLTE", colours), (b"bKGD", b"\7")]
    save("a.png", np.arange(256, dtype="u1").reshape(16, 16), PALETTE, chunks)
    pad("a.png b.png --width 1 --value transparent")
    assert chunks_of("b.png") == [(b"sBIT", b"\5\6\5\x08"), (b"bKGD", struct.pack(">3H", 7, 9, 9))]


def test_a_background_follows_a_change_of_depth(pad):
    save("a.png", np.zeros((1, 1), "u1"), GREY, [(b"bKGD", b"\0\2")], depth=2)
    pad("a.png b.png --width 1")
    assert chunks_of("b.png") == [(b"bKGD", b"\0\2")]


def test_scales_follow_a_turn(pad):
    exif = Image.Exif()
    exif[Tag.Orientation] = 6
    save("a.png", random_bits((3, 4, 3), "u2"), RGB, [*KEPT[5:7], (b"eXIf", exif.tobytes()[6:])])
    pad("a.png b.png --width 0")
    assert np.array_equal(imagecodecs.imread("b.png"), np.rot90(imagecodecs.imread("a.png"), -1))
    assert chunks_of("b.png") == [
        (b"pHYs", struct.pack(">IIB", 4, 3, 0)),
        (b"sCAL", b"\1" + b"2e-6\0" + b"1e-6"),
    ]
