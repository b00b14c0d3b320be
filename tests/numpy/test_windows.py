"""Many windows, tiles, and lazy arrays."""

import dask.array as da
import numpy as np
import pytest
import zarr

import padengine as pe
from helpers import MODES, assert_same_bytes, random_bits
from padengine.numpy import stitch, tile_starts, window, windows


class Counted:
    """A lazy array that counts what is read from it."""

    chunks = None

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.cells = array, array.shape, array.dtype, 0

    def __getitem__(self, region):
        self.cells += self.array[region].size
        return self.array[region]


@pytest.mark.parametrize("mode", [*MODES, [("edge", "wrap"), ("constant", "reflect")]])
@pytest.mark.parametrize("starts", [[[-2, 97], [50, 50], [900, -900]], [[-1, 0], [0, 1], [1, -1]]])
def test_a_lazy_array_gives_only_its_boxes(backend, mode, starts):
    x = random_bits((100, 100), "f4")
    lazy, want = Counted(x), np.stack([window(x, start, (5, 6), mode) for start in starts])
    assert_same_bytes(windows(lazy, starts, (5, 6), mode), want)
    assert lazy.cells <= want.size
    for one in (window, pe.window):
        lazy.cells = 0
        assert_same_bytes(one(lazy, starts[0], (5, 6), mode), want[0])
        assert lazy.cells <= want[0].size


def test_windows_of_arrays_far_larger_than_memory(tmp_path):
    stored = zarr.create_array(tmp_path, shape=(20000,) * 3, chunks=(16,) * 3, dtype="u2")
    stored[1, 1, 1] = 7
    for array, total in (
        (stored, 56),
        (da.full((10**6, 10**6, 8), 7, chunks=(10**4, 200, 8)), 12096),
    ):
        assert window(array, (-2,) * 3, (12,) * 3, "reflect").sum() == total
        assert windows(array, [[-2] * 3, [-2] * 3], 12, "reflect").sum() == 2 * total


@pytest.mark.parametrize("mode", MODES)
def test_starts_may_be_as_far_as_int64_goes(backend, mode):
    x, starts = np.arange(1, 6), [-(2**63), 2**63 - 1, 1]
    assert_same_bytes(windows(x, starts, 7, mode), [window(x, [s], [7], mode) for s in starts])


def test_windows_take_a_colour_any_integers_and_no_starts(backend):
    image, starts = np.ones((1, 3), "u1"), np.array([[0, 0], [1, 0]], "u1")
    for array in (image, Counted(image)):
        got = windows(array, starts, (1, 3), constant_value=(7, 8, 9))
        assert got.tolist() == [[[1, 1, 1]], [[7, 8, 9]]]
        assert windows(array, [], (2, 3)).shape == (0, 2, 3)


def test_windows_are_one_launch(backend):
    run = pe.profile(lambda: windows(np.ones((30, 30)), tile_starts((30, 30), 4, 1), 6, "wrap"))
    assert [(k.name, k.output_shape) for k in run.kernels] == [("Pad", (64, 6, 6))]


@pytest.mark.parametrize("form", [np.asarray, list, iter, lambda p: iter([p[:5], p[5], p[6:]])])
@pytest.mark.parametrize(("tile", "halo"), [(4, 0), ((3, 5), (2, 1)), ((9, 10), 3)])
def test_stitching_the_tiles_gives_the_array_back(backend, form, tile, halo):
    x = random_bits((37, 21), "f4")
    starts = tile_starts(x.shape, tile, halo)
    patches = windows(x, starts, np.add(tile, np.multiply(halo, 2)), "wrap")
    out = np.zeros((21, 74), "f4").T[::-2]
    assert stitch(form(patches), starts, out, halo) is out
    assert_same_bytes(out, x)


