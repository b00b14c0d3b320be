"""Instructions per 16 bytes of the GPU kernels, counted by Oclgrind. No GPU is needed.

They are LLVM's instructions, of which a vector one counts once. With --write they go in the docs.
"""

import argparse
import os
import re
import subprocess
import sys
from functools import partial
from typing import NamedTuple

import numpy as np

import padengine as pe
from pages import markdown, write_blocks
from workloads import Workload

_SIDES = {1: 1, 2: 1}
COUNTED = {
    "NHWC, 64 float32 channels": Workload((2, 20, 20, 64), "float32", _SIDES, "reflect"),
    "56x56 float32 planes": Workload((8, 56, 56), "float32", _SIDES, "reflect"),
    "56x56 float32 planes, constant": Workload((8, 56, 56), "float32", _SIDES, "constant"),
    "56x56 float16 planes": Workload((8, 56, 56), "float16", _SIDES, "reflect"),
    "RGB image, 320 wide": Workload((100, 320, 3), "uint8", {0: 16, 1: 16}, "reflect"),
    "RGB image, in a colour": Workload(
        (100, 320, 3), "uint8", {0: 16, 1: 16}, "constant", (1, 2, 3)
    ),
    "rows of 101 uint8": Workload((8, 60, 99), "uint8", _SIDES, "reflect"),
    "rows of 25 float32": Workload((16, 40, 23), "float32", _SIDES, "reflect"),
    "audio": Workload((2, 16000), "float32", {1: 200}, "reflect"),
    "volume": Workload((32, 32, 64), "float32", {0: 1, **_SIDES}, "edge"),
    "mixed modes": Workload((4, 45, 90), "float32", _SIDES, {1: "edge", 2: "wrap"}),
    "wide borders, uint8": Workload((200, 101), "uint8", {0: 100, 1: 100}, "reflect"),
    "short rows: RGB to RGBA": Workload((100, 320, 3), "uint8", {2: (0, 1)}, "constant", 255),
    "short rows: 7x7 float32 planes": Workload((256, 7, 7), "float32", _SIDES, "reflect"),
    "short rows: 7x7 uint8 planes": Workload((256, 7, 7), "uint8", _SIDES, "reflect"),
}


class Batch(NamedTuple):
    """Frames of these heights and widths, stacked in `size`. A `result` dtype normalises them."""

    sizes: tuple = ((18, 640), (24, 500))
    size: tuple = (24, 640)
    dtype: str = "uint8"
    result: str | None = "float32"
    is_planar: bool = True
    mode: str = "constant"

    def run(self):
        rng, colours = np.random.default_rng(0), np.float32([124, 116, 104])
        frames = [rng.integers(0, 256, (*size, 3)).astype(self.dtype) for size in self.sizes]
        if self.is_planar:
            frames, colours = [frame.transpose(2, 0, 1) for frame in frames], colours[:, None, None]
        options = {"mean": colours, "std": 58, "dtype": self.result} if self.result else {}
        size = dict(enumerate(self.size, self.is_planar))
        return pe.numpy.pad_batch(frames, mode=self.mode, size=size, align="center", **options)[0]


BATCHES = {
    "uint8 frames to float32 NCHW": Batch(),
    "uint8 frames to float32 NCHW, reflect": Batch(mode="reflect"),
    "uint8 frames to float16 NCHW": Batch(result="float16"),
    "uint16 frames to float32 NCHW": Batch(dtype="uint16"),
    "uint8 frames to float32 NHWC": Batch(is_planar=False),
    "32x32 uint8 images to float32 NCHW": Batch(((29, 27), (32, 30)) * 4, (32, 32)),
    "uint8 frames, not converted": Batch(result=None, is_planar=False),
}


def padded(name, step):
    """The result of one pad, gradient or batch."""
    if name in BATCHES:
        return BATCHES[name].run()
    work = COUNTED[name]

    def pad(x):
        return pe.pad(x, work.pairs, work.mode, work.fill or None)

    dy = np.ones(np.add(work.shape, np.sum(work.pairs, axis=1)), work.dtype)
    return (pad if step == "pad" else partial(pe.grad(pad), dy=dy))(work.data()).numpy()


def run_one(name, step):
    """Under Oclgrind: check one result against `reference`."""
    with pe.use_backend("reference"):
        want = padded(name, step)
    with pe.use_backend("opencl"):
        got = padded(name, step)
    assert "Oclgrind" in pe.find_backend("opencl").info.name
    assert np.array_equal(got, want)


def count(name, step):
    """Instructions per 16 bytes of the padded array."""
    env = os.environ | {"PADENGINE_DEVICE_KIND": "gpu", "PYOPENCL_NO_CACHE": "1"}
    command = ["oclgrind", "--inst-counts", sys.executable, __file__, "--one", name, step]
    output = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout
    kernels = output.split("Instructions executed for kernel")[1:]
    counted = kernels[1:] if step == "gradient" else kernels  # A gradient runs its pad first.
    assert counted
    numbers = re.findall(r"^ *([\d,]+) - ", "".join(counted), re.M)
    with pe.use_backend("reference"):
        nbytes = padded(name, "pad").nbytes
    return sum(int(number.replace(",", "")) for number in numbers) * 16 / nbytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.one:
        run_one(*args.one)
        return
    rows = []
    for name, work in COUNTED.items():
        gradient = f"{count(name, 'gradient'):.0f}" if work.dtype == "float32" else ""
        rows.append([name, f"{count(name, 'pad'):.0f}", gradient])
    rows += [[f"batch: {name}", f"{count(name, 'pad'):.0f}", ""] for name in BATCHES]
    print(block := markdown(["", "pad", "gradient"], rows))
    if args.write:
        write_blocks({"instructions": block})


if __name__ == "__main__":
    main()
