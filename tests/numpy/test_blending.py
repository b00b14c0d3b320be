"""Tiles that overlap: `overlap`, `axes`, one-sided halos and `weights`."""

import tracemalloc

import numpy as np
import pytest

import padengine as pe
import properties
import strategies as some
from cpu_paths import PATHS, on_slices, watching
from helpers import assert_same_bytes, random_bits
from padengine.numpy import stitch, tile_starts, windows
from padengine_cpu._records import BLEND, Path

PROFILES = {
    "mean": np.ones,
    "hann": lambda n: np.hanning(2 * n + 1)[1::2],
    "gaussian": lambda n: np.exp(-((np.arange(n) - (n - 1) / 2) ** 2) / (2 * (n / 8) ** 2)),
}


def with_a_count_array(patches, starts, out, halo, weights):
    """Blending as it is usually written, in float64, on a canvas that nothing hangs over."""
    margin = 12
    sums = np.zeros(np.add(out.shape, 2 * margin), np.result_type(out, "f8"))
    totals, plain_sums, counts = np.zeros(sums.shape), sums.copy(), np.zeros(sums.shape)
    for patch, start in zip(patches, starts, strict=True):
        patch = pe.numpy.unpad(patch, halo)
        firsts = start + np.array(halo)[:, 0] + margin
        region = tuple(map(slice, firsts, firsts + patch.shape))
        sums[region] += patch * weights
        totals[region] += weights
        plain_sums[region] += patch
        counts[region] += 1
    with np.errstate(all="ignore"):
        means = np.where(totals > 0, sums / totals, plain_sums / counts)
    return np.where(pe.numpy.unpad(counts, margin) > 0, pe.numpy.unpad(means, margin), out)


