"""`padengine pad` on many files."""

import os
from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image

from cli_helpers import pad_command  # noqa: F401
from helpers import random_bits
from padengine._cli import main

IMAGES = {f"{n}.{('png', 'tif')[n % 2]}": random_bits((4 + n, 9), "u1") for n in range(7)}
X = random_bits((3, 4), "u2")


@pytest.fixture(autouse=True)
def _files(pad):
    for name, x in IMAGES.items():
        Image.fromarray(x).save(name)
    np.save("a.npy", X)
    zarr.create_array("a.zarr", data=X)


def assert_images_are_padded(folder):
    for name, x in IMAGES.items():
        with Image.open(Path(folder, name)) as result:
            assert np.array_equal(result, np.pad(x, 2, "wrap"))


@pytest.mark.parametrize("names", [" ".join(IMAGES), "*.png *.tif", "*.png *.tif ./0.png"])
def test_every_kind_of_source(pad, names):
    pad(f"{names} a.npy a.zarr/ --out-dir new/out --width 2 --mode wrap")
    assert set(os.listdir("new/out")) == {*IMAGES, "a.npy", "a.zarr"}
    assert_images_are_padded("new/out")
    assert np.array_equal(np.load("new/out/a.npy"), np.pad(X, 2, "wrap"))
    assert np.array_equal(zarr.load("new/out/a.zarr"), np.pad(X, 2, "wrap"))


def test_bad_files_are_listed_and_the_rest_are_done(capsys):
    Path("text.png").write_text("hello")
    Path("out").mkdir()
    Path("out/a.npy").write_text("mine")
    names = ["text.png", "missing.jpg", "a.npy", *IMAGES]
    assert main(["pad", *names, "--out-dir", "out", "--width", "2", "--mode", "wrap"]) == 1
    *failures, total = capsys.readouterr().err.splitlines()
    assert all(name in line for name, line in zip(names[:3], failures, strict=True))
    assert total == "padengine: 3 of 10 files failed"
    assert set(os.listdir("out")) == {*IMAGES, "a.npy"}
    assert Path("out/a.npy").read_text() == "mine"
    assert_images_are_padded("out")


@pytest.mark.parametrize("name", ["0.png", "0.PNG"])
def test_two_sources_with_one_name_stop_all_work(pad, name):
    Path("other").mkdir()
    Path("other", name).write_bytes(Path("2.png").read_bytes())
    pad.refuses(f"1.tif 0.png other/{name} --out-dir out --width 1 --force", "have one name")


def test_sources_are_never_replaced(pad):
    pad.refuses("0.png --out-dir . --width 1 --force", "is the source")
    pad.refuses("0.png --out-dir a.npy --width 1", "not a folder")


def link(name, to, make=os.symlink):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    make(os.path.abspath(to), name)


@pytest.mark.parametrize("make", [os.symlink, os.link])
@pytest.mark.parametrize("names", ["1.tif 0.png 2.png", "2.png 0.png 1.tif"])
def test_a_destination_that_is_another_source_stops_all_work(pad, make, names):
    link("out/0.png", "2.png", make)
    pad.refuses(f"{names} --out-dir out --width 1 --force", "out/0.png and the source 2.png")


@pytest.mark.parametrize(
    ("links", "names", "overlap"),
    [
        ({"set/2.png": "0.png", "set/0.png": "4.png", "out": "."}, "set/*", "source set/2.png"),
        ({"set/b.png": "out/0.png"}, "0.png set/b.png", "source set/b.png"),
        ({"out/0.png": "6.png", "out/2.png": "6.png"}, "0.png 2.png", "destination out/2.png"),
        ({"out/0.png": "out/2.png"}, "0.png 2.png", "destination out/2.png"),
        ({"out": "a.zarr/c"}, "0.png a.zarr", "source a.zarr"),
        ({"out/b.zarr": "a.zarr"}, "b.zarr a.zarr/inner.npy", "source a.zarr/inner.npy"),
        (
            {"out/b.zarr": "a.zarr", "out/a.npy": "a.zarr/x"},
            "a.npy b.zarr",
            "destination out/b.zarr",
        ),
        ({"out/b.zarr": "a.zarr", "b.zarr/c": "a.zarr/c"}, "b.zarr", "source b.zarr/c"),
    ],
)
def test_jobs_that_overlap_through_links_stop_all_work(pad, links, names, overlap):
    zarr.create_array("b.zarr", shape=X.shape, dtype=X.dtype)
    np.save("a.zarr/inner.npy", X)
    for name, to in links.items():
        link(name, to)
    pad.refuses(f"{names} --out-dir out --width 1 --force", f"and the {overlap} overlap")


def test_links_and_folders_that_do_no_harm_stop_nothing(capsys):
    link("twin.png", "0.png")
    link("out/0.png", "elsewhere.png")
    options = ["--out-dir", "out", "--width", "2", "--mode", "wrap", "--force"]
    assert main(["pad", *IMAGES, "twin.png", "out", *options]) == 1
    assert capsys.readouterr().err.endswith("1 of 9 files failed\n")
    assert_images_are_padded("out")
    assert Path("out/twin.png").read_bytes() == Path("elsewhere.png").read_bytes()
