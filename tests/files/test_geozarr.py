"""Zarr's `spatial:` attributes, and groups."""

import numpy as np
import pytest
import zarr

from cli_helpers import pad_command  # noqa: F401

WIDTHS = {"t": (1, 1), "y": (2, -1), "x": (-3, 4)}
PLACE = {
    "spatial:dimensions": ["y", "x"],
    "spatial:transform": [10, 0, 1000, 0, -20, 5000],
    "spatial:shape": [6, 8],
    "spatial:bbox": [1000, 4880, 1080, 5000],
    "proj:code": "EPSG:32633",
}
MOVED = PLACE | {
    "spatial:transform": [10, 0, 1030, 0, -20, 5040],
    "spatial:shape": [7, 9],
    "spatial:bbox": [1030, 4900, 1120, 5040],
}


def save(attributes, dims="yx", name="a.zarr", version=3):
    shape = [{"t": 2, "y": 6, "x": 8}[dim] for dim in dims]
    named = {"dimension_names": list(dims)} if version == 3 else {}
    zarr.create_array(
        name, shape=shape, dtype="u1", attributes=attributes, zarr_format=version, **named
    )
    return f'{name} b.zarr --width "{[WIDTHS[dim] for dim in dims]}"'


def result():
    return dict(zarr.open_array("b.zarr").attrs)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dims", ["yx", "tyx", "xty"])
def test_the_place_follows_the_named_axes(pad, dims, version):
    own = {"_ARRAY_DIMENSIONS": list(dims)} if version == 2 else {"note": None}
    pad(save(PLACE | own, dims, version=version))
    assert result() == MOVED | own


@pytest.mark.parametrize("is_node", [False, True])
@pytest.mark.parametrize("steps", [[[10, 3], [-2, -20]], [[-10, 0], [0, 20]]])
def test_the_box_holds_the_corners(pad, steps, is_node):
    def box(columns, rows):
        corners = [np.dot(steps, (c, r)) for c in columns for r in rows]
        return [*map(float, np.min(corners, axis=0)), *map(float, np.max(corners, axis=0))]

    fields = {"spatial:transform": [*steps[0], 0, *steps[1], 0]}
    fields["spatial:registration"] = "node" if is_node else "pixel"
    pad(save(fields | {"spatial:bbox": box((0, 8 - is_node), (0, 6 - is_node))}))
    assert result()["spatial:bbox"] == box((3, 12 - is_node), (-2, 5 - is_node))


def test_a_box_alone_follows_if_the_direction_of_the_rows_does_not_matter(pad):
    line = save({"spatial:bbox": PLACE["spatial:bbox"]})
    pad.refuses(line, "spatial:bbox of a.zarr cannot follow")
    pad("a.zarr b.zarr --width 1")
    assert result() == {"spatial:bbox": [990, 4860, 1090, 5020]}


def test_a_box_of_nodes_has_one_step_fewer_than_its_cells(pad):
    save({"spatial:bbox": [0, 0, 70, 100], "spatial:registration": "node"})
    pad("a.zarr b.zarr --width 1")
    assert result()["spatial:bbox"] == [-10, -20, 80, 120]


@pytest.mark.parametrize(
    "fields",
    [
        {"spatial:transform_type": "rpc"},
        {"spatial:transform": "10 0 1000"},
        {"spatial:dimensions": ["t", "y", "x"]},
    ],
)
def test_a_transform_that_cannot_follow_is_refused(pad, fields):
    pad.refuses(line := save(PLACE | fields, "tyx"), "spatial:transform of a.zarr cannot follow")
    pad(f"{line} --strip")
    assert result() == {}


def test_an_array_takes_its_groups_place_with_it(pad):
    zarr.create_group("group.zarr", attributes=PLACE | {"title": "of the group"})
    pad(save({}, name="group.zarr/red"))
    assert result() == MOVED
    pad(save({}, "tx", name="group.zarr/profile") + " --force")
    assert result() == {}


@pytest.mark.parametrize("version", [2, 3])
def test_a_group_is_refused_with_its_arrays_at_any_depth(pad, version):
    group = zarr.create_group("a.zarr", zarr_format=version)
    pad.refuses("a.zarr b.zarr --width 1", "holds no array")
    for name in ("0/0", "0/1", "0/labels/cells/0"):
        group.create_array(name, shape=(2, 2), dtype="u1")
    group.create_group("OME")
    pad.refuses("a.zarr b.zarr --width 1", "holds 0/0, 0/1, 0/labels/cells/0; name one")


