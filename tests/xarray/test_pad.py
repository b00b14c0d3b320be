"""`padengine.xarray.pad`."""

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import padengine as pe
from helpers import MODES, assert_same_bytes, random_bits
from padengine.xarray import pad

X = random_bits((3, 4), "i2")


def grid():
    coords = {"y": ("y", [30.0, 20.0, 10.0], {"units": "m"}), "x": [1, 2, 4, 7], "band": "red"}
    return xr.DataArray(X, coords, ("y", "x"), "height", {"source": "a survey"})


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("is_lazy", [False, True])
def test_data_and_coordinates(mode, is_lazy):
    with dask.config.set(scheduler=lambda *args, **options: pytest.fail("it computed")):
        result = pad(grid().chunk(2) if is_lazy else grid(), {"y": (1, 5), "x": (-1, 2)}, mode)
    assert (result.chunks is not None) == is_lazy
    want = np.pad(X[:, 1:], [(1, 5), (0, 2)], mode)
    coords = {"y": ("y", np.arange(40.0, -50, -10), {"units": "m"}), "x": [2, 4, 7, 10, 13]}
    labelled = xr.DataArray(want, coords | {"band": "red"}, ("y", "x"), "height", grid().attrs)
    xr.testing.assert_identical(result, labelled)
    assert_same_bytes(result.values, want)


@pytest.mark.parametrize(
    "whole",
    [
        np.arange(7, dtype="u1")[::-1],
        np.arange(7, dtype="f4") / 4,
        2**62 + np.arange(7),
        np.arange(7).astype("m8[s]"),
        pd.date_range("2020-02-26", periods=7, unit="ns"),
        pd.date_range("2020-02-26", periods=7, freq="-6h", tz="Asia/Tokyo"),
        *(pd.date_range("2019-11-01", periods=7, freq=f).values for f in ("MS", "-1ME", "YS")),
        pd.date_range("2019-11-01", periods=7, freq="MS") + pd.Timedelta(days=14, hours=12),
        pd.date_range("2020-03-24", periods=7, tz="Europe/Berlin"),
        xr.date_range("2019-11-01", periods=7, freq="MS", calendar="noleap", use_cftime=True),
        pd.period_range("2020-11", periods=7, freq="M"),
        xr.date_range("2020-02-26", periods=7, calendar="360_day", use_cftime=True),
    ],
    ids=lambda whole: str(whole.dtype),
)
def test_an_index_goes_on(whole):
    want = xr.DataArray([0, 0, 1, 2, 3, 0, 0], {"t": whole}, "t")
    for start, stop in [(2, 5), (0, 5)]:
        result = pad(want[start:stop], {"t": (start, 7 - stop)})
        xr.testing.assert_identical(result, want)
        assert (result.t.dtype, type(result.indexes["t"])) == (
            want.t.dtype,
            type(want.indexes["t"]),
        )


def test_a_dataset():
    stations = xr.Coordinates.from_pandas_multiindex(pd.MultiIndex.from_tuples([(1, "a")]), "s")
    data = xr.Dataset({"height": grid(), "row": ("x", [1, 2, 3, 4]), "flow": ("s", [5])}, stations)
    data.attrs["title"] = "A valley"
    data.height.encoding = {"scale_factor": 0.5, "chunks": (3, 4)}
    modes = {"y": ("constant", "edge"), "x": "wrap"}
    for fill in (9, {"y": (9, None)}):
        result = pad(data, {"y": 1, "x": (0, 1)}, modes, fill)
        want = np.pad(np.pad(X, [(0, 1), (0, 0)], "edge"), [(1, 0), (0, 0)], constant_values=9)
        assert_same_bytes(result.height.values, np.pad(want, [(0, 0), (0, 1)], "wrap"))
    assert result.row.values.tolist() == [1, 2, 3, 4, 1]
    xr.testing.assert_identical(result.flow, data.flow)
    assert (list(result), result.attrs) == (list(data), data.attrs)
    assert result.height.encoding == {"scale_factor": 0.5}
    assert data.sizes["y"] == 3


