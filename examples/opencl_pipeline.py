"""A pad between two of your own OpenCL kernels. The data stays on the device throughout."""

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
