"""The tape. Each gradient is checked against the map that the forward pass itself shows."""

import itertools

import numpy as np
import pytest

import padengine as pe
from helpers import MODES, assert_same_bytes


def check_gradient(f, shape, order="C"):
    """Pad the cells' numbers to learn where each goes, then sum `dy` by number."""
    x = np.arange(1, np.prod(shape) + 1, dtype="f4").reshape(shape).copy(order)
    y = f(pe.tensor(x)).numpy()
    dy = np.random.default_rng(0).integers(1, 9, y.shape).astype("f4")
    want = np.bincount(y.astype(int).ravel(), dy.ravel(), x.size + 1)[1:].reshape(shape)
    assert_same_bytes(pe.grad(f)(x, dy), want.astype("f4"))


@pytest.mark.parametrize("mode", MODES)
def test_windows_and_crops(backend, mode):
    for start, length in itertools.product((-9, -2, 0, 1, 3, 6), (0, 1, 3, 8)):
        check_gradient(lambda x, s=start, n=length: pe.window(x, [s], [n], mode), (4,))
    for pair in itertools.product((-2, -1, 0, 5), repeat=2):
        check_gradient(lambda x, pair=pair: x.pad([(1, 0), pair], mode), (2, 5))
    check_gradient(lambda x: x.pad({1: 2}, mode), (0, 3))


@pytest.mark.parametrize("order", ["C", "F"])
def test_nested_pads(backend, order):
    def f(x):
        return pe.unpad(x.pad(2, "reflect").clone().pad({0: 3}, "wrap").pad(1), (0, 2))

    check_gradient(f, (3, 4), order)


def test_fan_out_sums(backend):
    def f(x):
        shared = x.pad((1, 0), "edge")
        return [shared, shared.pad((0, 1), "wrap"), x, x]

    dys = [[1, 2, 3], [10, 20, 30, 40], [100, 200], None]
    assert pe.grad(f)([5, 6], dys).tolist() == [174, 234]


def test_fan_out_across_layouts(backend):
    dy = np.float32([[1, 2, 3], [4, 5, 6]])
    assert_same_bytes(pe.grad(lambda x: [x, x])(dy, [dy, np.asfortranarray(dy)]), 2 * dy)


def test_grads_tells_arguments_apart_and_gives_zeros_for_an_unused_one(backend):
    x = pe.tensor([1, 2])
    got = pe.grads(lambda a, b, c: [a.pad(1, "edge"), b.pad(2, "edge")])([x, x, x])
    assert [dx.tolist() for dx in got] == [[2, 2], [3, 3], [0, 0]]


def test_only_the_results_survive_and_the_arguments_stay(backend):
    x, dy = pe.tensor([1, 2]), pe.tensor([1, 2, 3])
    run = pe.profile(lambda: pe.value_and_grad(lambda x: x.pad(0).pad((1, 0), "wrap"))(x, dy))
    assert [t.tolist() for t in run.result] == [[2, 1, 2], [2, 4]]
    assert run.new_tensors == 2 and not x.is_disposed and not dy.is_disposed
    assert [(k.name, k.backend) for k in run.kernels if k.name != "Pad"] == [("PadGrad", backend)]


def test_the_gradient_of_a_gradient(backend):
    def adjoint(dy):
        return pe.grad(lambda x: x.pad((2, -1), "reflect", None))([0, 0, 0, 0], dy)

    assert pe.grad(adjoint)(np.zeros(5, "f4"), [1, 2, 3, 4]).tolist() == [3, 2, 1, 2, 3]


def test_the_tape_sees_through_copies_and_disposal(backend):
    def f(x):
        return [x, pe.tidy(lambda: pe.tensor(x).pad(1, "edge").pad(1, "edge"))]

    assert pe.grad(f)([1, 2]).tolist() == [4, 4]


@pytest.mark.parametrize("dtype", ["f2", ">f4", "c8"])
def test_dy_takes_the_dtype_of_x(backend, dtype):
    dx = pe.grad(lambda x: x.pad((1, 0), "edge"))(np.ones(2, dtype), [1, 2, 4])
    assert_same_bytes(dx, np.array([3, 4], np.dtype(dtype).newbyteorder("=")))


def test_the_fill_has_no_part_in_the_gradient(backend):
    assert pe.grad(lambda x: x.pad(1, "constant", np.nan))([1], [np.inf, 2, np.nan]).tolist() == [2]


@pytest.fixture
def product(request):
    """A product op on the reference backend, under a name that no other test has."""
    name = request.node.name

    def product(a, b):
        return pe.backend.run_kernel(name, [a, b], None, a.shape, a.dtype)

    product.name = name
    pe.register_kernel(name, "reference", lambda _, __, a, b, out: np.multiply(a, b, out))
    with pe.use_backend("reference"):
        yield product
    pe.unregister_kernel(name, "reference")


def test_a_custom_gradient_reads_inputs_that_were_tidied_away(product):
    pe.register_gradient(product.name, lambda dy, xs, _: [product(dy, xs[1]), product(dy, xs[0])])

    def cube(x):
        return pe.tidy(lambda: product(product(x, x), x))

    assert pe.grad(cube)([2, 3]).tolist() == [12, 27]
    assert pe.grad(pe.grad(cube))([2, 3]).tolist() == [12, 18]
    assert pe.grad(pe.grad(pe.grad(cube)))([2, 3]).tolist() == [6, 6]


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (None, "no gradient.*register_gradient"),
        (lambda dy, xs, _: [dy.pad(1), None], r"shape \(3,\)"),
        (lambda dy, xs, _: [dy, pe.tensor([1], "f2")], "float16"),
        (lambda dy, xs, _: [dy], "2 inputs"),
        (lambda dy, xs, _: dy, "2 inputs"),
        (lambda dy, xs, _: [dy, np.ones(1, "f4")], "Tensor"),
    ],
)
def test_a_missing_or_wrong_gradient(product, gradient, message):
    if gradient:
        pe.register_gradient(product.name, gradient)
    with pytest.raises(pe.ArgumentError, match=message):
        pe.grad(lambda x: product(x, x))([1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: pe.grad(3), TypeError, "'f'"),
        (lambda: pe.grad(lambda x: x)(np.arange(2)), TypeError, "'x'.*int64"),
        (lambda: pe.grad(lambda x: x.pad(1).numpy())([1]), TypeError, "must return a Tensor"),
        (lambda: pe.grad(lambda x: x.pad(1))([1], [1, 2]), ValueError, r"'dy' has shape \(2,\)"),
        (lambda: pe.grad(lambda x: [x, x])([1], [[1]]), ValueError, "'dy' must be a list of 2"),
        (lambda: pe.grad(lambda x: pe.pad(x.numpy(), 1))([1]), ValueError, "does not come from"),
        (lambda: pe.grad(lambda x: pe.tensor(x, "f2"))([1]), ValueError, "'Cast' has no gradient"),
        (lambda: pe.grads(lambda x: x)(np.ones(2)), TypeError, "'xs'"),
        (lambda: pe.grad(lambda x: x.pad(1).pad(1).size / 0)([1]), ZeroDivisionError, "zero"),
    ],
)
def test_errors_leave_nothing_behind_even_while_the_traceback_is_held(
    backend, call, error, message
):
    before = pe.memory().num_bytes
    with pytest.raises(error, match=message) as caught:
        call()
    assert pe.memory().num_bytes == before, caught


def test_a_tensor_dy_is_never_cast():
    with pytest.raises(pe.ArgumentError, match="'dy'.*float16"):
        pe.grad(lambda x: x)([1], pe.tensor([1], "f2"))
