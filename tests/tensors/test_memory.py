"""Counts, scopes, the leak check, the profiler and the pool."""

import gc
import inspect
import threading
from contextlib import ExitStack
from dataclasses import astuple, dataclass

import numpy as np
import pytest

import padengine as pe
from helpers import run_python

LARGE = np.ones(2**18, "f4")


def counts(info):
    return np.array([info.num_tensors, info.num_data_buffers, info.num_bytes])


def test_clones_share_one_buffer_until_the_last_goes(backend):
    pe.tensor([1])
    before = pe.memory()

    def change():
        now = pe.memory()
        here = counts(now.backends[backend]) - counts(before.backends[backend])
        assert here.tolist() == (counts(now) - counts(before)).tolist()
        return here.tolist()

    t = pe.tensor([1, 2, 3])
    twin = t.clone()
    assert change() == [2, 1, 12]
    t.dispose()
    assert change() == [1, 1, 12]
    del twin
    assert change() == [0, 0, 0]
    assert pe.memory().peak_bytes >= before.num_bytes + 12


@dataclass
class Pair:
    first: object
    second: object


def test_tidy_spares_what_is_returned_kept_or_older(backend):
    older, made = pe.tensor([1]), []

    def work():
        made.extend(older.pad(width) for width in range(4))
        pe.keep(made[0])
        return {"a": [Pair(made[1], (made[2], older))]}

    pe.tidy(work)
    assert [t.is_disposed for t in (older, *made)] == [False, False, False, False, True]


def test_an_inner_tidy_hands_its_result_to_the_outer(backend):
    made = []

    def outer():
        made.append(pe.tidy(lambda: pe.pad([1], 1)))
        made.append(pe.tidy(lambda: pe.keep(pe.pad([1], 1))))
        assert not made[0].is_disposed

    pe.tidy(outer)
    assert [t.is_disposed for t in made] == [True, False]


def test_tidy_cleans_up_when_the_function_raises(backend):
    made = []
    with pytest.raises(ZeroDivisionError):
        pe.tidy(lambda: made.append(pe.pad([1], 1)) or 1 / 0)
    assert made[0].is_disposed


def test_tidy_leaves_other_threads_alone():
    made = []
    thread = threading.Thread(target=lambda: made.append(pe.tensor([1])))
    pe.tidy(lambda: thread.start() or thread.join())
    assert not made[0].is_disposed


def test_dispose_walks_nests_with_cycles():
    a, b = pe.tensor([1]), pe.tensor([2])
    nest = [None, "text", {"a": {a}}, Pair(b, 3)]
    nest.append(nest)
    pe.dispose(nest)
    assert a.is_disposed and b.is_disposed


@pytest.mark.parametrize("function", [pe.tidy, pe.keep, pe.profile])
def test_the_wrong_type(function):
    with pytest.raises(pe.ArgumentTypeError):
        function([1])


def test_a_planted_tensor_leak_is_traced_to_its_line(backend):
    with pytest.raises(AssertionError) as caught, pe.assert_no_leaks():
        pe.pad([1], 5)
        leak, line = pe.pad([1, 2], 1), inspect.currentframe().f_lineno
    assert str(caught.value) == (
        "1 still alive:\n  tensor of shape (4,) and dtype float32 "
        f"on backend '{backend}', made at {__file__}:{line}"
    )
    leak.dispose()


def test_moved_tensors_and_dead_cycles_are_no_leaks(backend):
    with pe.use_backend("reference"):
        older = pe.tensor([1])
    with pe.assert_no_leaks():
        cycle = [older.pad(1)]
        cycle.append(cycle)
        del cycle


def test_a_planted_leaky_kernel_is_caught(backend):
    kernel, forgotten = pe.get_kernel("Pad", backend), ExitStack()

    def leaky(device, *arguments):
        with pe.backend.scratch(device, 32):
            forgotten.enter_context(pe.backend.scratch(device, 48))
        kernel(device, *arguments)

    pe.register_kernel("Pad", backend, leaky)
    message = f"1 still alive:\n  buffer of 48 bytes that a kernel left on backend '{backend}'"
    try:
        with forgotten, pytest.raises(pe.LeakError, match=message), pe.assert_no_leaks():
            pe.pad([1], 1).dispose()
    finally:
        pe.register_kernel("Pad", backend, kernel)


def test_profile(backend):
    x = pe.tensor([1, 2])
    before = pe.memory().num_bytes
    run = pe.profile(lambda: x.pad(1).pad(2, "edge"))
    assert [astuple(kernel)[:5] for kernel in run.kernels] == [
        ("Pad", backend, ((2,),), (4,), 16),
        ("Pad", backend, ((4,),), (8,), 32),
    ]
    assert all(kernel.seconds > 0 for kernel in run.kernels)
    assert (run.result.shape, run.new_tensors, run.new_bytes) == ((8,), 1, 32)
    assert run.peak_bytes == before + 48


def test_the_pool_reuses_a_block_and_empties(backend):
    pe.empty_pool()
    pe.tensor(LARGE).dispose()
    assert pe.memory().pooled_bytes == pe.memory().backends[backend].pooled_bytes == LARGE.nbytes
    t = pe.tensor(LARGE)
    assert pe.memory().pooled_bytes == 0
    t.dispose()
    pe.empty_pool()
    assert pe.memory().pooled_bytes == 0


def test_a_block_that_the_collector_returns_to_the_pool_still_works(backend):
    pe.empty_pool()
    cycle = [pe.tensor(LARGE)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert pe.memory().pooled_bytes == LARGE.nbytes
    assert pe.tensor(LARGE).numpy().all()


def test_the_pool_keeps_to_its_limit(backend):
    pe.empty_pool()
    previous = pe.set_pool_limit(2 * LARGE.nbytes)
    try:
        pe.dispose([pe.tensor(LARGE) for _ in range(4)])
        assert pe.memory().pooled_bytes == 2 * LARGE.nbytes
        pe.set_pool_limit(0)
        assert pe.memory().pooled_bytes == 0
    finally:
        pe.set_pool_limit(previous)
    with pytest.raises(pe.ArgumentError, match="'nbytes'"):
        pe.set_pool_limit(-1)


def test_the_pytest_plugin_fails_only_the_test_that_leaks(tmp_path):
    (tmp_path / "test_user.py").write_text(
        "import padengine as pe\n"
        "held = []\n"
        "def test_leaky(no_tensor_leaks): held.append(pe.pad([1], 1))\n"
        "def test_clean(no_tensor_leaks): local = pe.pad([1], 1)\n"
        "def test_failing(no_tensor_leaks): local = pe.pad([1], 1); assert False\n"
    )
    report = run_python(
        f"import os, pytest; os.chdir({str(tmp_path)!r}); assert pytest.main(['-q']) == 1",
        env={"PADENGINE_BACKEND": "reference"},
    ).stdout
    assert "ERROR test_user.py::test_leaky" in report and "test_user.py:3" in report
    assert "1 failed, 2 passed, 1 error" in report