def test_patches_on_a_grid_are_one_launch_and_others_overwrite_in_order():
    patches, starts = np.arange(1.0, 41).repeat(2).reshape(40, 2), np.arange(0, 80, 2)
    with pe.use_backend("cpu"):
        assert len(pe.profile(lambda: stitch(patches, starts, np.zeros(79))).kernels) == 1
        assert stitch(patches, starts // 2 - 1, np.zeros(38)).tolist() == [*range(2, 40)]
        assert stitch(patches, starts * 0, np.zeros(3)).tolist() == [40, 40, 0]
        assert not stitch(patches, starts - 2**63 // 2, np.zeros(3)).any()


GRID = tile_starts((24, 16), (3, 2), halo=1)  # 64 patches, whose halos overlap


@pytest.mark.parametrize(
    ("last", "launches"),
    [(GRID[-1], 1), (GRID[-2], 0), (GRID[9], 0), (GRID[-1] - (1, 0), 0), (GRID[-1] + (0, 1), 0)],
    ids=["in its place", "on the one before", "on an early one", "a row off", "a column off"],
)
def test_patches_that_may_overlap_never_share_a_launch(last, launches):
    """A launch writes its pieces in any order, but a small one in turn: values would not tell."""
    patches, starts = random_bits((64, 5, 4), "u2"), np.array([*GRID[:-1], last])
    want = np.zeros((24, 17), "u2")
    for patch, (row, column) in zip(patches, starts + 1, strict=True):
        want[row : row + 3, column : column + 2] = patch[1:-1, 1:-1]
    with pe.use_backend("cpu"):
        run = pe.profile(lambda: stitch(patches, starts, np.zeros_like(want), 1))
    assert len(run.kernels) == launches
    assert_same_bytes(run.result, want)


@pytest.mark.parametrize("weights", [None, "mean"])
@pytest.mark.parametrize("form", [np.asarray, list, iter])
def test_patches_may_lie_between_the_cells_of_out_but_not_on_them(form, weights):
    memory, starts = np.arange(160.0), np.arange(0, 80, 2)
    out, before = memory[::2], memory.copy()
    with pytest.raises(pe.ArgumentError, match="stitch: 'out' overlaps the input"):
        stitch(form(memory[80:].reshape(40, 2)), starts, out, weights=weights)
    assert_same_bytes(memory, before)
    stitch(form(memory[1::2].reshape(40, 2)), starts, out, weights=weights)
    assert_same_bytes(memory, before[1::2].repeat(2))


def test_an_overlap_that_is_too_hard_to_rule_out_is_refused(monkeypatch):
    def give_up(*arrays, max_work):
        raise np.exceptions.TooHardError

    monkeypatch.setattr(np, "shares_memory", give_up)
    memory = np.zeros(4)
    with pytest.raises(pe.ArgumentError, match="stitch: 'out' overlaps the input"):
        stitch(memory[None, 1::2], [0], memory[::2])


def test_an_out_that_gives_numpy_only_copies_is_refused():
    class Copied:
        shape, dtype, __setitem__ = (1,), "its own", None

        def __array__(self, dtype=None, copy=None):
            return np.zeros(1)

    with pytest.raises(pe.ArgumentTypeError, match="'out' is a Copied"):
        stitch([[1.0]], [0], Copied())


def test_stitching_into_files_a_batch_at_a_time(tmp_path):
    x = np.arange(35.0).reshape(5, 7)
    starts = tile_starts(x.shape, 2, 1)
    for out in (
        zarr.create_array(tmp_path / "a.zarr", shape=x.shape, chunks=(3, 3), dtype="f4"),
        np.memmap(tmp_path / "a.bin", "i2", "w+", shape=x.shape),
    ):
        for some in np.array_split(starts, 3):
            stitch(windows(x, some, 4), some, out, halo=1)
        assert (out[...] == x).all()


GOOD = np.ones((4, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda out: windows(GOOD, [[0.0, 1.0]], 4, out=out[None]), "'starts' has dtype float64"),
        (lambda out: windows(GOOD, [[True, False]], 4), "'starts' has dtype bool"),
        (lambda out: windows(GOOD, [[2**70, 0]], 4), "'starts'.*int64"),
        (lambda out: windows(GOOD, [0, 0], 4), r"'starts' has shape \(2,\)"),
        (lambda out: windows(GOOD, [[0, 0], [0]], 4), "'starts' is not rectangular"),
        (lambda out: windows(GOOD, [[0, 0]], (4, -1)), "'shape' on axis 1"),
        (lambda out: windows(GOOD, [[0, 0]], 4, out=out), "'out' has shape"),
        (lambda out: windows(GOOD, [[0, 1]], 4, {0: "edge"}), "'mode' leaves out axis 1"),
        (lambda out: windows(GOOD[:0], [[0, 0]], 4, "edge"), "axis 0 has no cells"),
        (lambda out: windows(GOOD, [[0, 0]], 2**40), "address"),
        (lambda out: tile_starts((4, 4), (2, 0)), "'tile' on axis 1"),
        (lambda out: tile_starts((4, 4), 2, -1), "'halo' on axis 0"),
        (lambda out: tile_starts((2**40, 2**40), 1), "would not fit"),
        (lambda out: stitch(GOOD, [[0, 0]], out), "'patches' has shape.*rank 3"),
        (lambda out: stitch([GOOD, GOOD[0]], [[0, 0]] * 2, out), r"'patches\[1\]'.*rank 2"),
        (lambda out: stitch([GOOD], [[0, 0]] * 2, out), "2 rows, but there are 1"),
        (lambda out: stitch([GOOD] * 2, [[0, 0]], out), "1 rows, but there are more"),
        (lambda out: stitch([GOOD], [[0, 0]], out, (0, 2)), "'halo' is 2 on axis 1"),
        (lambda out: stitch([GOOD, GOOD * 1j], [[0, 0]] * 2, out), "float64 cannot hold"),
        (lambda out: stitch([GOOD, out], [[0, 0]] * 2, out), "'out' overlaps"),
        (lambda out: stitch([GOOD], [[0, 0]], out.tolist()), "'out' is a list"),
    ],
)
def test_bad_arguments_write_nothing(call, message):
    out = np.zeros((4, 4))
    with pytest.raises(pe.PadEngineError, match=message):
        call(out)
    assert not out.any()


@pytest.mark.parametrize("name", ["cpu", "reference"])
def test_windows_of_a_large_array_are_read_in_order_but_stacked_as_asked(name, monkeypatch):
    monkeypatch.setattr("padengine._ops.windows._LARGEST_CACHED", 0)
    x, starts = random_bits((30, 20), "u2"), np.random.default_rng(0).integers(-9, 30, (40, 2))
    for out in (None, np.empty((40, 3, 4), "u2")):
        with pe.use_backend(name):
            run = pe.profile(lambda out=out: windows(x, starts, (3, 4), "reflect", out=out))
        assert run.kernels[0].output_shape == (120, 4) and (out is None or run.result is out)
        assert_same_bytes(run.result, np.stack([window(x, s, (3, 4), "reflect") for s in starts]))
