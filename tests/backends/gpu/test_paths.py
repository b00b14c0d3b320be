"""The paths of the GPU backends that a roomy software device would never take."""

import shutil
from functools import cache

import numpy as np
import pytest

import padengine as pe
import properties
from helpers import (
    assert_same_bytes,
    forget_plans,
    missing,
    numpy_pad,
    random_bits,
    require_backend,
    run_isolated,
    temporary_backend,
)

PAD_AND_GRADIENT = [*properties.OF_THE_PLAIN_PAD, *properties.OF_THE_GRADIENT]


def like_a_gpu():
    """The kernels and the float handling that OpenCL picks for a graphics card."""
    from padengine_opencl import OpenCLBackend

    backend = OpenCLBackend()
    backend._prefers_runs = backend._keeps_subnormals = False
    return backend


@cache
def small_webgpu(binding, groups, buffer=2**28):
    import wgpu

    from padengine_webgpu import WebGPUBackend

    limits = {
        "max-storage-buffer-binding-size": binding,
        "max-compute-workgroups-per-dimension": groups,
        "max-buffer-size": buffer,
        "min-storage-buffer-offset-alignment": 256,
        "max-compute-invocations-per-workgroup": 256,
    }
    device = wgpu.gpu.request_adapter_sync().request_device_sync(required_limits=limits)
    assert device.limits["max-storage-buffer-binding-size"] == binding
    return WebGPUBackend(device=device)


@pytest.mark.parametrize("prop", PAD_AND_GRADIENT)
def test_opencl_kernels_for_graphics_cards(prop):
    require_backend("opencl")
    with temporary_backend(like_a_gpu):
        properties.check(prop)


@pytest.mark.parametrize("prop", properties.OF_THE_PLAIN_PAD)
def test_webgpu_spans_for_graphics_cards(prop, monkeypatch):
    require_backend("webgpu")
    monkeypatch.setattr(pe.find_backend("webgpu"), "_prefers_words", True)
    with pe.use_backend("webgpu"):
        properties.check(prop)


@pytest.mark.parametrize("prop", properties.OF_THE_PLAIN_PAD)
def test_opencl_shares_meet_anywhere(prop, monkeypatch):
    require_backend("opencl")
    monkeypatch.setattr("padengine_opencl._kernels.SHARE", 700)
    monkeypatch.setattr("padengine_opencl._kernels.WIDEST_ITEM", 24)
    forget_plans()
    with pe.use_backend("opencl"):
        properties.check(prop)
    forget_plans()


def test_opencl_says_when_the_device_has_no_float64(monkeypatch):
    require_backend("opencl")
    monkeypatch.setattr(pe.find_backend("opencl"), "_has_float64", False)
    with pe.use_backend("opencl"):
        assert pe.pad(np.array([0.1]), 1, "edge").tolist() == [0.1] * 3
        with pytest.raises(pe.BackendError, match="no float64 arithmetic"):
            pe.grad(lambda t: t.pad(1, "edge"))(np.ones(3))


@pytest.mark.parametrize("prop", PAD_AND_GRADIENT)
@pytest.mark.parametrize(("binding", "groups"), [(2048, 65535), (2**20, 3)])
def test_webgpu_splits_to_lowered_limits(binding, groups, prop):
    require_backend("webgpu")
    with temporary_backend(lambda: small_webgpu(binding, groups)):
        properties.check(prop, max_examples=40)


@pytest.mark.parametrize("prop", properties.OF_THE_GRADIENT)
def test_webgpu_splits_long_sums(prop, monkeypatch):
    require_backend("webgpu")
    monkeypatch.setattr("padengine_webgpu._pad_grad.MOST_ITERATIONS", 150)
    with temporary_backend(lambda: small_webgpu(8192, 65535)):
        properties.check(prop, max_examples=40)


def test_webgpu_splits_a_colour_table():
    require_backend("webgpu")
    x, colour = random_bits((3, 1500), "u2"), random_bits(1500, "u2", 1)
    with temporary_backend(lambda: small_webgpu(2048, 65535)):
        assert_same_bytes(pe.pad(x, {0: 1}, constant_value=colour), np.vstack([colour, x, colour]))


def test_webgpu_refuses_a_tensor_past_the_buffer_limit():
    require_backend("webgpu")
    with temporary_backend(lambda: small_webgpu(2048, 65535, 2**16)):
        with pytest.raises(MemoryError, match="at most 65,536 bytes"):
            pe.pad([1], 2**13)
        assert pe.pad([1], (0, 2**14 - 1)).numpy().sum() == 1


def test_a_sum_of_more_terms_than_a_shader_may_loop(backend):
    dx = pe.grad(lambda t: t.pad([(0, 400), (300, 0)], "edge"))(np.ones((2, 2), "f4"))
    assert dx.tolist() == [[301, 1], [401 * 301, 401]]


def test_wgpu_holds_no_more_buffers_after_a_thousand_pads():
    require_backend("webgpu")
    import gc

    import wgpu

    def native_buffers():
        gc.collect()
        pe.empty_pool()
        pe.synchronize()
        return wgpu.diagnostics.wgpu_native_counts.get_dict()["Buffer"]["count"]

    with pe.use_backend("webgpu"):
        before = native_buffers()
        held = pe.tensor([1])
        assert native_buffers() == before + 1
        for width in range(1000):
            held.pad(width, "wrap").numpy()
        held.dispose()
        assert native_buffers() == before


def _under_oclgrind():
    from padengine_opencl import OpenCLBackend, _kernels

    _kernels.SHARE = 700
    for prefers_runs in (True, False):
        forget_plans()
        with temporary_backend(OpenCLBackend) as backend:
            assert "Oclgrind" in backend.info.name
            backend._prefers_runs = backend._keeps_subnormals = prefers_runs
            for prop in (*PAD_AND_GRADIENT, properties.requantizing_has_the_bits_of_the_reference):
                properties.check(prop, max_examples=12)
            for shape in [(300, 3), (20, 5, 5)]:  # long stretches of tiles
                x = random_bits(shape, "u1")
                assert_same_bytes(pe.pad(x, {-1: 1}), numpy_pad(x, {-1: 1}))
            names = {name for program in backend._queue._kernels.values() for name in program}
            assert names >= {"pad", "pad_grad", "add", "lookup"}


def _planted_overrun():
    import pyopencl as cl

    queue = pe.find_backend("opencl").queue
    program = cl.Program(queue.context, "kernel void k(global int *a) { a[9] = 1; }").build()
    program.k(queue, (1,), None, cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4)).wait()


@pytest.mark.slow
@pytest.mark.parametrize(("job", "is_clean"), [(_under_oclgrind, True), (_planted_overrun, False)])
def test_oclgrind(job, is_clean, tmp_path):
    if not shutil.which("oclgrind"):
        missing("oclgrind is not installed")
    log = tmp_path / "log"
    prefix = ["oclgrind", "--data-races", "--uninitialized", "--log", str(log)]
    run_isolated(job, prefix=prefix, env={"PYOPENCL_NO_CACHE": "1"}, timeout=280)
    assert (log.read_text() == "") == is_clean, log.read_text()[:2000]
