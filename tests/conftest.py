"""One suite for every backend, with each test under the leak check."""

import os

import pytest
from hypothesis import HealthCheck, Phase, settings

import padengine as pe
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


@pytest.fixture(autouse=True)
def _every_test_checks_for_leaks(no_tensor_leaks):
    pass


@pytest.fixture(params=BACKENDS)
def backend(request):
    """Run the test on each backend; the value is its name."""
    require_backend(request.param)
    with pe.use_backend(request.param):
        yield request.param
