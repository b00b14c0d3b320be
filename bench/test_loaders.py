"""An epoch of a real DataLoader, against a plain collator that normalises with `cv2.LUT`.

The consumer copies each whole batch, as pinning or a transfer to a card would.
"""

import math
import re
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from model_inputs import MEAN, STD, normalise_by_opencv, stack_by
from padengine.torch import collate_fn

pytestmark = pytest.mark.usefixtures("on_machine_code")
BATCHES = 24
JOBS = {  # The longest side, the batch's size, whether it decodes, and whether its shape is fixed.
    "16 JPEGs to 640 px": (640, 16, True, True),
    "16 decoded frames to 640 px": (640, 16, False, True),
    "64 JPEGs to 224 px": (224, 64, True, True),
    "64 decoded frames to 224 px": (224, 64, False, True),
    "8 JPEGs, ragged up to 800 px": (800, 8, True, False),
    "8 decoded frames, ragged up to 800 px": (800, 8, False, False),
}
LOADERS = {
    "no workers": {},
    "two workers": {"num_workers": 2},
    "two persistent workers": {"num_workers": 2, "persistent_workers": True},
}


class Photographs(Dataset):
    """Smooth pictures of differing sizes, as CHW views."""

    def __init__(self, side, count, decodes):
        rng, self._count = np.random.default_rng(0), count
        sizes = rng.integers(side * 0.6, side, (37, 2), endpoint=True)
        frames = [cv2.resize(rng.integers(0, 256, (24, 24, 3), "u1"), size) for size in sizes]
        self._items = [cv2.imencode(".jpg", frame)[1] for frame in frames] if decodes else frames

    def __len__(self):
        return self._count

    def __getitem__(self, index):
        item = self._items[index % len(self._items)]
        frame = item if item.ndim == 3 else cv2.imdecode(item, cv2.IMREAD_COLOR)
        return frame.transpose(2, 0, 1)


def ours(frames, side):
    return collate_fn(frames, size=side and {1: side, 2: side}, mean=MEAN, std=STD)[0]


def plain(frames, side):
    """As torch's own collation does, a worker writes straight to shared memory."""
    lengths = [side or max(frame.shape[axis] for frame in frames) for axis in (1, 2)]
    shape = len(frames), 3, *lengths
    new = torch.UntypedStorage._new_shared if get_worker_info() else torch.UntypedStorage
    batch = torch.empty(0).set_(new(4 * math.prod(shape))).view(shape)
    stack_by(normalise_by_opencv, frames, batch.numpy())
    return batch


def page_faults():
    """Those of the whole machine, since the workers are other processes."""
    return int(re.search(r"pgfault (\d+)", Path("/proc/vmstat").read_text())[1])


def _on_one_thread(worker):
    cv2.setNumThreads(0)


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("name", JOBS)
def test_epoch(benchmark, repeat, name, loader):
    """The collators take turns, an epoch each."""
    side, size, decodes, is_fixed = JOBS[name]
    data, sink = Photographs(side, size * BATCHES, decodes), torch.zeros(size * 3 * side**2)
    make = partial(DataLoader, data, size, worker_init_fn=_on_one_thread, **LOADERS[loader])
    loaders = {
        column: make(collate_fn=partial(collate, side=side if is_fixed else None))
        for column, collate in (("padengine", ours), ("baseline", plain))
    }
    assert all(map(torch.equal, *loaders.values()))
    figures = {}

    def turns():
        for column, batches in loaders.items():
            began, faults = time.perf_counter(), page_faults()
            for batch in batches:
                sink[: batch.numel()] = batch.view(-1)
            figures[column] = time.perf_counter() - began
            # Tables multiply by 1000.
            figures[f"{column}, faults"] = (page_faults() - faults) / BATCHES / 1000

    benchmark.pedantic(turns)
    benchmark.extra_info.update(table=f"epochs, {loader}", row=name, figures=figures)
