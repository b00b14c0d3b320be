"""Animated GIF, WebP and PNG."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageSequence, PngImagePlugin

from cli_helpers import pad_command  # noqa: F401
from helpers import random_bits

KINDS = ["gif", "png", "webp"]
DURATIONS = [30, 120, 70]
INDICES = random_bits((3, 6, 8), "u1") % 5
COLOURS = np.array(
    [[250, 250, 250, 255], [200, 0, 0, 255], [0, 90, 0, 255], [1, 2, 130, 255], [0] * 4], "u1"
)


def save(name, frames, **options):
    first, *rest = (f if isinstance(f, Image.Image) else Image.fromarray(f) for f in frames)
    options = {"duration": DURATIONS, "lossless": True} | options
    first.save(name, save_all=True, append_images=rest, **options)


def read(name):
    """The frames as they are shown, their durations, and the stated loop."""
    frames, durations = [], []
    with Image.open(name) as image:
        loop = image.info.get("loop")
        for frame in ImageSequence.Iterator(image):
            rgba = np.asarray(frame.convert("RGBA"))
            frames.append(rgba * (rgba[..., 3:] > 0))
            durations.append(frame.info.get("duration"))
    return np.array(frames), durations, loop


@pytest.mark.parametrize("first", KINDS)
@pytest.mark.parametrize("second", KINDS)
@pytest.mark.parametrize("is_clear", [False, True])
def test_frames_and_timing(pad, first, second, is_clear):
    x = COLOURS[INDICES if is_clear else INDICES % 4]
    save(f"a.{first}", x, loop=0, **({"disposal": 2} if first == "gif" else {}))
    widths = [(0, 0), (1, 7), (1, 7), (0, 0)]
    plain = np.pad(x, widths)
    plain[..., 3] |= 0 if is_clear else 255
    for option, want in [("", plain), ("--mode wrap", np.pad(x, widths, "wrap"))]:
        pad(f"a.{first} b.{second} --width 1,7 --force {option}")
        frames, durations, loop = read(f"b.{second}")
        assert np.array_equal(frames, want)
        assert (durations, loop) == (DURATIONS, 0)


@pytest.mark.parametrize(("repeats", "plays"), [(None, 1), (1, 2), (4, 5)])
@pytest.mark.parametrize("other", ["png", "webp"])
def test_the_number_of_plays(pad, other, repeats, plays):
    save("a.gif", COLOURS[INDICES % 4], loop=repeats)
    pad(f"a.gif b.{other} --width 1")
    pad(f"b.{other} c.gif --width 1")
    assert (read(f"b.{other}")[2], read("c.gif")[2]) == (plays, repeats)


def test_frames_with_full_palettes_of_their_own(pad):
    frames = [Image.frombytes("P", (16, 16), bytes(range(256))) for _ in range(3)]
    for number, frame in enumerate(frames):
        frame.putpalette([level for i in range(256) for level in (i, 9, 9 + number)])
    save("a.gif", frames)
    pad.refuses("a.gif b.gif --width 1 --value white", "palette is full")
    pad("a.gif b.gif --width 1")
    new = read("b.gif")[0]
    assert np.array_equal(new[:, 1:-1, 1:-1], read("a.gif")[0])
    assert (new[:, 0] == (0, 9, 9, 255)).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("value", "pixel"), [("teal", (0, 128, 128, 255)), ("transparent", 0)])
def test_a_colour(pad, kind, value, pixel):
    save(f"a.{kind}", COLOURS[INDICES % 4])
    pad(f"a.{kind} b.{kind} --width 1 --value {value}")
    new = read(f"b.{kind}")[0]
    assert np.array_equal(new[:, 1:-1, 1:-1], COLOURS[INDICES % 4])
    assert (new[:, 0] == pixel).all()


def test_a_pngs_poster_and_text(pad):
    text = PngImagePlugin.PngInfo()
    text.add_text("Title", "Lake")
    save("a.png", INDICES * 50, default_image=True, duration=[30, 120], pnginfo=text)
    pad("a.png b.png --width 1 --mode edge")
    want = np.pad(read("a.png")[0], [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    assert np.array_equal(read("b.png")[0], want)
    with Image.open("b.png") as new:
        assert (new.mode, new.default_image, new.info["Title"]) == ("L", True, "Lake")
    assert "in this format: the still image" in pad.notes("a.png b.gif --width 1 --mode edge")
    assert np.array_equal(read("b.gif")[0], want[1:])
    assert read("b.png")[1][1:] == read("b.gif")[1] == [30, 120]


def test_what_would_be_lost_is_refused(pad):
    save("a.png", random_bits((3, 20, 20, 3), "u1"))
    pad.refuses("a.png b.jpg --width 1", "animation of 3 frames, and JPEG would keep one")
    pad.refuses("a.png b.gif --width 1", "over 256 colours")
    save("a.png", random_bits((3, 2, 2, 4), "u1"))
    pad.refuses("a.png b.gif --width 1", "transparency")
    imagecodecs.imwrite("a.png", random_bits((3, 6, 8, 3), "u2"), codec="apng")
    pad.refuses("a.png b.png --width 1", "16-bit")


def test_more_plays_than_webp_can_count(pad):
    save("a.gif", COLOURS[INDICES % 4], loop=65535)
    pad("a.gif b.webp --width 1")
    assert read("b.webp")[2] == 65535
