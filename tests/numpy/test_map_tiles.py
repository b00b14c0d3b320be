"""Tiled inference in one call."""

import tracemalloc
from collections import Counter, namedtuple

import numpy as np
import pytest

import padengine as pe
import properties
import strategies as some
from helpers import MODES, assert_same_bytes, random_bits
from padengine.numpy import map_tiles, stitch, tile_starts, windows

X = np.random.default_rng(0).random((3, 22, 30), "f4")


class Chunked:
    """A lazy array that counts the reads and writes of each chunk, and refuses part of one."""

    def __init__(self, values, chunks):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype
        self.chunks, self.reads, self.writes = chunks, Counter(), Counter()

    def _touched(self, box):
        ranges = [own.indices(n)[:2] for own, n in zip((*box, *[slice(None)] * 9), self.shape)]  # noqa: B905
        axes = [range(a // c, -(-b // c)) for (a, b), c in zip(ranges, self.chunks, strict=True)]
        return map(tuple, np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes)).tolist())

    def __getitem__(self, box):
        self.reads.update(self._touched(box))
        return self.values[box].copy()

    def __setitem__(self, box, cells):
        for own, chunk, size in zip(box, self.chunks, self.shape, strict=True):
            assert own.start % chunk == 0 and (own.stop % chunk == 0 or own.stop == size)
        self.writes.update(self._touched(box))
        self.values[box] = cells


def blurred(x):
    """The sum over 3x3 cells, without a border."""
    height, width = x.shape[-2] - 2, x.shape[-1] - 2
    return sum(x[..., i : i + height, j : j + width] for i in range(3) for j in range(3))