def test_other_spellings_follow_with_unnamed_channels_last(pad):
    def spelt(fields, origin):
        stac = {key.replace("spatial:", "proj:"): value for key, value in fields.items()}
        return fields | stac | {"GeoTransform": "{} 10.0 0.0 {} 0.0 -20.0".format(*origin)}

    attributes = spelt(PLACE, (1000, 5000)) | {"actual_range": [1, 2]}
    zarr.create_array("a.zarr", shape=(6, 8, 3), dtype="u1", attributes=attributes)
    assert "the stored statistics" in pad.notes("a.zarr b.zarr --width '(2,-1),(-3,4),(0,0)'")
    assert result() == spelt(MOVED, (1030.0, 5040.0))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (PLACE["spatial:transform"], MOVED["spatial:transform"]),
        ([1000, 10, 0, 5000, 0, -20], [1030, 10, 0, 5040, 0, -20]),
        ("10, 0, 1000, 0, -20, 5000", "10.0 0.0 1030.0 0.0 -20.0 5040.0"),
        ("log10", "log10"),
        (None, None),
    ],
)
def test_a_bare_transform_follows_the_axes_called_y_and_x(pad, old, new):
    pad(save({"transform": old}, "yxt"))
    assert result() == {"transform": new}


def test_a_place_that_is_stated_elsewhere_in_the_store(pad):
    level = {"asset": "r20"} | {key: PLACE[key] for key in ("spatial:shape", "spatial:transform")}
    top = {key: PLACE[key] for key in PLACE.keys() - level.keys()}
    group = zarr.create_group("g.zarr", attributes=top | {"multiscales": {"layout": [level]}})
    group.create_group("r20")
    pad(save({}, name="g.zarr/r20/red"))
    assert result() == MOVED
    mapping = {"GeoTransform": "1000 10 0 5000 0 -20", "crs_wkt": "WKT"}
    zarr.create_group("cf.zarr").create_array("crs", shape=(), dtype="i1", attributes=mapping)
    pad(save({"grid_mapping": "crs"}, name="cf.zarr/red") + " --force")
    assert (result()["GeoTransform"], result()["crs_wkt"]) == (
        "1030.0 10.0 0.0 5040.0 0.0 -20.0",
        "WKT",
    )


def test_a_level_of_an_ome_image_keeps_its_scale_and_origin(pad):
    steps = [{"type": "scale", "scale": [2, 3]}, {"type": "translation", "translation": [10, 20]}]
    image = {"datasets": [{"path": "0", "coordinateTransformations": steps}], "axes": ["y", "x"]}
    zarr.create_group("g.zarr", attributes={"ome": {"multiscales": [image]}})
    pad(save({}, name="g.zarr/0"))
    moved = {"type": "translation", "translation": [6, 29]}
    assert result()["coordinateTransformations"] == [steps[0], moved]


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_consolidated_metadata_follows(pad, version):
    x, group = np.arange(16).reshape(4, 4), zarr.create_group("g.zarr", zarr_format=version)
    group.create_array("raw", data=x, attributes={"unit": "m"})
    group.create_array("in/old", data=x, attributes={"stale": 1})
    for path in ("", "in"):
        zarr.consolidate_metadata(f"g.zarr/{path}")
    for name in ("old", "new"):
        pad(f"g.zarr/raw g.zarr/in/{name} --width 3 --force")
        for folder, path in [("g.zarr", f"in/{name}"), ("g.zarr/in", name)]:
            new = zarr.open_consolidated(folder, mode="r")[path]
            assert (new[:].tolist(), dict(new.attrs)) == (np.pad(x, 3).tolist(), {"unit": "m"})


@pytest.mark.parametrize(("dims", "origin"), [(["x"], (-2, 3)), (["y", "level"], (0, 5))])
def test_the_transform_of_one_row_or_column(pad, dims, origin):
    options = {"dimension_names": dims, "attributes": {"GeoTransform": "0 1 0 3 0 -1"}}
    zarr.create_array("a.zarr", data=np.ones([2] * len(dims)), **options)
    pad("a.zarr b.zarr --width 2")
    numbers = zarr.open_array("b.zarr").attrs["GeoTransform"].split()
    assert (float(numbers[0]), float(numbers[3])) == origin


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {},
        {"_FillValue": -9999.0},
        {"dtype": "i2", "add_offset": 200.0, "_FillValue": -1},
        {"dtype": "i2", "missing_value": 99, "_FillValue": None},
    ],
)
def test_the_default_border_is_the_declared_missing_value(pad, encoding, version):
    xr = pytest.importorskip("xarray")
    source = xr.Dataset({"t": ("x", [270.0, 280.0], {}, encoding)})
    source.to_zarr("a.zarr", zarr_format=version)
    xr.Dataset().to_zarr("b.zarr", zarr_format=version)
    pad("a.zarr/t b.zarr/t --width 1")
    np.testing.assert_array_equal(xr.open_zarr("b.zarr").t, [np.nan, 270, 280, np.nan])
    pad("a.zarr/t b.zarr/t --width 1 --mode edge --force")
    np.testing.assert_array_equal(xr.open_zarr("b.zarr").t, [270, 270, 280, 280])
