"""`pad_batch` against the loop that a user would write, and against `pad_sequence`."""

from functools import lru_cache

import numpy as np
import pytest
import torch

import padengine as pe

pytestmark = pytest.mark.usefixtures("on_machine_code")


def _tokens(count, longest, kind):
    rng = np.random.default_rng(0)
    return [kind(rng.integers(1, 50_000, n)) for n in rng.integers(5, longest + 1, count)]


def _spectrograms():
    rng = np.random.default_rng(0)
    return [rng.random((length, 80), np.float32) for length in rng.integers(50, 501, 256)]


BATCHES = {
    "8 token arrays": lambda: _tokens(8, 512, np.asarray),
    "256 token lists": lambda: _tokens(256, 512, np.ndarray.tolist),
    "256 token arrays": lambda: _tokens(256, 512, np.asarray),
    "100,000 token lists": lambda: _tokens(100_000, 32, np.ndarray.tolist),
    "100,000 token arrays": lambda: _tokens(100_000, 32, np.asarray),
    "256 x (50 to 500) x 80 float32": _spectrograms,
}
_batch = lru_cache(1)(lambda name: BATCHES[name]())


def zeros_and_a_loop(members):
    first = np.asarray(members[0])
    batch = np.zeros((len(members), max(map(len, members)), *first.shape[1:]), first.dtype)
    for index, member in enumerate(members):
        batch[index, : len(member)] = member
    return batch


@pytest.mark.parametrize("library", ["padengine", "zeros and a loop", "pad_sequence"])
@pytest.mark.parametrize("name", BATCHES)
def test_batch(measure, name, library):
    members = _batch(name)
    if library == "pad_sequence":
        if type(members[0]) is list:
            pytest.skip("it takes tensors alone")
        tensors = list(map(torch.from_numpy, members))
    calls = {
        "padengine": lambda: pe.numpy.pad_batch(members)[0],
        "zeros and a loop": lambda: zeros_and_a_loop(members),
        "pad_sequence": lambda: torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True),
    }
    measure("batch", name, library, (calls[library], np.asarray), zeros_and_a_loop(members))
