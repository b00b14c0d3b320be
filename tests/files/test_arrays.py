"""`padengine pad` on .npy files and Zarr arrays."""

import json
import os
import pickle
import socket
from pathlib import Path

import dask
import numcodecs
import numpy as np
import pytest
import zarr
from distributed import LocalCluster

from cli_helpers import pad_command  # noqa: F401
from helpers import MODES, assert_same_bytes, random_bits
from padengine._cli import main
from padengine._files import job, npy

X = random_bits((7, 10), "i2")


@pytest.fixture(autouse=True)
def _many_tiles(monkeypatch):
    for module in (npy, job):
        monkeypatch.setattr(module, "TILE_BYTES", 100)


def save_zarr(name, x, chunks=(3, 4), **options):
    array = zarr.create_array(name, shape=x.shape, dtype=x.dtype, chunks=chunks, **options)
    array[...] = x
    return array


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", "CF")
def test_npy(pad, backend, mode, order):
    np.save("a.npy", X.copy(order))
    pad(f"a.npy b.npy --width '(-1,16),(45,2)' --mode {mode} --backend {backend}")
    got = np.load("b.npy")
    assert_same_bytes(got, np.pad(X[1:], [(0, 16), (45, 2)], mode))
    assert got.flags[order]


@pytest.mark.parametrize(
    ("options", "pairs", "value"),
    [
        ("--width 2", 2, 0),
        ("--width 1,3 --value -5", (1, 3), -5),
        ("--width '{-1: 2}'", [(0, 0), (2, 2)], 0),
        ("--size 12", [(0, 5), (0, 2)], 0),
        ("--size None,13 --align center", [(0, 0), (1, 2)], 0),
        ("--multiple 4 --align end", [(1, 0), (2, 0)], 0),
    ],
)
def test_ways_to_give_widths(pad, options, pairs, value):
    np.save("a.npy", X)
    pad(f"a.npy b.npy {options}")
    assert_same_bytes(np.load("b.npy"), np.pad(X, pairs, constant_values=value))


@pytest.mark.parametrize(
    ("dtype", "text", "value"),
    [
        ("i8", str(2**60 + 3), 2**60 + 3),
        (">f4", "-inf", -np.inf),
        ("i8", f"0{2**60 + 3}", 2**60 + 3),
        ("f4", "-Inf", -np.inf),
        ("?", "true", True),
        ("f2", "nan", np.nan),
        ("?", "True", True),
        ("c8", "1+2j", 1 + 2j),
        ("U3", "007", "007"),
        ("M8[D]", "2020-02-29", np.datetime64("2020-02-29")),
        ("i1,f4", "1,2.5", (1, 2.5)),
    ],
)
def test_values(pad, dtype, text, value):
    want = np.zeros(4, dtype)
    want[0] = value
    np.save("a.npy", np.zeros(4, dtype))
    pad(f"a.npy b.npy --width 1,-1 --value {text}")
    assert_same_bytes(np.load("b.npy"), want)


@pytest.mark.parametrize("order", "CF")
def test_a_value_per_channel(pad, order):
    x = random_bits((4, 60), "i2").copy(order)
    np.save("a.npy", x)
    save_zarr("a.zarr", x, (2, 25))
    options = f"--width '{{0: (2, 0)}}' --value {','.join(map(str, range(60)))}"
    pad(f"a.npy b.npy {options}")
    pad(f"a.zarr b.zarr {options}")
    want = np.vstack([np.arange(60), np.arange(60), x]).astype("i2")
    assert_same_bytes(np.load("b.npy"), want)
    assert_same_bytes(zarr.load("b.zarr"), want)


