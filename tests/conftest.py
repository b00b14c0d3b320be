"""One suite for every backend, with each test under the leak check."""

import os
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.internal.conjecture.providers import HypothesisProvider

import padengine as pe
from cpu_paths import on_slices
from helpers import BACKENDS, require_backend

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],  # Shrinking a kernel's failure takes minutes.
    report_multiple_bugs=False,
    max_examples=int(os.environ.get("PADENGINE_TEST_EXAMPLES", 100)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis mixes in numbers from whichever of our modules are loaded, so no seed would repeat.
HypothesisProvider._maybe_draw_constant = lambda *args, **options: None


@pytest.fixture(autouse=True)
def _every_test_checks_for_leaks(no_tensor_leaks):
    pass


@pytest.fixture(autouse=True, scope="session")
def _cpu_runs_machine_code():
    pe.warm_up()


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
