"""Forcing a stage or a path of `cpu`, and proving that it ran."""

import math
from contextlib import contextmanager
from typing import NamedTuple

import pytest

import padengine as pe
from padengine._runtime.base import CLOSED
from padengine_cpu._loading.loader import OBJECTS
from padengine_cpu._records import ADD, BLEND, CONVERT, GRADIENT, PAD, Job, Path, struct_of
from padengine_cpu._stage import STAGE
from padengine_cpu._tuning import Tuning

NEVER = 2**62
NOTHING = Path(0)
job_at = struct_of(Job).from_address


class Forced(NamedTuple):
    """Thresholds, the paths that the pad and the gradient must then take, and banned ones."""

    settings: dict
    pad: Path
    gradient: Path
    banned: Path = NOTHING


_NO_ROWS = {"shortest_copied_row": NEVER}
_ROWS = {"fewest_copied_rows": 0, "longest_plane_row": 0, "smallest_repeated_output": NEVER}
_RUNS = {
    **_NO_ROWS,
    "fewest_microtiles": 2**40,
    "longest_summed_row": 0,
    "smallest_repeated_output": NEVER,
}
_MICROTILES = {
    **_NO_ROWS,
    "fewest_microtiles": 0,
    "longest_microtile_row": 2048,
    "fewest_summed_microtiles": 1,
}
_STREAMED = {
    "streamed_traffic": 0,
    "streamed_batch": 100,
    "converted_batch": 100,
}
_THREADED = {"bytes_per_thread": 1, "smallest_waking_job": 0}
_RUNS_ALONE = Path.ROWS | Path.MICROTILES | Path.REPEATS
PATHS = {
    "runs": Forced(_RUNS, Path.RUNS, Path.RUNS, _RUNS_ALONE),
    "narrow bands": Forced({**_RUNS, "band": 30}, Path.RUNS, Path.RUNS, _RUNS_ALONE),
    "split items": Forced({**_RUNS, "largest_item": 4}, Path.SPLIT_ITEMS, Path.SPLIT_ITEMS),
    "memcpy": Forced(
        {**_RUNS, "shortest_memcpy": 0, "largest_memcpy_job": NEVER},
        Path.RUNS,
        Path.RUNS,
        _RUNS_ALONE,
    ),
    "rows": Forced(_ROWS, Path.ROWS, NOTHING),
    "threaded rows": Forced({**_ROWS, **_THREADED}, Path.SHARED | Path.ROWS, NOTHING),
    "streamed rows": Forced({**_ROWS, **_STREAMED}, Path.STREAMED | Path.ROWS, NOTHING),
    "repeats": Forced(
        {"smallest_repeated_output": 0, "shortest_repeated_row": 0, **_THREADED},
        Path.REPEATS,
        NOTHING,
    ),
    "microtiles": Forced(_MICROTILES, Path.MICROTILES, Path.MICROTILES),
    "tiny microtiles": Forced(
        {
            **_MICROTILES,
            "longest_microtile_row": 8,
            "largest_microtile": 40,
            "largest_summed_microtile": 200,
        },
        Path.MICROTILES,
        Path.MICROTILES,
    ),
    "vast microtiles": Forced(
        {
            **_MICROTILES,
            "largest_microtile": 2**17,
            "largest_summed_microtile": 2**20,
            "streamed_batch": 2**18,
        },
        Path.MICROTILES,
        Path.MICROTILES,
    ),
    "streamed runs": Forced(
        {**_RUNS, **_STREAMED, **_THREADED}, Path.STREAMED, Path.STREAMED, _RUNS_ALONE
    ),
    "streamed directly": Forced(
        {**_RUNS, **_STREAMED, "shortest_direct_run": 0}, Path.DIRECT, Path.STREAMED, _RUNS_ALONE
    ),
    "streamed microtiles": Forced(
        {**_MICROTILES, **_STREAMED},
        Path.STREAMED | Path.MICROTILES,
        Path.STREAMED | Path.MICROTILES,
    ),
    "threaded microtiles": Forced(
        {**_MICROTILES, **_THREADED}, Path.SHARED | Path.MICROTILES, Path.SHARED | Path.MICROTILES
    ),
}


@contextmanager
def on_slices():
    """Keep `cpu` in its first stage."""
    with pytest.MonkeyPatch.context() as patch, on_the_long_way():
        patch.setattr(STAGE, "launch", None)
        patch.setattr(STAGE, "_next_look", math.inf)
        yield
        assert STAGE.launch is None


@contextmanager
def on_the_long_way():
    """Leave every call to Python."""
    with pytest.MonkeyPatch.context() as patch:
        for name, entry in vars(CLOSED).items():
            patch.setattr(STAGE.short_way, name, entry)
        yield


@contextmanager
def calling(**functions):
    """Have the machine code call these in place of the `Objects` of the same names."""
    pe.warm_up()
    with pytest.MonkeyPatch.context() as patch, pe.use_backend("cpu"):
        for name, function in functions.items():
            patch.setattr(OBJECTS, name, id(function))
        yield


@contextmanager
def watching(**settings):
    """Run `cpu`'s machine code with other thresholds. The value lists each kernel's paths."""
    seen = {kernel: [] for kernel in (PAD, GRADIENT, ADD, CONVERT, BLEND)}

    def observer(address):
        job = job_at(address)
        seen[job.kernel].append(Path(job.paths))

    with calling(observer=observer, count_threads=lambda: 3), pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setattr(Tuning, name, value)
        yield seen


@contextmanager
def forcing(name, *kernels):
    """Force path `name`, and assert that each of `kernels` took it."""
    forced = PATHS[name]
    with watching(**forced.settings) as seen:
        yield
    for kernel in kernels:
        wanted = {PAD: forced.pad, GRADIENT: forced.gradient}.get(kernel, NOTHING)
        assert sum(wanted in paths for paths in seen[kernel]) >= 3, f"{wanted!r} hardly ran"
        assert not any(forced.banned & paths for paths in seen[kernel])
