"""Windows, crops and ragged batches of arrays."""

import itertools
import tracemalloc

import numpy as np
import pytest

import padengine as pe
from helpers import MODES, assert_same_bytes, numpy_pad, random_bits
from padengine.numpy import batch_mask, pad_batch, unpad, window


@pytest.mark.parametrize("mode", MODES)
def test_every_window_is_a_slice_of_the_padded_array(backend, mode):
    x = np.arange(1, 6, dtype="i2")
    padded = np.pad(x, 25, mode)
    for start, length in itertools.product(range(-12, 13), (0, 1, 2, 4, 11)):
        want = padded[25 + start : 25 + start + length]
        assert_same_bytes(window(x, [start], [length], mode), want)


def test_a_window_takes_a_colour_and_an_out(backend):
    out = np.empty((1, 2, 3), "u1", "F")
    assert (
        window(np.ones((2, 2, 3), "u1"), (0, -1, 0), (1, 2, 3), "constant", (7, 8, 9), out=out)
        is out
    )
    assert out.tolist() == [[[7, 8, 9], [1, 1, 1]]]


@pytest.mark.parametrize("mode", MODES)
def test_a_window_of_a_huge_memmap_costs_only_the_window(backend, mode, tmp_path):
    side = 2**19  # 256 GiB, as a sparse file
    path = tmp_path / "huge.bin"
    huge = np.memmap(path, "u1", "w+", shape=(side, side))
    path.unlink()
    ends = [0, 1, 2, 3, -4, -3, -2, -1]
    huge[np.ix_(ends, ends)] = small = random_bits((8, 8), "u1")
    window(huge, (-2, side - 3), (5, 5), mode)  # Compiling allocates too.
    tracemalloc.start()
    got = window(huge, (-2, side - 3), (5, 5), mode)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same_bytes(got, np.pad(small, 2, mode)[:5, -5:])
    assert type(got) is np.ndarray and peak < side


def test_unpad_undoes_each_form_of_pad_width(backend):
    x = random_bits((3, 4), "f4").T
    for width in (0, 2, (1, 3), [[1], [2]], {-1: (0, 2)}):
        padded = numpy_pad(x, width, "edge")
        got = unpad(padded, width)
        assert_same_bytes(got, x)
        assert got.flags.f_contiguous and not np.shares_memory(got, padded)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("align", ["start", "center", "end"])
