"""A pad between two of your own OpenCL kernels. The data stays on the device throughout.

Then uint8 frames are uploaded, and one launch normalises and pads them into your own buffer.
"""

import numpy as np
import pyopencl as cl

import padengine as pe
from padengine_opencl import OpenCLBackend

SIZE = 1000
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(
    context,
    """
    kernel void squares(global int *out) { int i = get_global_id(0); out[i] = i * i; }
    kernel void smooth(global const int *padded, global int *out) {
        int i = get_global_id(0);
        out[i] = padded[i] + padded[i + 1] + padded[i + 2];
    }
    """,
).build()
signal, smoothed = (cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * SIZE) for _ in range(2))

pe.register_backend("mine", lambda: OpenCLBackend(queue=queue))
pe.set_backend("mine")

program.squares(queue, (SIZE,), None, signal)
padded = pe.from_native(signal, (SIZE,), "int32").pad(1, "reflect")
program.smooth(queue, (SIZE,), None, pe.to_native(padded), smoothed)

result = np.empty(SIZE, np.int32)
cl.enqueue_copy(queue, result, smoothed)
expected = np.convolve(np.pad(np.arange(SIZE) ** 2, 1, "reflect"), [1, 1, 1], "valid")
assert np.array_equal(result, expected)
print(f"smoothed {SIZE} samples on {queue.device.name}")

# The views show BGR frames as RGB with the channels first, and copy nothing.
rng = np.random.default_rng(0)
frames = [rng.integers(0, 256, (*size, 3), np.uint8) for size in ((48, 64), (64, 37), (20, 30))]
views = [frame[..., ::-1].transpose(2, 0, 1) for frame in frames]
mean, std = np.float32([[[124]], [[116]], [[104]]]), np.float32([[[58]], [[57]], [[57]]])
expected = np.zeros((len(frames), 3, 64, 64), np.float32)
for slot, view in zip(expected, views, strict=True):
    slot[:, : view.shape[1], : view.shape[2]] = (view - mean) / std

model_input = cl.Buffer(context, cl.mem_flags.READ_WRITE, expected.nbytes)
out = pe.from_native(model_input, expected.shape, "float32")
pe.numpy.pad_batch(views, size={1: 64, 2: 64}, mean=mean, std=std, out=out)

result = np.empty_like(expected)
cl.enqueue_copy(queue, result, model_input)
assert np.array_equal(result, expected)
sent = sum(frame.nbytes for frame in frames)
print(f"uploaded {sent:,} bytes of frames, which became {out.nbytes:,} bytes of floats there")
