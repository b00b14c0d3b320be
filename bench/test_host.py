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
pytestmark = pytest.mark.usefixtures("on_machine_code")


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
    box, order = pad_box("pad", x.shape, work.pairs, work.mode), tuple(range(x.ndim))
    calls = {
        "gradient": partial(tensor_adjoint, dy, x.shape, box, work.mode, order),
        "grad": partial(pe.grad(pad), t, dy),
    }
    measure("gradient", name, direction, (calls[direction], np.asarray), work.gradient(x))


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


@pytest.mark.parametrize("library", ["padengine", "baseline"])
def test_small_tensor(measure, library):
    work = HEADLINE["small image"]
    x = work.data()
    call = partial(np.pad, x) if library == "baseline" else partial(pe.pad, pe.tensor(x))
    contender = partial(call, work.pairs, work.mode), np.asarray
    row = "`pe.pad` of a 32x32 RGB tensor; `numpy.pad`"
    measure("small", row, library, contender, np.pad(x, work.pairs, work.mode))


@pytest.mark.parametrize("library", ["padengine", "baseline"])
@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_small_torch(measure, mode, library):
    x, theirs = torch.rand(1, 3, 32, 32), torch.nn.functional.pad
    call = partial(theirs if library == "baseline" else padengine.torch.pad, x, (4,) * 4, mode)
    row = f"`padengine.torch.pad` of 1x3x32x32, {mode}; `F.pad`"
    measure("small", row, library, (call, torch.Tensor.numpy), theirs(x, (4,) * 4, mode).numpy())
