"""What the ops accept, and how they refuse the rest."""

from decimal import Decimal

import ml_dtypes
import numpy as np
import pytest

import padengine as pe
from helpers import assert_same_bytes

GRID = np.arange(1, 7, dtype="u1").reshape(2, 3)


def test_each_form_of_paddings(backend):
    pairs = ((1, 2), (0, 3))
    for paddings, meaning in (
        (2, 2),
        (np.uint8(2), 2),
        ([1, 2], (1, 2)),
        (pairs, pairs),
        (np.array(pairs, "u8"), pairs),
        ([np.array([1, 2]), range(0, 4, 3)], pairs),
        (pe.tensor(pairs, "int32"), pairs),
        ({0: (1, 2), -1: np.array([0, 3])}, pairs),
        ({np.int64(1): 2}, ((0, 0), (2, 2))),
        ({}, 0),
    ):
        padded = pe.pad(GRID, paddings, "wrap")
        assert_same_bytes(padded, np.pad(GRID, meaning, "wrap"))
        assert_same_bytes(pe.unpad(padded, paddings), GRID)


BAD_VALUES = [
    (lambda x: pe.pad(x, [(1, 1)]), r"pad: 'paddings'.*\(2, 2\)"),
    (lambda x: pe.pad(x, [(1, 1), (1, 1, 1)]), "'paddings' on axis 1.*pair"),
    (lambda x: pe.pad(x, [(1, 1), (1, 1.5)]), "'paddings' on axis 1 holds 1.5.*integers"),
    (lambda x: pe.pad(x, np.ones((2, 2))), "'paddings' on axis 0.*integers"),
    (lambda x: pe.pad(x, [(1, 1), 1]), "'paddings'"),
    (lambda x: pe.pad(x, True), "'paddings'"),
    (lambda x: pe.pad(x, None), "'paddings'"),
    (lambda x: pe.pad(x, "11"), "'paddings'"),
    (lambda x: pe.pad(x, {2: 1}), "'paddings' names axis 2.*-2 to 1"),
    (lambda x: pe.pad(x, {1: 1, -1: 1}), "axis 1 twice"),
    (lambda x: pe.pad(x, {1: (-2, -2)}), "'paddings' crops 4 cells from axis 1"),
    (lambda x: pe.pad(x, {1: (-3, 1)}, "edge"), "axis 1.*'edge'"),
    (lambda x: pe.pad(x, 1, "mirror"), "'mode' is 'mirror'.*symmetric"),
    (lambda x: pe.pad(x, 1, 5), "'mode' is 5"),
    (lambda x: pe.pad(x, 1, "edge", 5), "'constant_value'.*no fill"),
    (lambda x: pe.pad(x, 1, "constant", 300), "'constant_value' is 300.*uint8"),
    (lambda x: pe.pad(x, 1, "constant", (1, 2, 3)), "'constant_value'.*axis 1.*padded"),
    (lambda x: pe.pad(x, {0: 1}, "constant", (1, 2)), "'constant_value'.*axis 1.*1 or 3"),
    (lambda x: pe.pad(x, 1, "constant", [[[1]]]), "'constant_value'.*rank"),
    (lambda x: pe.pad(x, 1, output_quantization=pe.Quantization(1, 0)), "quantised 'x'"),
    (lambda x: pe.pad3d(x, [(1, 1)] * 3), "pad3d: 'x'.*rank 3"),
    (lambda x: pe.pad2d(x, (1, 1)), "pad2d: 'paddings'"),
    (lambda x: pe.mirror_pad(x, {1: 3}, "reflect"), "mirror_pad: 'paddings'.*axis 1.*0 to 2"),
    (lambda x: pe.mirror_pad(x, 1, "wrap"), "mirror_pad: 'mode'"),
    (lambda x: pe.window(x, [0], [1, 1]), "window: 'start' has 1 entries"),
    (lambda x: pe.window(x, [0, 0.5], [1, 1]), "'start' on axis 1"),
    (lambda x: pe.window(x, [0, 0], [1, -1]), "'shape' is -1 on axis 1"),
    (lambda x: pe.unpad(x, {1: -1}), "unpad: 'paddings'.*axis 1"),
    (lambda x: pe.unpad(x, {0: (2, 1)}), "unpad: 'paddings'.*axis 0"),
]


@pytest.mark.parametrize(("call", "message"), BAD_VALUES)
def test_bad_input_is_named_before_anything_is_allocated(backend, call, message):
    def attempt():
        with pytest.raises(ValueError, match=message) as caught:
            call(x)
        assert isinstance(caught.value, pe.PadEngineError)

    for x in (GRID, pe.tensor(GRID)):  # noqa: B007
        before = pe.memory()
        assert pe.profile(attempt).peak_bytes == before.num_bytes
        assert pe.memory() == before


@pytest.mark.parametrize(
    "x", [None, "abc", ["a"], {1}, [None], np.array([object()]), len], ids=type
)
def test_what_is_not_a_tensor(x):
    with pytest.raises(pe.ArgumentTypeError, match="Argument 'x' passed to 'window' must be"):
        pe.window(x, [0], [1])


def test_ragged_lists():
    with pytest.raises(pe.ArgumentError, match="'x' is not rectangular"):
        pe.pad([[1], [1, 2]], 1)


