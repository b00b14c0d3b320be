"""What is shown is what is saved: open, pad, save, and open again."""

import json
import warnings

import numcodecs
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray as xr
from rasterio.control import GroundControlPoint

import padengine as pe
from padengine.xarray import pad
from tests.files.test_maps import MODEL, NORTH_UP

with warnings.catch_warnings(action="ignore"):  # It warns of the NumPy that it was built for.
    import netCDF4

pytestmark = pytest.mark.filterwarnings("ignore")
KELVINS = np.linspace(270, 300, 12).reshape(3, 4)
PACKING = {"dtype": "i2", "scale_factor": 0.001, "add_offset": 285.0}


@pytest.fixture(params=["nc", "zarr"])
def saved(request, tmp_path):
    def save(data, **options):
        path = tmp_path / f"{len([*tmp_path.iterdir()])}.{request.param}"
        (data.to_netcdf if request.param == "nc" else data.to_zarr)(path, **options)
        return xr.open_dataset(path)

    return save


@pytest.mark.parametrize(
    ("encoding", "fill", "border", "is_packed"),
    [
        (PACKING, None, 0, False),
        (PACKING, 285, 285, True),
        (PACKING | {"_FillValue": -32767}, None, np.nan, True),
        (PACKING | {"_FillValue": -32767}, 0, 0, False),
        ({"_FillValue": -9.0}, -9, -9, False),
    ],
)
def test_a_border_reads_back(saved, encoding, fill, border, is_packed):
    data = saved(xr.Dataset({"v": (("y", "x"), KELVINS)}), encoding={"v": encoding})
    result = saved(pad(data, {"x": 1, "y": (0, -1)}, constant_value=fill))
    want = np.pad(data.v.values[:-1], [(0, 0), (1, 1)], constant_values=border)
    assert np.array_equal(result.v, want, equal_nan=True)
    assert ("scale_factor" in result.v.encoding) == is_packed


def test_new_days_read_back(saved):
    days = pd.date_range("2019-09-14", periods=9)  # The fourth is day 32,767.
    encoding = {"t": {"dtype": "i2", "units": "days since 1930-01-01"}}
    data = saved(xr.Dataset({"v": ("t", [1, 2, 3])}, {"t": days[:3]}), encoding=encoding)
    assert list(saved(pad(data, {"t": (0, 6)})).indexes["t"]) == list(days)


@pytest.mark.parametrize("fill", ["NaT", "2001-01-01T06"])
def test_a_border_of_times_that_are_still_in_their_file(saved, fill):
    days = pd.date_range("2001-01-01", periods=2, unit="ns")
    data = saved(xr.Dataset({"v": ("x", days)}), encoding={"v": {"dtype": "i4"}})
    result = saved(pad(data, {"x": (0, 1)}, constant_value=np.datetime64(fill, "ns")))
    assert result.v.to_index().equals(pd.DatetimeIndex([*days, fill]))


@pytest.mark.parametrize(
    ("cell", "encoding", "fill", "border"),
    [
        (np.array(["ab"], object), {}, None, ""),
        (np.array(["ab"], object), {"dtype": "S1"}, "longer", "longer"),
        ([True], {}, np.nan, np.nan),
    ],
)
def test_a_border_that_changes_the_stored_type(saved, cell, encoding, fill, border):
    data = saved(xr.Dataset({"v": ("x", cell)}), encoding={"v": encoding})
    result = saved(pad(data, {"x": (0, 1)}, constant_value=fill))
    np.testing.assert_equal(result.v.values.tolist(), [cell[0], border])


@pytest.mark.parametrize("widths", [{"x": (-1, 0)}, {"x": (-1, 0), "y": 1}])
def test_a_crop_of_chunks_can_be_saved(saved, widths):
    data = saved(xr.Dataset({"v": (("y", "x"), np.arange(20).reshape(2, 10))})).chunk(x=4)
    result = pad(data, widths)
    xr.testing.assert_equal(saved(result), result)


