"""Each library at its best on the host: all cores, and the input already in its own type.

A contender takes a workload and its data. It returns the call to time and a function that turns
that call's result into an array, or `None` if it cannot do the job.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import padengine as pe

CORES = pe.get_num_threads()
TORCH_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "edge": "replicate",
    "wrap": "circular",
}


def padengine_new(work, x):
    return partial(pe.numpy.pad, x, work.pairs, work.mode, **work.options), np.asarray


def padengine_out(work, x):
    return partial(padengine_new(work, x)[0], out=np.pad(x, work.pairs)), np.asarray


def numpy(work, x):
    return partial(np.pad, x, work.pairs, work.mode, **work.options), np.asarray


def torch(work, x, device="cpu"):
    import torch

    if work.mode not in TORCH_MODES:
        return None
    padded = sorted(work.widths)
    t, pairs, order = torch.from_numpy(x).to(device), work.pairs[padded[0] :], range(x.ndim)
    if work.mode != "constant":
        # These modes pad the last axes of a batch of channels, which may lie last in memory.
        order = [axis for axis in range(x.ndim) if axis not in padded] + padded
        t, pairs = t.permute(order), [work.pairs[axis] for axis in padded]
        t = t[(None,) * (len(padded) + 2 - x.ndim)]
    flat = [width for pair in reversed(pairs) for width in pair]
    mode, value = TORCH_MODES[work.mode], work.fill or None

    def read(y):
        return y.cpu().numpy().reshape(y.shape[-x.ndim :]).transpose(np.argsort(order))

    return partial(torch.nn.functional.pad, t, flat, mode, value), read


def opencv(work, x):
    import cv2

    if work.pairs == ((0, 0), (0, 0), (0, 1)) and work.fill == 255:
        return partial(cv2.cvtColor, x, cv2.COLOR_RGB2RGBA), np.asarray
    border = {
        "constant": cv2.BORDER_CONSTANT,
        "reflect": cv2.BORDER_REFLECT_101,
        "symmetric": cv2.BORDER_REFLECT,
        "edge": cv2.BORDER_REPLICATE,
        "wrap": cv2.BORDER_WRAP,
    }[work.mode]
    first, last = min(work.widths), max(work.widths)
    shape = np.pad(x, work.pairs).shape
    if last - first > 1:
        return None
    if first == last:
        rows = x.reshape(-1, *x.shape[last:])
        widths = (0, 0, *work.pairs[last])
        return partial(cv2.copyMakeBorder, rows, *widths, border), lambda y: y.reshape(shape)
    widths = (*work.pairs[first], *work.pairs[last])
    if first == 0:
        return partial(cv2.copyMakeBorder, x, *widths, border), np.asarray
    images = list(x.reshape(-1, *x.shape[first:]))

    def each_image():
        out = np.empty((len(images), *shape[first:]), x.dtype)
        for image, slot in zip(images, out, strict=True):
            cv2.copyMakeBorder(image, *widths, border, slot)
        return out

    return each_image, lambda y: y.reshape(shape)


def jax(work, x):
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    import jax

    jax.config.update("jax_enable_x64", True)
    pad = jax.jit(lambda a: jax.numpy.pad(a, work.pairs, work.mode, **work.options))
    resident = jax.device_put(x)
    return lambda: pad(resident).block_until_ready(), np.asarray


def onnxruntime(work, x):
    import onnxruntime as ort
    from onnx import helper, numpy_helper

    if work.mode == "symmetric":
        return None
    kind = helper.np_dtype_to_tensor_dtype(x.dtype)
    graph = helper.make_graph(
        [helper.make_node("Pad", ["x", "pads", "fill"], ["y"], mode=work.mode)],
        "pad",
        [helper.make_tensor_value_info("x", kind, x.shape)],
        [helper.make_tensor_value_info("y", kind, None)],
        [
            numpy_helper.from_array(np.array(work.pairs, np.int64).T.ravel(), "pads"),
            numpy_helper.from_array(np.array(work.fill, x.dtype), "fill"),
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = ort.SessionOptions()
    options.intra_op_num_threads = CORES
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    feeds = {"x": x}  # ONNX Runtime reads and returns NumPy's memory with no copy.
    return lambda: session.run(["y"], feeds)[0], np.asarray


def copy_by_numpy(work, x):
    source = np.pad(x, work.pairs, work.mode, **work.options)
    target, pool = np.zeros_like(source), ThreadPoolExecutor(CORES)
    parts = list(zip(*(np.array_split(a.ravel(), CORES) for a in (target, source)), strict=True))

    def copy():
        others = [pool.submit(np.copyto, *part) for part in parts[1:]]
        np.copyto(*parts[0])
        for other in others:
            other.result()
        return target

    return copy, np.asarray


def copy_by_torch(work, x):
    import torch

    source = torch.from_numpy(np.pad(x, work.pairs, work.mode, **work.options))
    target = torch.from_numpy(np.zeros_like(source.numpy()))
    return lambda: target.copy_(source), lambda y: y.numpy()


RIVALS = {
    "NumPy": numpy,
    "PyTorch": torch,
    "OpenCV": opencv,
    "JAX": jax,
    "ONNX Runtime": onnxruntime,
}
COPIES = {"NumPy copy": copy_by_numpy, "PyTorch copy": copy_by_torch}
HOST = {"padengine": padengine_new, "padengine out": padengine_out, **RIVALS, **COPIES}
