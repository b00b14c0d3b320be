"""The GPU backends against each device's own copy, and what a launch costs its caller."""

import threading
import time

import numpy as np
import pytest

import padengine as pe
from device_contenders import DEVICE, GRADIENTS
from workloads import HEADLINE


def _device(name):
    found = pe.find_backend(name)
    if not found:
        pytest.skip("no such device")
    return found


@pytest.mark.parametrize("contender", DEVICE)
@pytest.mark.parametrize("backend", ["opencl", "webgpu"])
@pytest.mark.parametrize("name", HEADLINE)
def test_device(measure, case, name, backend, contender):
    info, (work, x, expected) = _device(backend).info, case
    device = f"{info.name}, {'hardware' if info.is_hardware else 'a software device'}"
    with pe.use_backend(backend):
        made = DEVICE[contender](work, x)
        want = work.gradient(x) if made and contender in GRADIENTS else expected
        measure(backend, name, contender, made, want, device=device)


def _bare_opencl(backend, buffers):
    import pyopencl as cl

    code = "kernel void k(global uint *a, global uint *b) { b[get_global_id(0)] = a[0]; }"
    kernel = cl.Program(backend.queue.context, code).build().k
    return lambda: kernel(backend.queue, (128,), (128,), *buffers)


def _bare_webgpu(backend, buffers):
    device = backend.device
    code = """@group(0) @binding(0) var<storage, read> a: array<u32>;
        @group(0) @binding(1) var<storage, read_write> b: array<u32>;
        @compute @workgroup_size(128)
        fn main(@builtin(global_invocation_id) id: vec3<u32>) { b[id.x] = a[0]; }"""
    module = device.create_shader_module(code=code)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
    entries = [{"binding": at, "resource": {"buffer": b}} for at, b in enumerate(buffers)]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

    def launch():
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(1)
        compute.end()
        device.queue.submit([encoder.finish()])

    return launch


def _python_seconds():
    """The CPU time of Python's threads, ours for WebGPU included, but not of a device's."""
    clocks = (time.pthread_getcpuclockid(thread.ident) for thread in threading.enumerate())
    return sum(map(time.clock_gettime, clocks))


@pytest.mark.parametrize("backend", ["opencl", "webgpu"])
def test_launch_cost(benchmark, repeat, backend, monkeypatch):
    factory = type(_device(backend))  # The built-in one must start with its own kind of kernels.
    monkeypatch.setenv("PADENGINE_DEVICE_KIND", "gpu")
    pe.register_backend("as a gpu", factory)
    work = HEADLINE["small image"]
    with pe.use_backend("as a gpu"):
        x, t = work.data(), pe.tensor(work.data())
        buffers = [pe.to_native(pe.tensor(x)) for _ in range(2)]
        bare = {"opencl": _bare_opencl, "webgpu": _bare_webgpu}[backend]
        calls = {
            "pad": lambda: pe.pad(t, work.pairs, work.mode),
            "bare launch": bare(pe.find_backend("as a gpu"), buffers),
            "small numpy.pad": lambda: np.pad(x, work.pairs, work.mode),
        }
        assert np.array_equal(calls["pad"](), calls["small numpy.pad"]())
        seconds = {name: [] for name in (*calls, "pad, both threads")}

        def turns():
            for name, call in calls.items():
                began, own = _python_seconds(), time.thread_time()
                for _ in range(20):
                    call()
                seconds[name].append((time.thread_time() - own) / 20)
                if name == "pad":
                    seconds["pad, both threads"].append((_python_seconds() - began) / 20)
                pe.synchronize()

        benchmark.pedantic(turns, rounds=30)
    pe.remove_backend("as a gpu")
    figures = {name: float(np.median(times)) for name, times in seconds.items()}
    benchmark.extra_info.update(table="launch", row=backend, figures=figures)