@pytest.mark.parametrize(
    ("attrs", "border"),
    [
        ({"nodata": "-9"}, -9),
        ({"nodatavals": ()}, 0),
        ({"nodatavals": (None,)}, 0),
        ({"valid_range": "1, 5"}, 0),
    ],
)
def test_attributes_in_other_forms(attrs, border):
    result = pad(xr.DataArray([1.0], dims="x", attrs=attrs), {"x": 1})
    assert (result.values[0], result.attrs) == (border, attrs)


def test_a_valid_range_hides_no_new_label(tmp_path):
    data = xr.Dataset(coords={"lon": ("lon", [0.0, 180], {"valid_range": [0, 360]})})
    assert "valid_range" in pad(data, {"lon": (0, 1)}).lon.attrs
    pad(data, {"lon": 1}).to_netcdf(tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert file["lon"][:].tolist() == [-180, 0, 180, 360]


@pytest.mark.parametrize("fill", [None, 0])
@pytest.mark.parametrize(
    "attrs",
    [
        {"valid_range": np.int8([2, 100])},
        {"valid_max": np.int8(100)},
        {"valid_range": np.int8([2, 100]), "scale_factor": 0.5, "add_offset": 260.0},
        {"valid_range": np.int8([2, 100]), "scale_factor": 0.5},
        {"valid_range": np.int8([2, -50]), "_Unsigned": "true", "_FillValue": np.int8(-1)},
        {"valid_range": np.int8([2, -50]), "_Unsigned": "true", "add_offset": 260.0},
    ],
)
def test_an_invalid_cell_stays_invalid(tmp_path, attrs, fill):
    cells = np.int8([2, -20 if "_Unsigned" in attrs else 101, 100])
    xr.Dataset({"v": ("x", cells, attrs)}).to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc") as data:
        pad(data, {"x": (0, 1)}, constant_value=fill).to_netcdf(tmp_path / "b.nc")
    with netCDF4.Dataset(tmp_path / "b.nc") as file:
        is_hidden = fill is None and "valid_range" in attrs
        assert np.ma.getmaskarray(file["v"][:]).tolist() == [False, True, False, is_hidden]


@pytest.mark.parametrize("units", ["hours since 1970-01-01", "days since 0001-01-01"])
@pytest.mark.parametrize("chunks", [None, 1])
def test_missing_times_read_back(saved, units, chunks):
    days = pd.date_range("2006-04-01", periods=3).values
    data = xr.Dataset({"edges": (("x", "side"), np.c_[days[:2], days[1:]])})
    data.coords["t"] = "x", days[:2] + np.timedelta64(12, "h"), {"bounds": "edges"}
    for name in ("t", "edges"):
        data[name].encoding = {"units": units, "calendar": "standard", "dtype": np.dtype("f8")}
    padded = pad(data.chunk(chunks) if chunks else data, {"x": 1})
    result = saved(padded)
    assert result.equals(padded)
    assert (
        "1970" not in units or result.t.encoding["units"] == result.edges.encoding["units"] == units
    )


def test_a_lossy_filter_is_dropped():
    data = xr.DataArray(KELVINS, dims=("y", "x"))
    data.encoding = {"filters": (numcodecs.Delta("f8"),), "compressors": (numcodecs.Zstd(),)}
    assert list(pad(data, {"x": 1}).encoding) == ["compressors"]


def test_nan_is_each_variables_missing_value(saved):
    data = xr.Dataset(
        {
            "time": ("x", pd.date_range("2020", periods=1)),
            "count": ("x", np.int16([4])),
            "code": ("x", np.int16([4]), {"_FillValue": -1}),
        }
    )
    result = pad(data, {"x": (1, 0)}, constant_value=np.nan)
    assert (result.code.values.tolist(), result["count"].dtype) == ([-1, 4], np.float32)
    assert all(x.isnull().values.tolist() == [True, False] for x in saved(result).values())
    with pytest.raises(pe.ArgumentError, match="would round the integers"):
        pad(xr.Dataset({"id": ("x", [2**53 + 1])}), {"x": 1}, constant_value=np.nan)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("has_points", [False, True])
def test_a_geotiff(tmp_path, masked, has_points):
    points = [GroundControlPoint(n, 2 * n, 100 + n, 200 - n, 0) for n in range(3)]
    place = {"gcps": points} if has_points else {"transform": NORTH_UP}
    options = {"crs": "EPSG:32633", "dtype": "int16", "nodata": -7, **place}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 4, 3, 1, **options) as file:
        file.write(KELVINS.astype("i2"), 1)
        file.update_tags(1, STATISTICS_MEAN=285)
    with rioxarray.open_rasterio(tmp_path / "a.tif", masked=masked) as data:
        pad(data, {"y": (3, 1), "x": (5, 2)}).rio.to_raster(tmp_path / "b.tif")
    with rasterio.open(tmp_path / "b.tif") as new:
        want = np.pad(KELVINS.astype("i2"), [(3, 1), (5, 2)], constant_values=-7)
        assert np.array_equal(new.read(1), want)
        assert new.nodata == -7
        assert "STATISTICS_MEAN" not in new.tags() | new.tags(1)
        if has_points:
            assert [(p.row, p.col) for p in new.gcps[0]] == [(3, 5), (4, 7), (5, 9)]
        else:
            assert new.xy(3, 5, offset="ul") == (1000, 5000)


