"""Borders inside `@njit`, against what a user would write by hand."""

from functools import lru_cache, partial

import numpy as np
import pytest
from numba import njit

import padengine.numba  # noqa: F401
from padengine.numpy import fill_halo

pytestmark = pytest.mark.usefixtures("on_machine_code")


@njit
def _step(u, v):
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            v[i, j] = (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) / 4


@njit
def _with_fill_halo(u, v, steps):
    for _ in range(steps):
        fill_halo(u, 1, (("constant", "edge"), "wrap"), 100)
        _step(u, v)
        u, v = v, u


@njit
def _by_hand(u, v, steps):
    for _ in range(steps):
        for j in range(u.shape[1]):
            u[0, j], u[-1, j] = 100, u[-2, j]
        for i in range(u.shape[0]):
            u[i, 0], u[i, -1] = u[i, -2], u[i, 1]
        _step(u, v)
        u, v = v, u


def _solver(side):
    """Both use the same two grids, since their places in memory change a step's time."""
    grids, steps = np.empty((2, side + 2, side + 2)), max(2**23 // side**2, 20)

    def run(solve):
        grids[...] = 1
        solve(*grids, steps)
        return grids

    return partial(run, _with_fill_halo), partial(run, _by_hand)


_compiled_pad = njit(lambda x, widths, mode: np.pad(x, widths, mode))


def _pad(shape, dtype, widths, mode):
    arguments = np.random.default_rng(0).integers(0, 256, shape).astype(dtype), widths, mode
    return partial(_compiled_pad, *arguments), partial(np.pad, *arguments)


_IMAGE, _PLANES = ((16, 16), (16, 16), (0, 0)), ((0, 0), (0, 0), (1, 1), (1, 1))
COMPILED = {
    **{f"heat solver, {side}x{side}": partial(_solver, side) for side in (64, 128, 256, 1024)},
    "`numpy.pad`, 32x32 float32": partial(_pad, (32, 32), "f4", 2, "edge"),
    "`numpy.pad`, 1000x1000 float64": partial(_pad, (1000, 1000), "f8", 1, "wrap"),
    "`numpy.pad`, 1080p RGB": partial(_pad, (1080, 1920, 3), "u1", _IMAGE, "reflect"),
    "`numpy.pad`, 4K float32": partial(_pad, (2160, 3840, 3), "f4", _IMAGE, "edge"),
    "`numpy.pad`, 56x56 planes": partial(_pad, (32, 64, 56, 56), "f4", _PLANES, "constant"),
    "`numpy.pad`, 7x7 planes": partial(_pad, (64, 512, 7, 7), "f4", _PLANES, "reflect"),
}
_compiled = lru_cache(1)(lambda name: COMPILED[name]())


@pytest.mark.parametrize("library", ["padengine", "baseline"])
@pytest.mark.parametrize("name", COMPILED)
def test_compiled(measure, name, library):
    ours, theirs = _compiled(name)
    call = ours if library == "padengine" else theirs
    measure("compiled", name, library, (call, np.asarray), theirs().copy())
