"""The shell commands and transcripts in docs/ do what they show."""

import shlex
from pathlib import Path

import numpy as np
import zarr
from PIL import Image

from cli_helpers import pad_command  # noqa: F401
from helpers import ROOT, assert_same_bytes, random_bits
from padengine._cli import main
from tests.test_docs import blocks


def test_the_commands_for_files(pad):
    x, photo = random_bits((2, 60, 70), "f4"), random_bits((80, 120, 3), "u1")
    np.save("in.npy", x)
    zarr.create_array("in.zarr", data=x, chunks=(1, 32, 32))
    Image.fromarray(photo).save("in.jpg")
    for line in "".join(blocks(ROOT / "docs/large-arrays.md", "sh")).splitlines():
        pad(line.removeprefix("padengine pad "))
    assert_same_bytes(np.load("out.npy"), np.pad(x, 2, "reflect"))
    want = np.pad(x, [(0, 0), (0, 4), (0, 58)], constant_values=np.nan)
    assert_same_bytes(zarr.load("out.zarr"), want)
    with Image.open("in.jpg") as old, Image.open("out.png") as new:
        assert_same_bytes(new, np.pad(old, [(500, 500), (900, 900), (0, 0)], constant_values=255))
    with Image.open("wide/in.jpg") as wide:
        assert wide.size == (142, 80)


def test_the_inspect_transcript(capsys):
    page = ROOT / "docs/models.md"
    exec("\n".join(blocks(page, "python")), {})
    assert Path("example.onnx").exists()
    (transcript,) = blocks(page, "console")
    command, shown = transcript.split("\n", 1)
    assert main(shlex.split(command.removeprefix("$ padengine "))) == 0
    assert capsys.readouterr().out == shown
