"""Expected results, from `numpy.pad` alone."""

import numpy as np

from helpers import random_bits


def source_indices(shape, pairs, mode):
    """The flat source index of each output cell, or -1 for the fill. Negative widths crop first."""
    crop = tuple(slice(max(-a, 0), n - max(-b, 0)) for n, (a, b) in zip(shape, pairs, strict=True))
    numbered = np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape)[crop]
    return np.pad(numbered, np.maximum(pairs, 0), mode) - 1


def window_indices(shape, start, lengths, mode):
    """`source_indices` for a window: pad until it fits, then cut it out."""
    spans = list(zip(shape, start, lengths, strict=True))
    pairs = [(max(-first, 0), max(first + length - size, 0)) for size, first, length in spans]
    cut = tuple(slice(max(first, 0), max(first, 0) + length) for _, first, length in spans)
    return source_indices(shape, pairs, mode)[cut]


def gathered(x, indices, fill=None):
    """The bits of `x` at `indices`, and those of `fill`, which broadcasts, elsewhere."""
    bits = f"V{x.itemsize}"
    result = np.zeros(indices.shape, bits)
    if fill is not None:
        result[...] = fill.view(bits)
    result[indices >= 0] = x.view(bits).ravel()[indices[indices >= 0]]
    return result.view(x.dtype)


def side_by_side(x, window, modes, fills):
    """A (start, length) of each axis in turn, with each side from `numpy.pad` in its own mode."""
    result = x.view(f"V{x.itemsize}")
    for axis, (start, length) in enumerate(window):
        size, outputs = x.shape[axis], np.arange(start, start + length)
        cells = np.moveaxis(np.expand_dims(outputs, tuple(range(1, x.ndim))), 0, axis)
        grown = result.take(outputs.clip(0, size - 1), axis)
        for side, is_there in enumerate((cells < 0, cells >= size)):
            indices = window_indices([size], [start], [length], modes[axis][side])
            values = result.take(indices, axis)
            if modes[axis][side] == "constant":
                values = np.asarray(fills[axis][side]).view(result.dtype)
            np.copyto(grown, values, where=is_there)
        result = grown
    return result.view(x.dtype)


def scattered(dy, indices, shape):
    """The gradient, summed in float64 or complex128: exact for small integers."""
    dx = np.zeros(int(np.prod(shape)), "c16" if dy.dtype.kind == "c" else "f8")
    np.add.at(dx, indices[indices >= 0], dy[indices >= 0].astype(dx.dtype))
    return dx.reshape(shape).astype(dy.dtype)


def hard_floats(shape, dtype, seed):
    """Terms whose sum shows any change of order or rounding: near in size, or tiny, or special."""
    rng = np.random.default_rng(seed)
    if seed % 4 == 0:
        return random_bits(shape, dtype, seed)
    lane = np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
    unsigned = np.dtype(f"u{lane.itemsize}")
    count = int(np.prod(shape)) * dtype.itemsize // lane.itemsize
    one, infinity = (int(np.array(value, lane).view(unsigned)) for value in (1, np.inf))
    octave = int(np.array(2, lane).view(unsigned)) - one
    low, high = [(0, 3 * octave), (one - 4 * octave, one + 4 * octave)][seed % 4 == 1]
    if seed % 4 == 2:
        low, high = infinity - 2 * octave, infinity
    bits = rng.integers(low, high, count, unsigned)
    bits[rng.random(count) < 0.05] = 0
    bits[rng.random(count) < 0.01] = infinity
    bits |= rng.integers(0, 2, count, unsigned) << (8 * lane.itemsize - 1)
    return bits.view(dtype).reshape(shape)