def test_a_batch_equals_a_loop_of_pads(backend, mode, align):
    arrays = [random_bits(shape, "f4").T for shape in ((3, 2), (1, 6), (4, 1))]
    batch, shapes = pad_batch(
        iter(arrays), mode=mode, size=(None, 5), multiple=(4, None), align=align
    )
    before = {"start": lambda n: 0, "center": lambda n: n // 2, "end": lambda n: n}[align]
    pairs = [[(before(n), n - before(n)) for n in np.subtract((8, 5), x.shape)] for x in arrays]
    cases = list(zip(arrays, pairs, strict=True))
    assert_same_bytes(batch, np.stack([np.pad(x, p, mode) for x, p in cases]))
    assert batch.flags.writeable and batch.flags.c_contiguous
    assert shapes.tolist() == [[2, 3], [6, 1], [1, 4]]
    mask = np.stack([np.pad(np.ones(x.shape, bool), p) for x, p in cases])
    assert_same_bytes(batch_mask(shapes, (8, 5), align=align), mask)
    assert_same_bytes(batch_mask(shapes, (8,), align=align), mask.any(axis=2))


def test_a_batch_takes_a_colour_and_empty_members(backend):
    batch, _ = pad_batch([np.ones((1, 2), "u1"), np.ones((0, 2), "u1")], constant_value=(7, 8))
    assert batch.tolist() == [[[1, 1]], [[7, 8]]]
    assert pad_batch([np.ones((0, 2))] * 3, mode="edge")[0].shape == (3, 0, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: window([1], [0, 0], [1]), "'start' has 2 entries"),
        (lambda: window([1], [0], [-1]), "'shape' is -1 on axis 0"),
        (lambda: window([[1], [1, 2]], 0, 1), "'array' is not rectangular"),
        (lambda: window([None], [0], [1]), "'array' has dtype object"),
        (lambda: window(5, [], []), "'array' is a scalar"),
        (lambda: unpad([1, 2, 3], 2), "4 cells from axis 0"),
        (lambda: unpad([1, 2, 3], -1), "negative"),
        (lambda: pad_batch([]), "'arrays' is empty"),
        (lambda: pad_batch(3), "'arrays'"),
        (lambda: pad_batch([[1], [[1]]]), r"'arrays\[1\]' has rank 2"),
        (lambda: pad_batch([[1], [1.5]]), r"'arrays\[1\]'.*float64"),
        (lambda: pad_batch([[1.0], []], mode="edge"), r"'arrays\[1\]'.*axis 0"),
        (lambda: pad_batch([[1, 2]], size=1), "'size' on axis 0 is 1.*2 or more"),
        (lambda: pad_batch([[1]], size=2**63), "address"),
        (lambda: pad_batch([[1]], align="left"), "'align'"),
        (lambda: pad_batch([[1]], align=["start"]), "'align'"),
        (lambda: pad_batch([[1]], constant_value=0.5), "'constant_value'"),
        (lambda: pad_batch([[1], [1, 2]], constant_value=(1, 2)), "'constant_value'.*axis 0"),
        (lambda: batch_mask([[3]], (2,)), "'size' on axis 0"),
        (lambda: batch_mask([3], (4,)), "'shapes'"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(pe.PadEngineError, match=message):
        call()


@pytest.mark.parametrize("name", ["cpu", "reference"])
def test_a_batch_is_one_launch(name):
    with pe.use_backend(name):
        run = pe.profile(lambda: pad_batch([np.ones(n) for n in range(1, 300)]))
    assert [(k.name, len(k.input_shapes)) for k in run.kernels] == [("Pad", 299)]
    assert_same_bytes(run.result[0], np.tri(299))


@pytest.mark.parametrize("mode", ["constant", "reflect"])
@pytest.mark.parametrize(
    "lists",
    [
        [[1, -100, 2**63 - 1], [4]],
        [list(range(n)) for n in range(1, 200)],
        [[2**63], [2**64 - 1, 2**63]],
        [[1, 2.5], [3, 4.0, 5]],
        [[True], [False, True]],
        [[[1, 2]], [[3, 4], [5, 6]]],
        [(1, 2), [3]],
    ],
)
def test_lists_are_read_as_numpy_reads_them(backend, lists, mode):
    got = pad_batch(lists, mode=mode, align="end")
    want = pad_batch(list(map(np.array, lists)), mode=mode, align="end")
    for a, b in zip(got, want, strict=True):
        assert_same_bytes(a, b)


@pytest.mark.parametrize("mode", ["constant", "edge", [("wrap", "constant")]])
@pytest.mark.parametrize("align", ["start", "center", "end"])
@pytest.mark.parametrize("kind", [list, np.array])
def test_a_batch_crops_what_is_too_long(backend, mode, align, kind):
    members = [kind(range(1, n)) for n in (2, 5, 8, 9)]
    batch, shapes = pad_batch(members, mode=mode, size=4, align=align, overflow="crop")
    for row, x in zip(batch, map(np.array, members), strict=True):
        pairs = pe.paddings_for(x.shape, size=4, align=align, overflow="crop")
        assert_same_bytes(row, pe.pad(x, pairs, mode))
    assert shapes.tolist() == [[1], [4], [4], [4]]
    assert pad_batch(members, size=4, overflow="keep")[0].shape == (4, 8)


def test_a_batch_takes_a_dtype_and_empty_lists():
    assert_same_bytes(pad_batch([[], [1, 2]])[0], np.array([[0, 0], [1, 2]]))
    assert_same_bytes(pad_batch([[], [[1.5]]])[0], np.array([[[0]], [[1.5]]]))
    assert_same_bytes(pad_batch([[], []], dtype="i2", size=1)[0], np.zeros((2, 1), "i2"))
    for members in ([[1], [2, 3]], [np.ones(1), (2, 3)]):
        assert_same_bytes(pad_batch(members, dtype="u1")[0], np.array([[1, 0], [2, 3]], "u1"))
    for bad in ([300], [0.5]):
        with pytest.raises(pe.ArgumentError, match=r"'arrays\[1\]'.*uint8 cannot hold"):
            pad_batch([[1], bad], dtype="u1")