def draw(rng, dtype):
    """The arguments of a blend, and what it must give."""
    values, rank = np.random.default_rng(some.seed(rng)), rng.randint(1, 3)
    shape = values.integers(1, [40, 14, 6][:rank])[values.permutation(rank)]
    axes = rng.sample(range(rank), rng.randint(1, rank))
    tile, halo = values.integers(1, 9, len(axes)), values.integers(0, 3, (len(axes), 2))
    halo *= some.coin(rng)
    starts = tile_starts(shape[axes], tile, halo, overlap=values.integers(0, tile // 2 + 1))
    if some.coin(rng):
        starts = values.permutation(starts)[: rng.choice((None, 9))]
    elif some.coin(rng):
        starts = values.integers(-12, shape[axes] + 2, (rng.randint(1, 20), len(axes)))
    weights = rng.choice([*PROFILES, values.random(tile), values.integers(0, 2, tile)])
    if isinstance(weights, str):
        full = np.prod(np.meshgrid(*map(PROFILES[weights], tile), indexing="ij"), axis=0)
    else:
        weights.flat[0], full = 1, weights
    lengths, all_halos, corners = (
        shape.copy(),
        np.zeros((rank, 2), int),
        np.zeros((len(starts), rank), int),
    )
    lengths[axes], all_halos[axes], corners[:, axes] = tile + halo.sum(axis=1), halo, starts
    patches = values.uniform(1, 2, (len(starts), *lengths)).astype(dtype)
    full = np.moveaxis(full.reshape(*tile, *[1] * (rank - len(axes))), range(len(axes)), axes)
    out = properties.draw_target(rng, tuple(shape.tolist()), np.dtype(dtype))[0]
    out[...] = np.nan
    want = with_a_count_array(patches, corners, out, all_halos, full)
    return (patches, starts, out, halo), {"weights": weights, "axes": axes}, want


def blends(rng):
    dtype = rng.choice(("f2", "f4", "f4", "f8", ">f4", "c8"))
    arguments, options, want = draw(rng, dtype)
    got = stitch(*arguments, **options)
    np.testing.assert_allclose(got, want, rtol=12 * np.finfo(dtype).eps)


def test_each_covered_cell_is_the_weighted_mean_whatever_it_held(backend):
    properties.check(blends)


class Lazy:
    """An array that is read and written by boxes, as Zarr's and h5py's are."""

    def __init__(self, values):
        self.values, self.shape, self.dtype, self.largest = values, values.shape, values.dtype, 0

    def __getitem__(self, box):
        self.largest = max(self.largest, self.values[box].size)
        return self.values[box].copy()

    def __setitem__(self, box, cells):
        self.values[box] = cells


def test_the_bits_depend_on_no_batching_stage_thread_count_or_storage():
    def is_the_same(rng):
        (patches, starts, out, halo), options, _ = draw(rng, rng.choice(("f4", "f8")))
        with on_slices():
            want = stitch(patches, starts, out.copy(), halo, **options)
        lazy = Lazy(out.copy())
        batches = iter(np.array_split(patches, rng.randint(1, 5)))
        assert_same_bytes(stitch(batches, starts, out, halo, **options), want)
        assert_same_bytes(stitch(list(patches), starts, lazy, halo, **options).values, want)
        assert lazy.largest <= patches[0].size

    with watching(**PATHS["streamed runs"].settings) as seen:
        properties.check(is_the_same)
    assert sum(Path.SHARED in paths for paths in seen[BLEND]) > 100


def test_three_channels_go_in_and_five_classes_come_out(tmp_path):
    zarr = pytest.importorskip("zarr")
    x, mixing = np.random.default_rng(0).random((3, 21, 30), "f4"), np.arange(15, dtype="f4")

    def model(patches):
        return np.einsum("kc,...cyx->...kyx", mixing.reshape(5, 3), patches)

    starts = tile_starts(x.shape[1:], (8, 10), 2, overlap=(4, 3))
    for out in (
        zarr.create_array(tmp_path / "a.zarr", shape=(5, 21, 30), chunks=(5, 7, 9), dtype="f4"),
        np.memmap(tmp_path / "a.bin", "f4", "w+", shape=(5, 21, 30)),
    ):
        batches = (
            windows(x, own, (12, 14), "edge", axes=(1, 2)) for own in np.array_split(starts, 3)
        )
        stitch(map(model, batches), starts, out, 2, weights="gaussian", axes=(-2, -1))
        np.testing.assert_allclose(out[...], model(x), rtol=1e-6)


@pytest.mark.parametrize("weights", ["gaussian", np.ones((256, 256))], ids=["named", "array"])
def test_blending_needs_the_memory_of_a_few_patches(weights, monkeypatch):
    monkeypatch.setattr("padengine._ops.canvas._BLOCK_BYTES", 2**19)
    out, patch = np.empty((16384, 512), "f4"), np.ones((256, 256), "f4")
    starts = tile_starts(out.shape, 256, overlap=128)
    stitch([patch], starts[:1], out, weights=weights)
    tracemalloc.start()
    try:
        stitch((patch for _ in starts), starts, out, weights=weights)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (abs(out - 1) < 1e-6).all() and peak < out.nbytes / 6


@pytest.mark.parametrize("is_grid", [False, True])
def test_work_grows_with_the_patches_and_not_with_their_neighbours(is_grid):
    rng = np.random.default_rng(0)
    starts = tile_starts((32, 32), 12, overlap=11) if is_grid else rng.integers(-5, 30, (441, 2))
    patches, out = rng.uniform(1, 2, (441, 12, 12)), np.full((32, 32), np.nan)
    weights = rng.integers(0, 2, (12, 12))
    want = with_a_count_array(patches, starts, out, [(0, 0)] * 2, weights)
    with pe.use_backend("cpu"):
        run = pe.profile(lambda: stitch(list(patches), starts, out, weights=weights))
    np.testing.assert_allclose(out, want, rtol=1e-13)
    blends = [kernel for kernel in run.kernels if kernel.name == "StitchBlend"]
    assert 2 <= sum(kernel.input_shapes[0][0] for kernel in blends) / len(starts) <= 4


def test_weights_may_have_the_shape_of_a_patch_with_its_halo():
    patches, starts = [[9, 1, 1, 9], [9, 5, 5, 9]], [-1, 0]
    for weights in ([7, 1, 3, 7], [1, 3]):
        assert stitch(patches, starts, np.empty(3), 1, weights=weights).tolist() == [1, 2, 5]


@pytest.mark.parametrize("length", [0, 1, 3, 6, 7, 10, 11])
def test_overlapping_tiles_cover_the_axis_with_none_to_spare(length):
    starts = tile_starts([length], 6, overlap=2)[:, 0].tolist()
    assert starts == [0, 4, 8][: (length > 0) + (length > 6) + (length > 10)]


def test_a_halo_may_differ_before_and_after(backend):
    x, halo = random_bits((17, 90), "i2"), [(3, 0), 1]
    starts = tile_starts(x.shape, (6, 2), halo)
    assert_same_bytes(stitch(windows(x, starts, (9, 4)), starts, np.empty_like(x), halo), x)


def test_windows_take_the_other_axes_whole(backend):
    x = random_bits((5, 3, 6), "f4")
    got = windows(x, [[4, -1]], (3, 2), "wrap", axes=(-1, 0), flips=[[True, False]])
    assert_same_bytes(got[0], x[[4, 0]][..., [0, 5, 4]])


def test_a_torch_tensor_as_out():
    torch = pytest.importorskip("torch")
    out = torch.zeros(3)
    assert stitch(torch.tensor([[1.0, 1], [3, 3]]), [0, 1], out, weights="mean") is out
    assert out.tolist() == [1, 2, 3]
    for bad in (out.to("meta"), out.clone().requires_grad_()):
        with pytest.raises(pe.ArgumentTypeError, match="stitch: 'out' cannot be read as an array"):
            stitch([[1.0]], [0], bad)
    with pytest.raises(pe.ArgumentError, match="stitch: 'out' is broadcast"):
        stitch([[1.0, 1]], [0], torch.zeros(1).expand(2), weights="mean")


PATCH = np.ones((2, 3))


@pytest.mark.parametrize(
    ("patches", "options", "message"),
    [
        ([PATCH], {"weights": "linear"}, "'weights' is 'linear'.*hann"),
        ([PATCH], {"weights": -PATCH}, "'weights' holds -1"),
        ([PATCH], {"weights": PATCH * np.nan}, "'weights' holds nan"),
        ([PATCH], {"weights": PATCH * np.inf}, "'weights' holds inf"),
        ([PATCH], {"weights": PATCH * 0}, "'weights' holds 0"),
        ([PATCH], {"weights": PATCH * 1j}, "'weights' has dtype complex"),
        ([PATCH], {"weights": PATCH[0]}, r"'weights' has shape \(3,\)"),
        (iter([PATCH]), {"weights": PATCH.T}, r"'weights' has shape \(3, 2\).*\(2, 3\)"),
        ([PATCH, PATCH.T], {"weights": "mean"}, r"'patches\[1\]'.*shape of the first"),
        ([PATCH], {"axes": (1, -1)}, "'axes' names axis 1 twice"),
        ([PATCH], {"axes": (0, 2)}, "'axes' names axis 2; allowed are -2 to 1"),
        ([PATCH], {"axes": ()}, "'axes' is empty"),
        ([PATCH], {"axes": 0}, r"'starts' has shape \(1, 2\)"),
        ([PATCH], {"halo": [0, (2, 1)]}, r"'halo' is \(2, 1\) on axis 1"),
        ([PATCH], {"halo": [0, (0, -1)]}, "'halo' on axis 1 is -1"),
    ],
)
def test_bad_arguments_write_nothing(patches, options, message):
    out = np.zeros((4, 4))
    count = len(patches) if isinstance(patches, list) else 1
    with pytest.raises(pe.PadEngineError, match=message):
        stitch(patches, [[0, 0]] * count, out, **options)
    assert not out.any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: stitch([PATCH], [[0, 0]], np.zeros((4, 4), int), weights="mean"),
            "'out' has dtype int",
        ),
        (lambda: stitch([PATCH], [0], np.zeros((4, 4)), axes=0), "3 cells on axis 1, which 'axes'"),
        (lambda: windows(PATCH, [[0, 0]], 1, axes=(0, 0)), "'axes' names axis 0 twice"),
        (lambda: tile_starts([9], 4, overlap=4), "'overlap' is 4 on axis 0"),
        (lambda: pe.same_paddings([9], 3, stride=0), "'stride' on axis 0 is 0"),
    ],
)
def test_other_bad_arguments(call, message):
    with pytest.raises(pe.PadEngineError, match=message):
        call()


