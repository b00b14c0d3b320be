"""Calls so small that their fixed cost decides, each against the best plain code."""

from functools import partial

import cv2
import numpy as np
import pytest
import torch

import padengine as pe
import padengine.torch
from model_inputs import MEAN, STD
from varied import SERIES
from workloads import HEADLINE

pytestmark = pytest.mark.usefixtures("on_machine_code")
_IMAGE = HEADLINE["small image"]


def _tokens():
    arrays, pad, zeros = [case.array for case in SERIES["tokens"]()], pe.numpy.pad, np.zeros

    def ours():
        for tokens in arrays:
            padded = pad(tokens, (0, 512 - len(tokens)))
        return padded

    def theirs():
        for tokens in arrays:
            padded = zeros(512, tokens.dtype)
            padded[: len(tokens)] = tokens
        return padded

    return ours, theirs


def _digit():
    x = np.random.default_rng(0).random((28, 28), np.float32)
    theirs = partial(cv2.copyMakeBorder, x, 2, 2, 2, 2, cv2.BORDER_CONSTANT)
    return partial(pe.numpy.pad, x, 2), theirs


def _window():
    x = _IMAGE.data()
    ours = partial(pe.numpy.window, x, (-4, -4, 0), (40, 40, 3), "reflect")
    return ours, partial(pe.numpy.pad, x, _IMAGE.pairs, "reflect")


def _unpad():
    x = np.ones((32, 32, 3), np.uint8)
    ours = partial(pe.numpy.unpad, np.ones((48, 48, 3), np.uint8), _IMAGE.pairs)
    return ours, partial(pe.numpy.pad, x, _IMAGE.pairs, "reflect")


def _tensor():
    x = _IMAGE.data()
    ours = partial(pe.pad, pe.tensor(x), _IMAGE.pairs, "reflect")
    return ours, partial(np.pad, x, _IMAGE.pairs, "reflect")


def _torch(shape, widths, mode):
    x = torch.rand(shape)
    return [partial(pad, x, widths, mode) for pad in (padengine.torch.pad, torch.nn.functional.pad)]


def _images(count):
    """Small CHW images, no two of one shape."""
    return [case.array.transpose(2, 0, 1) for case in SERIES["small crops"]()[:count]]


def _each(function, inputs):
    return lambda: [function(x) for x in inputs][-1]


def _mixed_modes():
    planes = [x[0].astype(np.float32) for x in _images(400)]
    ours = partial(pe.numpy.pad, pad_width=2, mode=("edge", "wrap"))

    def theirs(x):
        return np.pad(np.pad(x, ((2, 2), (0, 0)), "edge"), ((0, 0), (2, 2)), "wrap")

    return _each(ours, planes), _each(theirs, planes)


def _normalised():
    widths = (0, 0), (2, 2), (2, 2)
    return (
        _each(lambda x: pe.numpy.pad(x, widths, "reflect", mean=MEAN, std=STD), _images(400)),
        _each(lambda x: np.pad((x - MEAN) / STD, widths, "reflect"), _images(400)),
    )


def _normalised_batches():
    images = _images(396)

    def theirs(members):
        batch = np.zeros((6, 3, *(max(x.shape[axis] for x in members) for axis in (1, 2))), "f4")
        for slot, x in zip(batch, members, strict=True):
            slot[:, : x.shape[1], : x.shape[2]] = (x - MEAN) / STD
        return batch

    sixes = [images[at : at + 6] for at in range(0, len(images), 6)]
    ours = _each(lambda members: pe.numpy.pad_batch(members, mean=MEAN, std=STD)[0], sixes)
    return ours, _each(theirs, sixes)


def _narrowed():
    arrays, out = [case.array for case in SERIES["tokens"]()[:64]], np.empty((64, 512), np.int32)
    batch = partial(pe.numpy.pad_batch, arrays, size=512, dtype=np.int32)
    return lambda: batch(out=out)[0], lambda: batch()[0]


CASES = {
    "400 planes in mixed modes; `numpy.pad` for each axis": _mixed_modes,
    "400 images with `mean` and `std`; the formula, then `numpy.pad`": _normalised,
    "66 batches of 6 images with `mean` and `std`; a loop into `zeros`": _normalised_batches,
    "64 token arrays to int32, with `out=`; the same without": _narrowed,
    "400 token arrays, one call each; `zeros` and an assignment": _tokens,
    "28x28 float32, constant; OpenCV": _digit,
    "`window` of 40x40 RGB; our `pad` of as many bytes": _window,
    "`unpad` to 40x40 RGB; our `pad` of as many bytes": _unpad,
    "`pe.pad` of a 32x32 RGB tensor; `numpy.pad`": _tensor,
    "torch, 100 values, constant; `F.pad`": partial(_torch, (100,), (0, 28), "constant"),
    "torch, 1x3x32x32, constant; `F.pad`": partial(_torch, (1, 3, 32, 32), (4,) * 4, "constant"),
    "torch, 1x3x32x32, reflect; `F.pad`": partial(_torch, (1, 3, 32, 32), (4,) * 4, "reflect"),
}


@pytest.mark.parametrize("library", ["padengine", "baseline"])
@pytest.mark.parametrize("name", CASES)
def test_small(measure, name, library):
    ours, theirs = CASES[name]()
    measure(
        "small", name, library, (ours if library == "padengine" else theirs, np.asarray), theirs()
    )
