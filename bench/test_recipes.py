"""The jobs of docs/recipes.md from end to end, against the best plain NumPy or torch."""

from functools import lru_cache, partial

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional

import padengine as pe
import padengine.torch
from model_inputs import SIDE, normalise_by_opencv, stack_by, stack_by_padengine

pytestmark = pytest.mark.usefixtures("on_machine_code")


def convolution(is_ours):
    torch.manual_seed(0)
    x = torch.randint(4, (4, 16, 180, 360)).float().requires_grad_()
    weight = torch.randint(3, (16, 16, 3, 3)).float()

    def run():
        if is_ours:
            padded = padengine.torch.pad(x, (1, 1, 1, 1), {-1: "circular", -2: "replicate"})
        else:
            padded = functional.pad(
                torch.cat([x[..., -1:], x, x[..., :1]], -1), (0, 0, 1, 1), "replicate"
            )
        return torch.autograd.grad(functional.conv2d(padded, weight).sum(), x)[0].numpy()

    return run


def heat(is_ours):
    def run():
        u = np.zeros((130, 130))
        for _ in range(100):
            if is_ours:
                pe.numpy.fill_halo(u, 1, [("constant", "edge"), "wrap"], {0: 100})
            else:
                u[0], u[-1] = 100, u[-2]
                u[:, 0], u[:, -1] = u[:, -2], u[:, 1]
            u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
        return u

    return run


def letterbox(is_ours):
    rng = np.random.default_rng(0)
    shapes = [(720, 1280), (1080, 1920), (480, 640), (1280, 960)] * 4
    frames = [rng.integers(0, 256, (*shape, 3), np.uint8) for shape in shapes]
    batch = np.empty((len(frames), 3, SIDE, SIDE), np.float32)

    def resized(frame):
        scale = SIDE / max(frame.shape[:2])
        return cv2.resize(frame, None, fx=scale, fy=scale).transpose(2, 0, 1)

    def theirs():
        return stack_by(normalise_by_opencv, map(resized, frames), batch)

    return (lambda: stack_by_padengine([*map(resized, frames)])) if is_ours else theirs


def collator(is_ours):
    rng = np.random.default_rng(0)
    lists = [rng.integers(1, 50_000, length).tolist() for length in rng.integers(5, 600, 64)]
    samples = [{"ids": tokens, "labels": tokens[::-1]} for tokens in lists]
    fields = {"ids": {"mask": True}, "labels": {"value": -100}}

    def ours():
        batch = padengine.torch.collate_fn(samples, size=512, overflow="crop", fields=fields)
        return *batch["ids"], batch["labels"][0]

    def theirs():
        ids, labels = np.zeros((64, 512), np.int64), np.full((64, 512), -100)
        mask = np.zeros((64, 512), bool)
        for row, sample in enumerate(samples):
            count = min(len(sample["ids"]), 512)
            ids[row, :count], labels[row, :count] = sample["ids"][:512], sample["labels"][:512]
            mask[row, :count] = True
        return tuple(map(torch.from_numpy, (ids, mask, labels)))

    return ours if is_ours else theirs


def masked_tokens(is_ours):
    rng = np.random.default_rng(0)
    lists = [rng.integers(1, 50_000, length).tolist() for length in rng.integers(5, 129, 64)]

    def theirs():
        lengths = np.array([len(tokens) for tokens in lists])
        ids = np.zeros((len(lists), lengths.max()), np.int64)
        for row, tokens in enumerate(lists):
            ids[row, : len(tokens)] = tokens
        return torch.from_numpy(ids), torch.from_numpy(np.arange(ids.shape[1]) < lengths[:, None])

    return partial(padengine.torch.collate_fn, lists, mask=True) if is_ours else theirs


JOBS = {
    "convolution on a globe, forward and backward": convolution,
    "heat solver, 100 steps of 128x128": heat,
    "letterbox, 16 frames resized by OpenCV": letterbox,
    "token collator, 64 samples": collator,
    "64 lists of up to 128 tokens, with a mask": masked_tokens,
}
_job = lru_cache(2)(lambda name, is_ours: JOBS[name](is_ours))


def _values(result):
    return np.stack(result) if isinstance(result, tuple) else result[...]


@pytest.mark.parametrize("library", ["padengine", "baseline"])
@pytest.mark.parametrize("name", JOBS)
def test_recipe(measure, name, library):
    want = _values(_job(name, False)())
    measure("recipes", name, library, (_job(name, library == "padengine"), _values), want)
