"""A folder of photographs, from the command's start to its exit, against a Pillow script."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

# It writes a JPEG as finely as the command does. Unlike it, it keeps no metadata and never syncs.
SCRIPT = """
import sys
from PIL import Image, ImageOps
for name in sys.argv[1:]:
    with Image.open(name) as image:
        options = {"quality": 95, "subsampling": "4:4:4"} if image.format == "JPEG" else {}
        ImageOps.expand(image, 32, "white").save("out/" + name, **options)
"""
COMMANDS = {
    "padengine": shlex.split("-m padengine pad --width 32 --value white --out-dir out --force"),
    "baseline": ["-c", SCRIPT],
}
FOLDERS = {
    "8 JPEGs of 0.3 MP": (8, (640, 480), "jpg"),
    "100 JPEGs of 0.3 MP": (100, (640, 480), "jpg"),
    "8 JPEGs of 12 MP": (8, (4000, 3000), "jpg"),
    "8 PNGs of 0.3 MP": (8, (640, 480), "png"),
}


def photograph(size):
    """Smooth colour with grain, which compresses about as a photograph does."""
    rng = np.random.default_rng(0)
    smooth = Image.fromarray(rng.integers(8, 248, (24, 32, 3), np.uint8)).resize(
        size, Image.BILINEAR
    )
    return Image.fromarray(np.asarray(smooth) + rng.integers(0, 8, (*size[::-1], 1), np.uint8))


def pixels(name):
    with Image.open(Path("out", name)) as image:
        return np.asarray(image)


@pytest.mark.parametrize("column", COMMANDS)
@pytest.mark.parametrize("name", FOLDERS)
def test_a_folder(measure, tmp_path, monkeypatch, name, column):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # as in an installed package
    count, size, suffix = FOLDERS[name]
    names = [f"{number}.{suffix}" for number in range(count)]
    photograph(size).save(names[0], quality=90)
    for other in names[1:]:
        Path(other).write_bytes(Path(names[0]).read_bytes())
    Path("out").mkdir()

    def run(contender=column):
        return subprocess.run([sys.executable, *COMMANDS[contender], *names], check=True)

    run("baseline")
    expected = pixels(names[-1])
    Path("out", names[-1]).unlink()
    measure("folder", name, column, (run, lambda _: pixels(names[-1])), expected)
