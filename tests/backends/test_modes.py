"""A mode is one row of the table: the kernels know its rule, and never its name."""

import itertools
import math
import re
import shutil
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest

import new_modes
import padengine as pe
import properties
from cpu_paths import forcing, on_slices
from gpu_paths import launching
from helpers import GPU_BACKENDS, MODES, ROOT, assert_same_bytes, own_call, random_bits
from padengine._arguments.sides import ModeName
from padengine._call.modes import MODE_TABLE, ModeRow
from padengine.backend import Span, fold, reads, run_kernel
from padengine_cpu._records import GRADIENT, PAD

NEW_MODES = {name: ModeRow(*row) for name, (row, _) in new_modes.NEW_MODES.items()}
LOWERED = {"binding": 2048, "steps": 300}


def _draw_span(rng, longest):
    size = rng.choice((1, 2, 3, rng.randint(4, longest)))
    return Span(0, size, rng.randint(-2 * size, size), rng.randint(1, rng.choice((longest, 9))))


def _pad_and_gradient_follow_fold(mode, rng):
    box = tuple(_draw_span(rng, longest) for longest in (5, 12, 90))
    x = random_bits([span.size for span in box], "f4")
    call = own_call(box, mode, x)
    cells = np.ix_(*(fold(np.arange(s.length) + s.start, s.size, mode) for s in box))
    assert_same_bytes(run_kernel("Pad", [pe.tensor(x)], call, call.shape, x.dtype), x[cells])
    dy = np.arange(1, 1 + math.prod(call.shape), dtype="f4").reshape(call.shape)
    dx = np.zeros_like(x)
    np.add.at(dx, cells, dy)
    assert_same_bytes(run_kernel("PadGrad", [pe.tensor(dy)], call, x.shape, x.dtype), dx)


@pytest.mark.parametrize("mode", NEW_MODES)
@pytest.mark.parametrize(
    ("name", "options", "kernels"),
    [
        ("opencl", {"kind": "cpu"}, {"pad_runs", "pad_shuffles", "sum_groups"}),
        *((name, {}, {"rows", "sum_groups"}) for name in GPU_BACKENDS),
        *((name, LOWERED, {"regions", "accumulate"}) for name in GPU_BACKENDS),
    ],
)
def test_a_new_row_of_the_table_is_a_new_mode(name, options, kernels, mode, monkeypatch):
    monkeypatch.setitem(MODE_TABLE, mode, NEW_MODES[mode])

    def a_new_mode(rng):
        _pad_and_gradient_follow_fold(mode, rng)

    with launching(name, **options) as seen:
        properties.check(a_new_mode, examples=20)
    assert seen.keys() >= kernels


@pytest.mark.parametrize("mode", NEW_MODES)
@pytest.mark.parametrize("path", ["slices", "runs", "rows", "repeats", "microtiles"])
def test_a_new_row_of_the_table_is_a_new_mode_on_cpu(path, mode, monkeypatch):
    monkeypatch.setitem(MODE_TABLE, mode, NEW_MODES[mode])

    def a_new_mode(rng):
        _pad_and_gradient_follow_fold(mode, rng)

    with pe.use_backend("cpu"), on_slices() if path == "slices" else forcing(path, PAD, GRADIENT):
        properties.check(a_new_mode, examples=300)


def test_a_new_row_in_the_source_is_a_new_mode_of_every_front_end(tmp_path):
    pytest.importorskip("torch")
    shutil.copytree(ROOT / "padengine", tmp_path / "padengine")
    table = tmp_path / "padengine/_call/modes.py"
    rows = "".join(f"    {name!r}: {row!r},\n" for name, row in NEW_MODES.items())
    table.write_text(table.read_text().replace("}\nMODES = ", rows + "}\nMODES = "))
    command = [sys.executable, shutil.copy(new_modes.__file__, tmp_path)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.splitlines() == [
        f"{check.__name__} {mode} is right" for check in new_modes.CHECKS for mode in NEW_MODES
    ], result.stderr


@pytest.mark.parametrize("mode", [*MODE_TABLE, *NEW_MODES])
def test_the_cells_that_a_window_reads_give_that_window(mode, monkeypatch):
    """A row whose mirrored cells jump about the axis fails here."""
    monkeypatch.setitem(MODE_TABLE, mode, (NEW_MODES | MODE_TABLE)[mode])
    for size, start, length in itertools.product(range(1, 7), range(-14, 14), range(1, 7)):
        parts, near = reads(start, length, size, mode)
        kept = [*itertools.chain(*parts)]
        cells = np.take([*kept, -1], fold(range(near, near + length), len(kept), mode))
        assert cells.tolist() == fold(range(start, start + length), size, mode).tolist()


def test_the_type_of_a_mode_and_the_tests_list_the_whole_table():
    assert set(get_args(ModeName)) == set(MODES) == set(MODE_TABLE)


def test_no_kernel_or_callner_names_a_mode():
    names = "|".join(MODES)
    backends = (f"backends/padengine_{name}" for name in (*GPU_BACKENDS, "cpu/_native"))
    for folder in ("shaders", *backends):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".py", ".cl", ".wgsl"):
                assert not re.search(rf'"({names})"|\b({names.upper()}|MODES)\b', path.read_text())
