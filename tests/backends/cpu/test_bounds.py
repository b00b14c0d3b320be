"""The machine code stays inside its arrays, which here lie against protected pages."""

import ctypes
import mmap

import numpy as np
import pytest

import conversions
import padengine as pe
import properties
import strategies as some
from cpu_paths import PATHS, forcing, watching
from helpers import MODES, assert_same_bytes, call_of, random_bits, run_isolated
from padengine._ops.gradients import array_adjoint
from padengine_cpu._records import CONVERT, GRADIENT, PAD, Path

ROOM = 2**22


def _fence():
    """A function that copies an array to either end of some memory between protected pages."""
    page = mmap.PAGESIZE
    memory = mmap.mmap(-1, ROOM + 2 * page)
    address = np.frombuffer(memory, np.uint8).ctypes.data
    for guard in (address, address + page + ROOM):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(guard), page, 0) == 0

    def fenced(values, at_the_end):
        offset = page + (ROOM - values.nbytes) * at_the_end
        placed = np.ndarray(values.shape, values.dtype, memory, offset)
        placed[...] = values
        return placed

    return fenced


def _between_protected_pages(path):
    source, target = _fence(), _fence()

    def stays_inside(rng):
        shape, mode, at_the_end = some.shape(rng), rng.choice(MODES), some.coin(rng)
        pairs, dtype = some.widths(rng, shape), rng.choice("Bhef")
        flips = tuple(axis for axis in range(len(shape)) if rng.random() < 0.3)
        x = np.flip(source(random_bits(shape, dtype), at_the_end), flips)
        want = np.pad(x, pairs, mode)
        y = pe.numpy.pad(x, pairs, mode, out=target(np.zeros_like(want, order="C"), at_the_end))
        assert_same_bytes(y, want)
        if dtype in "ef":
            call = call_of(shape, y.dtype, pairs, mode)
            array_adjoint(call, y, np.empty(shape, y.dtype), call.order)

    with forcing(path, PAD, GRADIENT):
        properties.check(stays_inside, 200)


@pytest.mark.parametrize(
    "path",
    [
        "runs",
        "rows",
        "repeats",
        "microtiles",
        "tiny microtiles",
        "streamed directly",
        "streamed microtiles",
    ],
)
def test_no_access_past_either_end(path):
    run_isolated(_between_protected_pages, path, timeout=280)


def _converting_between_protected_pages(path):
    source, target = _fence(), _fence()

    def stays_inside(rng):
        shape = rng.randint(1, 6), rng.randint(1, rng.choice((20, 200))), rng.randint(1, 5)
        x = source(random_bits(shape, rng.choice("BBhef")), at_the_end := some.coin(rng))
        x = x[tuple(slice(None, None, rng.choice((1, 1, -1, 2))) for _ in shape)]
        pairs, keywords = [*some.widths(rng, x.shape[:2]), (0, 0)], {"mean": np.arange(x.shape[2])}
        if x.dtype.kind != "f" and rng.random() < 0.3:
            keywords = {"table": random_bits(256**x.itemsize, "f4")}
        elif some.coin(rng):
            keywords["dtype"] = rng.choice(conversions.FLOATS)
        want = np.pad(conversions.formula(x, **keywords), pairs, mode := rng.choice(MODES))
        start = [-before for before, _ in pairs]
        # An `out` that lies channels first makes the kernel read a channel at a time.
        order = rng.choice(((0, 1, 2), (2, 0, 1)))
        out = target(np.zeros_like(want.transpose(order), order="C"), at_the_end)
        out = out.transpose(np.argsort(order))
        assert_same_bytes(pe.numpy.window(x, start, want.shape, mode, out=out, **keywords), want)

    with watching(**PATHS[path].settings) as seen:
        properties.check(stays_inside, 400)
    for wanted in (Path.SHUFFLED, Path.PLANAR):
        assert sum(wanted in paths for paths in seen[CONVERT]) > 20


@pytest.mark.parametrize("path", ["runs", "streamed runs"])
def test_no_conversion_passes_either_end(path):
    run_isolated(_converting_between_protected_pages, path, timeout=280)
