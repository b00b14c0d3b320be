"""Answers known in advance: tfjs's promises, and faults that users have hit in other libraries."""

import ml_dtypes
import numpy as np
import pytest

import padengine as pe
from helpers import assert_same_bytes

pytestmark = pytest.mark.usefixtures("backend")

X, Y = [4, 7, 9], [1, 2, 3, 4, 5]


def check(result, want, dtype="float32"):
    assert_same_bytes(result, np.array(want, dtype))


def test_pad1d():
    check(pe.pad1d([1, 2, 3, 4, 5, 6], [2, 3]), [0, 0, 1, 2, 3, 4, 5, 6, 0, 0, 0])
    check(pe.pad1d(pe.tensor([1, 2, 3, 4], "i4"), [2, 3], 9), [9, 9, 1, 2, 3, 4, 9, 9, 9], "i4")
    check(pe.pad1d([1, np.nan, 2, np.nan], [1, 1]), [0, 1, np.nan, 2, np.nan, 0])


@pytest.mark.parametrize("v", [1.1, np.inf, -np.inf])
def test_float_fills(v):
    check(pe.pad1d([1, 2, 3, 4], [2, 1], v), [v, v, 1, 2, 3, 4, v])


def test_pad2d():
    v = -2.1
    check(pe.pad2d([[1], [1]], [[1, 1], [1, 1]], v), [[v, v, v], [v, 1, v], [v, 1, v], [v, v, v]])


def test_pad3d():
    want = np.zeros((4, 3, 3))
    want[1:3, 1, 1] = 1, 2
    check(pe.pad3d([[[1]], [[2]]], [[1, 1]] * 3), want)


def test_pad4d():
    paddings = [[0, 0], [1, 1], [1, 1], [0, 0]]
    want = np.reshape([0, 0, 0, 0, 9, 0, 0, 0, 0], (1, 3, 3, 1))
    check(pe.pad4d([[[[9]]]], paddings), want)
    check(pe.pad4d(pe.tensor([[[[9]]]], "int32"), paddings), want, "int32")


def test_zero_widths():
    check(pe.pad2d([X, X], [[0, 0], [0, 0]]), [X, X])


@pytest.mark.parametrize(
    "call",
    [
        lambda: pe.pad1d(X, [2, 2, 2]),
        lambda: pe.pad2d([X], [[2, 2, 2], [1, 1, 1]]),
        lambda: pe.pad(1, [[0, 0]]),
        lambda: pe.mirror_pad([1, 2], [[2, 0]], "reflect"),
        lambda: pe.mirror_pad([1, 2], [[0, 3]], "symmetric"),
        lambda: pe.mirror_pad([1, 2], [[-1, 0]], "reflect"),
        lambda: pe.mirror_pad([1, 2], [[0, -1]], "symmetric"),
        lambda: pe.pad(np.empty((0, 2)), {0: 1}, "reflect"),
    ],
)
def test_value_errors(call):
    with pytest.raises(ValueError) as caught:
        call()
    assert isinstance(caught.value, pe.PadEngineError)


def test_a_non_tensor():
    with pytest.raises(TypeError, match="Argument 'x' passed to 'pad' must be a Tensor"):
        pe.pad({}, [[0, 0]])


@pytest.mark.parametrize("make", [pe.tensor, np.array, list])
def test_one_op_makes_one_tensor(make):
    x = make([[[[1.0, 2.0]]]])
    before = pe.memory().num_tensors
    held = [pe.pad4d(x, [[1, 1]] * 4)]
    assert pe.memory().num_tensors == before + 1
    held.append(pe.mirror_pad(x, {3: 1}, "reflect"))
    assert pe.memory().num_tensors == before + 2


def test_gradients():
    dy = [10, 20, 30, 40, 50, 60]
    check(pe.grad(lambda x: pe.pad1d(x, [2, 1]))([1, 2, 3], dy), [30, 40, 50])
    check(pe.grad(lambda x: pe.pad1d(x.clone(), [2, 1]).clone())([1, 2, 3], dy), [30, 40, 50])
    check(pe.grad(lambda x: x.mirror_pad((2, 1), "reflect"))([1, 2, 3], dy), [30, 120, 60])
    check(pe.grad(lambda x: x.mirror_pad((2, 1), "symmetric"))([1, 2, 3], dy), [50, 50, 110])
    dy = [[0, 0, 0], [10, 20, 0], [30, 40, 0]]
    dx = pe.grad(lambda x: pe.pad2d(x, [[1, 0], [0, 1]]))([[1, 2], [3, 4]], dy)
    check(dx, [[10, 20], [30, 40]])


