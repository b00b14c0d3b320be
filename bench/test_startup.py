"""What a new process pays before its first result, with a warm disk cache."""

import subprocess
import sys

import pytest

PROGRAMS = {
    ("import", "padengine"): "import padengine",
    ("import", "baseline"): "import numpy",
    ("first pad", "padengine"): "import padengine as pe; pe.numpy.pad([[1] * 9] * 99, 1, 'wrap')",
    ("first pad", "baseline"): "import numba; numba.njit(lambda: None)()",
}


@pytest.mark.parametrize(("row", "column"), PROGRAMS)
def test_startup(measure, row, column):
    def run():
        return subprocess.run([sys.executable, "-c", PROGRAMS[row, column]], check=False).returncode

    measure("startup", row, column, (run, int), 0)
