"""Every example in the README, docs/, examples/ and the docstrings runs."""

import doctest
import importlib
import os
import pkgutil
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import padengine as pe
from helpers import ROOT, require_backend, run_isolated, run_python

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DEFAULTS = {"PADENGINE_BACKEND": "", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def run_script(path, code):
    for name in ("opencl", "webgpu"):
        if name in code:
            require_backend(name)
    # Nobody reads the times here, so the best of one will do.
    start = f"""
        import runpy, timeit
        timeit.repeat = lambda job, repeat=5, **options: [timeit.timeit(job, **options)]
        runpy.run_path({str(path)!r}, run_name="__main__")
    """
    return run_python(start, env=DEFAULTS).stdout


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_on_a_page(page, tmp_path):
    code = "\n".join(blocks(page, "python"))
    (tmp_path / "page.py").write_text(code, "utf-8")
    run_script(tmp_path / "page.py", code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_and_make_targets_on_a_page(page):
    text = page.read_text("utf-8")
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for target in re.findall(r"(?:`|^)make ([a-z-]+)", text, re.M):
        assert f"\n{target}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_program(path):
    printed = run_script(path, path.read_text("utf-8"))
    if path.name == "compare_backends.py":  # With benchmarks switched off, it would pass too.
        assert re.search(r"^test_pad\[cpu\] +[\d,.]+", printed, re.M), printed


def _docstring_examples():
    packages = ("padengine", "padengine_opencl", "padengine_webgpu", "padengine_shaders")
    results = []
    for package in map(importlib.import_module, packages):
        found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        for module in [package, *(importlib.import_module(info.name) for info in found)]:
            results.append(doctest.testmod(module, extraglobs={"np": np, "pe": pe}))
    assert sum(result.attempted for result in results) > 80
    assert not sum(result.failed for result in results)


def test_the_docstring_examples():
    run_isolated(_docstring_examples, env=DEFAULTS)


def test_every_table_of_the_benchmark_is_on_its_page():
    text = (ROOT / "docs/benchmarks.md").read_text("utf-8")
    found = dict(re.findall(r"<!-- ([\w ]+) -->\n(.*?)<!-- end -->", text, re.S))
    host = {"rivals", "others", "floor", "scaling", "gradient", "backward", "batch", "startup"}
    host |= {"shapes", "sweep", "small", "stages", "launch", "instructions", "one thread"}
    host |= {"mixed", "halo", "windows", "computed", "recipes", "folder", "frames", "crops"}
    host |= {"processor", "compiled", "blending", "epochs", "sliding", "lazy", "peak"}
    assert {name for name in found if "| --- |" in found[name]} == host | {"opencl", "webgpu"}
