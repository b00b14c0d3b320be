"""Quantised tensors: what carries the parameters, the default fill, and requantisation."""

import copy
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest

import padengine as pe
from helpers import MODES, assert_same_bytes, random_bits

Q = pe.Quantization
DTYPES = ("int8", "uint8", "int16")


def requantized(stored, old, new, dtype):
    """ArmNN's Dequantize and Quantize on one value, with exact rounding."""
    real = np.float32(stored - old.zero_point) * np.float32(old.scale)
    steps = Fraction(float(real / np.float32(new.scale)))
    rounded = math.floor(abs(steps) + Fraction(1, 2)) * (1 if steps > 0 else -1)
    return min(max(rounded + new.zero_point, np.iinfo(dtype).min), np.iinfo(dtype).max)


@pytest.mark.parametrize(("dtype", "zero"), [("int8", -7), ("uint8", 200), ("int16", -300)])
def test_the_default_fill_is_the_zero_point_and_a_given_one_is_raw(backend, dtype, zero):
    x = pe.tensor([5, 9], dtype, quantization=Q(0.5, zero))
    for y in (pe.pad(x, 1), x.pad(1), pe.pad1d(x, (1, 1)), pe.window(x, [-1], [4])):
        assert (y.tolist(), y.dtype) == ([zero, 5, 9, zero], dtype)
    assert pe.pad(x, 1, constant_value=0).tolist() == [0, 5, 9, 0]
    assert pe.pad1d(x, (1, 1), 0).tolist() == [0, 5, 9, 0]
    assert pe.pad(x, 1, constant_value=3).tolist() == [3, 5, 9, 3]


def test_every_op_carries_the_quantization(backend):
    q = Q(0.25, 3)
    x = pe.tensor(random_bits((2, 3), "int8"), quantization=q)
    results = [
        *(pe.pad(x, 1, mode) for mode in MODES),
        pe.pad(x, -1),
        pe.pad2d(x, [(0, 0), (0, 0)]),
        x.mirror_pad(1, "reflect"),
        pe.window(x, (5, 5), (1, 1), "wrap"),
        pe.unpad(x, {1: 1}),
        x.clone(),
        pe.tensor(x),
        copy.deepcopy(x),
        pickle.loads(pickle.dumps(x)),
    ]
    assert [y.quantization for y in results] == [q] * len(results)
    assert pe.pad(x.numpy(), 1).quantization is None


def test_the_quantization_survives_a_move_between_backends(backend):
    with pe.use_backend("reference"):
        x = pe.tensor([1], "int8", quantization=Q(2, -4))
    y = x.pad(1)
    assert (y.backend, y.quantization, y.tolist()) == (backend, Q(2, -4), [-4, 1, -4])


def test_halves_round_away_from_zero_and_the_ends_saturate(backend):
    x = pe.tensor([-5, -3, -1, 1, 3, 5], "int8", quantization=Q(1, 0))
    assert x.pad(1, output_quantization=Q(2, 10)).tolist() == [10, 7, 8, 9, 11, 12, 13, 10]
    assert x.pad(0, output_quantization=Q(1 / 32, 0)).tolist() == [-128, -96, -32, 32, 96, 127]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("old", "new"), [(Q(0.1, 3), Q(0.2, 17)), (Q(0.037, 100), Q(0.011, 0)), (Q(1, 0), Q(1, 9))]
)
def test_requantization_equals_decode_then_encode(backend, dtype, old, new):
    limits = np.iinfo(dtype)
    stored = [*range(limits.min, limits.max, 1 if limits.bits == 8 else 61), limits.max]
    y = pe.tensor(stored, dtype, quantization=old).pad((1, 0), output_quantization=new)
    assert y.quantization == new
    assert y.tolist() == [new.zero_point, *(requantized(v, old, new, dtype) for v in stored)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("mode", MODES)
def test_requantization_in_each_mode_and_layout(backend, dtype, mode):
    old, new, widths = Q(0.3, 5), Q(0.7, 2), ((2, 1), (0, 0), (1, 2))
    array = np.asfortranarray(random_bits((3, 5, 7), dtype))
    want = np.vectorize(lambda v: requantized(int(v), old, new, dtype), [dtype])(array)
    want = np.pad(want, widths, mode, **({"constant_values": 2} if mode == "constant" else {}))
    x = pe.tensor(array, quantization=old)
    assert_same_bytes(pe.pad(x, widths, mode, output_quantization=new), want)
    if mode in ("reflect", "symmetric"):
        assert_same_bytes(x.mirror_pad(widths, mode, output_quantization=new), want)
    assert_same_bytes(x, array)


def test_a_given_fill_is_not_requantized(backend):
    x = pe.tensor([40], "uint8", quantization=Q(1, 0))
    assert x.pad(1, constant_value=40, output_quantization=Q(4, 0)).tolist() == [40, 10, 40]


def test_extreme_scales_saturate_or_vanish(backend):
    def moved(old, new):
        x = pe.tensor([-100, 0, 100], "int8", quantization=Q(old, 0))
        return x.pad(0, output_quantization=Q(new, 1)).tolist()

    assert moved(3e38, 1e-38) == [-128, 1, 127]
    assert moved(1e-38, 3e38) == [1, 1, 1]


def test_an_empty_tensor_requantizes(backend):
    x = pe.tensor(np.empty(0, "int16"), quantization=Q(1, 0))
    assert x.pad(1, output_quantization=Q(2, 6)).tolist() == [6, 6]


def test_requantization_makes_one_tensor_and_skips_the_table_if_it_can(backend):
    x = pe.tensor([1, 2], "int8", quantization=Q(1, 0))
    changed = pe.profile(lambda: x.pad(1, output_quantization=Q(2, 0)))
    assert (changed.new_tensors, changed.new_bytes) == (1, 4)
    same = pe.profile(lambda: x.pad(1, output_quantization=Q(1, 0)))
    assert [kernel.name for kernel in same.kernels] == ["Pad"]


@pytest.mark.parametrize("scale", [0, -1, math.nan, math.inf, 1e39, 1e-50, "1", None])
def test_a_bad_scale(scale):
    with pytest.raises(pe.ArgumentError, match="'scale'"):
        Q(scale, 0)


def test_bad_quantizations():
    with pytest.raises(pe.ArgumentError, match="'zero_point' is 0.5"):
        Q(1, 0.5)
    with pytest.raises(pe.ArgumentError, match="needs int8, uint8 or int16 data, but got float32"):
        pe.tensor([1], quantization=Q(1, 0))
    with pytest.raises(pe.ArgumentError, match="zero point -1; uint8 allows 0 to 255"):
        pe.tensor([1], "uint8", quantization=Q(1, -1))
    with pytest.raises(pe.ArgumentTypeError, match="must be a Quantization"):
        pe.tensor([1], "int8", quantization=(1, 0))
    with pytest.raises(pe.ArgumentError, match="needs a quantised 'x'"):
        pe.pad(np.ones(2, "int8"), 1, output_quantization=Q(1, 0))
    with pytest.raises(pe.ArgumentError, match="'output_quantization' has zero point 128"):
        pe.tensor([1], "int8", quantization=Q(1, 0)).pad(1, output_quantization=Q(1, 128))
    with pytest.raises(pe.ArgumentError, match="int8 cannot hold"):
        pe.tensor([1], "int8", quantization=Q(0.5, 0)).pad(1, constant_value=0.5)
