"""Each way that `cpu` has to convert, forced onto small arrays, and chosen for real jobs."""

import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest

import conversions
import padengine as pe
import properties
from cpu_paths import PATHS, on_slices, watching
from helpers import MODES, assert_same_bytes, random_bits
from padengine_cpu._records import CONVERT, Path
from padengine_cpu._slices import pad as _slices

MEAN, STD = np.float32([[[123.7]], [[116.3]], [[103.5]]]), np.float32([[[58]], [[57]], [[56]]])
STREAMED = PATHS["streamed runs"].settings
FORCED = {
    "tiny tiles": ({"converted_tile": 0, "band": 30}, Path.SHUFFLED),
    "vast tiles": ({"converted_tile": 2**18, "converted_batch": 2**20}, Path.PLANAR),
    "threaded": (PATHS["threaded rows"].settings, Path.SHARED),
    "streamed": (STREAMED, Path.STREAMED),
    "no batch": (STREAMED | {"converted_batch": -1, "converted_tile": -1}, Path.STREAMED),
}


@pytest.mark.parametrize("path", FORCED)
def test_forced_path(path):
    settings, wanted = FORCED[path]
    with watching(**settings) as seen:
        for prop in conversions.ALL:
            properties.check(prop, examples=150)
    assert sum(wanted | Path.CONVERTED in paths for paths in seen[CONVERT]) >= 3


@pytest.mark.parametrize("dtype", conversions.FLOATS, ids=str)
@pytest.mark.parametrize("source", ["u1", "u2"])
def test_crops_of_whole_cache_lines_are_streamed_by_their_loop(source, dtype):
    image = random_bits((70, 90, 3), source).transpose(2, 0, 1)
    starts, flips = [[0, 0, 0], [0, 6, 26]], [[False, False, True], [False, True, False]]
    keywords = {"mean": MEAN, "std": STD, "dtype": dtype}
    whole = conversions.formula(image, **keywords)
    want = np.stack([whole[:, :64, 63::-1], whole[:, :5:-1, 26:]])
    memory = np.empty(want.nbytes + 64, np.uint8)
    out = np.ndarray(want.shape, dtype, memory, -memory.ctypes.data % 64)
    with watching(**STREAMED) as seen:
        pe.numpy.windows(image, starts, (3, 64, 64), flips=flips, out=out, **keywords)
    assert_same_bytes(out, want)
    assert Path.CONVERTED | Path.DIRECT in seen[CONVERT][0]


@pytest.mark.parametrize("dtype", conversions.FLOATS, ids=str)
@pytest.mark.parametrize("source", ["u1", "i1", "u2", "i2"])
@pytest.mark.parametrize("channels", [slice(3), slice(2, None, -1)], ids=["RGBA", "BGRA"])
def test_frames_take_one_launch_of_machine_code(source, dtype, channels):
    frames = [random_bits((n, 60, 4), source)[..., channels].transpose(2, 0, 1) for n in (40, 64)]
    keywords = {"mean": MEAN, "std": STD, "dtype": dtype}
    with watching() as seen:
        batch, _ = pe.numpy.pad_batch(frames, size={1: 64, 2: 64}, **keywords)
    assert_same_bytes(batch[1, ..., :60], conversions.formula(frames[1], **keywords))
    [paths] = seen[CONVERT]
    assert Path.CONVERTED in paths and Path.DOUBTFUL not in paths


@pytest.mark.parametrize("source", ["u2", "f8", ">i2"])
def test_slices_need_no_temporary_the_size_of_the_data(source):
    x = np.ones((3, 1500, 1500), source)
    out = np.empty((3, 1502, 1502), np.float16)
    with on_slices(), pe.use_backend("cpu"):
        tracemalloc.start()
        try:
            pe.numpy.window(x, (0, -1, -1), out.shape, "edge", out=out, mean=3, dtype="f2")
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert (out == -2).all() and peak < out.nbytes / 4


@pytest.mark.parametrize("mode", [*MODES[1:], [("constant", "wrap"), "edge", "constant"]], ids=str)
@pytest.mark.parametrize("keywords", [{}, {"mean": [1, 2, 3]}], ids=["moved", "converted"])
def test_slices_gather_many_small_windows_by_index(mode, keywords):
    rng = np.random.default_rng(0)
    x = random_bits((3, 18, 7), "i2").transpose(1, 2, 0)[::-2]
    starts = rng.integers(-20, 20, (300, 3)) * [1, 1, 0]
    flips = rng.random(starts.shape) < [0, 0.5, 0]
    arguments = x, starts, (11, 23, 3), mode, None if mode in MODES else 7
    with pe.use_backend("reference"):
        want = pe.numpy.windows(*arguments, flips=flips, **keywords)
    spy = patch.object(_slices, "_gather_stack", wraps=_slices._gather_stack)
    with on_slices(), pe.use_backend("cpu"), spy as gathered:
        assert_same_bytes(pe.numpy.windows(*arguments, flips=flips, **keywords), want)
    assert gathered.called
