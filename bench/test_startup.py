"""What a new process pays, against the same program with NumPy."""

import json
import os
import subprocess
import sys

import pytest

import padengine as pe

SCRIPT = """
import numpy as np
from {} import pad
for n in range(10):
    pad(np.ones((480 + n, 640, 3), np.uint8), ((16, 16), (16, 16), (0, 0)), "reflect")
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""
BUSY_LOOP = """
import json, time, numpy as np, padengine as pe
x, stage, longest, start = np.ones((1000, 1000), "f4"), None, 0, time.perf_counter()
while stage != "machine code":
    began = time.perf_counter()
    stage = pe.profile(lambda: pe.numpy.pad(x, 3, "reflect")).kernels[0].stage
    longest = max(longest, time.perf_counter() - began)
print(json.dumps({"longest call": longest, "time to full speed": time.perf_counter() - start}))
"""


@pytest.fixture(params=["full", "empty"])
def cache(request, tmp_path, monkeypatch):
    pe.warm_up()
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # as in an installed package
    if request.param == "empty":
        monkeypatch.setenv("NUMBA_CACHE_DIR", os.fspath(tmp_path))
    return f"cache {request.param}"


def run(code):
    return json.loads(subprocess.check_output([sys.executable, "-c", code]))


@pytest.mark.parametrize(
    ("column", "module"), [("padengine", "padengine.numpy"), ("NumPy", "numpy")]
)
def test_ten_images(measure, cache, column, module):
    code = SCRIPT.format(module)
    figures = {f"{column}, MB": run(code) / 1e6}  # The tables show thousandths.
    measure("startup", cache, column, (lambda: run(code), bool), True, figures=figures)


def test_the_way_to_full_speed(benchmark, repeat, cache):
    if cache == "cache empty" and repeat:
        pytest.skip("one compile is enough")
    figures = benchmark.pedantic(run, (BUSY_LOOP,))
    benchmark.extra_info.update(table="stages", row=cache, figures=figures)
