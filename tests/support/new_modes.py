"""Modes that padengine lacks, and a program that checks each front end once the table has them."""

import contextlib
import functools
import io
import itertools
from pathlib import Path

import numpy as np

# Each row, and one period of the cells 0 to n - 1 that it pads.
NEW_MODES = {
    "half_a": ((2, -1, 2, -1), lambda cells: cells + cells[:0:-1]),
    "half_b": ((2, -1, 2, -2), lambda cells: cells + cells[-2::-1]),
    "stutter": ((1, 1, 1, 0), lambda cells: cells + cells[:1]),
}
X = np.arange(1.0, 36.0, dtype="f4").reshape(5, 7)
WIDTHS = [((1, 2), (2, 1)), ((0, 12), (17, 3))]


def expected(mode, starts, shape):
    periods = [NEW_MODES[mode][1](list(range(size))) for size in X.shape]
    spans = zip(periods, starts, shape, strict=True)
    return X[np.ix_(*(np.take(p, range(at, at + n), mode="wrap") for p, at, n in spans))]


def padded(mode, widths):
    return expected(mode, [-before for before, _ in widths], np.sum(widths, axis=1) + X.shape)


def check_numpy(mode):
    import padengine as pe

    for widths in WIDTHS:
        want = padded(mode, widths)
        yield pe.pad(X, widths, mode), want
        yield pe.numpy.pad(X, widths, mode), want
        yield pe.numpy.pad(X, widths, (mode, mode), dtype="f8"), want
        grid = np.pad(X, widths)
        pe.numpy.fill_halo(grid, widths, mode)
        yield grid, want
        counts = np.bincount(want.astype(int).ravel())[1:].reshape(X.shape)
        yield pe.grad(lambda x, widths=widths: x.pad(widths, mode))(X), counts
    yield pe.numpy.pad_batch([X], mode=mode, size=16)[0][0], expected(mode, (0, 0), (16, 16))
    starts = [(at, at + 1) for at in range(-16, 16)]
    yield pe.numpy.windows(X, starts, (3, 4), mode), [expected(mode, s, (3, 4)) for s in starts]


def check_dask(mode):
    import dask.array

    import padengine.dask
    from padengine.numpy import window

    lazy = dask.array.from_array(X, (2, 3))
    for widths in WIDTHS:
        yield padengine.dask.pad(lazy, widths, mode), padded(mode, widths)
    for at in range(-16, 16):
        yield window(lazy, (at, at), (3, 4), mode), expected(mode, (at, at), (3, 4))


def check_torch(mode):
    import torch

    from padengine.torch import Pad

    x = torch.from_numpy(X)
    for widths in WIDTHS:
        layer, want = Pad((*widths[1], *widths[0]), mode), padded(mode, widths)
        yield layer(x), want
        yield torch.func.functionalize(layer)(x), want
        yield torch.jit.script(layer)(x), want
        yield torch.jit.trace(layer, x)(x), want
    yield torch.export.export(layer, (x,)).module()(x), want


def check_numba(mode):
    for i, j in itertools.product(range(-12, 12), repeat=2):
        yield compiled_at()(X, i, j, mode), expected(mode, (i, j), (1, 1)).item()


@functools.cache
def compiled_at():
    import numba

    from padengine.numba import at

    return numba.njit(lambda x, i, j, mode: at(x, (i, j), mode))


def check_command(mode):
    from padengine._cli import main

    np.save("x.npy", X)
    with contextlib.redirect_stdout(io.StringIO()):
        main(["pad", "x.npy", f"{mode}.npy", "--width", "9", "--mode", mode])
    yield np.load(f"{mode}.npy"), padded(mode, [(9, 9)] * 2)


CHECKS = (check_numpy, check_dask, check_torch, check_numba, check_command)

if __name__ == "__main__":
    import padengine

    assert Path(padengine.__file__).is_relative_to(Path.cwd())
    for check in CHECKS:
        for name in NEW_MODES:
            results = [np.array_equal(got, want) for got, want in check(name)]
            print(check.__name__, name, "is right" if results and all(results) else results)
