"""What pip would install where numba or pyopencl has no wheel."""

import tomllib

import pytest
from packaging.requirements import Requirement

from helpers import ROOT


@pytest.mark.parametrize(
    ("platform", "machine", "python", "newest_numba", "has_opencl"),
    [
        ("linux", "x86_64", "3.11", "0.68", True),
        ("win32", "AMD64", "3.11", "0.68", True),
        ("darwin", "arm64", "3.11", "0.68", True),
        ("darwin", "x86_64", "3.13", "0.62.1", True),
        ("darwin", "x86_64", "3.14", None, True),
        ("win32", "ARM64", "3.11", None, False),
        ("win32", "ARM64", "3.12", "0.68", False),
    ],
)
def test_each_platform_gets_wheels(platform, machine, python, newest_numba, has_opencl):
    host = {"sys_platform": platform, "platform_machine": machine, "python_version": python}
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    needs = {
        need.name: need.specifier
        for need in map(Requirement, listed)
        if not need.marker or need.marker.evaluate(host)
    }
    numbas = needs["numba"].filter(["0.62.1", "0.68"]) if "numba" in needs else ()
    assert (max(numbas, default=None), "pyopencl" in needs) == (newest_numba, has_opencl)
