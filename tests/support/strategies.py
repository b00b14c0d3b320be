"""Hypothesis strategies for arrays, layouts and widths."""

import random

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

from helpers import MODES, random_bits

FLOATS = [np.dtype(name) for name in ("f2", ml_dtypes.bfloat16, "f4", "f8", "c8", "c16")]
OTHERS = ["?", "u1", "i1", "i2", ">i4", "u8", ">f8", "M8[ns]", "m8[s]", "S3", "U2", "g", "u1,f4"]
DTYPES = [*FLOATS, *map(np.dtype, OTHERS)]
modes = st.sampled_from(MODES)
seeds = st.integers(0, 2**32 - 1)
# Hypothesis favours tiny values, which reach few of the kernels' paths. These draw evenly.
randoms = seeds.map(random.Random)


@st.composite
def shapes(draw, least=1):
    rng = draw(randoms)
    rank = rng.randint(1, 5)
    longest = (300, 40, 12, 6, 4)[rank - 1]
    return tuple(
        rng.randint(least, rng.choice((3, longest, longest, longest))) for _ in range(rank)
    )


@st.composite
def arrays(draw, dtypes=DTYPES, least=1):
    """Arbitrary bits, in any axis order, with gaps, reversed or broadcast axes, and unaligned."""
    shape, dtype = draw(shapes(least)), draw(st.sampled_from(dtypes))
    if draw(st.booleans()):
        return random_bits(shape, dtype, draw(seeds))
    steps = [draw(st.sampled_from((1, 1, 1, 2, -1, 0))) for _ in shape]
    stored = [n * abs(step) if step else 1 for n, step in zip(shape, steps, strict=True)]
    bits = random_bits(stored, dtype, draw(seeds)).tobytes()
    shift = draw(st.integers(0, 1))
    base = np.ndarray(stored, dtype, bytes(shift) + bits, shift)
    view = np.broadcast_to(base[tuple(slice(None, None, step or 1) for step in steps)], shape)
    return view.transpose(draw(st.permutations(range(len(shape)))))


@st.composite
def widths(draw, shape, crops=False):
    """A pair per axis: often none or narrow, sometimes several times the axis."""
    rng, widest = draw(randoms), (700, 50, 14, 7, 4)[len(shape) - 1]

    def side(size):
        bounds = [(0, 2), (0, 2), (0, widest), *[(-((size - 1) // 2), 0)] * crops]
        return rng.randint(*rng.choice(bounds))

    return [(0, 0) if rng.random() < 0.35 else (side(size), side(size)) for size in shape]


@st.composite
def windows(draw, shape):
    """A start and a shape, near the array or far outside it."""
    rng = draw(randoms)
    reach = [rng.choice((size // 2, 3 * size + 2)) for size in shape]
    lengths = [rng.randint(rng.random() < 0.8, 2 * size + 1) for size in shape]
    return [rng.randint(-far, far) for far in reach], lengths
