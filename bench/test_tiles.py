"""Tiled inference, and blending. MONAI takes part if it is installed."""

import subprocess
import sys
import tracemalloc
from functools import lru_cache, partial

import numpy as np
import pytest
import torch
import zarr
from torch import nn

import padengine.torch
from padengine.numpy import stitch, tile_starts

pytestmark = pytest.mark.usefixtures("on_machine_code")
SLIDING = {  # The classes, the tile and the image. No tile divides its image.
    "2-D, 2 classes, tiles of 32": (2, 32, (500, 500)),
    "2-D, 4 classes, tiles of 128": (4, 128, (1000, 1500)),
    "2-D, 14 classes, tiles of 256": (14, 256, (1100, 1100)),
    "3-D, 8 classes, tiles of 32": (8, 32, (100, 100, 100)),
    "3-D, 4 classes, tiles of 64": (4, 64, (150, 120, 120)),
    "3-D, 2 classes, tiles of 96": (2, 96, (200, 200, 150)),
    "3-D, 14 classes, tiles of 96": (14, 96, (140, 140, 140)),
}


@pytest.mark.parametrize("library", ["padengine", "baseline"])
@pytest.mark.parametrize("name", SLIDING)
def test_against_monai(measure, name, library):
    """The model costs nothing: it returns zeros that it has ready, which MONAI scales in place."""
    inferer = pytest.importorskip("monai.inferers").sliding_window_inference
    classes, side, shape = SLIDING[name]
    x, tile = torch.rand(1, *shape), (side,) * len(shape)
    ready = torch.zeros(4, classes, *tile)

    def ours(model=lambda batch: ready[: len(batch)], weights="gaussian"):
        return padengine.torch.map_tiles(model, x, tile, overlap=0.5, weights=weights, batch_size=4)

    def theirs(model=lambda batch: ready[: len(batch)], mode="gaussian"):
        return inferer(x[None], tile, 4, model, 0.5, mode)[0]

    def seamed(batch):
        return batch + batch.flip(-1)

    rounding = 64 * 2**-23  # A cell sums up to 64 tiles.
    its_own = pytest.importorskip("monai.data.utils").compute_importance_map(tile, "gaussian")
    assert torch.allclose(ours(seamed, its_own), theirs(seamed), rounding, 0)
    assert torch.allclose(ours(seamed, "mean"), theirs(seamed, "constant"), rounding, 0)
    call = ours if library == "padengine" else theirs
    measure("sliding", name, library, (call, np.asarray), np.zeros((classes, *shape)))


def _blend(classes, side, tile, step=None, is_named=True):
    """Without a `step`, there are 300 random starts."""
    rng, out = np.random.default_rng(0), np.zeros((classes, *[side] * 3), "f4")
    starts = rng.integers(0, side - tile + 1, (300, 3))
    starts = tile_starts((side,) * 3, tile, overlap=tile - step) if step else starts
    outputs = rng.random((2, classes, *[tile] * 3), "f4")
    bell = np.exp(-0.5 * ((np.arange(tile) - (tile - 1) / 2) / (tile / 8)) ** 2).astype("f4")
    weights = bell[:, None, None] * bell[:, None] * bell

    def ours():
        patches = (outputs[number % 2] for number in range(len(starts)))
        own = "gaussian" if is_named else weights
        return stitch(patches, starts, out, weights=own, axes=(1, 2, 3))

    def theirs():
        out[...], total = 0, np.zeros(out.shape[1:], "f4")
        for number, start in enumerate(starts.tolist()):
            region = (..., *(slice(at, at + tile) for at in start))
            out[region] += outputs[number % 2] * weights
            total[region] += weights
        return np.divide(out, total, out=out, where=True if step else total > 0)

    return ours, theirs


BLENDS = {
    "4 classes, 192^3 in tiles of 64": partial(_blend, 4, 192, 64, 32),
    "the same, with an array of weights": partial(_blend, 4, 192, 64, 32, False),
    "14 classes, 144^3 in tiles of 96": partial(_blend, 14, 144, 96, 48),
    "8 classes, 96^3 in tiles of 32": partial(_blend, 8, 96, 32, 16),
    "1 class, 128^3 in tiles of 32 that overlap by 75%": partial(_blend, 1, 128, 32, 8),
    "1 class, 200^3 in 300 random tiles of 64": partial(_blend, 1, 200, 64),
}
_blends = lru_cache(1)(lambda name: BLENDS[name]())


@pytest.mark.parametrize("library", ["padengine", "baseline"])
@pytest.mark.parametrize("name", BLENDS)
def test_blend(measure, name, library):
    ours, theirs = _blends(name)
    call, want = ours if library == "padengine" else theirs, theirs().copy()
    tracemalloc.start()
    call()
    peak = {f"{library}, MB": tracemalloc.get_traced_memory()[1] / 1e9}  # Tables multiply by 1000.
    tracemalloc.stop()
    measure("blending", name, library, (call, np.asarray), want, tolerance=1e-5, figures=peak)


class UNet(nn.Module):
    """Two levels, of 8 and 16 channels."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Conv3d(1, 8, 3, padding=1), nn.Conv3d(16, 2, 3, padding=1)
        down, up = nn.Conv3d(8, 16, 3, 2, 1), nn.ConvTranspose3d(16, 8, 2, 2)
        self.lower = nn.Sequential(down, nn.ReLU(), up, nn.ReLU())

    def forward(self, x):
        x = self.first(x).relu()
        return self.last(torch.cat([x, self.lower(x)], 1))


@pytest.mark.parametrize("library", ["Zarr", "in memory"])
def test_from_zarr_to_zarr(measure, tmp_path, library):
    torch.manual_seed(0)
    x, chunks = np.random.default_rng(0).random((1, 160, 128, 128), "f4"), (64, 64, 64)
    run = partial(padengine.torch.map_tiles, UNet(), tile=chunks, overlap=0.25, batch_size=2)
    volume = zarr.create_array(tmp_path / "in", data=x, chunks=(1, *chunks))
    out = zarr.create_array(
        tmp_path / "out", shape=(2, *x.shape[1:]), chunks=(2, *chunks), dtype="f4"
    )
    call = partial(run, volume, out=out) if library == "Zarr" else partial(run, x)
    contender = call, lambda result: np.asarray(result[...])
    measure("lazy", "a small U-Net on 160x128x128", library, contender, run(x).numpy(), 1e-6)


PEAK = """
import sys, zarr, padengine as pe
pe.warm_up()
options = {"shape": (int(sys.argv[1]), 256, 256), "chunks": (64, 64, 64), "dtype": "f4"}
x, out = (zarr.create_array(name, fill_value=1, overwrite=True, **options) for name in "ab")
pe.numpy.map_tiles(lambda batch: batch + 1, x, 64, overlap=16, out=out)
assert (out[-1] > 1.99).all()
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""


@pytest.mark.parametrize("name", [320, 3200])
def test_peak_memory(benchmark, repeat, tmp_path, name):
    run = partial(subprocess.check_output, [sys.executable, "-c", PEAK, str(name)], cwd=tmp_path)
    figures = {"peak, MB": int(benchmark.pedantic(run)) / 1e6}  # Tables multiply by 1000.
    benchmark.extra_info.update(table="peak", row=f"{name}x256x256", figures=figures)
