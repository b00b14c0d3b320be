"""Very large tensors, and refusals past each limit."""

import numpy as np
import pytest

import padengine as pe
from helpers import (
    MODES,
    assert_same_bytes,
    counts,
    numpy_pad,
    random_bits,
    require_backend,
    run_isolated,
    soak_on,
)


@pytest.fixture(autouse=True)
def _give_memory_back():
    yield
    pe.empty_pool()


@pytest.mark.slow
@soak_on("reference")
def test_a_300_megabyte_image(backend):
    image = np.resize(random_bits(1_000_003, "u1"), (10_000, 10_000, 3))
    pairs = [(16, 17), (18, 19), (0, 0)]
    assert np.array_equal(pe.pad(image, pairs, "wrap").numpy(), np.pad(image, pairs, "wrap"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cpu", pytest.param("opencl", marks=pytest.mark.soak)])
@pytest.mark.parametrize("shape", [(2**31,), (2**15 + 1, 2**16)])
def test_more_elements_than_32_bits_can_index(name, shape):
    require_backend(name)
    x = np.resize(random_bits(1_000_003, "u1"), shape)
    with pe.use_backend(name):
        y = pe.pad(x, {-1: (0, 2)}, "reflect").numpy()
    assert_same_bytes(y[..., -2:], x[..., [-2, -3]])
    for got, want in zip(np.array_split(y[..., :-2], 64), np.array_split(x, 64), strict=True):
        assert np.array_equal(got, want)


def test_the_highest_rank(backend):
    x = np.arange(1, 9, dtype="f4").reshape((2, 2, 2) + (1,) * 61)
    widths = dict.fromkeys([0, 2, 9, 17, 30, 44, 63], (1, 0))
    y, dx = pe.value_and_grad(lambda t: t.pad(widths, "edge"))(x)
    assert_same_bytes(y, numpy_pad(x, widths, "edge"))
    assert dx.numpy().sum() == y.size


def test_past_the_largest_tensor(backend):
    x, limit = pe.tensor(np.ones(1, np.uint8)), pe.find_backend(backend).info.max_bytes
    before = counts()
    for call in (x.pad, lambda widths: pe.numpy.pad(np.ones(1, np.uint8), widths)):
        with pytest.raises(MemoryError, match=f"at most {limit:,} bytes"):
            call((0, limit))
    assert counts() == before
    assert x.pad(1).tolist() == [0, 1, 0]


def _under_a_memory_cap(name):
    import resource

    import psutil

    pe.set_backend(name)
    x = pe.tensor([1])
    assert x.pad(1).tolist() == [0, 1, 0]
    before, cap = counts(), psutil.Process().memory_info().vms + 600 * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    with pytest.raises(pe.OutOfMemoryError, match="no room for"):
        x.pad((0, 2**28)).numpy()
    assert counts() == before
    assert x.pad(1).tolist() == [0, 1, 0]


def test_under_a_memory_cap(backend):
    run_isolated(_under_a_memory_cap, backend)


@pytest.mark.parametrize("mode", MODES)
def test_the_longest_axis(backend, mode):
    for size in (2**60, 2**60 + 1, 2**62):
        x = np.broadcast_to(np.uint8(7), (size,))
        for start in (-2, size - 2):
            if size > 2**60:
                with pytest.raises(pe.ArgumentError, match="axis 0.*1,152,921,504,606,846,976"):
                    pe.numpy.window(x, [start], [5], mode)
            else:
                got = pe.numpy.window(x, [start], [5], mode, 7 if mode == "constant" else None)
                assert got.tolist() == [7] * 5