def test_empty_arrays(pad):
    np.save("a.npy", np.zeros((0, 2), int))
    save_zarr("a.zarr", np.zeros((0, 2), int))
    for suffix, load in {"npy": np.load, "zarr": zarr.load}.items():
        pad(f"a.{suffix} b.{suffix} --width '(1,1),(0,0)' --value 3")
        assert load(f"b.{suffix}").tolist() == [[3, 3], [3, 3]]
        pad(f"b.{suffix} c.{suffix} --width -1,-1")
        assert load(f"c.{suffix}").shape == (0, 0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.npy b.npy", "give --width"),
        ("a.npy", "required: DST"),
        ("a.npy b.npy --width 1 --bogus", "--bogus"),
        ("a.npy b.npy --width wide", "cannot read 'wide'"),
        ("a.npy b.npy --width 1.5", "integers"),
        ("a.npy b.npy --width 1,2,3", "pair per axis"),
        ("a.npy b.npy --width 1 --size 20", "does not go with"),
        ("a.npy b.npy --size 8", "10 or more"),
        ("a.npy b.npy --multiple 0", "1 or more"),
        ("a.npy b.npy --width 1 --mode mean", "there is no mode"),
        ("a.npy b.npy --width 1 --value 70000", "int16 cannot hold"),
        ("a.npy b.npy --width '{0:1}' --value 1,2", "one for each cell of the last axis"),
        ("a.npy b.npy --width '(0,0),(-10,2)' --mode edge", "axis 1"),
        ("a.npy b.npy --width -4", "crops 8 cells from axis 0"),
        ("a.npy b.npy --width 1 --value red", "int16 cannot hold"),
        ("a.npy b.npy --width 1 --value 1 --mode edge", "--mode constant"),
        ("a.npy b.npy --width 1 --backend gpu", "no backend 'gpu'"),
        ("a.npy b.npy --width 1 --scheduler tcp://127.0.0.1:1", "for Zarr"),
        (f"a.npy b.npy --width {2**40}", "are free"),
        ("a.npy b.png --width 1", "must end in .npy"),
        ("a.npy no/b.npy --width 1", "no folder"),
        ("none.npy b.npy --width 1", "does not exist"),
    ],
)
def test_mistakes(pad, line, message):
    np.save("a.npy", X)
    pad.refuses(line, message)


def test_bad_npy_files(pad):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    np.save("objects.npy", np.array([Payload()]))
    Path("pickle.npy").write_bytes(pickle.dumps(Payload()))
    np.save("scalar.npy", 3)
    np.savez("many.npz", X)
    np.save("short.npy", X)
    os.truncate("short.npy", 200)
    Path("empty.npy").touch()
    causes = {"objects.npy": "pickled", "pickle.npy": "a pickle", "scalar.npy": "a scalar"}
    causes |= {"many.npz": "zip", "short.npy": "cut short", "empty.npy": "cut short"}
    for name, cause in causes.items():
        pad.refuses(f"{name} b.npy --width 1", cause)


def test_help_shows_examples(capsys):
    with pytest.raises(SystemExit):
        main(["pad", "--help"])
    assert "padengine pad in.npy out.npy --width 2" in capsys.readouterr().out


@pytest.mark.parametrize("mode", MODES)
def test_zarr_modes(pad, mode):
    save_zarr("a.zarr", X)
    pad(f"a.zarr b.zarr --width '(-1,9),(11,2)' --mode {mode}")
    assert_same_bytes(zarr.load("b.zarr"), np.pad(X[1:], [(0, 9), (11, 2)], mode))


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("i2", {"shards": (6, 8), "dimension_names": ("y", "x"), "fill_value": 5}),
        ("f4", {"compressors": zarr.codecs.BloscCodec(cname="lz4"), "fill_value": np.nan}),
        (">i2", {"zarr_format": 2, "order": "F", "compressors": {"id": "zlib", "level": 3}}),
        ("i2", {"zarr_format": 2, "filters": [numcodecs.Delta("<i2")]}),
        ("i2", {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}}),
    ],
)
def test_zarr_keeps_all_metadata_but_the_shape(pad, dtype, options):
    x = X.astype(dtype)
    save_zarr("a.zarr", x, attributes={"unit": "µm"}, **options)
    pad("a.zarr b.zarr --width 4,1")
    got = zarr.open_array("b.zarr")
    assert_same_bytes(got[...], np.pad(x, (4, 1)))
    assert got.attrs["unit"] == "µm"
    name = ".zarray" if options.get("zarr_format") else "zarr.json"
    old, new = (json.loads(Path(folder, name).read_bytes()) for folder in ("a.zarr", "b.zarr"))
    assert new == old | {"shape": [12, 15]}


def test_zarr_with_no_fill_value_stores_every_chunk(pad):
    save_zarr("a.zarr", X, zarr_format=2, fill_value=None)
    pad("a.zarr b.zarr --width 4")
    got = zarr.open_array("b.zarr")
    assert got.nchunks_initialized == got.nchunks


@pytest.mark.parametrize(
    ("codec", "value"),
    [(numcodecs.FixedScaleOffset(100, 10, "f8", "u1"), 0), (numcodecs.Delta("f8"), "nan")],
)
def test_a_value_that_the_filters_cannot_store(pad, codec, value):
    save_zarr("a.zarr", np.array([101.0, 102.5]), (4,), zarr_format=2, filters=[codec])
    pad.refuses(f"a.zarr b.zarr --width 1 --value {value}", "filters")
    pad("a.zarr b.zarr --width 1 --value 110")
    assert zarr.load("b.zarr").tolist() == [110, 101, 102.5, 110]


