"""`dtype`, `mean`, `std` and `table`: hard values, bad input, and what they meet."""

import numpy as np
import pytest

import padengine as pe
from conversions import BFLOAT16, FLOATS, formula
from helpers import assert_same_bytes, random_bits

IMAGE = random_bits((4, 5, 3), "u1") | 128
CALLS = {
    "window": lambda x, out, **given: pe.numpy.window(x, (-1, 0, 0), (6, 5, 3), out=out, **given),
    "windows": lambda x, out, **given: pe.numpy.windows(
        x, [(-1, 0, 0)], (6, 5, 3), out=out[None], **given
    ),
    "pad_batch": lambda x, out, **given: pe.numpy.pad_batch(
        [x], size={0: 6}, out=out[None], **given
    ),
    "pad": lambda x, out, **given: pe.pad(x, {0: 1}, **given),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("source", ["u2", "i2", "f2", BFLOAT16], ids=str)
def test_every_value_of_16_bits(backend, source, dtype):
    x = np.arange(2**16, dtype="u2").view(source)
    for mean, std in ((0, 1), (103.53, 57.375), (0.1, 3e4), (1e-40, 1e38), (7, -1e-35)):
        want = np.pad(formula(x, dtype, mean, std), 1, "wrap")
        assert_same_bytes(pe.pad(x, 1, "wrap", mean=mean, std=std, dtype=dtype), want)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.parametrize("source", ["f8", "i4", "i8"])
def test_a_wide_number_is_cast_as_numpy_casts_it(backend, source, dtype):
    """Each is cast alone, since one doubtful value would send all the rest to NumPy."""
    halfway = 1 + np.outer(2.0 ** -np.array([8, 11, 24]), [1, 3]).ravel()
    if source == "f8":
        values = [*halfway, *halfway + 2.0**-40, *halfway - 2.0**-40, np.inf, np.nan, 1e-7, 1e-42]
    else:
        scale = 2**13 if dtype == "f2" else 256 ** np.dtype(source).itemsize // 4
        values = [int(tie * scale) + nudge for tie in halfway for nudge in (-1, 0, 1)]
    for value in values:
        x = np.array([value, -value] * 9, source)
        assert_same_bytes(pe.pad(x, 0, dtype=dtype), x.astype(dtype))


def test_a_fill_is_in_the_terms_of_the_result(backend):
    got = pe.pad(np.uint8([10]), 1, constant_value=-0.5, mean=4, std=2)
    assert got.tolist() == [-0.5, 3, -0.5]


@pytest.mark.parametrize("op", CALLS)
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"std": [1, 0, 1]}, "'std' is .* must not hold 0"),
        ({"std": 1e-50}, "'std' is .* must not hold 0, in float32"),
        ({"mean": np.nan}, "'mean' is nan; it must be finite"),
        ({"mean": np.ones((4, 1, 1))}, "'mean', .*axis 0"),
        ({"std": [1, 2]}, "'std', .*axis 2"),
        ({"mean": np.ones((1, 1, 1, 3))}, "'mean' has shape"),
        ({"mean": "3"}, "'mean' .* must be real numbers"),
        ({"mean": 1, "dtype": "i4"}, "'dtype' is int32; with 'mean'"),
        ({"table": np.ones(255, "f4")}, "'table' .* 256 entries"),
        ({"table": np.zeros(256, "V0")}, "'table' .* fixed-size"),
        ({"table": np.ones(256, "f4"), "mean": 1}, "'table' does not go with 'mean'"),
        ({"table": np.ones(256, "f4"), "dtype": "f8"}, "'dtype' is float64.*'table'"),
        ({"dtype": "i1"}, "int8"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(backend, op, given, message):
    out = np.ones((6, 5, 3), given.get("dtype", "f4"))
    with pytest.raises(pe.PadEngineError, match=f"^{op}: .*{message}"):
        CALLS[op](IMAGE, out, **given)
    assert (out == 1).all()


def test_a_table_needs_short_integers():
    with pytest.raises(pe.ArgumentTypeError, match="'table' needs integers of 8 or 16 bits"):
        pe.pad(np.ones(3, "i4"), 1, table=np.ones(256))


@pytest.mark.parametrize(("name", "shape"), [("mean", 3), ("std", 3), ("table", 256)])
def test_a_changed_argument_is_read_again(backend, name, shape):
    given = {name: np.ones(shape, "f4")}
    for _ in range(2):
        assert_same_bytes(pe.pad(IMAGE, 0, **given), formula(IMAGE, **given))
        given[name] += 1


@pytest.mark.parametrize("given", [{"std": 2}, {"dtype": "f8"}])
def test_a_gradient_through_a_conversion_is_refused(given):
    with pytest.raises(pe.PadEngineError, match="no gradient"):
        pe.grad(lambda x: pe.pad(x, 1, **given))([1, 2])


@pytest.mark.parametrize("starts", [[[-2, 1, 0], [0, 2, 0]], [[-2, 1, 0], [90, 50, 0]]], ids=str)
def test_windows_of_a_lazy_array(backend, starts):
    x, flips = random_bits((99, 60, 3), "u2"), [[False, True, False], [True, False, False]]
    keywords = {"mean": [1, 2, 3], "std": 9, "dtype": "f2"}
    want = pe.numpy.windows(formula(x, **keywords), starts, (12, 12, 3), "wrap", flips=flips)
    lazy = pytest.importorskip("dask.array").from_array(x, 40)
    got = pe.numpy.windows(lazy, starts, (12, 12, 3), "wrap", flips=flips, **keywords)
    assert_same_bytes(got, want)


def test_a_cast_of_lazy_windows_checks_only_the_cells_that_they_read():
    dask_array = pytest.importorskip("dask.array")
    lazy = dask_array.from_array(np.array([1, 999, 2]))
    assert pe.numpy.windows(lazy, [[0], [2], [0]], 1, dtype="u1").tolist() == [[1], [2], [1]]


def test_any_rank(backend):
    x = np.arange(6, dtype="u1").reshape((1,) * 40 + (2, 3))
    fills = {-1: (np.float32([[7], [8]]), 9)}
    assert pe.pad(x, {-1: 1}, constant_value=fills, std=[[2], [1]]).numpy().ravel().tolist() == [
        *(7, 0, 0.5, 1, 9),
        *(8, 3, 4, 5, 9),
    ]
    table = np.arange(256)[::-1]
    assert pe.numpy.pad(x, {-1: (1, 0)}, "edge", table=table).ravel()[:3].tolist() == [
        255,
        255,
        254,
    ]
