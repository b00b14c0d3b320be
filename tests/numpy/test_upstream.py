"""NumPy's own tests of `numpy.pad`, imported from the installed NumPy and pointed at ours."""

import numpy as np
import pytest
from numpy.lib.tests import test_arraypad

import padengine as pe
from helpers import soak_on

# They test the reading of arguments, which `cpu` does in machine code, and on slices in Python.
pytestmark = soak_on("reference", "opencl", "webgpu")

globals().update(
    (name, test)
    for name, test in vars(test_arraypad).items()
    # TestAsPairs tests a private helper of NumPy's and never calls `pad`.
    if name.startswith(("test_", "Test")) and name != "TestAsPairs"
)


@pytest.fixture(autouse=True)
def _numpy_pad_is_ours(backend, monkeypatch):
    monkeypatch.setattr(np, "pad", pe.numpy.pad)


def test_these_tests_reach_our_kernels(backend):
    kernels = pe.profile(test_arraypad.test_constant_zero_default).kernels
    assert [(kernel.name, kernel.backend) for kernel in kernels] == [("Pad", backend)]
