"""The one cache, and calls that never repeat."""

import functools
import gc
import sys
import tracemalloc

import numpy as np
import pytest
import torch

import padengine as pe
import padengine.torch
from helpers import assert_same_bytes
from padengine._arguments.plan import plan, plans
from padengine.backend import Call

X = np.ones((5, 4), "f4")
CALLS = {
    "tensor": lambda: pe.tensor(X).pad(1, "edge"),
    "gradient": lambda: pe.grad(lambda t: t.pad(2, "edge"))(X),
    "numpy": lambda: pe.numpy.pad(X, [[1, 2], [3, 4]], constant_values=2.5),
    "numpy scalars": lambda: pe.numpy.pad(X, np.int64(1), constant_values=np.float32(2)),
    "window": lambda: pe.numpy.window(X, (-1, 1), (3, 9), "wrap"),
    "torch": lambda: padengine.torch.pad(torch.ones(5, 4), (1, 1), value=3),
}


def live_calls():
    return sum(type(value) is Call for value in gc.get_objects())


def test_one_cache_holds_every_front_ends_calls_and_can_be_emptied():
    plans.clear()
    before = live_calls()
    with pe.use_backend("reference"):
        for name, call in CALLS.items():
            known = len(plans)
            call()
            assert len(plans) > known, name
            known = plans.copy()
            call()
            assert plans == known, name
    assert live_calls() >= before + len(CALLS)
    plans.clear()
    known.clear()
    assert live_calls() == before


def test_there_is_no_other_cache():
    ours = [m for name, m in sys.modules.items() if name.startswith("padengine")]
    lru = type(functools.cache(len))
    cached = {v.__name__ for module in ours for v in vars(module).values() if type(v) is lru}
    assert cached <= {"fields_of", "_twin"}  # These take a class, so no call can make them grow.


def test_a_new_shape_finds_its_border(backend, monkeypatch):
    options = {"mode": ["edge", "constant"], "mean": np.float32([1.5]), "dtype": np.float64}
    pe.numpy.pad_batch([X], **options)
    pe.numpy.window(X, (0, 0), (6, 6), **options)
    monkeypatch.delattr("padengine._arguments.sides.read_conversion")
    assert pe.numpy.pad_batch([X[1:], X[2:]], **options)[0].min() == -0.5
    assert pe.numpy.window(X[1:], (1, 0), (7, 5), **options).max() == 0


def test_arrays_with_the_same_bytes_are_told_apart():
    x, one = np.zeros((1, 1, 1)), np.float32(1)
    for value in (one, one.view("i4"), np.array([one]), np.array([one]).view("i4")):
        assert pe.pad(x, {0: 1}, constant_value=value).numpy()[0].item() == value.item()


@pytest.mark.parametrize("pad", [pe.pad, lambda *a: pe.numpy.window(a[0], [-1], [3], *a[2:])])
def test_equal_fills_and_dtypes_are_told_apart(pad):
    for value in (0.0, -0.0, 0, np.nan, -np.nan):
        assert_same_bytes(np.asarray(pad(X[0], 1, "constant", value))[0], np.float32(value))
    for unit in "ms":
        x = np.ones(3, np.dtype("f4", metadata={"unit": unit}))
        assert pad(x, 1, "edge").dtype.metadata == {"unit": unit}


def test_a_list_that_changes_meanwhile_spoils_no_later_call():
    widths = [1, 1]

    def reader(x, given):
        widths[:] = 2, 2  # as another thread might
        return tuple(given)

    plan(reader, X, widths)
    assert plan(reader, X, [1, 1]) == (1, 1)


def test_a_long_colour_stays_out_of_the_cache():
    plans.clear()
    pe.pad(np.ones((2, 5000), "u1"), {0: 1}, constant_value=np.ones(5000, "u1"))
    assert not plans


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


def test_a_result_has_the_metadata_of_the_dtype_that_its_own_call_gave():
    for metadata in ({"enum": {"a": 1}}, None, {"enum": {"b": 1}}):
        dtype = np.dtype("f2", metadata=metadata) if metadata else np.dtype("f2")
        assert pe.numpy.pad(X, 1, dtype=dtype).dtype.metadata == metadata