FILLS = [
    # dtype, fills that it holds, fills that it does not
    ("?", [True, 0, 1.0], [2, -1, 0.5, np.nan, "x"]),
    ("u1", [255, 3.0, True, 2 + 0j, np.int64(7)], [256, -1, 2.5, 1j, "1", np.int64(-1)]),
    ("u1", [np.array(7), np.array([7.0])], [np.array(-1), np.array([256]), np.array(np.nan)]),
    (">i4", [-(2**31), 258], [2**31, 2.7, np.nan, np.inf, [1, [2]], {1}, [None]]),
    ("i8", [2**63 - 1, np.uint64(2**60 + 3)], [2**63, 2.0**63, np.array(2**63, "u8")]),
    ("i8", [Decimal(3)], [Decimal("3.5"), np.array(2.0**63), np.datetime64("2020")]),
    ("u8", [2**64 - 1, [2**63 + 1]], [2**64, -1, np.array(-1)]),
    ("f2", [0.1, -0.0, np.nan, -np.inf, 2049, 1e-10], [1e5, 70_000, 1j, "1.5"]),
    (">f4", [1.1, 2**70, Decimal("1.5")], [1e39, 10**400, {1}, [None]]),
    ("c8", [1 + 2j, 3, complex(np.nan, -0.0)], [1e39j, complex(np.inf, 1e39), "1"]),
    (ml_dtypes.bfloat16, [1.1, 7, np.nan, np.inf], [1e39, 1j]),
    (ml_dtypes.float8_e4m3fn, [1.5, np.nan], [1000, np.inf]),
    (ml_dtypes.int4, [7, -8], [8, 1.5]),
    ("M8[D]", ["2020-01-02", "NaT", np.datetime64("2020"), 5], ["2020-01-02T03", 1.5, "x"]),
    ("M8[ns]", ["2020-01-02"], ["3000-01-01", np.timedelta64(1, "ns")]),
    ("m8[s]", [np.timedelta64(1, "h"), "NaT", 5], [np.timedelta64(1, "ms"), np.datetime64(1, "s")]),
    ("U2", ["", "é", "ab"], ["abc", 123]),
    ("S2", [b"a", "ab"], [b"abc", "é"]),
    ("V2", [b"ab"], [b"abc"]),
    ([("a", "i2", 2), ("b", "i1, i1")], [((1, 2), (3, 4))], [((1, 2.5), (3, 4))]),
    ("u1, f4", [(1, 2.5), 0], [(1, 2, 3), (300, 0), (1.5, 0), (0, 1e39)]),
]


@pytest.mark.parametrize(("dtype", "good"), [row[:2] for row in FILLS], ids=str)
def test_fills_that_fit(backend, dtype, good):
    for value in good:
        got = pe.pad(np.zeros(1, dtype), (1, 0), "constant", value).numpy()[:1]
        exact = value.real if isinstance(value, complex) and got.dtype.kind != "c" else value
        assert_same_bytes(got, np.array(exact, dtype).reshape(1))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(dtype, value) for dtype, _, bad in FILLS for value in bad],
    ids=lambda v: str(v)[:20],
)
def test_fills_that_do_not_fit(dtype, value):
    with pytest.raises(pe.ArgumentError, match="'constant_value'.*cannot hold"):
        pe.pad(np.zeros(1, dtype), 1, "constant", value)


def test_a_fill_keeps_its_nan_payload(backend):
    nan = np.uint32(0xFFA00001).view("f4")
    got = pe.pad(np.zeros(1, "f4"), (1, 0), "constant", nan).numpy()
    assert got.view("u4").tolist() == [0xFFA00001, 0]


@pytest.mark.parametrize("order", ["C", "F"])
def test_colours_broadcast_over_the_unpadded_axes(backend, order):
    image, colour = np.ones((2, 2, 3), "u1", order), np.uint8([7, 8, 9])
    want = np.tile(colour, (3, 4, 1))
    want[1:, :2] = 1
    assert_same_bytes(pe.pad(image, {0: (1, 0), 1: (0, 2)}, "constant", (7, 8, 9)), want)
    planes = pe.pad(image.T, {2: (1, 0), 1: (0, 2)}, "constant", pe.tensor(colour[:, None, None]))
    assert_same_bytes(planes, want.T)


@pytest.mark.parametrize(
    ("keywords", "want"),
    [
        ({"size": 8}, ((0, 3), (0, 0))),
        ({"size": (8, None), "align": "center"}, ((1, 2), (0, 0))),
        ({"multiple": 4, "align": "end"}, ((3, 0), (0, 0))),
        ({"size": (None, 9), "multiple": np.array([1, 5])}, ((0, 0), (0, 2))),
    ],
)
def test_paddings_for(keywords, want):
    assert pe.paddings_for((5, 8), **keywords) == want


@pytest.mark.parametrize(
    ("shape", "keywords", "message"),
    [
        ((5, 8), {}, "'size', 'multiple' or both"),
        ((5, 8), {"size": 6}, "'size' on axis 1 is 6; it must be 8 or more"),
        ((5, 8), {"multiple": (2, 0)}, "'multiple' on axis 1 is 0"),
        ((5, 8), {"multiple": (2,)}, "'multiple' has 1 entries"),
        ((5, 8), {"multiple": 2, "align": "middle"}, "'align'.*center"),
        ((5, -1), {"multiple": 2}, "'shape' on axis 1"),
        (5, {"multiple": 2}, "'shape'"),
    ],
)
def test_paddings_for_refuses(shape, keywords, message):
    with pytest.raises(pe.ArgumentError, match=message):
        pe.paddings_for(shape, **keywords)
