"""The bits do not depend on a thread's floating-point mode."""

import ctypes
import platform
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import oracles
import padengine as pe
from conversions import formula
from helpers import assert_same_bytes, forget_plans, run_isolated

# A word of the C library's fenv_t, and its bits that flush subnormals and that round up.
BITS = {"x86_64": (7, 0x8040, 0x4000), "aarch64": (0, 1 << 24, 1 << 22)}


@contextmanager
def _in_mode(is_flushing):
    c = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    saved, changed = (ctypes.c_uint32 * 64)(), (ctypes.c_uint32 * 64)()
    c.fegetenv(saved), c.fegetenv(changed)
    if sys.platform == "win32":
        c._controlfp(0x0100_0000 if is_flushing else 0x200, 0x0300_0300)
    elif sys.platform == "linux":
        word, flush, upward = BITS[platform.machine()]
        changed[word] |= flush if is_flushing else upward
        c.fesetenv(changed)
    else:
        pytest.skip("the layout of fenv_t is not known here")
    try:
        yield
    finally:
        c.fesetenv(saved)


@contextmanager
def flushing():
    """As after `torch.set_flush_denormal(True)`."""
    with _in_mode(True):
        yield lambda: np.float32(1e-20) * np.float32(1e-20) == 0


@contextmanager
def rounding_up():
    with _in_mode(False):
        yield lambda: np.float32(1) + np.float32(1e-20) > 1


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(("mode", "seed"), [(flushing, 3), (rounding_up, 1)])
def test_sums_and_fills_ignore_the_callers_mode(backend, mode, seed, dtype):
    x, dy = np.zeros((400, 400), dtype), oracles.hard_floats((600, 600), np.dtype(dtype), seed)

    def results(fill):
        twice = pe.grad(lambda t: [t.pad(100, "reflect"), t.pad(100, "wrap")])(x, [dy, dy])
        stored = pe.tensor(np.arange(-99, 99, dtype="i1"), quantization=pe.Quantization(1e-39, 0))
        moved = stored.pad(0, output_quantization=tiny)
        return twice.numpy(), pe.pad(x[0], 1, constant_value=fill).numpy(), moved.numpy()

    tiny = pe.Quantization(2e-39, 0)
    want = results([1e-40])
    with mode() as is_in_force:
        got = results([1e-40])
        assert is_in_force()
    for a, b in zip(got, want, strict=True):
        assert_same_bytes(a, b)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("mode", [flushing, rounding_up])
def test_conversions_ignore_the_callers_mode(backend, mode, dtype):
    pixels, wide = np.arange(256, dtype="u1"), np.linspace(0, 1e-37, 256) + np.arange(256) % 2 / 3

    def results():
        stds = (57.3, 3e38)
        normalised = [pe.pad(pixels, 1, mean=0.1, std=std, dtype=dtype).numpy() for std in stds]
        return *normalised, pe.numpy.pad_batch([wide], dtype=dtype)[0]

    with mode() as is_in_force:
        got = results()
        assert is_in_force()
    want = [np.pad(formula(pixels, dtype, 0.1, std), 1) for std in (57.3, 3e38)]
    for a, b in zip(got, [*want, wide[None].astype(dtype)], strict=True):
        assert_same_bytes(a, b)


@pytest.mark.parametrize(("mode", "fill"), [(flushing, 1e-40), (rounding_up, 0.7)])
def test_a_cached_fill_does_not_keep_the_mode_that_it_was_read_in(backend, mode, fill):
    x = np.ones(2, "f4")
    forget_plans()
    with mode() as is_in_force:
        pe.numpy.pad(x, 1, constant_values=fill)
        assert is_in_force()
    assert pe.numpy.pad(x, 1, constant_values=fill)[0] == np.float32(fill)


def _workers_born_flushing():
    x, dy = np.zeros((1500, 1500), "f4"), np.full((1502, 1502), 1e-40, "f4")
    with pe.use_backend("reference"):
        want = pe.grad(lambda t: t.pad(1, "reflect"))(x, dy).numpy()
    with pe.use_backend("cpu"):
        with flushing():
            pe.numpy.pad(x, 1)
        for _ in range(10):
            assert_same_bytes(pe.grad(lambda t: t.pad(1, "reflect"))(x, dy), want)


def test_workers_do_not_keep_the_mode_that_they_started_in():
    run_isolated(_workers_born_flushing)