def test_same_paddings_are_the_least_that_give_a_cell_for_each_stride():
    for length, kernel, stride, dilation in np.ndindex(9, 5, 4, 3):
        options = kernel + 1, stride + 1, dilation + 1
        [(before, after)] = pe.same_paddings([length + 1], *options)
        last_start = range(0, length + 1, stride + 1)[-1]
        assert before + after == max(last_start + kernel * (dilation + 1) - length, 0)
        assert after - before in (0, 1)


@pytest.mark.parametrize("dtype", ["f2", "bfloat16"])
def test_sixteen_bits_are_summed_in_float32(dtype):
    dtype = getattr(pytest.importorskip("ml_dtypes"), dtype, dtype)
    starts, patch = tile_starts((24, 24), 16, overlap=15), np.full((16, 16), 0.7, dtype)
    out = stitch((patch for _ in starts), starts, np.empty((24, 24), dtype), weights="mean")
    assert (out == patch[0, 0]).all()


def test_a_stack_of_sixteen_bits_is_not_widened_all_at_once(monkeypatch):
    monkeypatch.setattr("padengine._ops.canvas._BLOCK_BYTES", 2**16)
    patches, out = np.ones((200, 64, 64), "f2"), np.zeros((64, 64), "f2")
    stitch(patches[:9], [[0, 0]] * 9, out.copy(), weights="mean")
    tracemalloc.start()
    try:
        stitch(patches, [[0, 0]] * 200, out, weights="mean")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (out == 1).all() and peak < patches.nbytes / 2


