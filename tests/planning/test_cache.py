"""The one cache, and calls that never repeat."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest
import torch

import padengine as pe
import padengine.torch
from helpers import assert_same_bytes
from padengine._planning.cache import cached
from padengine.backend import Call

X = np.ones((5, 4), "f4")
CALLS = {
    "tensor": lambda: pe.tensor(X).pad(1, "edge"),
    "gradient": lambda: pe.grad(lambda t: t.pad(1, "edge"))(X),
    "numpy": lambda: pe.numpy.pad(X, [[1, 2], [3, 4]], constant_values=2.5),
    "numpy scalars": lambda: pe.numpy.pad(X, np.int64(1), constant_values=np.float32(2)),
    "window": lambda: pe.numpy.window(X, (-1, 1), (3, 9), "wrap"),
    "torch": lambda: padengine.torch.pad(torch.ones(5, 4), (1, 1), value=3),
}


def live_calls():
    return sum(type(value) in (Call, pe.backend.Plan) for value in gc.get_objects())


def test_one_cache_holds_every_front_ends_calls_and_can_be_emptied():
    cached.cache_clear()
    before = live_calls()
    for name, call in CALLS.items():
        call()
        misses = cached.cache_info().misses
        call()
        assert cached.cache_info().misses == misses, name
    assert live_calls() >= before + len(CALLS)
    cached.cache_clear()
    assert live_calls() == before


def test_there_is_no_other_cache():
    ours = [m for name, m in sys.modules.items() if name.startswith("padengine")]
    found = {id(v) for module in ours for v in vars(module).values() if type(v) is type(cached)}
    assert found == {id(cached)}


def test_cpu_never_asks_for_the_byte_form(monkeypatch):
    monkeypatch.delattr("padengine._planning.plan.byte_form")
    cached.cache_clear()
    with pe.use_backend("cpu"):
        assert all(pe.profile(call).kernels for call in CALLS.values())


@pytest.mark.parametrize("pad", [pe.pad, lambda *a: pe.numpy.window(a[0], [-1], [3], *a[2:])])
def test_equal_fills_and_dtypes_are_told_apart(pad):
    for value in (0.0, -0.0, 0, np.nan, -np.nan):
        assert_same_bytes(np.asarray(pad(X[0], 1, "constant", value))[0], np.float32(value))
    for unit in "ms":
        x = np.ones(3, np.dtype("f4", metadata={"unit": unit}))
        assert pad(x, 1, "edge").dtype.metadata == {"unit": unit}


def test_a_long_colour_stays_out_of_the_cache():
    cached.cache_clear()
    pe.pad(np.ones((2, 5000), "u1"), {0: 1}, constant_value=np.ones(5000, "u1"))
    assert cached.cache_info().currsize == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda x, wall: pe.numpy.fill_halo(x, {0: 1}, "constant", wall),
        lambda x, wall: pe.numpy.fill_halo(x, {0: 1}, "constant", {0: (wall.tolist(), 0)}),
        lambda x, wall: pe.pad(x, {0: 1}, "constant", wall),
        lambda x, wall: padengine.torch.pad(torch.ones(x.T.shape), (1, 0), value=wall),
    ],
)
def test_no_key_holds_an_array_fill(call):
    x, held = np.zeros((3, 512)), []
    tracemalloc.start()
    try:
        for step in range(8):
            call(x, np.full(512, step + 0.5))
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[-1] - held[3] < 2 * x[0].nbytes
