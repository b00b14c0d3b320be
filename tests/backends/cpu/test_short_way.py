"""The short way gives what Python would, from the same record."""

from contextlib import nullcontext
from functools import partial
from itertools import product

import numpy as np
import pytest

import padengine as pe
import properties
import strategies as some
from cpu_paths import calling
from helpers import assert_same_bytes, forget_plans, random_bits, run_isolated
from padengine.numpy import fill_halo, pad, pad_batch, unpad, window
from padengine_cpu._loading import loader
from short_way_helpers import CALLS, NUMBERS, ODD, a_torch_pad, is_taken_and_agrees, recording

X = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize("draw", CALLS)
def test_both_ways_agree(draw):
    if draw is a_torch_pad:
        pytest.importorskip("torch")
    taken = []
    properties.check(lambda rng: taken.append(is_taken_and_agrees(draw(rng, some.array(rng)))), 400)
    assert 60 < sum(taken) < 400


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8", ">f4"]
)
def test_every_fill_is_cast_alike(dtype):
    x = np.ones(2, dtype)
    taken = [
        is_taken_and_agrees(function)
        for value in NUMBERS
        for function in (
            partial(pad, x, 1, constant_values=value),
            partial(window, x, [-1], [2], "constant", value),
        )
    ]
    assert any(taken)


@pytest.mark.parametrize("number", ["i4", "u4", "f4"])
def test_a_number_with_fields_is_not_taken_for_the_plain_one(number):
    plain = np.ones(2, number)
    for x in (plain, plain.view((number, [("low", "i2"), ("high", "i2")]))):
        for function in (
            partial(pad, x, 1, constant_values=7),
            partial(window, x, [-1], [3], "constant", 7),
            partial(pad_batch, [x], size=3, constant_value=7),
            partial(pad_batch, [x], dtype="u4" if number == "u4" else "f8"),
            partial(pad_batch, [np.ones(2, "u1")], size=3, constant_value=7, dtype=x.dtype),
        ):
            assert is_taken_and_agrees(function) or x is not plain


def test_unlike_dtypes_of_one_user_defined_class_are_told_apart():
    scaled = np._core._multiarray_umath._get_sfloat_dtype()  # NumPy's own example of such a class
    x, y = np.ones(2).view(scaled(1.0)), np.ones(2).view(scaled(2.0))
    for function in (
        partial(pad, x, 0, "edge", out=y),
        partial(pad_batch, [x, y], mode="edge"),
        partial(pad_batch, [x], mode="edge", dtype=y.dtype),
    ):
        assert not is_taken_and_agrees(function)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_fill_just_past_the_largest_float32_is_refused_as_torch_refuses_it(sign):
    torch = pytest.importorskip("torch")
    from padengine.torch import pad as torch_pad

    largest = torch.finfo(torch.float32).max
    for value, fits in [(largest, True), (np.inf, True), (3.4028235e38, False)]:
        function = partial(torch_pad, torch.ones(2), (1, 1), "constant", sign * value)
        assert is_taken_and_agrees(function) == fits


@pytest.mark.parametrize("odd", [*ODD, 2**27, 2**56 - 1, 2**62], ids=repr)
def test_odd_and_overflowing_arguments_are_pythons(odd):
    x = np.ones((2, 2, 2))
    for function in (
        partial(pad, x, odd),
        partial(pad, x, [(odd, odd)] * 3, "wrap"),
        partial(pad, x, 1, odd),
        partial(pad, x, 1, out=odd),
        partial(unpad, x, odd),
        partial(window, x, [odd] * 3, [1] * 3, "reflect"),
        partial(window, x, [0] * 3, [odd] * 3),
        partial(pad_batch, [x, odd]),
        partial(pad_batch, [x], multiple=odd),
        partial(pad_batch, [x], align=odd),
        partial(pad_batch, [x], overflow=odd),
        lambda: fill_halo(x, odd) or x,
    ):
        is_taken_and_agrees(function)


def _pad_axes_of_one_cell():
    pe.set_backend("cpu")
    strides = 2**63 - 1, -(2**63), 2**62, -(2**62), (2**64 + 2) // 3
    for stride, dtype, mode in product(strides, "Bh", ("constant", "edge")):
        values = random_bits((40, 1), dtype)
        x = np.lib.stride_tricks.as_strided(values, strides=(values.itemsize, stride))
        want = np.pad(values, [(0, 0), (1, 20)], mode)
        assert_same_bytes(pad(x, [(0, 0), (1, 20)], mode), want)
        means = np.arange(40, dtype="f4")[:, None]  # Each row is then converted on its own.
        assert_same_bytes(pad(x, [(0, 0), (1, 20)], "edge", mean=means)[:, :1], values - means)
        batch, _ = pad_batch([x], mode=mode, size=[None, 21], dtype="f4")
        assert_same_bytes(batch[0], want[:, 1:].astype("f4"))


def test_an_axis_of_one_cell_may_have_any_stride():
    run_isolated(_pad_axes_of_one_cell)


def test_an_out_that_overlaps_or_is_read_only_is_refused():
    memory = np.zeros(8)
    for out, message in [(memory[2:6], "overlaps"), (np.broadcast_to(np.zeros(4), 4), "read-only")]:
        with pytest.raises(pe.ArgumentError, match=message):
            pad(memory[1:3], 1, out=out)
    assert is_taken_and_agrees(lambda: pad(memory[:2], 1, out=memory[2:6]))


