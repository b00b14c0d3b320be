"""`padengine.dask.pad`: values, graph shape, errors and schedulers."""

import os
import signal
from itertools import pairwise

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster

import padengine as pe
import properties
from helpers import MODES, assert_same_bytes, random_bits
from padengine.dask import pad


def draw_case(rng):
    """Uneven and empty chunks, crops, and widths of several periods."""
    chunks, pairs = [], []
    for _ in range(rng.randint(1, 3)):
        lengths = [rng.randint(1, 5), *(rng.randint(0, 5) for _ in range(rng.randint(0, 3)))]
        before = rng.randint(1 - sum(lengths), 9)
        chunks.append(tuple(rng.sample(lengths, len(lengths))))
        pairs.append((before, rng.randint(1 - sum(lengths) - min(before, 0), 9)))
    return tuple(chunks), pairs, rng.choice(MODES)


def expected(x, pairs, mode, **fill):
    kept = x[
        tuple(slice(max(-a, 0), n + min(b, 0)) for (a, b), n in zip(pairs, x.shape, strict=True))
    ]
    return np.pad(kept, np.maximum(pairs, 0), mode, **fill)


def equals_numpy_with_no_oversized_chunk(rng):
    chunks, pairs, mode = draw_case(rng)
    x = random_bits(tuple(map(sum, chunks)), "i2")
    padded = pad(da.from_array(x, chunks), pairs, mode)
    assert_same_bytes(padded.compute(scheduler="sync"), expected(x, pairs, mode))
    assert all(max(new) <= max(old) for new, old in zip(padded.chunks, chunks, strict=True))


def test_random_cases():
    properties.check(equals_numpy_with_no_oversized_chunk)


@pytest.mark.parametrize("mode", MODES)
def test_on_threads_on_each_backend(backend, mode):
    x = random_bits((7, 9), "f4")
    padded = pad(da.from_array(x, (3, 4)), [(2, 16), (10, 1)], mode, backend=backend)
    assert_same_bytes(padded.compute(scheduler="threads"), np.pad(x, [(2, 16), (10, 1)], mode))


def test_known_answers():
    x = da.from_array(np.array([4, 7, 9]), 2)
    assert pad(x, (1, 7), "wrap").compute().tolist() == [9, 4, 7, 9, 4, 7, 9, 4, 7, 9, 4]
    assert pad(x, (1, 8), "reflect").compute().tolist() == [7, 4, 7, 9, 7, 4, 7, 9, 7, 4, 7, 9]
    assert pad(x, (1, 0), constant_value=2**60 + 3).compute()[0] == 2**60 + 3
    assert max(pad(da.arange(8, chunks=4), (1, 20), "edge").chunks[0]) == 4


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("pair", [(3, 2), (25, 31), (-5, 13), (14, -7), (-8, 20)])
def test_a_chunk_depends_on_just_the_chunks_that_it_reads(mode, pair):
    chunks = (4, 1, 3, 2, 1)
    owners = np.repeat(np.arange(1, 6), chunks)
    padded = pad(da.from_array(owners, (chunks,)), pair, mode)
    want, needed = expected(owners, [pair], mode), padded.dask.get_all_dependencies()
    for index, (low, high) in enumerate(pairwise(np.cumsum([0, *padded.chunks[0]]))):
        needs = {key[1] + 1 for key in needed[padded.name, index]}
        assert needs == set(want[low:high].tolist()) - {0}


@pytest.mark.parametrize("mode", MODES)
def test_data_chunks_pass_through_in_no_more_tasks_than_dask(mode):
    x = da.ones((12, 12), chunks=4)
    padded = pad(x, 2, mode)
    layer = padded.dask.layers[padded.name]
    targets = {task for task in layer.values() if not callable(task)}
    assert targets == {(x.name, i, j) for i in range(3) for j in range(3)}
    assert len(padded.dask) <= len(da.pad(x, 2, mode).dask)


def test_is_lazy():
    def fail(block):
        raise KeyError("computed")

    padded = pad(da.ones(4, chunks=2).map_blocks(fail, meta=np.empty(0)), 1)
    assert padded[0].compute() == 0
    with pytest.raises(KeyError):
        padded.compute()


@pytest.mark.parametrize("dtype", ["?", ">i4", "c16", "M8[s]", "S3", "u1,f8"])
def test_dtypes(dtype):
    x = random_bits((5, 4), dtype)
    padded = pad(da.from_array(x, 2), 3, "symmetric")
    assert padded.dtype == x.dtype
    want = np.pad(x, 3, "symmetric")
    assert_same_bytes(padded.compute().astype(x.dtype), want)


