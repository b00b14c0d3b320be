"""The options of `padengine pad`, as people type them."""

import numpy as np
import pytest
from PIL import Image

from cli_helpers import pad_command  # noqa: F401
from helpers import random_bits
from padengine._cli import main

X = random_bits((6, 8), "u1")


@pytest.fixture(autouse=True)
def _files(pad):
    Image.fromarray(X).save("a.png")
    np.save("a.npy", X)


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ("--width 2 --mode Replicate", np.pad(X, 2, "edge")),
        ("--width 2 --mode CIRCULAR", np.pad(X, 2, "wrap")),
        ("--width 2 --mode zeros", np.pad(X, 2)),
        ("--WIDTH 2 --Mode=Reflect --backend CPU", np.pad(X, 2, "reflect")),
        ("--size none,10 --align Centre", np.pad(X, [(0, 0), (1, 1)])),
        ("--size 10 --al END", np.pad(X, [(4, 0), (2, 0)])),
        ("--size 12x7", np.pad(X, [(0, 1), (0, 4)])),
        ("--size 7,12", np.pad(X, [(0, 1), (0, 4)])),
        ("--multiple 5X4", np.pad(X, [(0, 2), (0, 2)])),
        ("--size 4x8 --overflow crop --align center", np.pad(X[:, 2:6], [(1, 1), (0, 0)])),
        ("--size 4x8 --overflow Keep", np.pad(X, [(0, 2), (0, 0)])),
        ("--aspect 16:9", np.pad(X, [(0, 0), (0, 3)])),
        ("--aspect 1 --align center", np.pad(X, [(1, 1), (0, 0)])),
        ("--aspect 2.5:1 --multiple 4", np.pad(X, [(0, 2), (0, 8)])),
        ("--aspect 4/3", X),
    ],
)
def test_spellings(pad, options, want):
    pad(f"a.png b.png {options}")
    with Image.open("b.png") as result:
        assert np.array_equal(result, want)


@pytest.mark.parametrize("ratio", ["16:9", "9:16", "1.85", "7:3"])
def test_a_ratio_once_met_stays_met(pad, ratio):
    pad(f"a.png b.png --aspect {ratio}")
    pad(f"b.png c.png --aspect {ratio}")
    with Image.open("b.png") as once, Image.open("c.png") as twice:
        assert once.size == twice.size != (8, 6)


def test_an_array_is_cropped_to_a_size(pad):
    pad("a.npy b.npy --size 8,3 --overflow crop")
    assert np.array_equal(np.load("b.npy"), np.pad(X[:, :3], [(0, 2), (0, 0)]))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.npy b.npy --size 640x480", "--size 640x480 is for images"),
        ("a.npy b.npy --aspect 1", "--aspect is for images"),
        ("a.npy b.npy --width 1,2,3", "--width"),
        ("a.npy b.npy --width 1 --value 300", "--value"),
        ("a.npy b.npy --multiple 0", "--multiple"),
        *(
            (f"a.png b.png --width {text}", "cannot read")
            for text in ("0x10", "1,000", "1_0", "True")
        ),
        ("a.png b.png --size 0x40", "cannot read"),
        ("a.png b.jpg --width 1 --quality 0", "from 1 to 100"),
        ("a.png b.png --size 7", "--overflow"),
        ("a.png b.png --size 7", "the width"),
        ("a.png b.png --width 1 --overflow crop", "--overflow goes with --size"),
        ("a.png b.png --size 9 --aspect 1", "--aspect does not go with --size"),
        ("a.png b.png --aspect 16:0", "such as 16:9"),
        ("a.png b.png --width 1 --mode mirror", "reflect, or symmetric"),
        ("a.png b.png --width 1 --mode zeros --value 5", "the mode is zeros"),
        ("https://example.invalid/a.png b.png --width 1", "only local files"),
        ("a.npy s3://bucket/b.npy --width 1", "only local files"),
        ("a.png --width 1", "DST, or else --out-dir"),
        ("a.png a.npy b.png --width 1", "many sources need --out-dir"),
    ],
)
def test_mistakes_name_the_flag(pad, line, message):
    pad.refuses(line, message)


def test_four_flat_widths_for_an_image_are_shown_as_pairs(tmp_path, capsys):
    Image.new("RGB", (4, 4)).save(source := tmp_path / "a.png")
    assert main(["pad", str(source), str(tmp_path / "b.png"), "--width", "1,2,3,4"])
    assert "as in '(top,bottom),(left,right)'" in capsys.readouterr().err
