"""Each fast path of `cpu`, forced onto small arrays, and chosen for large ones."""

import time

import numpy as np
import pytest

import padengine as pe
import properties
from cpu_paths import PATHS, forcing, watching
from helpers import assert_same_bytes, numpy_pad, random_bits, run_isolated
from padengine_cpu import _tuning
from padengine_cpu._records import ADD, CONVERT, GRADIENT, PAD, Path, as_struct

PROPERTIES = {PAD: properties.OF_THE_PAD, GRADIENT: properties.OF_THE_GRADIENT}


@pytest.mark.parametrize("kernel", PROPERTIES, ids=["pad", "gradient"])
@pytest.mark.parametrize("path", PATHS)
def test_forced_path(path, kernel):
    with forcing(path, kernel):
        for prop in PROPERTIES[kernel]:
            properties.check(prop)


@pytest.mark.parametrize("prop", properties.OF_REGIONS)
def test_regions_reach_the_microtiles(prop):
    with forcing("microtiles", PAD):
        properties.check(prop, examples=600)


@pytest.mark.parametrize("dtype", ["f2", "f4", "c16"])
def test_elementwise_kernels_stream_and_share(dtype):
    x = np.ones((50, 41), dtype)
    stored = pe.tensor(random_bits(5000, "i2"), quantization=pe.Quantization(1, 0))
    with watching(**PATHS["streamed runs"].settings) as seen:
        assert_same_bytes(pe.grad(lambda t: [t.clone(), t.clone()])(x), 2 * x)
        moved = stored.pad(0, output_quantization=pe.Quantization(1, 1))
    assert_same_bytes(moved, np.minimum(stored.numpy(), 32766) + 1)
    assert Path.STREAMED in seen[ADD][0] and Path.STREAMED in seen[CONVERT][0]


@pytest.mark.parametrize(
    ("x", "widths", "mode", "wanted"),
    [
        (np.ones((90, 7, 7), "f4"), {1: 1, 2: 1}, "reflect", Path.MICROTILES),
        (random_bits((200, 28, 28), "f4"), {1: 1, 2: 1}, "reflect", Path.MICROTILES),
        (random_bits((20, 28, 28), "f4"), {1: 1, 2: 1}, "reflect", Path.ROWS),
        (random_bits((90, 90, 3), "u1"), {2: (0, 1)}, "constant", Path.MICROTILES),
        (random_bits((9, 4000), "u1")[:, ::2], 1, "edge", Path.MICROTILES),
        (random_bits((4, 2000), "u1")[:, ::2], {0: 1000}, "edge", Path.REPEATS),
        (random_bits((1024, 512), "u1")[:, :4].T[::2], {0: 1000}, "wrap", Path.REPEATS),
        (random_bits((10_000, 64), "f4")[None, :, 0], {0: 8}, "symmetric", Path.REPEATS),
        (random_bits(64, "u1"), 10**6, "wrap", Path.REPEATS),
        (random_bits((1000, 1000), "f4"), 1, "edge", Path.ROWS),
        (random_bits((100, 1000), "f4"), 100, "reflect", Path.RUNS),
    ],
)
def test_the_usual_thresholds_choose_the_path(x, widths, mode, wanted):
    with watching() as seen:
        assert_same_bytes(pe.numpy.pad(x, widths, mode), numpy_pad(x, widths, mode))
    assert wanted in seen[PAD][0]


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("shape", [(16, 16), (4, 8), (37, 100), (100, 37), (3, 70, 21)], ids=str)
def test_a_transposed_source_moves_in_squares(shape, dtype):
    x = random_bits(shape, dtype).T
    want = np.pad(x, 2, "reflect")
    with watching(**PATHS["runs"].settings) as seen:
        assert_same_bytes(pe.numpy.pad(x, 2, "reflect", out=np.empty(want.shape, dtype)), want)
    assert seen[PAD] == [Path.RUNS]