@pytest.mark.parametrize("role", ["filters", "compressors"])
def test_a_codec_that_changes_the_interior_a_little(pad, role):
    """After a large border value, the differences that Delta stores are rounded."""
    x = (100 + np.random.default_rng(0).random(8)).astype("f4")
    codecs = {"filters": None, "compressors": None, role: [numcodecs.Delta("f4")]}
    save_zarr("a.zarr", x, (16,), zarr_format=2, **codecs)
    pad.refuses("a.zarr b.zarr --width 1 --value -99999", "the codec delta of")


def test_bad_zarr_sources(pad):
    zarr.create_group("group.zarr").create_array("heights", shape=(2,), dtype="i1")
    pad.refuses("group.zarr b.zarr --width 1", "group that holds heights")
    pad("group.zarr/heights b.zarr --width 1")
    os.mkdir("plain")
    pad.refuses("plain c.zarr --width 1", "not a readable Zarr array")
    zarr.create_array("text.zarr", shape=(2,), dtype=str)
    pad.refuses("text.zarr c.zarr --width 1", "fixed-size")
    save_zarr("broken.zarr", X)
    Path("broken.zarr/c/1/1").write_bytes(b"not zstd")
    pad.refuses("broken.zarr c.zarr --width 1", "cannot read a chunk")


@pytest.mark.parametrize("width", [10**7 // 2, 2**60])
def test_a_mistyped_width_is_refused_before_any_task(pad, monkeypatch, width):
    zarr.create_array("a.zarr", shape=(4, 4), chunks=(4096, 4096), dtype="f4")
    monkeypatch.setattr("padengine._files.zarr.tiles", pytest.fail)
    pad.refuses(f"a.zarr b.zarr --width {width}", "bytes")


@pytest.mark.parametrize(
    "grid",
    [
        {"name": "rectilinear", "configuration": {"kind": "inline", "chunk_shapes": [[3, 4], 4]}},
        {"name": "rectangular", "configuration": {"chunk_shape": [[3, 4], [10]]}},
        {"name": "regular", "configuration": {"chunk_shape": [0, 4]}},
    ],
)
@pytest.mark.parametrize("is_enabled", [False, True])
def test_an_odd_chunk_grid_gets_one_line(pad, grid, is_enabled):
    save_zarr("a.zarr", X)
    path = Path("a.zarr/zarr.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"chunk_grid": grid}))
    with zarr.config.set({"array.rectilinear_chunks": is_enabled}):
        pad.refuses("a.zarr b.zarr --width 1", "a.zarr")


@pytest.mark.parametrize("metadata", ["{", "[]", "{}"])
def test_a_destination_with_broken_metadata_is_left_alone(pad, metadata):
    save_zarr("a.zarr", X)
    os.mkdir("b.zarr")
    Path("b.zarr/zarr.json").write_text(metadata)
    pad.refuses("a.zarr b.zarr --width 1 --force", "not a Zarr array")


def test_zarr_on_a_cluster(pad):
    save_zarr("a.zarr", X)
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        options = f"--width 5 --mode wrap --scheduler {cluster.scheduler_address}"
        pad(f"a.zarr b.zarr {options} --backend reference")
        assert cluster.scheduler.n_tasks > 1
    assert_same_bytes(zarr.load("b.zarr"), np.pad(X, 5, "wrap"))


def test_a_scheduler_that_does_not_answer(pad):
    save_zarr("a.zarr", X)
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        pad.refuses(f"a.zarr b.zarr --width 1 --scheduler {address}", "cannot connect")


@pytest.mark.parametrize("modes", ["'(constant,edge),wrap'", "'{1: wrap, 0: (constant, edge)}'"])
def test_a_mode_for_each_side(pad, modes):
    np.save("a.npy", X)
    save_zarr("a.zarr", X)
    want = np.pad(np.vstack([np.full((9, 10), 5, "i2"), X, X[[-1] * 9]]), [(0, 0), (9, 9)], "wrap")
    for suffix, load in (("npy", np.load), ("zarr", zarr.load)):
        pad(f"a.{suffix} b.{suffix} --width 9 --value 5 --mode {modes}")
        assert_same_bytes(load(f"b.{suffix}"), want)
    pad.refuses("a.npy c.npy --width 1 --mode edge,wrap,edge", "--mode")
