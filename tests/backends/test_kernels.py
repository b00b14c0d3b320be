"""Every kernel of every backend, against NumPy and the reference."""

import pytest

import properties


@pytest.mark.parametrize("prop", properties.ALL)
def test_property(backend, prop):
    properties.check(prop)
