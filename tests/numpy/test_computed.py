"""Statistics, ramps and odd reflection, with the engine copying the interior."""

import itertools

import numpy as np
import pytest

import padengine as pe
from helpers import assert_same_bytes

STATISTICS = ("maximum", "minimum", "mean", "median")
CASES = [
    *((mode, {}) for mode in (*STATISTICS, "linear_ramp")),
    *((mode, {"stat_length": n}) for mode in STATISTICS for n in (3, (2, 500), [[1], [40], [9]])),
    *(("linear_ramp", {"end_values": v}) for v in (5, (0.1, 7), [(1, 2.5), (3, 4), (0, 0.3)])),
    *((mode, {"reflect_type": "odd"}) for mode in ("reflect", "symmetric")),
]


@pytest.fixture(autouse=True)
def _at_any_size(monkeypatch):
    monkeypatch.setattr("padengine.numpy._conventions._SMALLEST", 0)
    with pe.use_backend("cpu"):
        yield


@pytest.mark.parametrize(("mode", "options"), CASES, ids=str)
def test_the_bytes_are_numpys(mode, options):
    values = np.random.default_rng(0).uniform(0, 200, (17, 33, 150))
    values[0, :2] = 0  # A ramp with no slope somewhere is computed another way.
    layouts = (np.asarray, np.asfortranarray, lambda x: x[::-1, :, ::2])
    widths = (1, [(0, 1), (3, 2), (7, 0)], [(0, 0), (2, 2), (0, 0)])
    for dtype, layout, width in itertools.product(
        ("u1", "i8", "f2", "f4", ">f8", "c8"), layouts, widths
    ):
        x = layout(values.astype(dtype))
        run = pe.profile(lambda x=x, width=width: pe.numpy.pad(x, width, mode, **options))
        want = np.pad(x, width, mode, **options)
        assert_same_bytes(run.result, want)
        assert run.result.strides == want.strides and len(run.kernels) == 1


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("maximum", {"stat_length": 0}),
        ("mean", {"stat_length": -1}),
        ("mean", {"stat_length": [1, 2, 3]}),
        ("mean", {"end_values": 1}),
        ("linear_ramp", {"end_values": [1, 2, 3]}),
    ],
)
def test_what_numpy_refuses_is_refused(mode, options):
    for pad in (np.pad, pe.numpy.pad):
        with pytest.raises(ValueError):
            pad(np.ones((40, 40)), 1, mode, **options)


def test_a_wide_border_stays_with_numpy():
    x = np.arange(40.0)
    run = pe.profile(lambda: pe.numpy.pad(x, 100, "reflect", reflect_type="odd"))
    assert run.result.tolist() == [*range(-100, 140)] and not run.kernels
