"""Time one pad on each backend with pytest-benchmark. Run this file, or give it to pytest."""

import subprocess
import sys

import numpy as np
import pytest

import padengine as pe


@pytest.mark.parametrize(
    "backend", [name for name in pe.available_backends() if name != "reference"]
)
def test_pad(benchmark, backend):
    pe.warm_up()  # Otherwise `cpu` would be timed before it has loaded its machine code.
    with pe.use_backend(backend):
        image = pe.tensor(np.ones((1080, 1920, 3), np.uint8))

        def pad():
            padded = image.pad({0: 16, 1: 16}, "reflect")
            pe.synchronize()  # A GPU op returns once it is queued, long before it is done.
            return padded

        pad()  # A device compiles its kernel at first use.
        assert benchmark(pad).shape == (1112, 1952, 3)


if __name__ == "__main__":
    options = ["-q", "-p", "no:cacheprovider", "--benchmark-max-time=0.2"]
    subprocess.run([sys.executable, "-m", "pytest", *options, __file__], check=True)