def test_any_tiling_of_the_identity_gives_the_array_back(backend):
    def gives_it_back(rng):
        shape = [rng.randint(1, 20) for _ in range(rng.randint(1, 3))]
        x = random_bits(shape, "i2", some.seed(rng)).astype(rng.choice(["i2", "f4", "f8"]))
        axes = rng.sample(range(x.ndim), rng.randint(1, x.ndim))
        tile = [rng.randint(3, 12) for _ in axes]
        options = {
            "overlap": [rng.choice([0, 0.5, rng.randrange(n // 2 + 1)]) for n in tile],
            "halo": [(rng.randint(0, 3), rng.randint(0, 3)) for _ in axes],
            "weights": rng.choice(["mean", "hann", "gaussian", None, np.ones(tile)]),
            "batch_size": rng.randint(1, 5),
        }
        got = map_tiles(lambda stack: stack, x, tile, axes=axes, mode=rng.choice(MODES), **options)
        assert got.dtype == x.dtype
        np.testing.assert_allclose(got, x, rtol=1e-6 * (x.dtype.kind == "f"))

    properties.check(gives_it_back, examples=60 if backend == "cpu" else 6)


@pytest.mark.parametrize("mode", MODES)
def test_a_halo_is_dropped_or_used_up(mode):
    want = blurred(np.pad(X, [(0, 0), (1, 1), (1, 1)], mode))
    for function in (blurred, lambda stack: pe.numpy.pad(blurred(stack), {2: 1, 3: 1})):
        got = map_tiles(function, X, (8, 7), halo=1, overlap=2, mode=mode, batch_size=3)
        np.testing.assert_allclose(got, want, rtol=1e-6)


def test_tiles_stay_inside_and_only_a_short_axis_is_padded():
    seen = []
    map_tiles(lambda stack: seen.extend(stack) or stack, np.arange(1, 11), 4, overlap=0.25)
    assert (
        np.array(seen)[:, 0].tolist() == [1, 4, 7] == [*tile_starts([10], 4, overlap=1)[:, 0] + 1]
    )
    got = map_tiles(lambda stack: seen.extend(stack) or stack, np.arange(1, 4), 5, mode="edge")
    assert seen[-1].tolist() == [1, 2, 3, 3, 3] and got.tolist() == [1, 2, 3]
    assert tile_starts([11, 3], 4, 1, inside=True).tolist() == [[-1, -1], [3, -1], [6, -1]]


@pytest.mark.parametrize("weights", ["gaussian", "mean", np.arange(1.0, 49).reshape(8, 6)], ids=str)
def test_it_blends_as_stitch_does(weights):
    def centred(stack):
        return stack - stack.mean((2, 3), keepdims=True)

    starts, axes = tile_starts(X.shape[1:], (8, 6), overlap=0.5, inside=True), (1, 2)
    patches = centred(windows(X, starts, (8, 6), axes=axes))
    want = stitch(patches, starts, np.empty_like(X), weights=weights, axes=axes)
    assert_same_bytes(map_tiles(centred, X, (8, 6), overlap=0.5, weights=weights), want)


def test_the_first_result_sets_the_scale_and_the_other_axes():
    def model(stack):
        return {
            "larger": stack.repeat(3, -1).repeat(2, -2),
            "smaller": stack[:, :1, ::2, ::2],
            "labels": stack.argmax(1),
            "with an axis more": stack[:, None],
        }

    got, want = map_tiles(model, X, (8, 12), overlap=4, halo=2, batch_size=2), model(X[None])
    assert got.keys() == want.keys()
    for key, array in got.items():
        assert (array.shape, array.dtype) == (want[key][0].shape, want[key].dtype)
        np.testing.assert_allclose(array, want[key][0], rtol=1e-6)


def test_channels_last_and_tuples():
    image, Pair = X.transpose(1, 2, 0), namedtuple("Pair", "same grey")
    got = map_tiles(lambda s: Pair(s, s.sum(-1)), image, 9, axes=(0, 1), overlap=3)
    np.testing.assert_allclose(got.same, image, rtol=1e-6)
    np.testing.assert_allclose(got.grey, image.sum(-1), rtol=1e-6)
    outs = np.empty_like(image), np.empty(image.shape[:2], "f8")
    assert map_tiles(lambda s: (s, s.sum(-1)), image, 9, axes=(0, 1), out=outs) is outs
    np.testing.assert_allclose(outs[1], got.grey, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "shape", "halo", "message"),
    [
        (lambda s: s[:, ::2, ::2], (16, 24), 4, "either drops the halo on axis 0, or"),
        (lambda s: np.stack([s, -s], -1), (16, 24), 0, r"tiled on axes \(1, 2\) or \(0, 1\)"),
        (lambda s: np.stack([s] * 8, -1), (16, 24), 0, r"tiled on axes \(1, 2\) or \(0, 1\)"),
        (lambda s: np.moveaxis(s, -1, 1), (16, 24, 2), 0, r"tiled on axes \(0, 1\) or \(1, 2\)"),
    ],
)
def test_out_must_decide_between_two_readings_of_a_result(function, shape, halo, message):
    x, options = random_bits(shape, "i2"), {"axes": (0, 1), "halo": halo}
    with pytest.raises(pe.ArgumentError, match=message):
        map_tiles(function, x, 8, **options)
    want = function(x[None])[0].copy()
    assert_same_bytes(map_tiles(function, x, 8, out=np.empty_like(want), **options), want)


def test_results_that_have_one_likely_reading():
    x = random_bits((8, 16, 24), "i2")
    assert_same_bytes(map_tiles(lambda s: s, x, (8, 8)), x)
    assert_same_bytes(map_tiles(lambda s: s[:, None], x[0], 8), x[:1])
    assert_same_bytes(map_tiles(lambda s: s[:, 1:2], x, 1, axes=0, halo=1), x)
    assert_same_bytes(map_tiles(lambda s: s[:, 4:-4], x, 8, axes=0, halo=4, out=0 * x), x)


def test_an_integer_comes_from_the_tile_in_which_it_is_most_central():
    numbers = iter(range(9))
    got = map_tiles(
        lambda stack: np.full_like(stack, next(numbers)), np.zeros(11, "u1"), 5, overlap=2
    )
    assert got.tolist() == [0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 2]


def test_sixteen_bits_are_rounded_once():
    x = X.astype("f2")
    assert_same_bytes(map_tiles(lambda stack: stack, x, (8, 8), overlap=7, batch_size=64), x)


@pytest.mark.parametrize("dtype", ["f4", "f2", "i4"])
def test_each_chunk_is_read_and_written_once(dtype):
    x = (X * 100).astype(dtype)
    source, out = Chunked(x, (3, 4, 7)), Chunked(np.zeros_like(x), (1, 5, 4))
    assert map_tiles(lambda stack: stack, source, (6, 8), overlap=3, halo=1, out=out) is out
    np.testing.assert_allclose(out.values, x, rtol=1e-6)
    assert set(source.reads.values()) == set(out.writes.values()) == {1} and not out.reads


def refuses(array, out, message="'out' overlaps the input"):
    with pytest.raises(pe.ArgumentError, match=message):
        map_tiles(pytest.fail, array, 8, out=out)


def test_out_may_be_another_part_of_the_inputs_file_but_not_the_same(tmp_path):
    np.save(tmp_path / "x.npy", X)
    source, out = np.load(tmp_path / "x.npy", "r"), np.load(tmp_path / "x.npy", "r+")
    refuses(source, out)
    refuses(source[1, ::-1], np.asarray(out)[1:][0])
    for own, other in (source[0], out[1]), (out[..., 0], out[..., 1]):
        assert (map_tiles(np.negative, own, 8, weights=None, out=other) == -own).all()


def test_out_may_not_be_the_input_by_another_path_or_in_a_wrapper(tmp_path, monkeypatch):
    zarr, da, xr = map(pytest.importorskip, ("zarr", "dask.array", "xarray"))
    monkeypatch.chdir(tmp_path)
    out = zarr.open_group("g.zarr").create_array("x", data=X, dimension_names=["c", "h", "w"])
    refuses(zarr.open(tmp_path / "g.zarr" / "x"), out)
    refuses(da.from_zarr("g.zarr/x") + 1, out)
    for chunks in (None, {}):
        refuses(xr.open_zarr("g.zarr", consolidated=False, chunks=chunks).x, out)
    refuses(xr.DataArray(X), X)
    refuses(X, xr.DataArray(X))
    refuses(X, zarr.open("g.zarr/x", mode="r"), "'out' is read-only")
    refuses(X, (out, out), "'out' overlaps itself")
    assert_same_bytes(map_tiles(np.negative, zarr.array(X), X.shape, out=zarr.array(X))[...], -X)


def test_out_may_not_be_the_inputs_netcdf_variable(tmp_path):
    with pytest.importorskip("netCDF4").Dataset(tmp_path / "x.nc", "w") as file:
        variable = file.createVariable("x", "f4", file.createDimension("i", 9))
        refuses(variable, variable)


def test_memory_does_not_grow_with_the_first_axis(tmp_path):
    zarr = pytest.importorskip("zarr")

    def peak(length):
        options = {"shape": (length, 256), "chunks": (64, 256), "dtype": "f4", "overwrite": True}
        source = zarr.create_array(tmp_path / "a", fill_value=3, **options)
        out = zarr.create_array(tmp_path / "b", **options)
        tracemalloc.start()
        try:
            map_tiles(np.negative, source, (64, 256), overlap=(16, 0), out=out)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            np.testing.assert_allclose(out[...], -3, rtol=1e-6)

    assert peak(512) * 2 > peak(5120)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": 0}, "'tile' on axis 0 is 0"),
        ({"tile": (4,) * 4}, "'tile' has 4 entries"),
        ({"tile": [(1, 2), 3]}, "'tile' on axis 0 holds"),
        ({"overlap": 8}, "'overlap' is 8"),
        ({"overlap": 1.5}, "'overlap'.*1.5"),
        ({"halo": -1}, "'halo'"),
        ({"mode": "mirror"}, "'mode' is 'mirror'"),
        ({"constant_value": 3}, "has no fill"),
        ({"weights": "linear"}, "'weights' is 'linear'"),
        ({"weights": np.ones((3, 8))}, r"'weights' has shape \(3, 8\)"),
        ({"batch_size": 0}, "'batch_size' is 0"),
        ({"axes": (1, 1)}, "'axes' names axis 1 twice"),
        ({"out": X}, "'out' overlaps"),
        ({"out": np.broadcast_to(X.copy(), X.shape)}, "'out' is read-only"),
        ({"out": 3}, "'out' is a int"),
        ({"array": X[:, :0]}, "no tiles"),
        ({"function": None}, "'function' is None"),
        ({"padding_mode": "edge"}, "write 'mode'"),
    ],
)
def test_bad_arguments_are_refused_before_the_function_runs(options, message):
    with pytest.raises(pe.PadEngineError, match=message):
        map_tiles(**{"function": pytest.fail, "array": X, "tile": (8, 8)} | options)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda s: s[..., 1:], {}, r"batch 0 gave tiles of shape \(3, 8, 7\)"),
        (lambda s: s[..., ::4], {}, "pad the array to a multiple of 4"),
        (lambda s: s[..., ::2], {"overlap": 1}, "'overlap' and 'halo' must be multiples of 2"),
        (lambda s: s[:, : len(s) // 2], {"batch_size": 5}, "batch 2 has shape"),
        (lambda s: s if len(s) > 2 else (s, s), {"batch_size": 10}, "batch 1 gave the parts"),
        (lambda s: (s, [s, s]), {"batch_size": 2}, "batch 0 at 1 is not one array"),
        (lambda s: None, {}, "batch 0 is not one array"),
        (lambda s: s[:1], {"batch_size": 2}, "for its 2 tiles, the result of batch 0"),
        (lambda s: s, {"out": np.empty((3, 22, 31))}, r"'out' has shape \(3, 22, 31\)"),
        (lambda s: s, {"out": np.empty(X.shape, int)}, "'out' has dtype int64"),
    ],
)
def test_a_result_that_does_not_fit_is_named(function, options, message):
    with pytest.raises(pe.PadEngineError, match=message):
        map_tiles(function, X, (8, 8), **options)


