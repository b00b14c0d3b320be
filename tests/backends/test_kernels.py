"""Every kernel of every backend, against NumPy and the reference."""

import numpy as np
import pytest

import conversions
import oracles
import padengine as pe
import properties
import strategies
from helpers import assert_same_bytes


@pytest.mark.parametrize("prop", properties.ALL + conversions.ALL)
def test_property(backend, prop):
    properties.check(prop)


@pytest.mark.parametrize("dtype", strategies.FLOATS[:4], ids=str)
@pytest.mark.parametrize("kind", range(4))
def test_a_quarter_of_a_million_sums_round_as_numpys(backend, dtype, kind):
    terms = oracles.hard_floats((2, 2**18), dtype, kind)
    with np.errstate(all="ignore"):
        wide = terms.astype(f"f{max(dtype.itemsize, 4)}")
        want = (0 + wide[0] + wide[1]).astype(dtype)
        want[want != want] = np.nan
    assert_same_bytes(pe.grad(lambda x: x.pad({0: (0, 1)}, "edge"))(terms[:1], terms), want[None])