def test_a_camera_model_as_rioxarray_states_it():
    crs = xr.Variable((), 0, {"rpcs": json.dumps(MODEL.to_dict())})
    data = xr.DataArray(KELVINS, {"spatial_ref": crs}, ("y", "x"))
    model = json.loads(pad(data, {"y": (3, 1), "x": (5, 2)}).spatial_ref.attrs["rpcs"])
    assert model == MODEL.to_dict() | {"line_off": 13, "samp_off": 20}


def test_a_transform_whose_rows_run_against_the_labels():
    data = xr.DataArray(KELVINS, {"y": [4950.0, 4970, 4990]}, ("y", "x"))
    result = pad(data.assign_attrs(GeoTransform="1000 10 0 5000 0 -20"), {"y": (0, 2)})
    assert result.attrs == {"GeoTransform": "1000.0 10.0 0.0 5040.0 0.0 -20.0"}


def test_stated_dimensions_count_before_names():
    attrs = {"spatial:dimensions": ["x", "y"], "spatial:transform": [1, 0, 0, 0, 1, 0]}
    result = pad(xr.DataArray(KELVINS, dims=("y", "x"), attrs=attrs), {"y": (2, 0)})
    assert result.attrs["spatial:transform"] == [1, 0, -2, 0, 1, 0]


def test_extents_go_with_the_axes_that_change():
    attrs = {"time_coverage_end": "2020", "geospatial_lat_max": 1, "title": "A"}
    data = xr.Dataset(coords={"t": pd.date_range("2020", periods=2), "lat": [0, 1]}, attrs=attrs)
    assert list(pad(data, {"t": 1}).attrs) == ["geospatial_lat_max", "title"]
    assert list(pad(data, {"lat": 1}).attrs) == ["time_coverage_end", "title"]


@pytest.mark.parametrize("width", [-1, 0])
def test_a_crop_shares_no_memory(width):
    coords = {"depth": ("x", KELVINS[0]), "height": ("y", KELVINS[:, 0])}
    data = xr.DataArray(KELVINS, coords, ("y", "x"))
    result = pad(data, {"x": width})
    assert not any(np.shares_memory(x.values, KELVINS) for x in (result, *result.coords.values()))


@pytest.mark.parametrize(
    ("dims", "widths", "origin"),
    [
        (["x"], {"x": 2}, (-2, 3)),
        (["y"], {"y": 2}, (0, 5)),
        (["band", "x"], {"x": 2, "band": 1}, (-2, 3)),
        (["level", "x"], {"level": 2}, (0, 3)),
        (["member", "y"], {"y": 2, "member": 1}, (0, 5)),
        (["line", "x"], {"line": 2, "x": 1}, (-1, 5)),
    ],
)
def test_the_transform_of_one_row_or_column(dims, widths, origin):
    data = xr.DataArray(np.ones([2] * len(dims)), dims=dims, attrs={"GeoTransform": "0 1 0 3 0 -1"})
    numbers = pad(data, widths).attrs["GeoTransform"].split()
    assert (float(numbers[0]), float(numbers[3])) == origin
