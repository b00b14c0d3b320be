"""A masked cell never becomes data."""

import warnings

import dask.array as da
import numpy as np
import pytest

import padengine as pe
import padengine.dask
from padengine.numpy import batch_mask, pad, pad_batch, stitch, window, windows

with warnings.catch_warnings(action="ignore"):  # It warns of the NumPy that it was built for.
    netCDF4 = pytest.importorskip("netCDF4")

CELLS = np.ma.masked_equal([1.25, 2, 99, 4, 3, 5], 99)


@pytest.fixture
def variable():
    with netCDF4.Dataset("unsaved.nc", "w", diskless=True) as file:
        file.createDimension("x", len(CELLS))
        packed = file.createVariable("rain", "i2", ("x",), fill_value=-1)
        packed.scale_factor, packed[:] = 0.25, CELLS
        yield packed


@pytest.mark.parametrize("kind", ["dask", "netCDF4"])
@pytest.mark.parametrize(
    "call",
    [
        lambda x: pad_batch([x, [1.0]]),
        lambda x: stitch([x], [0], np.empty(6)),
        lambda x: window(x, [-1], [5], "edge"),
        lambda x: windows(x, [0, 1], 3),
        lambda x: pe.pad(x, 1),
        lambda x: pe.tensor([x, x]),
    ],
)
def test_a_lazy_array_with_masked_cells_is_refused(variable, kind, call):
    with pytest.raises(pe.ArgumentTypeError, match="masked cells"):
        call(da.from_array(CELLS, 3) if kind == "dask" else variable)


def test_a_window_of_a_variable_reads_only_its_cells(variable):
    """A read of the whole would meet the masked cell."""
    assert window(variable, [-1], [3], "edge").tolist() == [1.25, 1.25, 2]
    assert padengine.dask.pad(variable, 1).compute().tolist() == [0, *CELLS.tolist(), 0]


@pytest.mark.parametrize(
    "options", [{"mode": "maximum"}, {"mode": "reflect", "reflect_type": "odd"}]
)
def test_no_border_is_computed_from_a_masked_cell(options):
    with pytest.raises(pe.ArgumentTypeError, match="masked cells"):
        pad(da.from_array(CELLS, 3), 2, **options).compute()


def test_a_batch_mask_of_an_absurd_size():
    with pytest.raises(pe.OutOfMemoryError):
        batch_mask([[1]] * 4, (2**62,))


def test_a_packed_variable_is_no_place_to_stitch_to(variable):
    with pytest.raises(pe.ArgumentTypeError, match="packs float64 into int16"):
        stitch([np.arange(6, dtype="i2")], [0], variable)
    assert variable[:].tolist() == CELLS.tolist()
    variable.set_auto_scale(False)
    stitch([np.arange(6, dtype="i2")], [0], variable)
    assert variable[:].tolist() == [*range(6)]


def test_a_zero_point_is_never_ignored():
    x = pe.tensor([5], "int8", quantization=pe.Quantization(0.5, -7))
    for call in (lambda: pad_batch([x], size=2), lambda: window(x, [0], [2])):
        with pytest.raises(pe.ArgumentTypeError, match="is quantised"):
            call()


def test_chunks_are_not_cut_to_a_false_dtype():
    halves = da.arange(4, chunks=2).map_blocks(lambda block: block / 2, dtype=int)
    with pytest.raises(pe.ArgumentError, match="which int64 cannot hold"):
        padengine.dask.pad(halves, 1, "edge").compute()
