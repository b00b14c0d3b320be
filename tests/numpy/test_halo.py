"""`fill_halo` on arrays. The properties compare it with `numpy.pad` on every backend."""

import tracemalloc

import numpy as np
import pytest

import padengine as pe
from helpers import assert_same_bytes
from padengine.numpy import fill_halo


def test_it_costs_the_border_alone(backend, tmp_path):
    grid = np.memmap(tmp_path / "grid.bin", "u1", "w+", shape=(4000, 4000))
    grid[1, 1] = 7
    fill_halo(grid, 1, "wrap")  # Compiling allocates too.
    tracemalloc.start()
    fill_halo(grid, 1, "wrap")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert grid[-1, -1] == grid[1, -1] == 7 and peak < grid.nbytes / 50


def test_equal_arguments_that_mean_other_bytes_are_told_apart():
    for value in (0.0, -0.0, np.float32(1), np.float32(1).view("i4")):
        x = np.full(3, 5.0)
        fill_halo(x, 1, constant_value=value)
        assert_same_bytes(x, np.array([value, 5, value], "f8"))
    with pytest.raises(pe.ArgumentError, match="'widths'"):
        fill_halo(x, 1.0, constant_value=0.0)


def test_no_width_and_no_cells_are_nothing_to_do():
    for x, widths in ((np.ones(3), 0), (np.ones((0, 5)), {1: 1})):
        assert not pe.profile(lambda x=x, widths=widths: fill_halo(x, widths)).kernels


@pytest.mark.parametrize(
    ("array", "widths", "message"),
    [
        (np.ones((5, 4)), 2, r"'widths' is \(2, 2\) on axis 1, which leaves none"),
        (np.ones((5, 4)), {0: (-1, 1)}, "'widths'.*axis 0.*0 or more"),
        (np.ones((5, 4)), [(1, 1)], "'widths'.*rank 2"),
        (np.broadcast_to(1.0, 5), 1, "read-only"),
        ([1, 1, 1], 1, "'array' is a list"),
        (np.ones(3, object), 1, "dtype object"),
        (np.ones(()), 1, "scalar"),
    ],
)
def test_bad_arguments_write_nothing(array, widths, message):
    with pytest.raises(pe.PadEngineError, match=message):
        fill_halo(array, widths)
    assert np.all(array)
