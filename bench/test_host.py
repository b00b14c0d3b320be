"""The `cpu` backend against its rivals."""

from functools import partial

import numpy as np
import pytest
import torch

import contenders
import padengine as pe
import padengine.torch
from padengine._ops.adjoint import tensor_adjoint
from padengine._planning.box import pad_box
from workloads import HEADLINE, OTHERS

FLOATS = [name for name, work in (HEADLINE | OTHERS).items() if "float" in work.dtype]


@pytest.fixture(autouse=True)
def _on_the_cpu():
    pe.set_backend("cpu")


@pytest.mark.parametrize("contender", contenders.HOST)
@pytest.mark.parametrize("name", HEADLINE | OTHERS)
def test_pad(measure, case, name, contender):
    work, x, expected = case
    measure("pad", name, contender, contenders.HOST[contender](work, x), expected)


@pytest.mark.parametrize("direction", ["forward", "gradient", "grad"])
@pytest.mark.parametrize("name", FLOATS)
def test_gradient(measure, case, name, direction):
    """A tensor's pad, the backward step that the tape runs for it, and all of `grad`."""
    work, x, expected = case
    t, dy = pe.tensor(x), pe.tensor(expected)

    def pad(t):
        return t.pad(work.pairs, work.mode)

    if direction == "forward":
        measure("gradient", name, "forward", (lambda: pad(t), np.asarray), expected)
        return
    # Each cell of the padded input equals its source, so its gradient is a count times the input.
    readers = np.ones((), x.dtype)
    for size, pair in zip(x.shape, work.pairs, strict=True):
        counts = np.bincount(np.pad(np.arange(1, size + 1), pair, work.mode))[1:]
        readers = np.multiply.outer(readers, counts.astype(x.dtype))
    box, order = pad_box("pad", x.shape, work.pairs, work.mode), tuple(range(x.ndim))
    calls = {
        "gradient": partial(tensor_adjoint, dy, x.shape, box, work.mode, order),
        "grad": partial(pe.grad(pad), t, dy),
    }
    measure("gradient", name, direction, (calls[direction], np.asarray), readers * x)


@pytest.mark.parametrize("library", ["padengine", "PyTorch"])
@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
@pytest.mark.parametrize("shape", [(32, 64, 56, 56), (64, 256, 14, 14), (64, 512, 7, 7)], ids=str)
def test_torch_backward(measure, shape, mode, library):
    x = torch.zeros(shape, requires_grad=True)
    theirs = torch.nn.functional.pad(x, (1, 1, 1, 1), mode)
    y = padengine.torch.pad(x, (1, 1, 1, 1), mode) if library == "padengine" else theirs
    dy = torch.randint(100, y.shape, dtype=y.dtype)

    def backward(y=y):
        return torch.autograd.grad(y, x, dy, retain_graph=True)[0]

    contender = backward, torch.Tensor.numpy
    measure("backward", f"{shape} {mode}", library, contender, backward(theirs).numpy())


@pytest.mark.parametrize("library", ["padengine", "pad_sequence", "numpy.pad and stack"])
def test_batch(measure, library):
    rng = np.random.default_rng(0)
    arrays = [rng.random((length, 80), np.float32) for length in rng.integers(50, 501, 256)]
    tensors, longest = list(map(torch.from_numpy, arrays)), max(map(len, arrays))
    calls = {
        "padengine": lambda: pe.numpy.pad_batch(arrays)[0],
        "pad_sequence": lambda: torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True).numpy(),
        "numpy.pad and stack": lambda: np.stack(
            [np.pad(array, ((0, longest - len(array)), (0, 0))) for array in arrays]
        ),
    }
    expected = calls["numpy.pad and stack"]()
    measure("batch", "256 x (50 to 500) x 80", library, (calls[library], np.asarray), expected)
