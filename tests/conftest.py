"""One suite for every backend, with each test under the leak check."""

import gc
import os
from contextlib import nullcontext

import pytest

import padengine as pe
from cpu_paths import on_slices
from helpers import BACKENDS_AND_STAGES, require_backend

# The idle threads of torch and OpenBLAS would spin on the cores that other tests need.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_itemcollected(item):
    """A `-m "not slow"` replaces the usual `-m "not soak"`, and must not bring the long runs in."""
    if item.get_closest_marker("soak"):
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def _every_test_checks_for_leaks(no_tensor_leaks):
    pass


@pytest.fixture(autouse=True, scope="session")
def _cpu_runs_machine_code():
    pe.warm_up()


@pytest.fixture(autouse=True, scope="module")
def _collections_skip_what_was_imported():
    """The leak check may collect, which takes half a second once torch and the rest are loaded."""
    gc.collect()
    gc.freeze()


@pytest.fixture(params=BACKENDS_AND_STAGES)
def backend(request):
    """Run the test on each backend, and on both stages of `cpu`; the value is its name."""
    name, _, stage = request.param.partition(" ")
    require_backend(name)
    with pe.use_backend(name), on_slices() if stage else nullcontext():
        if name == "cpu":
            ran = pe.profile(lambda: pe.numpy.pad([1], 1)).kernels[0].stage
            assert ran == (stage or "machine code")
        yield name
