"""The machine code stays inside its arrays, which here lie against protected pages."""

import ctypes
import mmap

import numpy as np
import pytest

import padengine as pe
import properties
import strategies as some
from cpu_paths import forcing
from helpers import MODES, assert_same_bytes, call_of, random_bits, run_isolated
from padengine._ops.adjoint import array_adjoint
from padengine_cpu._records import GRADIENT, PAD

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
            array_adjoint(call, y, shape, call.order)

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
