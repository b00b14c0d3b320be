"""Against `numpy.pad`: shapes that never repeat, and a random sweep of everything else."""

import time
from functools import lru_cache, partial

import numpy as np
import pytest

import padengine as pe
from padengine._planning.cache import cached
from varied import FORMS, SERIES, SWEEP_CASES, sweep_case

pytestmark = pytest.mark.usefixtures("on_machine_code")
PADS = {"padengine": pe.numpy.pad, "NumPy": np.pad}
_series = lru_cache(1)(lambda name: SERIES[name]())


@pytest.mark.parametrize("library", PADS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", SERIES)
def test_new_shapes(measure, name, form, library):
    """A round pads each array of a series once, starting from an empty cache."""
    pad = PADS[library]
    cases = [case._replace(widths=FORMS[form](case.widths)) for case in _series(name)]

    def each():
        for array, widths, mode, options in cases:
            pad(array, widths, mode, **options)

    def wrong_results(_):
        results = ([f(*case[:3], **case.options) for f in (pad, np.pad)] for case in cases)
        return sum(not np.array_equal(*pair) for pair in results)

    column = f"{library}, {form}"
    measure("shapes", name, column, (each, wrong_results), 0, before_each=cached.cache_clear)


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
