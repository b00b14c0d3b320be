"""A full device, and writing to the user's own buffers."""

from itertools import product

import numpy as np
import pytest

import oracles
import padengine as pe
import properties
import strategies as some
from gpu_paths import launching, users
from helpers import GPU_BACKENDS, assert_same_bytes, counts, random_bits, require_backend
from padengine._runtime.pool import POOL

each_gpu = pytest.mark.parametrize("name", GPU_BACKENDS)
each_way = pytest.mark.parametrize(
    ("name", "options"),
    [("opencl", {"kind": "cpu"}), *product(GPU_BACKENDS, ({}, {"binding": 2048}))],
    ids=str,
)


@pytest.mark.parametrize("method", ["upload", "_launch"])
@pytest.mark.parametrize("failures", [1, 2])
def test_a_device_that_is_full_at_first_use_gets_an_empty_pool_and_another_try(
    method, failures, monkeypatch
):
    require_backend("opencl")
    backend, left = pe.find_backend("opencl"), [failures]
    works = getattr(backend, method)

    def full(*arguments):
        if left[0]:
            left[0] -= 1
            raise MemoryError("MEM_OBJECT_ALLOCATION_FAILURE")
        assert not POOL.idle()
        works(*arguments)

    with pe.use_backend("opencl"):
        pe.tensor(np.ones(1000)).dispose()
        assert POOL.idle()
        before = counts()
        with monkeypatch.context() as patch:
            patch.setattr(backend, method, full)
            if failures == 2:
                with pytest.raises(pe.OutOfMemoryError, match="'opencl' has no room.*FAILURE"):
                    pe.pad([1], 1)
                assert counts() == before
                return
            result = pe.pad([1], 1)
        assert result.tolist() == [0, 1, 0]


@pytest.mark.slow
@each_gpu
def test_a_devices_pool_is_sized_by_its_memory(name):
    require_backend(name)
    with pe.use_backend(name):
        pe.empty_pool()
        x = pe.tensor([1])
        x.pad((0, 150_000_000)).dispose()
        assert pe.memory().num_bytes < 100 and sum(block.capacity for block in POOL.idle()) > 2**29
        pe.set_pool_limit(pe.set_pool_limit(2**29 + 1))
        assert not POOL.idle()


def _draw_case(rng):
    x = some.array(rng, [np.dtype(name) for name in ("u1", "i2", "f4", "c16", "S3")])
    pairs = some.widths(rng, x.shape)
    modes, values, _ = properties.draw_sides(rng, x, [pair == (0, 0) for pair in pairs])
    if some.coin(rng):
        modes, values[...] = ((modes[0][0],) * 2,) * x.ndim, values[0, 0]
    want = oracles.side_by_side(x, properties.window_of(x.shape, pairs), modes, values)
    return x, (pairs, *properties.as_written(rng, modes, values)), want


@each_way
def test_a_halo_in_the_users_buffer(name, options):
    def prop(rng):
        x, arguments, want = _draw_case(rng)
        array = random_bits(want.shape, x.dtype, 9)
        array[tuple(slice(a, a + n) for n, (a, _) in zip(x.shape, arguments[0], strict=True))] = x
        t, read = users(array)
        assert pe.fill_halo(t, *arguments) is None
        assert read() == want.tobytes()

    with launching(name, **options) as seen:
        properties.check(prop, examples=40)
    assert (+seen).keys() - {"at an offset"} == {"regions"}


@each_way
def test_a_pad_into_the_users_buffer(name, options):
    def prop(rng):
        x, arguments, want = _draw_case(rng)
        out, read = users(random_bits(want.shape, x.dtype, 9))
        assert pe.pad(properties.maybe_tensor(rng, x), *arguments, out=out) is out
        assert read() == want.tobytes()

    with launching(name, **options):
        properties.check(prop, examples=40)


@each_gpu
def test_what_may_not_be_written_is_refused(name):
    x = np.arange(1, 6, dtype="f4")
    with launching(name):
        t, read = users(x)
        for call, message in [
            (lambda: pe.fill_halo(pe.tensor(x), 1), "'t' is immutable"),
            (lambda: pe.fill_halo(x, 1), "padengine.numpy.fill_halo"),
            (lambda: pe.fill_halo(t, 3), "leaves none"),
            (lambda: pe.grad(lambda u: pe.fill_halo(t, 1) or u)(x), "no gradient"),
            (lambda: pe.pad(x[:3], 1, out=pe.tensor(x)), "'out' is immutable"),
            (lambda: pe.pad(x, 1, out=t), r"'out' has shape \(5,\)"),
            (lambda: pe.pad(t, (-1, 1), out=t), "use fill_halo"),
        ]:
            with pytest.raises(pe.PadEngineError, match=message):
                call()
        with pe.use_backend("cpu"), pytest.raises(pe.ArgumentError, match="'cpu' is active"):
            pe.fill_halo(t, 1)
        assert read() == x.tobytes()


def test_opencl_takes_a_buffer_of_any_size_but_not_a_read_only_one():
    with launching("opencl"):
        import pyopencl as cl

        x, context = random_bits((3, 37), "u1"), pe.find_backend("temporary").queue.context
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        t = pe.from_native(cl.Buffer(context, flags, hostbuf=x), x.shape, x.dtype)
        assert_same_bytes(t.pad(1, "edge"), np.pad(x, 1, "edge"))
        with pytest.raises(pe.ArgumentError, match="read-only"):
            pe.fill_halo(t, 1)
