"""The short way leaks nothing and harms no object, whatever fails or changes under it."""

import gc
import random
import sys
import threading
import tracemalloc
import weakref
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np
import pytest

import padengine as pe
import properties
import strategies as some
from cpu_paths import calling
from helpers import assert_same_bytes, forget_plans, random_bits, run_isolated, run_python
from padengine.numpy import pad, pad_batch
from short_way_helpers import CALLS, is_taken_and_agrees, outcome, recording

X = np.arange(12.0).reshape(3, 4)


def test_a_large_result_comes_from_the_pool_and_returns_to_it():
    x = random_bits((600, 600), "f4")
    assert is_taken_and_agrees(partial(pad, x, 1, "wrap"))
    with pe.use_backend("cpu"):
        first = pad(x, 1, "wrap")
        address, second = first.ctypes.data, pad(x, 2, "edge")
        assert_same_bytes(first, np.pad(x, 1, "wrap"))
        del first
        assert pad(x, 1).ctypes.data == address != second.ctypes.data


@pytest.mark.parametrize("name", ["pooled_bytes", "count_threads"])
@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_an_exception_in_what_it_calls_arrives_and_leaks_nothing(name, error):
    def fail(*_):
        raise error

    x = np.ones((600, 600), np.dtype("f8", metadata={}))
    before = sys.getrefcount(x), sys.getrefcount(x.dtype)
    with calling(**{name: fail}):
        for function in (partial(pad, x, 1), partial(pad_batch, [x, x])):
            with pytest.raises(error):
                function()
    del function
    forget_plans()  # A border keeps its dtype.
    assert (sys.getrefcount(x), sys.getrefcount(x.dtype)) == before


def test_the_cache_keeps_no_function_of_the_callers():
    functions = [lambda *_: None, lambda: None]
    references = list(map(weakref.ref, functions))
    with calling():
        pad(X, 1, functions[0])
        pad(X, 1, functions[0], helper=functions[1])
    functions.clear()
    assert [reference() for reference in references] == [None, None]


def test_every_allocation_may_fail():
    pytest.importorskip("_testcapi")
    run_python(
        """
        import _testcapi, sysconfig, numpy as np, padengine as pe
        from padengine._arguments.sides import border_of
        from padengine_cpu._stage import STAGE
        pe.set_backend("cpu"), pe.warm_up()
        x, failures = np.ones((3, 300)), 0
        many, widths = [x] * 40, np.array([[300, 1], [2, 300]])
        if sysconfig.get_config_var("Py_GIL_DISABLED"):
            widths = widths.tolist()  # There, `tolist` itself crashes if it cannot allocate.
        far, floats = np.int64(299), []
        way, fit = STAGE.short_way, ({0: 400}, None, None, "end", "error")
        def reading(*options):
            return border_of, "test", *options
        for entry, *arguments in [
            (way.window, x, (0, far), (1, 1), reading("constant", far), None),
            (way.window, x, (0, -1), (1, 2), reading({0: "edge", 1: "edge"}, None), None),
            (way.pad, x, widths, reading("wrap", None, None, np.zeros(1)), None),
            (way.pad_batch, many, fit, reading("edge", None, np.dtype("f4")), None, None),
            (way.pad_batch, [[1] * 30] * 30, fit, reading("edge", None), None, None),
        ]:
            assert (entry(*arguments)[0] == 1).all()
            for first in range(40):
                floats += map(float, range(200))  # This empties Python's list of spare floats.
                _testcapi.set_nomemory(first, first + 1)
                try:
                    try:
                        result = entry(*arguments)
                    finally:
                        _testcapi.remove_mem_hooks()
                    assert result is NotImplemented or (result[0] == 1).all()
                except MemoryError:
                    failures += 1
        assert failures > 6
        """
    )


def test_references_and_memory_stay_flat():
    """`make soak` runs this for longer."""
    rng = random.Random(0)
    functions = [draw(rng, some.array(rng)) for draw in CALLS[:-1] for _ in range(40)]

    def held():
        gc.collect()
        # Python's cache of attributes keeps up to 4,096 names alive, and fills slowly.
        (sys._clear_internal_caches if sys.version_info >= (3, 13) else sys._clear_type_cache)()
        given = [x for f in functions for x in getattr(f, "args", ())]
        given += [x for row in given if type(row) in (list, tuple) for x in row]
        given += [x.dtype for x in given if type(x) is np.ndarray]
        watched = [x for x in given if type(x) is not int or abs(x) > 256]
        return [*map(sys.getrefcount, [*watched, None, NotImplemented, np.dtype("i8")])]

    def run(rounds):
        for function in functions * rounds:
            outcome(function)
        return np.array(held()), tracemalloc.get_traced_memory()[0]

    rounds = max(properties.SOAK_CALLS // len(functions), 20)
    tracemalloc.start()
    try:
        with pe.use_backend("cpu"):
            (references, nbytes), (later_references, later_nbytes) = run(20), run(rounds)
    finally:
        tracemalloc.stop()
    assert abs(later_references - references).max() < rounds / 2
    assert later_nbytes - nbytes < 32 * 1024


def _empty_a_list_while_collecting():
    members, collections = [], []

    def on_collection(*_):
        collections.pop() if collections else members.clear()

    pe.set_backend("cpu")
    gc.freeze()
    for delay, threshold in product(range(20), (1, 2, 3)):
        members[:], collections[:] = [X] * 100, range(delay)
        gc.collect()
        gc.set_threshold(threshold)
        gc.callbacks.append(on_collection)
        with suppress(pe.PadEngineError):
            pad_batch(members)
        gc.callbacks.remove(on_collection)
    assert gc.isenabled()
    gc.disable()
    pad_batch([X])
    assert not gc.isenabled()


def test_a_list_that_is_emptied_during_a_garbage_collection():
    run_isolated(_empty_a_list_while_collecting, env={"PYTHONMALLOC": "debug"})


def test_lists_that_another_thread_changes():
    members, widths, done = [np.ones(50_000)] * 8, [[1, 1]], threading.Event()

    def churn():
        while not done.is_set():
            members[:] = [np.ones(random.randint(1, 50_000)) for _ in range(random.randint(1, 9))]
            widths[:] = [[300 + random.randint(0, 9)] * 2]

    thread, interval = threading.Thread(target=churn), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        with recording() as records:
            for _ in range(200):
                batch, shapes = pad_batch(members)
                assert np.array_equal(batch.sum(axis=1), shapes[:, 0])
                row = pad(X[0], widths)
                assert np.array_equal(row, np.pad(X[0], len(row) // 2 - 2))
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)
    assert len(records) == 400 and not any(is_long for _, is_long in records)
