"""Labels and bounds are true, or the pad is refused."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import padengine as pe
from padengine.xarray import pad

FIRSTS = pd.date_range("1999-04-01", periods=41, freq="MS").values
MIDDLES = FIRSTS[:-1] + np.diff(FIRSTS) / 2
NOLEAP = xr.date_range(
    "1850-01-01", periods=41, freq="MS", calendar="noleap", use_cftime=True
).values


def line(labels, **attrs):
    return xr.DataArray(np.ones(len(labels)), {"x": ("x", labels, attrs)}, name="v")


def with_bounds(labels, cells):
    return line(labels, bounds="cells").to_dataset().assign(cells=(("x", "side"), cells))


def touching(edges):
    return np.stack([edges[:-1], edges[1:]], 1)


@pytest.mark.parametrize(
    ("whole", "count"),
    [
        (MIDDLES, 12),
        (MIDDLES.astype("M8[D]").astype("M8[ns]"), 12),
        (NOLEAP[:-1] + np.diff(NOLEAP) / 2, 5),
        (FIRSTS - np.timedelta64(6, "h"), 4),
        (pd.date_range("2000-10-15", periods=30, freq=pd.DateOffset(months=1)), 1),
        (pd.bdate_range("2020-12-14", periods=30, freq="C", holidays=["2021-01-01"]), 3),
        (pd.bdate_range("2020-12-14", periods=30).values, 9),
        (pd.DatetimeIndex([f"{year}-07-15" for year in range(1998, 2007)]), 3),
        (pd.date_range("2000-09-30", periods=9, freq="QE").values, 2),
        (np.delete(pd.date_range("2000-01-01", periods=90).values, 59), 80),
        (np.delete(FIRSTS, 20), 30),
        (pd.date_range("2000-01-01", periods=9, freq="MS").date, 3),
    ],
)
def test_times_follow_the_calendar(whole, count):
    result = pad(line(whole[3 : 3 + count]), {"x": (3, len(whole) - 3 - count)})
    assert list(result.indexes["x"]) == list(line(whole).indexes["x"])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_rounded_grid_goes_on_at_its_true_spacing(dtype):
    true = -110 + np.arange(856) / 24
    result = pad(line(true[128:-128].round(3).astype(dtype)), {"x": 128})
    assert np.abs(result.x.values - true).max() < 1e-3


def test_a_longitude_that_jumps_by_a_turn():
    result = pad(line([175.0, -175, -165], units="degrees_east"), {"x": 2})
    assert result.x.values.tolist() == [155, 165, 175, -175, -165, -155, -145]
    result = pad(line([175.0, -175], units="degrees_east"), {"x": 1})
    assert result.x.values.tolist() == [165, 175, -175, -165]
    data = with_bounds([0.0, 10, 20], touching([355.0, 5, 15, 25]))
    data.x.attrs["units"] = "degrees_east"
    assert pad(data, {"x": (1, 0)}).cells.values[:2].tolist() == [[-15, -5], [355, 5]]


@pytest.mark.parametrize("step", [1000 / 3, -1000 / 3])
@pytest.mark.parametrize("dtype", ["i4", object, "Int64"])
def test_rounded_integers_do_not_drift(step, dtype):
    whole = pd.Index((np.arange(130) * step).round().astype(int)).astype(dtype)
    result = pad(line(whole[30:100]), {"x": 30})
    assert np.abs(result.x.values - whole).max() <= 1
    assert result.x.dtype == line(whole).x.dtype


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_times_that_were_not_decoded(calendar):
    firsts = xr.date_range("1999-11-01", periods=15, freq="MS", calendar=calendar, use_cftime=True)
    edges = (firsts - firsts[0]).days.to_numpy(float)
    whole = with_bounds(touching(edges).mean(1), touching(edges))
    whole.x.attrs |= {"units": "days since 1999-11-01", "calendar": calendar}
    xr.testing.assert_identical(pad(whole.isel(x=slice(5, 9)), {"x": 5}, "edge"), whole)


def test_an_index_of_several_levels_is_refused():
    levels = pd.MultiIndex.from_tuples([(1, 2), (3, 4)])
    data = xr.DataArray([1, 2], xr.Coordinates.from_pandas_multiindex(levels, "x"))
    with pytest.raises(pe.ArgumentError, match="'x' has several levels"):
        pad(data, {"x": 1})


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (np.float32([1e38, 2e38, 3e38]), "float32 cannot hold"),
        (np.float32([2**24 - 2, 2**24 - 1]), "float32 cannot hold"),
        ([5, 2, 9], "rise or fall"),
        (pd.to_datetime(["2001-03-30", "2001-04-30", "2001-05-30"]), "no day 30"),
        (pd.date_range("2001-03-31", periods=3, freq=pd.DateOffset(months=1)), "frequency"),
        (pd.PeriodIndex(["2020-01", "2020-02", "2020-06"], freq="M"), "no fixed step"),
        (pd.to_datetime(["2020-01-03", "2020-01-04", "2020-01-09"]), "no fixed step"),
        (pd.date_range("2262-01-01", periods=3, freq="MS", unit="ns").values, "2262"),
    ],
)
def test_labels_that_would_be_false_are_refused(labels, cause):
    with pytest.raises(pe.ArgumentError, match=f"index 'x' cannot go on.*{cause}"):
        pad(line(labels), {"x": 4})


def test_an_absurd_width_is_refused_at_once():
    with pytest.raises(pe.OutOfMemoryError):
        pad(line([0.0, 1.0]), {"x": 10**12})


def test_one_cell_goes_on_by_its_bounds_or_its_transform():
    assert pad(with_bounds([5.0], [[0.0, 10]]), {"x": (1, 2)}).x.values.tolist() == [-5, 5, 15, 25]
    month = pad(with_bounds(MIDDLES[1:2], touching(FIRSTS[1:3])), {"x": (1, 38)})
    xr.testing.assert_equal(month, month.assign(with_bounds(MIDDLES, touching(FIRSTS))[["cells"]]))
    assert np.array_equal(month.x, MIDDLES)
    row = line([5.0, 15]).expand_dims(y=[45.0]).assign_attrs(transform=(10, 0, 0, 0, -10, 50))
    assert pad(row, {"y": 1}).y.values.tolist() == [55, 45, 35]


def test_a_second_index_stays_one():
    data = line([1, 2]).assign_coords(depth=("x", [10.0, 20.0])).set_xindex("depth")
    result = pad(data, {"x": (0, 1)})
    assert result.indexes["depth"].tolist() == [10, 20, 30]


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(
    ("labels", "edges", "new_labels", "new_edges"),
    [
        ([5.0, 20, 50], [0.0, 10, 30, 70], [-5, 90], [-10, 110]),
        ([5.0, 20], [0.0, 10, 30], [-5, 40], [-10, 50]),
        ([5.0, 15, 25, 35], [0.0, 8, 21, 29, 40], [-5, 45], [-12, 49]),
        ([-90.0, 0, 90], [-90.0, -45, 45, 90], [-180, 180], [-225, 225]),
    ],
)
def test_cells_that_touched_still_do(labels, edges, new_labels, new_edges, way):
    result = pad(with_bounds(labels[::way], touching(edges)[::way]), {"x": 1})
    assert result.x.values[[0, -1]].tolist() == new_labels[::way]
    assert np.array_equal(result.cells, touching([new_edges[0], *edges, new_edges[1]])[::way])


@pytest.mark.parametrize(
    ("labels", "cells"),
    [
        (FIRSTS[:-1] + np.timedelta64(14, "D"), touching(FIRSTS)),
        (FIRSTS[1:] - np.timedelta64(1, "D"), touching(FIRSTS)),
        (MIDDLES, touching(FIRSTS) - np.array([0, 1], "m8[s]")),
    ],
)
@pytest.mark.parametrize("count", [2, 3, 12])
def test_months_keep_their_stamps_and_their_ends(labels, cells, count):
    whole = with_bounds(labels, cells)
    result = pad(whole.isel(x=slice(4, 4 + count)), {"x": (4, 36 - count)}, "edge")
    xr.testing.assert_identical(result, whole)


def test_bounds_of_times_with_a_zone():
    days = pd.date_range("2001", periods=6)
    whole = with_bounds(days[:-1].tz_localize("UTC"), touching(days.values))
    xr.testing.assert_identical(pad(whole.isel(x=slice(1, 4)), {"x": 1}, "edge"), whole)


def test_cells_that_lie_apart_keep_their_width():
    result = pad(with_bounds([0.0, 30], [[0.0, 1], [29, 31]]), {"x": 2})
    assert result.cells.values[[0, -1]].tolist() == [[-60, -59], [89, 91]]


@pytest.mark.parametrize(
    "cells", [[[0.0, 1], [0, 2]], [[1e-300, 0], [0, 1e-300]], [[0, 1], [np.nan, 2]]]
)
def test_bounds_that_give_no_step_are_refused(cells):
    with pytest.raises(pe.ArgumentError, match="its bounds"):
        pad(with_bounds([1.0, 2], cells), {"x": 1})


def test_bounds_of_files_that_were_joined():
    part = with_bounds([30.0, 90], touching([0.0, 60, 120]))
    joined = xr.concat([part.expand_dims(t=[n]) for n in range(2)], "t")
    assert joined.cells.dims == ("t", "x", "side")
    for widths in (1, (-1, 0), (-1, 2)):
        result = pad(joined, {"x": 1, "t": widths})
        assert (result.cells.values == touching(np.arange(-60, 181, 60))).all()


def test_a_curvilinear_grids_new_corners_are_missing():
    data = xr.Dataset(
        {"v": ("j", [1.0]), "corners": (("j", "vertex"), [[1.0, 2, 3, 4]])},
        {"lat": ("j", [2.5], {"bounds": "corners"}), "number": ("j", [7])},
    )
    result = pad(data, {"j": (1, 0)}, constant_value=5).isel(j=0)
    assert result.v == 5
    assert result[["lat", "corners"]].reset_coords().isnull().to_array().all()
