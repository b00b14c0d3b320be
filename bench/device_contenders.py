"""The GPU backends, and each device's own copy as their floor.

They have the form of `contenders`, but a call takes the number of launches to make before it waits.
"""

from functools import partial

import numpy as np

import contenders
import padengine as pe
from padengine._ops.gradients import tensor_adjoint
from padengine._ops.pad import _read


def waiting(start, wait=pe.synchronize):
    def run(launches=1):
        for _ in range(launches - 1):
            start()
        result = start()
        wait()
        return result

    return run


def resident(work, x):
    t = pe.tensor(x)
    return waiting(lambda: pe.pad(t, work.pairs, work.mode, work.fill or None)), np.asarray


def from_the_host(work, x):
    pad, read = contenders.padengine_new(work, x)
    return waiting(pad, lambda: None), read


def backward_step(work, x, dy):
    """What the tape runs for a pad of `x`."""
    order = tuple(range(x.ndim))
    call = _read(x, "pad", order, work.pairs, work.mode, None, None)
    return partial(tensor_adjoint, call, dy, x.shape, order)


def gradient(work, x):
    """The backward step, with the padded input as `dy`."""
    if x.dtype.kind != "f":
        return None
    return waiting(backward_step(work, x, pe.pad(x, work.pairs, work.mode))), np.asarray


def copy(work, x):
    expected = np.pad(x, work.pairs, work.mode, **work.options)
    source, target = (pe.to_native(pe.tensor(a)) for a in (expected, np.zeros_like(expected)))
    backend = pe.find_backend(pe.get_backend())

    def in_opencl():
        import pyopencl

        pyopencl.enqueue_copy(backend.queue, target, source)

    def in_webgpu():
        encoder = backend.device.create_command_encoder()
        encoder.copy_buffer_to_buffer(source, 0, target, 0, source.size)
        backend.device.queue.submit([encoder.finish()])

    run = waiting(in_opencl if pe.get_backend() == "opencl" else in_webgpu)
    return run, lambda _: pe.from_native(target, expected.shape, expected.dtype).numpy()


def cuda():
    try:
        import torch
    except ImportError:
        return None
    return torch if torch.cuda.is_available() else None


def torch_cuda(work, x):
    if not (torch := cuda()) or not (made := contenders.torch(work, x, "cuda")):
        return None
    return waiting(made[0], torch.cuda.synchronize), made[1]


def torch_cuda_gradient(work, x):
    if (
        x.dtype.kind != "f"
        or not (torch := cuda())
        or not (made := contenders.torch(work, x, "cuda"))
    ):
        return None
    pad, read = made
    leaf = pad.args[0].requires_grad_()
    y = pad()
    dy = y.detach()
    return waiting(
        lambda: torch.autograd.grad(y, leaf, dy, retain_graph=True)[0], torch.cuda.synchronize
    ), read


PADS = {
    "pad": resident,
    "with transfers": from_the_host,
    "copy": copy,
    "PyTorch pad": torch_cuda,
}
GRADIENTS = {"gradient": gradient, "PyTorch gradient": torch_cuda_gradient}
DEVICE = PADS | GRADIENTS