def test_other_coordinates_never_take_the_fill():
    coords = {
        "x": ("x", [1, 3], {"bounds": "edges"}),
        "edges": (("x", "side"), [[0, 2], [2, 4]]),
        "depth": ("x", [0.5, 0.7]),
        "label": ("x", np.array(["a", "b"], object)),
        "kind": ("x", pd.Categorical(["wet", "dry"])),
    }
    data = xr.Dataset({"flow": ("x", [5, 6])}, coords)
    result = pad(data, {"x": 1}, {"x": ("constant", "wrap")}, 9)
    assert result.flow.values.tolist() == [9, 5, 6, 5]
    assert result.edges.values.tolist() == [[-2, 0], [0, 2], [2, 4], [4, 6]]
    for name in ("depth", "label", "kind"):
        assert result[name].dtype == data[name].dtype
        assert result[name].isnull().values.tolist() == [True, False, False, False]
        assert list(result[name].values[1:]) == list(data[name].values[[0, 1, 0]])


def test_a_variable_that_is_still_in_its_file_stays_there(tmp_path):
    grid().drop_vars("band").to_zarr(tmp_path, mode="w", consolidated=False)
    with xr.open_zarr(tmp_path, chunks=None, consolidated=False) as data:
        result = pad(data, {"x": 1})
        assert result.height.chunks
        assert_same_bytes(result.height.values, np.pad(X, [(0, 0), (1, 1)]))


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b"],
        [5],
        [],
        [1, 1],
        [1.0, np.nan],
        [0, np.inf],
        [False, True],
        np.array([0, 1], "u1"),
    ],
    ids=str,
)
def test_an_index_that_cannot_go_on(labels):
    data = xr.DataArray(np.ones(len(labels)), {"site": labels}, "site")
    with pytest.raises(pe.ArgumentError, match="the index 'site' cannot go on"):
        pad(data, {"site": 1})
    assert pad(data.drop_vars("site"), {"site": 1}).size == len(labels) + 2
    assert pad(data, {"site": (0, -len(labels))}).size == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"z": 1},), "'widths' names 'z'"),
        (({"x": 1}, {"z": "edge"}), "'mode' names 'z'"),
        (({"x": 1}, "constant", {"z": 1}), "'constant_value' names 'z'"),
        (({"x": 1}, {"y": "edge"}), "leaves out 'x'"),
        (({"x": 1}, "mirror"), "mirror"),
        (({"x": 1}, "edge", 5), "goes with mode 'constant'"),
        (({"x": -3},), "crops 6 cells from dimension 'x'"),
        (({"x": 1.5},), "dimension 'x'"),
        (({"x": 1}, "constant", np.nan), "^pad: .* int16 .*in 'height'"),
        ((1,), "give a dict"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(pe.PadEngineError, match=message):
        pad(grid(), *arguments)


def test_rounding_in_an_even_grid_does_not_add_up():
    whole = (170 + np.arange(600) / 100).astype("f4")
    result = pad(xr.DataArray(np.ones(200), {"x": whole[200:400]}), {"x": 200})
    assert np.abs(result.x.values - whole).max() < 1e-4


@pytest.mark.parametrize("dims", ["y x band", "band lon lat", "band row column"])
@pytest.mark.parametrize("is_dataset", [False, True])
def test_a_stated_transform_follows(dims, is_dataset):
    y, x = ["lat", "lon"] if "lat" in dims else dims.replace("band", "").split()
    mapping = {"GeoTransform": "1000 10 2 5000 3 -20", "crs_wkt": "a projection"}
    attrs = {"spatial:transform": [10, 2, 1000, 3, -20, 5000], "spatial:shape": [4, 4]}
    data = xr.DataArray(np.ones((4, 4, 4)), {"crs": ((), 0, mapping)}, dims.split(), "a", attrs)
    data = data.to_dataset() if is_dataset else data
    before = data.copy(deep=True)
    result = pad(data, {y: (1, 0), x: (-2, 4), "band": 5})
    assert result.crs.attrs == mapping | {"GeoTransform": "1018.0 10.0 2.0 5026.0 3.0 -20.0"}
    moved = {"spatial:transform": [10, 2, 1018, 3, -20, 5026], "spatial:shape": [5, 6]}
    assert (result.a if is_dataset else result).attrs == moved
    xr.testing.assert_identical(data, before)
