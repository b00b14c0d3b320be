"""Mixed modes, halos, many windows and computed borders, each against the best plain code."""

from functools import lru_cache, partial

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import padengine as pe

pytestmark = pytest.mark.usefixtures("on_machine_code")


def _random(*shape, dtype="f4"):
    return (np.random.default_rng(0).random(shape, "f4") * 255).astype(dtype)


def _mixed(shape, width, modes):
    x, widths = _random(*shape), dict.fromkeys(modes, width)
    pairs = [(widths.get(axis, 0),) * 2 for axis in range(x.ndim)]
    want = x
    for axis, mode in modes.items():
        want = np.pad(want, [pair if at == axis else (0, 0) for at, pair in enumerate(pairs)], mode)
    single = partial(pe.numpy.pad, x, pairs, "wrap")
    return (partial(pe.numpy.pad, x, pairs, modes), want), (single, np.pad(x, pairs, "wrap"))


def wrap_2d(u):
    u[0, 1:-1], u[-1, 1:-1] = u[-2, 1:-1], u[1, 1:-1]
    u[:, 0], u[:, -1] = u[:, -2], u[:, 1]
    return u


def wrap_3d(u):
    u[0], u[-1] = u[-2], u[1]
    u[:, 0], u[:, -1] = u[:, -2], u[:, 1]
    u[:, :, 0], u[:, :, -1] = u[:, :, -2], u[:, :, 1]
    return u


def _halo(*shape):
    ours, theirs = _random(*shape, dtype="f8"), _random(*shape, dtype="f8")
    want = np.pad(ours[(slice(1, -1),) * ours.ndim], 1, "wrap")
    fill_halo, by_hand = pe.numpy.fill_halo, wrap_2d if len(shape) == 2 else wrap_3d
    return (lambda: fill_halo(ours, 1, "wrap") or ours, want), (lambda: by_hand(theirs), want)


def _alike(ours, theirs):
    return (ours, want := theirs()), (theirs, want)


def crops_by_numpy(images, shifts):
    padded = np.pad(images, ((0, 0), (4, 4), (4, 4), (0, 0)), "reflect")
    view = sliding_window_view(padded, images.shape[1:], (1, 2, 3))
    return view[np.arange(len(images)), shifts[:, 0] + 4, shifts[:, 1] + 4, 0]


def crops_by_padengine(images, shifts):
    starts = np.zeros((len(images), 4), int)
    starts[:, 0], starts[:, 1:3] = np.arange(len(images)), shifts
    return pe.numpy.windows(images, starts, (1, *images.shape[1:]), "reflect")[:, 0]


def _crops(dtype):
    arguments = (
        _random(512, 32, 32, 3, dtype=dtype),
        np.random.default_rng(1).integers(-4, 5, (512, 2)),
    )
    return _alike(partial(crops_by_padengine, *arguments), partial(crops_by_numpy, *arguments))


def _windows():
    image, starts = _random(4000, 4000), np.random.default_rng(1).integers(-32, 3968, (2000, 2))

    def theirs():
        view = sliding_window_view(np.pad(image, 32, "reflect"), (64, 64))
        return view[starts[:, 0] + 32, starts[:, 1] + 32]

    return _alike(partial(pe.numpy.windows, image, starts, (64, 64), "reflect"), theirs)


def _computed(side, mode, **options):
    arguments = _random(side, side), min(16, side // 4), mode
    return _alike(*(partial(pad, *arguments, **options) for pad in (pe.numpy.pad, np.pad)))


CASES = {
    "mixed": {
        "32x32": partial(_mixed, (32, 32), 2, {0: "edge", 1: "wrap"}),
        "20x721x1440": partial(_mixed, (20, 721, 1440), 2, {1: "edge", 2: "wrap"}),
        "32x64x56x56": partial(_mixed, (32, 64, 56, 56), 1, {2: "constant", 3: "wrap"}),
        "64x256x7x7": partial(_mixed, (64, 256, 7, 7), 1, {2: "reflect", 3: "wrap"}),
    },
    "halo": {
        "x".join(map(str, shape)): partial(_halo, *shape)
        for shape in ((66, 66), (258, 258), (1026, 1026), (34, 34, 34), (130, 130, 130))
    },
    "windows": {
        "512 crops of 32x32x3 uint8": partial(_crops, "u1"),
        "512 crops of 32x32x3 float32": partial(_crops, "f4"),
        "2,000 64x64 of 4000x4000 float32": _windows,
    },
    "computed": {
        "`linear_ramp`, 36 MB": partial(_computed, 3000, "linear_ramp"),
        "odd `reflect`, 36 MB": partial(_computed, 3000, "reflect", reflect_type="odd"),
        "`mean`, 36 MB": partial(_computed, 3000, "mean"),
        "`maximum`, 36 MB": partial(_computed, 3000, "maximum"),
        "`linear_ramp`, 16 MB": partial(_computed, 2000, "linear_ramp"),
        "`linear_ramp`, 4 KB": partial(_computed, 32, "linear_ramp"),
    },
}
_case = lru_cache(1)(lambda table, row: CASES[table][row]())


@pytest.mark.parametrize("library", ["padengine", "baseline"])
@pytest.mark.parametrize("name", [(table, row) for table in CASES for row in CASES[table]], ids=str)
def test_boundaries(measure, name, library):
    call, want = _case(*name)[library == "baseline"]
    measure(*name, library, (call, np.asarray), want)
