"""Interleaved passes, a check before each timing, and a pause between libraries."""

import os
import time
from functools import lru_cache

import numpy as np
import pytest

import padengine as pe
import workloads

PASSES = int(os.environ.get("BENCH_PASSES", 3))
# Every library sizes its pool of threads by the cores that the process may use.
ON_ONE_THREAD = bool(os.environ.get("BENCH_ONE_THREAD"))
if ON_ONE_THREAD:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
# Once glibc's malloc has freed a large block, it keeps smaller ones, as in any real program.
# Until then, a rival would pay for page faults on each result.
np.ones(32_000_000, np.uint8)


def pytest_collection_modifyitems(items):
    """One pass over everything, then the next: a noisy minute then hurts every contender alike."""

    def place(item):
        params = item.callspec.params
        return params["repeat"], item.path.name, str(params.get("name", ""))

    items.sort(key=place)


@pytest.fixture(params=range(PASSES))
def repeat(request):
    return request.param


@pytest.fixture
def on_machine_code():
    """Run on `cpu` at full speed. Nothing timed may then have run on the slices."""
    pe.warm_up()
    with pe.use_backend("cpu"):
        assert pe.profile(lambda: pe.numpy.pad([1], 1)).kernels[0].stage == "machine code"
        yield


@lru_cache(1)
def _case(name):
    work = workloads.ALL[name]
    x = work.data()
    return work, x, np.pad(x, work.pairs, work.mode, **work.options)


@pytest.fixture
def case(name):
    """The workload, its input and its padded result."""
    return _case(name)


@pytest.fixture
def measure(benchmark, repeat):
    """`measure(table, row, column, contender, expected)` checks the result and then times it."""

    def run(table, row, column, contender, expected, tolerance=0, **facts):
        if contender is None:
            pytest.skip(f"{column} cannot do this")
        call, read = contender
        table += ", one thread" * ON_ONE_THREAD
        got = read(call())
        assert (
            np.allclose(got, expected, tolerance, tolerance)
            if tolerance
            else np.array_equal(got, expected)
        )
        del got
        time.sleep(0.03)  # for the last library's threads to stop spinning
        began = time.perf_counter()
        while time.perf_counter() - began < 0.03:
            call()
        benchmark.group = f"{table}: {row}"
        benchmark.extra_info.update(table=table, row=row, column=column, **facts)

        def timed():
            return call() is None  # Freeing the result is part of the cost.

        benchmark(timed)

    return run
