"""The pool never takes what someone can still see, and never hoards."""

import gc
import tracemalloc

import numpy as np
import pytest
import torch

import padengine as pe
import padengine.torch
from cpu_paths import on_slices
from helpers import MODES, assert_same_bytes, random_bits

X = np.full((600, 600), 7, np.float32)  # large enough for the pool
HOLDERS = {
    "array": lambda: pe.numpy.pad(X, 1, "edge"),
    "view of a view": lambda: pe.numpy.pad(X, 1, "edge")[5:].T[::2],
    "memoryview": lambda: memoryview(pe.numpy.pad(X, 1, "edge")),
    "tensor's array": lambda: pe.pad(X, 1, "edge").numpy()[1:],
    "DLPack": lambda: np.from_dlpack(pe.numpy.pad(X, 1, "edge")),
    "torch tensor": lambda: padengine.torch.pad(torch.from_numpy(X), (1,) * 4, "replicate")[2:],
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_memory_is_not_reused_while_it_can_be_reached(backend, holder):
    held = HOLDERS[holder]()
    gc.collect()
    others = [pe.numpy.pad(np.zeros_like(X), 1) for _ in range(4)]
    assert not others[0].any()
    assert (np.asarray(held) == 7).all()


def test_a_dlpack_consumer_outlives_the_tensor_and_then_frees_it():
    with pe.use_backend("cpu"):
        pe.empty_pool()
        held = torch.from_dlpack(pe.pad(X, 1, "edge"))
        assert pe.memory().pooled_bytes == 0
        del held
        assert pe.memory().pooled_bytes > 0


@pytest.mark.parametrize("mode", MODES)
def test_old_contents_never_show(backend, mode):
    def f(t):
        return t.pad([(-50, 53), (3, 3)], mode)

    with pe.use_backend("reference"):
        want = [np.array(t) for t in pe.value_and_grad(f)(X)]
    pe.dispose([pe.tensor(np.full_like(array, np.nan)) for array in want * 4])
    assert pe.memory().pooled_bytes > 0
    for got, expected in zip(pe.value_and_grad(f)(X), want, strict=True):
        assert_same_bytes(got, expected)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 2, 1, 0), (0, 3, 1, 2)])
@pytest.mark.parametrize("pad", [pe.pad, pe.numpy.pad])
def test_the_input_is_not_copied(order, pad):
    x = np.ones((8, 100, 100, 16), np.float32).transpose(order)
    with pe.use_backend("cpu"):
        pad(x[1:], {2: 1, 3: 1}, "reflect")
        pe.empty_pool()
        tracemalloc.start()
        y = pad(x, {2: 1, 3: 1}, "reflect")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert y.nbytes <= peak < 1.15 * y.nbytes


def peak_bytes(function):
    pe.empty_pool()
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_strided_out_takes_no_second_result(backend, monkeypatch):
    monkeypatch.setattr("padengine._runtime.transfers._TILE_BYTES", 2**17)
    x, canvas = np.ones((2000, 2000), "u1"), np.zeros((2002, 2010), "u1")
    peak = peak_bytes(lambda: pe.numpy.pad(x, 1, out=canvas[:, :2002], constant_values=2))
    assert canvas.sum() == x.size + 2 * (2002**2 - x.size)
    assert peak < x.nbytes // 4 or backend == "reference"  # Its index maps copy.


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("mode", ["wrap", "reflect", "edge"])
@pytest.mark.parametrize("widths", [((0, 0), (0, 6000)), ((9000, 0), (50, 50))], ids=str)
def test_wide_borders_on_slices_take_no_large_temporary(widths, mode, order):
    x = np.asarray(random_bits((300, 100), "f4"), order=order)
    want = np.pad(x, widths, mode)
    out = np.empty_like(want)
    with pe.use_backend("cpu"), on_slices():
        assert peak_bytes(lambda: pe.numpy.pad(x, widths, mode, out=out)) < 2**19
        assert_same_bytes(out, want)
        out[:, -1] = 0
        assert peak_bytes(lambda: pe.numpy.fill_halo(out, widths, mode)) < 2**19
        assert_same_bytes(out, want)


def test_a_long_colour_is_not_written_out(backend):
    x, colour = np.ones((1, 2500, 512), "f4"), np.arange(2500, dtype="f4")[:, None]
    t = pe.tensor(x)
    peak = peak_bytes(lambda: pe.pad(t, {0: (0, 1)}, constant_value=colour))
    assert peak < 2.3 * x.nbytes or backend == "reference"
    assert (pe.pad(t, {0: (0, 1)}, constant_value=colour).numpy()[1] == colour).all()


def test_a_block_serves_any_request_over_half_its_size():
    pe.empty_pool()
    with pe.use_backend("cpu"):
        address = pe.numpy.pad([1], (0, 2**20 - 1)).ctypes.data
        assert pe.numpy.pad([1], (0, 2**19)).ctypes.data == address
        assert pe.numpy.pad([1], (0, 2**19 - 2)).ctypes.data != address


def test_the_idle_pool_follows_what_was_lately_in_use():
    largest, rng = 2**23, np.random.default_rng(0)
    with pe.use_backend("cpu"):
        for _ in range(1000):  # Earlier tests fade.
            pe.numpy.pad(np.ones(1, "u1"), (0, 2**20))
        for nbytes in (
            *sorted(rng.integers(2**20, largest, 60)),
            *rng.integers(2**20, largest, 60),
        ):
            pe.numpy.pad(np.ones(1, "u1"), (0, nbytes))
            assert 0 < pe.memory().pooled_bytes <= 2 * largest
        for _ in range(600):
            pe.numpy.pad(np.ones(1, "u1"), (0, 2**20))
    assert pe.memory().pooled_bytes < 2**22


def test_results_past_the_limit_are_freed_with_no_further_call():
    previous = pe.set_pool_limit(2**21)
    tracemalloc.start()
    try:
        with pe.use_backend("cpu"):
            results = [pe.numpy.pad(np.ones(1, "u1"), (0, 2**20 - 1)) for _ in range(20)]
        del results
        assert tracemalloc.get_traced_memory()[0] < 3 * 2**20
    finally:
        tracemalloc.stop()
        pe.set_pool_limit(previous)
