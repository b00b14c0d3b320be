"""Inputs that vary: series whose shapes never repeat, and a random sweep of everything else."""

import math
import random
from typing import NamedTuple

import numpy as np

MODES = ("constant", "reflect", "symmetric", "edge", "wrap")


class Case(NamedTuple):
    array: np.ndarray
    widths: object
    mode: str
    options: dict


def _values(count, dtype):
    return np.random.default_rng(0).integers(1, 100, count, np.uint8).astype(dtype)


def _series(count, dtype, draw_shape, widths_of, mode, **options):
    """Arrays of distinct shapes. They share memory, so each is in the cache as if just decoded."""
    rng, shapes = random.Random(0), {}
    while len(shapes) < count:
        shapes[draw_shape(rng.randint)] = None
    values = _values(max(map(math.prod, shapes)), dtype)
    arrays = [values[: math.prod(shape)].reshape(shape) for shape in shapes]
    return [Case(array, widths_of(*array.shape), mode, options) for array in arrays]


def _up_to(length, multiple):
    return (0, -length % multiple)


SERIES = {
    "tokens": lambda: _series(
        400, "int64", lambda n: (n(5, 511),), lambda n: ((0, 512 - n),), "constant"
    ),
    "labels": lambda: _series(
        400, "int64", lambda n: (n(5, 511),), lambda n: ((512 - n, 0),), "constant",
        constant_values=-100,
    ),
    "audio": lambda: _series(
        200, "float32", lambda n: (n(8_000, 160_000),), lambda n: ((200, 200),), "reflect"
    ),
    "spectrograms": lambda: _series(
        200, "float32", lambda n: (80, n(50, 1000)), lambda _, n: ((0, 0), _up_to(n, 128)),
        "constant",
    ),
    "small crops": lambda: _series(
        400, "uint8", lambda n: (n(16, 64), n(16, 64), 3),
        lambda h, w, _: ((0, 64 - h), (0, 64 - w), (0, 0)), "edge",
    ),
    "photographs": lambda: _series(
        100, "uint8", lambda n: (n(400, 700), n(400, 800), 3),
        lambda h, w, _: (_up_to(h, 32), _up_to(w, 32), (0, 0)), "reflect",
    ),
    "small planes": lambda: _series(
        200, "float32", lambda n: (n(8, 256), n(5, 16), n(5, 16)),
        lambda *_: ((0, 0), (1, 1), (1, 1)), "reflect",
    ),
}  # fmt: skip
FORMS = {"tuples": tuple, "lists": lambda pairs: list(map(list, pairs)), "arrays": np.array}
LAYOUTS = ("C", "Fortran", "stepped", "flipped", "moved axes")
SWEEP_CASES = 200


def sweep_case(number):
    """From a hundred bytes to 16 MB, in any layout, with narrow, wide and no borders."""
    rng = random.Random(number)
    dtype = np.dtype(rng.choice(["uint8", "int16", "float32", "float64", "complex128"]))
    rank, layout = rng.randint(1, 4), LAYOUTS[number % len(LAYOUTS)]
    cells, weights = 2 ** rng.uniform(7, 24) / dtype.itemsize, [rng.random() for _ in range(rank)]
    shape = [max(round(cells ** (weight / sum(weights))), 1) for weight in weights]
    axis, order = rng.randrange(rank), rng.sample(range(rank), rank)

    def filled(shape):
        return _values(math.prod(shape), dtype).reshape(shape)

    if layout == "stepped":
        step = rng.choice((2, 3))
        whole = filled([n * step if at == axis else n for at, n in enumerate(shape)])
        array = whole[(slice(None),) * axis + (slice(None, None, step),)]
    elif layout == "moved axes":
        array = filled([shape[at] for at in order]).transpose(np.argsort(order))
    else:
        array = filled(shape)
        array = {"C": array, "Fortran": np.asfortranarray(array), "flipped": np.flip(array, axis)}[
            layout
        ]
    widest = [rng.choice((0, 2, 2, 16, n if at == order[0] else 2)) for at, n in enumerate(shape)]
    widths = tuple((rng.randint(0, most), rng.randint(0, most)) for most in widest)
    return Case(array, widths, rng.choice(MODES), {})