def test_a_cell_of_weight_0_adds_nothing(backend):
    weights = np.pad(np.ones(38), 1)
    patches = np.stack([np.where(weights > 0, 7, np.nan)] * 2).astype("f4")
    out = stitch(patches, [0, 20], np.zeros(60, "f4"), weights=weights)
    assert (out[1:-1] == 7).all() and np.isnan(out[[0, -1]]).all()


@pytest.mark.parametrize("length", [4, 2**16])
@pytest.mark.parametrize("weights", [None, "mean"])
def test_an_iterable_may_reuse_one_buffer(length, weights):
    class Predictions:
        def __iter__(self):
            buffer = np.empty(length, "f4")
            for number in range(3):
                buffer[...] = number
                yield buffer

    out = stitch(Predictions(), np.arange(3) * length, np.empty(3 * length, "f4"), weights=weights)
    assert (out == np.arange(3).repeat(length)).all()


def test_bfloat16_tensors():
    torch = pytest.importorskip("torch")
    patches = torch.tensor([[1.0, 1], [2, 2]]).bfloat16()
    for out in (torch.empty(3), torch.empty(3, dtype=torch.bfloat16)):
        assert stitch(patches, [0, 1], out, weights="mean").tolist() == [1, 1.5, 2]
        assert stitch(list(patches), [0, 1], out).tolist() == [1, 2, 2]


def test_patches_of_other_shapes_reach_a_lazy_out():
    out = Lazy(np.zeros(9))
    stitch([[1, 1], [2, 2, 2], [3]], [0, 1, 8], out)
    assert out.values.tolist() == [1, 2, 2, 2, 0, 0, 0, 0, 3]


def test_objects_are_refused():
    """A kernel would copy their addresses and not count the references."""
    patches, starts = np.full((40, 2), None), np.arange(0, 80, 2)
    with pytest.raises(pe.ArgumentTypeError, match="'out' has dtype object"):
        stitch(patches, starts, np.empty(80, object))
    with pytest.raises(pe.ArgumentTypeError, match="batch 0' has dtype object"):
        pe.numpy.map_tiles(lambda stack: stack.astype(object), starts, 1, batch_size=40)


def test_a_list_of_unlike_patches_needs_little_memory():
    patches, out = [np.ones((1 + number % 2, 2)) for number in range(100)], np.zeros((2, 2))
    tracemalloc.start()
    try:
        stitch(patches, [[0, 0]] * 100, out)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert out.all() and peak < 2**23
