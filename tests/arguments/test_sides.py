"""A mode and a fill for each side, through each front end that takes them."""

import dask.array as da
import numpy as np
import pytest

import padengine as pe
import padengine.dask
from helpers import assert_same_bytes, temporary_backend
from oracles import side_by_side

X = np.arange(1, 13, dtype="i2").reshape(3, 4)
MODES = [("constant", "edge"), ("wrap", "constant")]
WIDTHS, WINDOW = [(1, 2), (5, 1)], [(-1, 6), (-5, 10)]
WANT = side_by_side(X, WINDOW, MODES, np.array([[7, 0], [0, 9]], "i2"))
FILLS = {0: 7, -1: (0, 9)}


def test_a_known_answer(backend):
    got = pe.pad([[1, 2]], 1, {0: ("constant", "edge"), 1: ("wrap", "constant")}, {0: 7, 1: 9})
    assert got.tolist() == [[7, 7, 7, 9], [2, 1, 2, 9], [2, 1, 2, 9]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: pe.tensor(X).pad(WIDTHS, MODES, FILLS),
        lambda: pe.window(X, (-1, -5), (6, 10), MODES, FILLS),
        lambda: pe.numpy.window(X, (-1, -5), (6, 10), dict(enumerate(MODES)), FILLS),
        lambda: pe.numpy.pad(X, WIDTHS, MODES, constant_values=FILLS),
        lambda: pe.numpy.pad(X, WIDTHS, tuple(MODES), constant_values=[(7, 5), (5, 9)]),
        lambda: padengine.dask.pad(da.from_array(X, 2), WIDTHS, MODES, FILLS).compute(
            scheduler="sync"
        ),
    ],
)
def test_each_front_end(backend, call):
    assert_same_bytes(call(), WANT)


def test_mixed_modes_take_one_pass(backend):
    assert [k.name for k in pe.profile(lambda: pe.pad(X, WIDTHS, MODES)).kernels] == ["Pad"]


def test_sides_that_agree_where_they_are_reached_are_a_plain_pad(backend):
    run = pe.profile(lambda: pe.pad(X, [(0, 2), (1, 0)], [("wrap", "edge"), ("edge", "wrap")]))
    assert [kernel.name for kernel in run.kernels] == ["Pad"]
    assert_same_bytes(run.result, np.pad(X, [(0, 2), (1, 0)], "edge"))


def test_a_flat_sequence_means_axes():
    want = np.pad(np.pad(X, [(1, 1), (0, 0)], "edge"), [(0, 0), (1, 1)], "wrap")
    assert_same_bytes(pe.pad(X, 1, ("edge", "wrap")), want)


def test_a_colour_on_one_side_and_a_number_on_another(backend):
    got = pe.pad(np.ones((1, 3), "u1"), {0: 1}, constant_value={0: ((7, 8, 9), 5)})
    assert got.tolist() == [[7, 8, 9], [1, 1, 1], [5, 5, 5]]


def test_a_side_with_no_fill_takes_the_zero_point(backend):
    t = pe.tensor([[1]], "u1", quantization=pe.Quantization(0.5, 3))
    assert t.pad([(1, 1), (1, 0)], [("constant", "edge"), "constant"], {1: 9}).tolist() == [
        [9, 3],
        [9, 1],
        [9, 1],
    ]


def test_mirror_pad_keeps_its_limit_on_each_side():
    assert pe.mirror_pad([1, 2], [(1, 2)], [("reflect", "symmetric")]).tolist() == [2, 1, 2, 2, 1]
    with pytest.raises(pe.ArgumentError, match="'reflect' allows 0 to 1"):
        pe.mirror_pad([1, 2], [(2, 1)], [("reflect", "symmetric")])


def test_a_backend_with_only_pad_builds_the_result_and_refuses_the_gradient():
    with temporary_backend(pe.backend.HostBackend):
        pe.register_kernel("Pad", "temporary", pe.get_kernel("Pad", "reference"))
        assert_same_bytes(pe.tensor(X).pad(WIDTHS, MODES, FILLS), WANT)
        with pytest.raises(pe.BackendError, match="PadGrad"):
            pe.grad(lambda x: x.pad(WIDTHS, MODES))(X.astype("f4"))


def test_no_gradient_is_lost_through_a_dict_of_fills():
    with pytest.raises(pe.PadEngineError):
        pe.grad(lambda x: pe.pad([1], 1, constant_value={0: x}))([2])


@pytest.mark.parametrize("pad", [pe.pad, padengine.dask.pad, pe.numpy.fill_halo])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["edge"],), "'mode' has 1 entries; it needs 2"),
        (({0: "edge"},), "'mode' leaves out axis 1"),
        (({0: "edge", 2: "edge"},), "'mode' names axis 2"),
        (({1: "edge", -1: "edge"},), "'mode' names axis 1 twice"),
        ((["edge", "mean"],), "'mode' on axis 1 is 'mean'"),
        ((["edge", ("wrap",) * 3],), "'mode' on axis 1"),
        ((["edge", None],), "'mode' on axis 1"),
        ((["edge", "wrap"], 3), "'constant_value' is 3.*no fill"),
        ((["constant", "wrap"], {1: 3}), "axis 1: 'constant_value' is 3.*no fill"),
        (("constant", {0: (1, 0.5)}), "axis 0: 'constant_value' is 0.5"),
        (("constant", {"a": 1}), "an axis in 'constant_value'"),
        (("constant", {0: [1, 2, 3]}), "'constant_value'.*axis 1"),
    ],
)
def test_bad_sides(pad, arguments, message):
    x = X.copy()
    with pytest.raises(pe.ArgumentError, match=message):
        pad(x, 1, *arguments)
    assert_same_bytes(x, X)


def test_numpys_pad_refuses_what_it_cannot_mix():
    for options in ({"reflect_type": "odd"}, {"stat_length": 2}, {"constant_values": 1}):
        with pytest.raises(pe.ArgumentError, match=next(iter(options))):
            pe.numpy.pad(X, 1, ["reflect", "edge"], **options)
    with pytest.raises(pe.ArgumentTypeError, match="object"):
        pe.numpy.pad(X.astype(object), 1, ["reflect", "edge"])


@pytest.mark.parametrize(
    ("align", "overflow", "pairs"),
    [
        ("start", "crop", ((0, -3), (0, 2))),
        ("center", "crop", ((-1, -2), (1, 1))),
        ("end", "crop", ((-3, 0), (2, 0))),
        ("end", "keep", ((0, 0), (2, 0))),
    ],
)
def test_an_axis_longer_than_the_size(align, overflow, pairs):
    assert pe.paddings_for((7, 2), size=4, align=align, overflow=overflow) == pairs


def test_overflow_comes_before_the_multiple():
    assert pe.paddings_for((9, 9), size=4, multiple=(2, 3), overflow="keep") == ((0, 1), (0, 0))
    assert pe.paddings_for((9, 9), size=4, multiple=(2, 3), overflow="crop") == ((0, -5), (0, -3))
    with pytest.raises(pe.ArgumentError, match="'overflow' is 'cut'"):
        pe.paddings_for((1,), size=2, overflow="cut")