def test_a_colour_follows_the_chunks_of_its_axis():
    x, colour = random_bits((3, 4, 5), "u1"), np.array([7, 8, 9]).reshape(3, 1, 1)
    got = pad(da.from_array(x, 2), {1: 3, 2: (0, 1)}, constant_value=colour).compute()
    want = [np.pad(x[c], [(3, 3), (0, 1)], constant_values=7 + c) for c in range(3)]
    assert_same_bytes(got, np.stack(want))


def test_empty_axes_and_results():
    filled = pad(da.zeros((0, 2), dtype=int), {0: (1, 1)}, constant_value=3)
    assert filled.compute().tolist() == [[3, 3], [3, 3]]
    assert pad(da.zeros(0), (0, 10**6)).npartitions == 1
    assert pad(da.ones((4, 4), chunks=2), [(-2, -2), (1, 1)], "wrap").compute().shape == (0, 6)


def test_names_tell_calls_apart():
    x = da.ones(4, chunks=2)
    calls = [(1,), (2,), (1, "edge"), (1, "constant", -0.0)]
    names = [pad(x, *call).name for call in calls] + [pad(x, 1, backend="reference").name]
    assert len(set(names)) == 5
    assert pad(x, 1).name == names[0]


def test_takes_what_pad_takes():
    assert pad([1, 2], 1).dtype == np.float32
    quantised = pe.tensor([5, 9], "int8", quantization=pe.Quantization(1, -7))
    assert pad(quantised, 1).compute().tolist() == [-7, 5, 9, -7]
    quantised.dispose()


def test_a_stored_array_is_not_read_until_compute():
    stored = zarr.create_array({}, shape=(4,), chunks=(2,), dtype="i4")
    padded = pad(stored, 1, "edge")
    stored[...] = [1, 2, 3, 4]
    assert padded.compute().tolist() == [1, 1, 2, 3, 4, 4]


X = da.arange(6, chunks=2, dtype="u1")


@pytest.mark.parametrize(
    ("x", "paddings", "options", "message"),
    [
        (X[X > 2], 1, {}, "axis 0 are unknown.*compute_chunk_sizes"),
        (X, 1, {"mode": "mean"}, "'mode'"),
        (X, 1, {"constant_value": 300}, "uint8 cannot hold"),
        (X, 1, {"backend": "gpu"}, "no backend 'gpu'"),
        (X, -4, {}, "crops 8 cells"),
        (X, 2**55, {}, "chunks"),
        (X.sum(), 1, {}, "scalar"),
        (X.astype(object), 1, {}, "fixed-size"),
        (X[:0], 1, {"mode": "reflect"}, "no cells"),
    ],
)
def test_bad_input_fails_before_any_compute(x, paddings, options, message):
    with pytest.raises(pe.PadEngineError, match=message):
        pad(x, paddings, **options)


def test_backend_is_the_one_that_runs():
    def refuse():
        raise RuntimeError("picked")

    pe.register_backend("refusing", refuse)
    try:
        with pytest.raises(pe.BackendError, match="picked"):
            pad(X, 1, backend="refusing").compute(scheduler="threads")
    finally:
        pe.remove_backend("refusing")


def test_a_cluster_that_loses_a_worker_gives_the_whole_result(tmp_path):
    marker = tmp_path / "killed"

    def die_once(block, block_id=None):
        if block_id == (3, 3) and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    x = random_bits((40, 40), "i4")
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        workers = set(client.run(os.getpid).values())
        padded = pad(da.from_array(x, 8), (11, 50), "reflect", backend="reference")
        got = padded.map_blocks(die_once, meta=x[:0, :0]).compute()
    assert int(marker.read_text()) in workers
    assert_same_bytes(got, np.pad(x, (11, 50), "reflect"))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_a_mask_is_padded_too_even_behind_a_plain_meta(mode):
    x = np.ma.masked_equal([-9.0, 2, 3, 4, -9], -9)
    halves = [da.from_delayed(dask.delayed(part), part.shape, float) for part in (x[:2], x[2:])]
    for array in (x, da.from_array(x, 2), da.concatenate(halves)):
        got = pad(array, (6, 3), mode).compute()
        assert got.mask.tolist() == np.pad(x.mask, (6, 3), mode).tolist()
        assert got.data.tolist() == np.pad(x.data, (6, 3), mode).tolist()


def test_the_chunks_of_a_wide_border_grow_to_dasks_size():
    x = da.arange(3, chunks=3)
    assert len(pad(x, 300, "edge").chunks[0]) == 201
    padded = pad(x, 100_000, "edge")
    assert padded.chunks == ((100_000, 3, 100_000),)
    assert np.array_equal(padded.compute(), np.pad(np.arange(3), 100_000, "edge"))
    with dask.config.set({"array.chunk-size": "80kB"}):
        padded = pad(da.ones((2, 2, 4), chunks=2), {0: 1000, 1: 1000}, "wrap")
    assert 40_000 < np.prod(padded.chunksize) * 8 <= 80_000
