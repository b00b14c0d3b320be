"""Against `numpy.pad`: shapes that never repeat, and a random sweep of everything else."""

import time
from functools import lru_cache, partial

import numpy as np
import pytest

import padengine as pe
from padengine._arguments.plan import plans
from varied import FORMS, SERIES, SWEEP_CASES, sweep_case

pytestmark = pytest.mark.usefixtures("on_machine_code")
PADS = {"padengine": pe.numpy.pad, "NumPy": np.pad}
_series = lru_cache(1)(lambda name: SERIES[name]())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", SERIES)
def test_new_shapes(benchmark, repeat, name, form):
    """The libraries take turns to pad each array of a series once, from an empty cache."""
    cases = [case._replace(widths=FORMS[form](case.widths)) for case in _series(name)]
    for case in cases:
        assert np.array_equal(*(pad(*case[:3], **case.options) for pad in PADS.values()))
    times = {library: [] for library in PADS}

    def turns():
        for library, pad in PADS.items():
            plans.clear()
            began = time.perf_counter()
            for array, widths, mode, options in cases:
                pad(array, widths, mode, **options)
            times[library].append(time.perf_counter() - began)

    benchmark.pedantic(turns, rounds=15)
    medians = {f"{library}, {form}": float(np.median(times[library])) for library in PADS}
    benchmark.extra_info.update(table="shapes", row=name, figures=medians)


@pytest.mark.parametrize("number", range(SWEEP_CASES))
def test_sweep(benchmark, repeat, number):
    """The libraries take turns within one test, as 2,000 tests would take too long."""
    calls = {name: partial(pad, *sweep_case(number)[:3]) for name, pad in PADS.items()}
    assert np.array_equal(*(call() for call in calls.values()))
    times = {name: [] for name in calls}

    def turns():
        for name, call in calls.items():
            for _ in range(5):
                began = time.perf_counter()
                call()
                times[name].append(time.perf_counter() - began)

    benchmark.pedantic(turns, rounds=3)
    medians = {name: float(np.median(seconds)) for name, seconds in times.items()}
    benchmark.extra_info.update(table="sweep", row=number, figures=medians)