def test_an_overlap_is_seen_through_a_negative_stride():
    memory = np.zeros(12)
    pe.warm_up()
    for x, out in [(memory[7:3:-1], memory[:6]), (memory[:4], memory[7:1:-1])]:
        for call in (partial(pad, x, 1, out=out), partial(pad_batch, [x], size=6, out=out[None])):
            with pe.use_backend("cpu"), pytest.raises(pe.ArgumentError, match="overlaps"):
                call()
    assert is_taken_and_agrees(lambda: pad(memory[11:7:-1], 1, out=memory[5::-1]))


@pytest.mark.parametrize(
    "call",
    [
        partial(pad, X, {0: 1, -1: (2, 0)}, ["wrap", ("constant", "edge")], constant_values={1: 5}),
        partial(pad, X, {0: 1}, mean=np.arange(4.0)[::-1], std=np.float32(2), dtype=np.float16),
        partial(window, X, (-1, 0), (5, 4), "constant", (1, 2, 3, 4), dtype=np.dtype("f4")),
        partial(pad_batch, [X, X[1:]], size={0: 2}, overflow="crop", align="center", mean=1),
        partial(pad_batch, [X, X[1:]], dtype="i2", out=np.zeros((2, 3, 4), "i2", order="F")),
        partial(pad_batch, [[1, 2], []], constant_value=-100, max_size=4),
    ],
)
def test_no_keyword_leaves_the_short_way(call):
    assert is_taken_and_agrees(call)


def test_a_border_is_found_by_value():
    mean, modes = np.zeros(4, "f4"), ["edge", "edge"]
    for step in range(3):
        mean[0], modes[0] = step, ("edge", "wrap", "reflect")[step]
        assert is_taken_and_agrees(partial(pad, X, {0: 1}, modes, mean=mean))
        assert is_taken_and_agrees(partial(pad, X, {0: 1}, modes, mean=mean.view("i4")))
    for value in (0.0, -0.0, 0, False, 1, 1.0, np.float32(1), np.float32(1).view("i4")):
        assert is_taken_and_agrees(partial(pad, X, 1, constant_values=value))
    for dtype in (int, float, np.dtype("f4"), np.dtype("i4")):
        assert is_taken_and_agrees(partial(pad, X, 1, dtype=dtype))


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f4").newbyteorder("<"), np.dtype("q")])
def test_a_dtype_is_read_once_and_is_the_results_own(dtype):
    reads = []

    def read_border(*arguments):
        reads.append(arguments)
        return loader._read_border(*arguments)

    forget_plans()
    with calling(read_border=read_border):
        assert pad(X, 1, dtype=dtype).dtype is pad(X, 2, dtype=dtype).dtype is dtype
    assert len(reads) == 1


@pytest.mark.parametrize("shape", [(0,), (0, 1), (0, 4)])
def test_an_empty_colour_is_refused(shape):
    empty, pixels = np.ones(shape), X.astype("u1")
    for name, call in [
        ("constant_value", partial(window, X, (-1, 0), (4, 4), "constant", empty)),
        ("constant_value", partial(pad_batch, [X, X[1:]], constant_value=empty)),
        ("constant_value", partial(fill_halo, X.copy(), {0: 1}, "constant", empty)),
        ("constant_value", partial(pe.pad, X, {0: 1}, "constant", empty)),
        ("mean", partial(pad, X, {0: 1}, mean=empty)),
        ("table", partial(pad, pixels, {0: 1}, table=np.ones((*shape, 256)))),
    ]:
        with recording() as records, pytest.raises(pe.ArgumentError, match=f"'{name}'.*length 0"):
            call()
        assert not records


def test_a_cast_that_fails_leaves_out_as_it_was():
    pe.warm_up()
    out = np.full((2, 3), 9, "u1")
    with pe.use_backend("cpu"), pytest.raises(pe.ArgumentError, match=r"arrays\[1\].*uint8"):
        pad_batch([np.arange(3), np.array([300])], dtype="u1", out=out)
    assert (out == 9).all()


def test_an_array_that_warns_when_written_is_left_to_python():
    grid, _ = np.broadcast_arrays(np.zeros(6), np.zeros((3, 1)))
    assert not is_taken_and_agrees(lambda: fill_halo(grid, [(0, 0), (1, 1)]) or grid)


def test_a_subnormal_is_no_integer_fill_when_subnormals_are_flushed():
    torch = pytest.importorskip("torch")
    function = partial(window, np.ones(2, "i4"), [-1], [2], "constant", 5e-324)
    torch.set_flush_denormal(True)
    try:
        assert not is_taken_and_agrees(function)
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.parametrize("closer", ["backend", "Pad", "profile"])
def test_it_is_closed_for_another_backend_or_kernel_and_in_a_profile(closer):
    kernel, function = pe.get_kernel("Pad", "cpu"), partial(pad, X, 1)
    assert is_taken_and_agrees(function)
    with recording() as records:
        if closer.startswith("Pad"):
            pe.register_kernel(closer, "cpu", lambda *arguments: kernel(*arguments))
        try:
            with pe.use_backend("reference") if closer == "backend" else nullcontext():
                pe.profile(function) if closer == "profile" else function()
        finally:
            pe.register_kernel("Pad", "cpu", kernel)
    assert [is_long for _, is_long in records] == [True] * (closer != "backend")
    assert is_taken_and_agrees(function)
