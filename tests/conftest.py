"""One suite for every backend, with each test under the leak check."""

import gc
from contextlib import nullcontext

import pytest

import padengine as pe
from cpu_paths import on_slices
from helpers import BACKENDS, require_backend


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


@pytest.fixture(params=[*BACKENDS, "cpu slices"])
def backend(request):
    """Run the test on each backend, and on both stages of `cpu`; the value is its name."""
    name, _, stage = request.param.partition(" ")
    require_backend(name)
    with pe.use_backend(name), on_slices() if stage else nullcontext():
        if name == "cpu":
            ran = pe.profile(lambda: pe.numpy.pad([1], 1)).kernels[0].stage
            assert ran == (stage or "machine code")
        yield name
