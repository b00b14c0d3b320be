"""The GPU backends against each device's own copy."""

import pytest

import padengine as pe
from device_contenders import DEVICE
from workloads import HEADLINE, HUGE


@pytest.mark.parametrize("contender", DEVICE)
@pytest.mark.parametrize("backend", ["opencl", "webgpu"])
@pytest.mark.parametrize("name", HEADLINE | HUGE)
def test_device(request, measure, name, backend, contender):
    found = pe.find_backend(backend)
    if not found or (name in HUGE and not found.info.is_hardware):
        pytest.skip("no such device")
    work, x, expected = request.getfixturevalue("case")
    device = f"{found.info.name}, {'hardware' if found.info.is_hardware else 'a software device'}"
    with pe.use_backend(backend):
        measure(backend, name, contender, DEVICE[contender](work, x), expected, device=device)
