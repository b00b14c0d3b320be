"""Long mixes of calls, against a simple model of the counts."""

import gc
import random

import numpy as np
import psutil
import pytest

import padengine as pe
import properties
from helpers import BACKENDS, MODES, counts, require_backend
from padengine._arguments.plan import plans
from padengine._runtime.pool import POOL
from padengine._tensors import tensor


class Counts:
    """The model: each live tensor points to a cell of values and a backend, which clones share."""

    def __init__(self):
        for name in BACKENDS:
            require_backend(name)
        gc.collect(0)
        self.live, self.start = [], counts()

    def pick(self, index):
        return self.live[index % len(self.live)]

    def tensor(self, length, backend):
        values = np.arange(length, dtype="f4")
        with pe.use_backend(backend):
            self.live.append((pe.tensor(values), {"values": values, "backend": backend}))

    def clone(self, index):
        t, cell = self.pick(index)
        self.live.append((t.clone(), cell))

    def pad_and_move(self, index, width, mode, backend, how):
        t, cell = self.pick(index)
        values = np.pad(cell["values"], width, mode)
        with pe.use_backend(backend):
            if how % 3 == 0:
                made = t.pad(width, mode)
            elif how % 3 == 1:
                made = pe.tidy(lambda: pe.unpad(t.clone().pad(width, mode).pad(1), 1))
            else:
                made = pe.grad(lambda x: x.pad(width, mode))(t)
                cells = np.pad(np.arange(1, t.size + 1), width, mode)
                values = np.bincount(cells)[1:].astype("f4")
        cell["backend"] = backend
        self.live.append((made, {"values": values, "backend": backend}))

    def dispose(self, index, explicitly):
        t, _ = self.live.pop(index % len(self.live))
        if explicitly:
            t.dispose()

    def agrees_with_the_model(self):
        cells = {id(cell): cell for _, cell in self.live}.values()
        model = (len(self.live), len(cells), sum(cell["values"].nbytes for cell in cells))
        assert tuple(np.subtract(counts(), self.start)) == model
        for t, cell in self.live[-3:]:
            assert t.backend == cell["backend"] and np.array_equal(t, cell["values"])


def counts_follow_the_model(rng):
    model = Counts()
    for _ in range(30):
        index, backend, step = rng.randrange(100), rng.choice(BACKENDS), rng.randrange(5)
        if step == 0 or not model.live:
            model.tensor(rng.randint(1, 9), backend)
        elif step == 1:
            model.clone(index)
        elif step == 2:
            model.dispose(index, rng.random() < 0.5)
        else:
            model.pad_and_move(
                index, rng.randint(0, 5), rng.choice(MODES), backend, rng.randrange(3)
            )
        model.agrees_with_the_model()
    pe.dispose([t for t, _ in model.live])
    assert counts() == model.start


def test_counts():
    properties.check(counts_follow_the_model, 30)


def _cache_sizes():
    assert len(plans) <= 1024 and len(POOL.allocations) <= 64
    opencl, webgpu = (pe.find_backend(name)._launcher for name in ("opencl", "webgpu"))
    assert len(opencl._in_flight) <= 32
    fixed = (opencl.built, webgpu.built, POOL.allocations, tensor._uncollected)
    return list(map(len, fixed))


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_memory_and_caches_stay_flat():
    """`make soak` runs this with 100,000 calls."""
    for name in BACKENDS:
        require_backend(name)
    rng, calls = random.Random(0), properties.SOAK_CALLS

    def run(count):
        for _ in range(count):
            side = 500 if rng.random() < 0.01 else 40
            x = np.ones((rng.randint(1, side), rng.randint(1, side)), rng.choice(["f2", "f4"]))
            width, mode, kind = rng.randrange(9), rng.choice(MODES), rng.randrange(4)
            with pe.use_backend(rng.choice(BACKENDS)):
                if kind == 0:
                    pe.numpy.pad(x, width, mode)
                elif kind == 1:
                    pe.tidy(lambda: pe.tensor(x).clone().pad(width, mode)).numpy()  # noqa: B023
                elif kind == 2:
                    pe.grad(lambda t: t.pad(width, mode))(x).dispose()  # noqa: B023
                else:
                    pe.window(x, (-width, width), x.shape, mode)
        gc.collect()
        pe.empty_pool()
        return psutil.Process().memory_info().rss / 2**20, _cache_sizes(), counts()

    warm, *state = run(calls // 2)
    late, *late_state = run(calls // 2)
    print(f"resident after {calls // 2:,} calls: {warm:.0f} MiB; after {calls:,}: {late:.0f} MiB")
    assert late_state == state
    assert late < warm + 24
