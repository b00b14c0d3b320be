"""Random arrays, layouts and widths, each drawn from a `random.Random`."""

import ml_dtypes
import numpy as np

from helpers import MODES, random_bits

FLOATS = [np.dtype(name) for name in ("f2", ml_dtypes.bfloat16, "f4", "f8", "c8", "c16")]
OTHERS = ["?", "u1", "i1", "i2", ">i4", "u8", ">f8", "M8[ns]", "m8[s]", "S3", "U2", "g", "u1,f4"]
DTYPES = [*FLOATS, *map(np.dtype, OTHERS)]


def coin(rng):
    return rng.random() < 0.5


def seed(rng):
    return rng.getrandbits(32)


def mode_pair(rng):
    return rng.choice(MODES), rng.choice(MODES)


def shape(rng, least=1):
    rank = rng.randint(1, 5)
    longest = (300, 40, 12, 6, 4)[rank - 1]
    return tuple(
        rng.randint(least, rng.choice((3, longest, longest, longest))) for _ in range(rank)
    )


def array(rng, dtypes=DTYPES, least=1):
    """Arbitrary bits, in any axis order, with gaps, reversed or broadcast axes, and unaligned."""
    lengths, dtype = shape(rng, least), rng.choice(dtypes)
    if coin(rng):
        return random_bits(lengths, dtype, seed(rng))
    steps = [rng.choice((1, 1, 1, 2, -1, 0)) for _ in lengths]
    stored = [n * abs(step) if step else 1 for n, step in zip(lengths, steps, strict=True)]
    bits, shift = random_bits(stored, dtype, seed(rng)).tobytes(), rng.randint(0, 1)
    base = np.ndarray(stored, dtype, bytes(shift) + bits, shift)
    view = np.broadcast_to(base[tuple(slice(None, None, step or 1) for step in steps)], lengths)
    return view.transpose(rng.sample(range(len(lengths)), len(lengths)))


def widths(rng, shape, crops=False):
    """A pair per axis: often none or narrow, sometimes several times the axis."""
    widest = (700, 50, 14, 7, 4)[len(shape) - 1]

    def side(size):
        bounds = [(0, 2), (0, 2), (0, widest), *[(-((size - 1) // 2), 0)] * crops]
        return rng.randint(*rng.choice(bounds))

    return [(0, 0) if rng.random() < 0.35 else (side(size), side(size)) for size in shape]


def window(rng, shape):
    """A start and a shape, near the array or far outside it."""
    reach = [rng.choice((size // 2, 3 * size + 2)) for size in shape]
    lengths = [rng.randint(rng.random() < 0.8, 2 * size + 1) for size in shape]
    return [rng.randint(-far, far) for far in reach], lengths