@pytest.mark.parametrize("largest", [-1, 0, 1, 65536, 2**22])
def test_no_threshold_can_overflow_a_buffer(largest):
    x = np.arange(20 * 120 * 120, dtype="f4").reshape(20, 120, 120) % 7
    f = pe.value_and_grad(lambda t: t.pad({1: 1, 2: 1}, "reflect"))
    with pe.use_backend("reference"):
        want = [t.numpy() for t in f(x)]
    sizes = (
        "largest_summed_microtile",
        "largest_microtile",
        "streamed_batch",
        "largest_item",
        "band",
    )
    settings = dict.fromkeys([*sizes, "longest_microtile_row", "largest_chunk"], largest)
    with watching(**settings, streamed_traffic=0, fewest_microtiles=1) as seen:
        for got, expected in zip(f(x), want, strict=True):
            assert_same_bytes(got, expected)
    assert (Path.MICROTILES in seen[GRADIENT][0]) == (largest >= 65536)


def test_workers_do_some_of_a_large_pad():
    x = random_bits((2000, 2000), "f4")
    with watching() as seen:
        while not any(Path.HELPED in paths for paths in seen[PAD]):
            assert len(seen[PAD]) < 500
            y = pe.numpy.pad(x, 1, "wrap")
    assert_same_bytes(y, np.pad(x, 1, "wrap"))


def test_small_jobs_seldom_wake_the_workers():
    x = random_bits(2**19, "u1")
    with watching() as seen:
        for _ in range(99):
            assert_same_bytes(pe.numpy.pad(x, 1, "wrap"), np.pad(x, 1, "wrap"))
            time.sleep(0.005)  # They fall asleep.
    assert 3 <= sum(Path.SHARED in paths for paths in seen[PAD]) < 99


@pytest.mark.parametrize(
    ("name", "features", "streams", "calls_memcpy"),
    [("cascadelake", ["-sse4a"], False, True), ("znver3", ["+sse4a"], True, False)],
)
def test_the_thresholds_suit_the_cpu(name, features, streams, calls_memcpy, monkeypatch):
    limits = as_struct(_tuning.Thresholds)
    monkeypatch.setattr(_tuning, "Tuning", limits)
    _tuning.suit_cpu(name, features)
    assert (limits.streamed_traffic < 2**30, limits.largest_memcpy_job > 0) == (
        streams,
        calls_memcpy,
    )


def _fallbacks():
    from numba import njit

    from padengine_cpu._native.gradient.floats import _narrow_half, _widen_half
    from padengine_cpu._native.machine import has_feature, vectors
    from padengine_cpu._native.machine.vectors import load_vector, shuffle, store_vector

    assert vectors.VECTOR == 16 and not has_feature("ssse3") and not has_feature("f16c")

    @njit
    def step(data, picks, fill):
        store_vector(data, shuffle(load_vector(data), load_vector(picks), load_vector(fill)))

    for seed in range(50):
        data, fill, picks = random_bits((3, 16), "i1", seed)
        picks[...] = np.where(picks < 0, np.arange(16) + vectors.FROM_FILL, picks % 16)
        fill[picks >= 0] = 0
        want = np.where(picks < 0, fill, data[picks % 16])
        step(data.ctypes.data, picks.ctypes.data, fill.ctypes.data)
        assert_same_bytes(data, want)

    widen = njit(lambda halves: np.array([_widen_half(bits) for bits in halves]))
    narrow = njit(lambda floats: np.array([_narrow_half(value) for value in floats]))
    halves = np.arange(2**16, dtype="u2").view("f2")
    halves = halves[~np.isnan(halves)]
    assert_same_bytes(widen(halves.view("u2")), floats := halves.astype("f4"))
    ties = (floats[:-1] + floats[1:]) / 2
    with np.errstate(all="ignore"):
        floats = np.r_[floats, ties, np.nextafter(ties, 0), 2 * ties, np.float32("nan")]
        assert_same_bytes(narrow(floats).view("f2"), floats.astype("f2"))


def test_the_shuffle_and_float16_need_no_special_instruction():
    run_isolated(_fallbacks, is_warm=False, env={"NUMBA_CPU_NAME": "generic"})


def _with_steps():
    for kernel in PROPERTIES:
        test_forced_path("streamed microtiles", kernel)


@pytest.mark.soak
def test_vector_code_is_right_on_a_generic_cpu():
    run_isolated(_with_steps, env={"NUMBA_CPU_NAME": "generic"}, timeout=280)