def test_chained_mirror_pad():
    t = pe.tensor([1, 2, 3])
    check(t.mirror_pad([[2, 2]], "reflect"), [3, 2, 1, 2, 3, 2, 1])
    check(t.mirror_pad([[2, 2]], "symmetric"), [2, 1, 1, 2, 3, 3, 2])
    t.dispose()
    with pytest.raises(pe.DisposedError):
        t.mirror_pad([[2, 2]], "reflect")


@pytest.mark.parametrize(
    ("x", "mode", "pair", "want"),
    [
        (X, "wrap", (1, 7), [9, 4, 7, 9, 4, 7, 9, 4, 7, 9, 4]),
        (X, "reflect", (1, 8), [7, 4, 7, 9, 7, 4, 7, 9, 7, 4, 7, 9]),
        (X, "wrap", (2, 0), [7, 9, 4, 7, 9]),
        ([6], "reflect", (2, 1), [6, 6, 6, 6]),
        (Y, "reflect", (-3, 3), [4, 5, 4, 5, 4]),
    ],
)
def test_wide_one_sided_and_cropping_pads(x, mode, pair, want):
    check(pe.pad(x, pair, mode), want)
    check(pe.tensor(x).pad(pair, mode), want)


def test_a_constant_extends_an_empty_axis():
    check(pe.pad(np.empty((0, 2), "f4"), {0: (1, 1)}, "constant", 3), [[3, 3], [3, 3]])


@pytest.mark.parametrize("paddings", [2**40, {0: 2**40}])
def test_size_overflow_is_refused_before_any_allocation(paddings):
    x = np.ones((1, 1, 1))
    before = pe.memory()
    with pytest.raises(pe.OutOfMemoryError):
        pe.pad(x, paddings)
    assert pe.memory() == before


def test_more_rows_than_a_grid_has():
    x = np.tile(np.float32(X), (65_537, 1))
    check(pe.pad(x, {-1: 1}, "reflect"), np.tile([7, 4, 7, 9, 7], (65_537, 1)))


def test_high_rank():
    x = np.float32([4, 7]).reshape(2, 1, 1, 1, 1, 1, 1)
    check(pe.pad(x, {0: (1, 0)}, "edge"), np.reshape([4, 4, 7], (3, 1, 1, 1, 1, 1, 1)))


def test_a_fill_never_passes_through_a_double():
    assert pe.pad(np.int64([1]), (1, 0), "constant", 2**60 + 3).tolist() == [2**60 + 3, 1]


def test_booleans():
    check(pe.pad([True, False], 1, "edge"), [True, True, False, False], bool)


def test_the_zero_point_is_the_default_fill():
    t = pe.tensor([5, 9], "int8", quantization=pe.Quantization(0.5, -7))
    check(t.pad((1, 1)), [-7, 5, 9, -7], "int8")
    check(pe.pad1d(t, (1, 1)), [-7, 5, 9, -7], "int8")
    check(pe.pad1d(t, (1, 1), 0), [0, 5, 9, 0], "int8")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_sums(dtype):
    dx = pe.grad(lambda x: x.pad((0, 4095), "edge"))(np.ones(1, dtype), np.ones(4096, dtype))
    check(dx, [4096], dtype)


def test_numpys_corner_order():
    assert pe.numpy.pad([[5]], 1, constant_values=(8, 9)).tolist() == [
        [8, 8, 9],
        [8, 5, 9],
        [8, 9, 9],
    ]


def test_numpys_odd_reflection():
    assert pe.numpy.pad(X, 2, "reflect", reflect_type="odd").tolist() == [-1, 1, 4, 7, 9, 11, 14]


def test_torchs_channels_last():
    torch = pytest.importorskip("torch")  # Slow to import, so only here.

    from padengine.torch import pad

    x = torch.ones(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert pad(x, (1, 1, 1, 1), "circular").is_contiguous(memory_format=torch.channels_last)
