"""Kernels stay inside their arrays, and the pool never takes what someone can still see."""

import ctypes
import gc
import mmap
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import padengine as pe
import padengine.torch
import strategies as some
from helpers import MODES, assert_same_bytes, forget_plans, random_bits, run_isolated


def _between_protected_pages():
    from padengine_cpu._tuning import Tuning
    from test_cpu_paths import PATHS

    page, room = mmap.PAGESIZE, 2**20
    memory = mmap.mmap(-1, room + 2 * page)
    address = np.frombuffer(memory, np.uint8).ctypes.data
    for guard in (address, address + page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard), page, 0) == 0

    def fenced(values, at_the_end):
        offset = page + (room - values.nbytes) * at_the_end
        placed = np.ndarray(values.shape, values.dtype, memory, offset)
        placed[...] = values
        return placed

    @settings(max_examples=150)
    @given(st.data(), some.shapes(), some.modes, st.booleans(), st.sampled_from("Bhef"))
    def check(data, shape, mode, at_the_end, dtype):
        pairs, flips = data.draw(some.widths(shape)), data.draw(st.sets(st.sampled_from(range(5))))
        flips = tuple(axis for axis in flips if axis < len(shape))
        x = np.flip(fenced(random_bits(shape, dtype), at_the_end), flips)
        y = pe.numpy.pad(x, pairs, mode)
        assert_same_bytes(y, np.pad(x, pairs, mode))
        if dtype in "ef" and y.nbytes <= room:
            leaf = torch.from_numpy(np.zeros(shape, dtype)).requires_grad_()
            flat = [width for pair in reversed(pairs) for width in pair]
            name = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
            padengine.torch.pad(leaf, flat, name).backward(torch.from_numpy(fenced(y, at_the_end)))

    pe.set_backend("cpu")
    for path in ("runs", "tiles", "tiny tiles", "streamed tiles"):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in PATHS[path].items():
                patch.setattr(Tuning, name, value)
            forget_plans()
            check()


def test_cpu_never_reads_past_its_input():
    run_isolated(_between_protected_pages, timeout=280)


X = np.full((400, 400), 7, np.float32)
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
