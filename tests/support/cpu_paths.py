"""Forcing a stage or a path of `cpu`, and proving that it ran."""

import math
from contextlib import contextmanager
from typing import NamedTuple

import pytest

import padengine as pe
from padengine_cpu._shared import ADD, GRADIENT, LOOKUP, PAD, Path
from padengine_cpu._stage import STAGE
from padengine_cpu._tuning import Tuning

NEVER = 2**62
NOTHING = Path(0)


class Forced(NamedTuple):
    """Thresholds, the paths that the pad and the gradient must then take, and banned ones."""

    settings: dict
    pad: Path
    gradient: Path
    banned: Path = NOTHING


_RUNS = {"fewest_stamps": 2**40, "longest_listed_row": 0, "smallest_repeated_output": NEVER}
_STEPS = {"fewest_stamps": 0, "longest_stamped_row": 2048, "fewest_listed_blocks": 1}
_STREAMED = {"streamed_traffic": 0, "streamed_batch": 100, "shortest_streamed_row": 0}
_THREADED = {"bytes_per_thread": 1}
_NO_STEPS = Path.STAMPS | Path.LISTS | Path.REPEATS
PATHS = {
    "runs": Forced(_RUNS, Path.RUNS, Path.RUNS, _NO_STEPS),
    "narrow bands": Forced({**_RUNS, "band": 30}, Path.RUNS, Path.RUNS, _NO_STEPS),
    "split items": Forced({**_RUNS, "largest_item": 4}, Path.SPLIT_ITEMS, Path.SPLIT_ITEMS),
    "repeats": Forced({"smallest_repeated_output": 0, **_THREADED}, Path.REPEATS, NOTHING),
    "steps": Forced(_STEPS, Path.STAMPS, Path.LISTS),
    "tiny steps": Forced(
        {**_STEPS, "longest_stamped_row": 8, "largest_stamp": 40, "largest_listed_block": 200},
        Path.STAMPS,
        Path.LISTS,
    ),
    "vast steps": Forced(
        {**_STEPS, "largest_stamp": 2**17, "largest_listed_block": 2**20, "streamed_batch": 2**18},
        Path.STAMPS,
        Path.LISTS,
    ),
    "streamed runs": Forced(
        {**_RUNS, **_STREAMED, **_THREADED}, Path.STREAMED, Path.STREAMED, _NO_STEPS
    ),
    "streamed directly": Forced(
        {**_RUNS, **_STREAMED, "shortest_direct_run": 0}, Path.DIRECT, Path.STREAMED, _NO_STEPS
    ),
    "streamed steps": Forced(
        {**_STEPS, **_STREAMED}, Path.STREAMED | Path.STAMPS, Path.STREAMED | Path.LISTS
    ),
    "threaded steps": Forced(
        {**_STEPS, **_THREADED}, Path.SHARED | Path.STAMPS, Path.SHARED | Path.LISTS
    ),
}


@contextmanager
def on_slices():
    """Keep `cpu` in its first stage."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(STAGE, "machine", None)
        patch.setattr(STAGE, "_next_look", math.inf)
        yield
        assert STAGE.machine is None


@contextmanager
def watching(**settings):
    """Run `cpu`'s machine code with other thresholds. The value lists each kernel's paths."""
    pe.warm_up()
    machine, seen = STAGE.machine, {kernel: [] for kernel in (PAD, GRADIENT, ADD, LOOKUP)}

    def spy(kernel, *arguments):
        seen[kernel].append(Path(machine(kernel, *arguments)))

    with pytest.MonkeyPatch.context() as patch, pe.use_backend("cpu"):
        for name, value in settings.items():
            patch.setattr(Tuning, name, value)
        patch.setattr(STAGE, "machine", spy)
        patch.setattr("padengine_cpu._kernels.get_num_threads", lambda: 3)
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
