"""The GPU backends with other kernels or limits, and a record of what they launched."""

from collections import Counter
from contextlib import contextmanager
from functools import cache
from importlib import import_module

import numpy as np
import pytest

import padengine as pe
from helpers import require_backend, temporary_backend


@cache
def _webgpu_device(binding, groups, buffer):
    import wgpu

    limits = {
        "max-storage-buffer-binding-size": binding,
        "max-compute-workgroups-per-dimension": groups,
        "max-buffer-size": buffer,
        "min-storage-buffer-offset-alignment": 256,
        "max-compute-invocations-per-workgroup": 256,
    }
    device = wgpu.gpu.request_adapter_sync().request_device_sync(required_limits=limits)
    assert device.limits["max-storage-buffer-binding-size"] == binding
    return device


@cache
def _backend(name, kind, binding, groups, buffer):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PADENGINE_DEVICE_KIND", kind)
        if name == "webgpu":
            from padengine_webgpu import WebGPUBackend

            return WebGPUBackend(device=_webgpu_device(binding, groups, buffer))
        from padengine_opencl import OpenCLBackend

        backend = OpenCLBackend()
    backend._keeps_subnormals = kind == "cpu"  # Many graphics cards flush them.
    if binding < 2**27:
        backend._limits = backend._limits._replace(binding=binding, table=binding)
    return backend


def users(array, spare=21):
    """A tensor on a buffer that goes on past it, and a function that reads all of the buffer."""
    spare += -(array.nbytes + spare) % 16  # Then `to_native` has no tail to clear by a launch.
    memory = np.concatenate([np.frombuffer(array.tobytes(), "u1"), np.full(spare, 0xA5, "u1")])
    native = pe.to_native(pe.tensor(memory))

    def read():
        found = pe.from_native(native, memory.shape, "u1").numpy()
        assert (found[array.nbytes :] == 0xA5).all()
        return found[: array.nbytes].tobytes()

    return pe.from_native(native, array.shape, array.dtype), read


@contextmanager
def launching(name, kind="gpu", binding=2**27, groups=65535, buffer=2**30, steps=None):
    """Run on a backend's kernels for `kind` of device. The value counts each kernel's launches."""
    require_backend(name)
    backend, seen = _backend(name, kind, binding, groups, buffer), Counter()
    run, seen.largest_table = backend._launch, 0

    def spy(launch, *buffers):
        seen[launch.kernel] += 1
        seen["at an offset"] += any(cells and cells.start for cells in launch.buffers)
        seen.largest_table = max(seen.largest_table, len(launch.table))
        run(launch, *buffers)

    with pytest.MonkeyPatch.context() as patch, temporary_backend(lambda: backend):
        patch.setattr(backend, "_launch", spy)
        if steps:
            patch.setattr(backend, "_limits", backend._limits._replace(steps=steps))
        yield seen
    listed = import_module(f"padengine_{name}._programs").BUILDS
    assert set(backend._launcher.built) <= set(listed), "`make shaders` checks only the BUILDS"