def test_progress_shows_a_bar(capsys):
    map_tiles(np.negative, X, (8, 8), batch_size=4, progress=True)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize("weights", ["hann", None])
def test_stitch_writes_each_chunk_of_a_lazy_out_once(weights):
    starts = np.random.default_rng(0).integers(-3, 20, (30, 2))
    patches, before = X[:, None, :6, :7].repeat(10, 0)[:, 0], np.full((22, 30), 7, "f4")
    out = Chunked(before.copy(), (4, 5))
    stitch(iter(patches), starts, out, weights=weights)
    assert_same_bytes(out.values, stitch(patches, starts, before, weights=weights))
    assert set(out.writes.values()) == {1}


def test_blocks_past_a_quarter_of_memory_wait_in_out(monkeypatch):
    starts = np.random.default_rng(0).integers(0, 16, (40, 2))
    patches, out = np.random.default_rng(1).random((40, 6, 7)), Chunked(np.ones((22, 30)), (4, 5))
    want = stitch(patches, starts, out.values.copy(), weights="hann")
    monkeypatch.setattr("padengine._ops.canvas.physical_memory", lambda: 1)
    monkeypatch.setattr("padengine._ops.canvas._PATCHES_AT_ONCE", 1)
    stitch(patches, starts, out, weights="hann")
    assert_same_bytes(out.values, want)
    assert max(out.writes.values()) > 1
