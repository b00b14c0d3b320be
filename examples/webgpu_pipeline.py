"""A pad between two of your own WGSL shaders. The data stays on the device throughout.

Then uint8 frames are uploaded, and one launch normalises and pads them into your own buffer.
"""

import numpy as np
import wgpu

import padengine as pe
from padengine_webgpu import WebGPUBackend

SIZE = 1024
device = wgpu.gpu.request_adapter_sync().request_device_sync()
module = device.create_shader_module(
    code="""
    @group(0) @binding(0) var<storage, read_write> out: array<u32>;
    @group(0) @binding(1) var<storage, read> padded: array<u32>;

    @compute @workgroup_size(64)
    fn squares(@builtin(global_invocation_id) id: vec3<u32>) { out[id.x] = id.x * id.x; }

    @compute @workgroup_size(64)
    fn smooth_out(@builtin(global_invocation_id) id: vec3<u32>) {
        out[id.x] = padded[id.x] + padded[id.x + 1] + padded[id.x + 2];
    }
    """
)


def run(entry_point, *buffers):
    stage = {"module": module, "entry_point": entry_point}
    pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
    entries = [{"binding": i, "resource": {"buffer": b}} for i, b in enumerate(buffers)]
    bindings = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    compute.set_bind_group(0, bindings)
    compute.dispatch_workgroups(SIZE // 64)
    compute.end()
    device.queue.submit([encoder.finish()])


usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
signal, smoothed = (device.create_buffer(size=4 * SIZE, usage=usage) for _ in range(2))

pe.register_backend("mine", lambda: WebGPUBackend(device=device))
pe.set_backend("mine")

run("squares", signal)
padded = pe.from_native(signal, (SIZE,), "uint32").pad(1, "reflect")
run("smooth_out", smoothed, pe.to_native(padded))

result = np.frombuffer(device.queue.read_buffer(smoothed), np.uint32)
expected = np.convolve(np.pad(np.arange(SIZE) ** 2, 1, "reflect"), [1, 1, 1], "valid")
assert np.array_equal(result, expected)
print(f"smoothed {SIZE} samples on {device.adapter.info['device']}")

# The views show BGR frames as RGB with the channels first, and copy nothing.
rng = np.random.default_rng(0)
frames = [rng.integers(0, 256, (*size, 3), np.uint8) for size in ((48, 64), (64, 37), (20, 30))]
views = [frame[..., ::-1].transpose(2, 0, 1) for frame in frames]
mean, std = np.float32([[[124]], [[116]], [[104]]]), np.float32([[[58]], [[57]], [[57]]])
expected = np.zeros((len(frames), 3, 64, 64), np.float32)
for slot, view in zip(expected, views, strict=True):
    slot[:, : view.shape[1], : view.shape[2]] = (view - mean) / std

model_input = device.create_buffer(size=expected.nbytes, usage=usage)
out = pe.from_native(model_input, expected.shape, "float32")
pe.numpy.pad_batch(views, size={1: 64, 2: 64}, mean=mean, std=std, out=out)

result = np.frombuffer(device.queue.read_buffer(model_input), np.float32).reshape(expected.shape)
assert np.array_equal(result, expected)
sent = sum(frame.nbytes for frame in frames)
print(f"uploaded {sent:,} bytes of frames, which became {out.nbytes:,} bytes of floats there")
