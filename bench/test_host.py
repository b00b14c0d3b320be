"""The `cpu` backend against its rivals."""

from functools import partial

import numpy as np
import pytest
import torch

import contenders
import padengine as pe
import padengine.torch
from device_contenders import backward_step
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
    calls = {"gradient": backward_step(work, x, dy), "grad": partial(pe.grad(pad), t, dy)}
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
