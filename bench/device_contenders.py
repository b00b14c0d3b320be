"""The GPU backends, and each device's own copy as their floor. See `contenders` for the form."""

import numpy as np

import contenders
import padengine as pe

_COPY_SHADER = """
@group(0) @binding(0) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> copy: array<u32>;
@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) n: vec3<u32>) {
    let i = id.y * n.x * 256u + id.x;
    if i < arrayLength(&source) { copy[i] = source[i]; }
}
"""


def resident(work, x):
    t, pairs, fill = pe.tensor(x), work.pairs, work.fill or None

    def pad():
        y = pe.pad(t, pairs, work.mode, fill)
        pe.synchronize()
        return y

    return pad, np.asarray


def copy(work, x):
    expected = np.pad(x, work.pairs, work.mode, **work.options)
    source, target = (pe.to_native(pe.tensor(a)) for a in (expected, np.zeros_like(expected)))
    backend = pe.find_backend(pe.get_backend())
    start = (_buffer_copy if pe.get_backend() == "opencl" else _shader_copy)(
        backend, source, target
    )

    def run():
        start()
        pe.synchronize()

    return run, lambda _: pe.from_native(target, expected.shape, expected.dtype).numpy()


def _buffer_copy(backend, source, target):
    import pyopencl

    return lambda: pyopencl.enqueue_copy(backend.queue, target, source)


def _shader_copy(backend, source, target):
    device = backend.device
    module = device.create_shader_module(code=_COPY_SHADER)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
    entries = [{"binding": i, "resource": {"buffer": b}} for i, b in enumerate((source, target))]
    bindings = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    groups = -(-source.size // 1024)
    rows = -(-groups // 65535)

    def start():
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, bindings)
        compute.dispatch_workgroups(-(-groups // rows), rows)
        compute.end()
        device.queue.submit([encoder.finish()])

    return start


def torch_cuda(work, x):
    try:
        import torch
    except ImportError:
        return None
    if not torch.cuda.is_available() or not (made := contenders.torch(work, x, "cuda")):
        return None

    def pad():
        y = made[0]()
        torch.cuda.synchronize()
        return y

    return pad, made[1]


DEVICE = {
    "resident": resident,
    "with transfers": contenders.padengine_new,
    "copy": copy,
    "PyTorch CUDA": torch_cuda,
}
