"""Cases that the property tests are too small or too regular to reach."""

import asyncio

import numpy as np
import pytest

import oracles
import padengine as pe
from helpers import assert_same_bytes, counts, random_bits


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.pad(1, constant_value=x),
        lambda x: [x.pad(1), pe.pad([x, x], 1)],
        lambda x: [x.pad(1), pe.tensor([x, x]).pad(1)],
    ],
)
def test_a_gradient_that_would_miss_a_term_is_refused(backend, f):
    with pytest.raises(ValueError, match="no gradient passes"):
        pe.grad(f)([3])


def test_a_tensor_fill_that_is_no_argument_is_a_constant(backend):
    fill = pe.tensor(5)
    assert pe.grad(lambda x: x.pad(1, constant_value=fill))([3]).tolist() == [1]


def test_a_task_started_under_a_tape_records_nothing_once_it_has_ended():
    async def later(x):
        before = counts()
        x.pad(1)
        assert counts() == before

    async def main():
        tasks, x = [], pe.tensor([1])
        pe.grad(lambda t: tasks.append(asyncio.create_task(later(x))) or t.pad(1))(x)
        await tasks[0]

    asyncio.run(main())


@pytest.mark.parametrize("size", [10, 10**6])
def test_a_tensors_array_cannot_be_made_writable(backend, size):
    with pytest.raises(ValueError, match="WRITEABLE"):
        pe.tensor(np.zeros(size, "f4")).numpy().flags.writeable = True


def test_equal_dtypes_share_a_plan_and_keep_their_own_type(backend):
    fields = [("a", "i4")]
    for dtype in ["q", "l", fields, (np.record, fields), np.dtype("l", metadata={"unit": "m"})]:
        x = np.ones(5, dtype)
        for y in (pe.numpy.pad(x, 1), pe.numpy.pad(x, 1), pe.pad(x, 1).numpy()):
            assert (y.dtype.type, y.dtype.metadata) == (x.dtype.type, x.dtype.metadata)


@pytest.mark.parametrize("dtype", "gG")
def test_a_long_double_fill_has_no_stray_bytes(backend, dtype):
    x = np.ones(2, dtype)
    assert pe.pad(x, 1, "edge", 0).tolist() == [1] * 4
    assert not any(pe.pad(x, 1, constant_value=0).numpy()[:1].tobytes())


@pytest.mark.parametrize(
    ("x", "pairs", "colour"),
    [
        (random_bits((2, 3, 40, 40), "u2"), [(1, 1), (0, 0), (0, 0), (0, 0)], (3, 1, 1)),
        (random_bits((2, 3, 40, 40), "u2"), [(1, 1), (0, 0), (0, 0), (0, 0)], (3, 1, 40)),
        (random_bits((9, 900, 3), "u1")[..., ::-1], [(2, 2), (3, 3), (0, 0)], (3,)),
        (random_bits((90, 3, 5, 5), "u1"), [(0, 0), (0, 0), (1, 1), (1, 1)], (3, 1, 1)),
    ],
    ids=["wide items", "wide items, two axes", "reversed channels", "small planes"],
)
def test_colours(backend, x, pairs, colour):
    fill = random_bits(colour, x.dtype, 1)
    want = oracles.gathered(x, oracles.source_indices(x.shape, pairs, "constant"), fill)
    assert_same_bytes(pe.pad(x, pairs, constant_value=fill), want)


def test_every_16_bit_float_survives_a_sum(backend):
    dy = np.arange(2**16, dtype=np.uint16).view(np.float16)
    dx = pe.grad(lambda t: t.pad((0, 1), "edge"))(dy, np.append(dy, dy[:1]))
    want = np.where(np.isnan(dy), np.float16("nan"), np.where(dy == 0, np.float16(0), dy))
    assert_same_bytes(dx, want)


def test_a_priority_must_be_a_number():
    with pytest.raises(TypeError, match="'priority' is a str"):
        pe.register_backend("mine", pe.backend.HostBackend, "high")
    assert pe.find_backend("mine") is None


def test_a_dtype_that_numpy_cannot_parse_is_named():
    with pytest.raises(pe.ArgumentTypeError, match="pad: 'dtype' is"):
        pe.pad([1], 1, dtype="(2,")


def test_a_member_that_cannot_be_read_is_named():
    torch = pytest.importorskip("torch")
    with pytest.raises(pe.ArgumentTypeError, match=r"'arrays\[1\]' cannot be read"):
        pe.numpy.pad_batch([torch.ones(2), torch.ones(2, requires_grad=True)])


def test_no_gradient_passes_through_the_fill_of_a_lazy_window():
    lazy = pytest.importorskip("dask.array").ones(2, dtype="f4")
    with pytest.raises(pe.ArgumentError, match="no gradient passes through a fill"):
        pe.grad(lambda x: [x.pad(1), pe.window(lazy, [-1], [3], constant_value=x)])([1.0])
