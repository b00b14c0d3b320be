"""The command that checks and times the backends on a user's machine."""

import importlib
import sys
from types import SimpleNamespace

import pytest

from helpers import ROOT, require_backend, run_python


@pytest.fixture
def on_a_card(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "bench"), *sys.path])
    return importlib.import_module("on_a_card")


@pytest.mark.parametrize("kernel", [5e-6, 1.0])
def test_a_wait_is_not_counted_as_the_kernels_time(on_a_card, kernel, monkeypatch):
    spent = []
    monkeypatch.setattr(on_a_card, "time", SimpleNamespace(perf_counter=lambda: sum(spent)))
    run = sys.modules["device_contenders"].waiting(
        lambda: spent.append(kernel), lambda: spent.append(2e-4)
    )
    assert on_a_card.seconds_each(run) == pytest.approx(kernel, rel=0.02)


@pytest.mark.parametrize("counts", [[1], [1, 2, 4], [1, 2, 4, 8, 12]])
def test_cpu_is_timed_on_twice_as_many_threads_up_to_all(on_a_card, counts, monkeypatch):
    asked, work = [], on_a_card.HEADLINE["small image"]
    monkeypatch.setattr("padengine.get_num_threads", lambda: counts[-1])
    monkeypatch.setattr("padengine.set_num_threads", asked.append)
    for contender in on_a_card.cpu_columns()[0].values():
        contender(work, work.data())
    assert asked == counts


@pytest.mark.slow
def test_a_backend_that_does_not_start_is_reported_and_a_crash_leaves_the_rows(tmp_path):
    require_backend("opencl")
    nowhere = dict.fromkeys(
        ("VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"), str(tmp_path / "x")
    )
    code = f"""
        import os, sys
        sys.path.insert(0, {str(ROOT / "bench")!r})
        import on_a_card
        on_a_card.HEADLINE = dict([*on_a_card.HEADLINE.items()][4:6])
        on_a_card.HEADLINE["conv 56 reflect"].data = lambda: os._exit(0)
        on_a_card._CHECKING = 0.01
        assert on_a_card.run_backend("webgpu", 200) == on_a_card.NOT_STARTED
        sys.argv[1:] = ["--only", "opencl"]
        on_a_card.main()
        sys.exit("It did not crash.")
    """
    env = nowhere | {"PADENGINE_DEVICE_KIND": "gpu", "PYTHONUNBUFFERED": ""}
    shown = run_python(code, env=env).stdout
    assert "does not start" in shown and "Byte checks: 0 of" in shown and "WRONG" not in shown
    assert shown.splitlines()[-1].startswith("| style transfer |")
