"""What several test modules share."""

import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import padengine as pe
from padengine._arguments.plan import plans
from padengine._call.layout import Outline, c_order
from padengine._ops.pad import _read

ROOT = Path(__file__).parents[2]
_FOLDERS = ("backends", "shaders", "tests/support")
SEARCH_PATH = os.pathsep.join(map(str, (ROOT, *(ROOT / name for name in _FOLDERS))))
BACKENDS = ("reference", "cpu", "opencl", "webgpu")
BACKENDS_AND_STAGES = (*BACKENDS, "cpu slices")
GPU_BACKENDS = ("opencl", "webgpu")
MODES = ("constant", "reflect", "symmetric", "edge", "wrap")


def missing(what):
    """Skip, unless PADENGINE_REQUIRE_ALL is set, as in CI: then fail."""
    (pytest.fail if os.environ.get("PADENGINE_REQUIRE_ALL") else pytest.skip)(what)


def require_backend(name):
    try:
        with pe.use_backend(name):
            pass
    except pe.BackendError as error:
        missing(str(error))


def soak_on(*names):
    """A mark that leaves these values of the `backend` fixture to `make soak`."""
    values = [
        pytest.param(name, marks=[pytest.mark.soak] * (name in names))
        for name in BACKENDS_AND_STAGES
    ]
    return pytest.mark.parametrize("backend", values, indirect=True)


def numpy_pad(array, widths, *arguments, _pad=np.pad, **options):
    """`numpy.pad`, which takes a dict of widths only from version 2.4 on."""
    if isinstance(widths, dict) and np.lib.NumpyVersion(np.__version__) < "2.4.0":
        by_axis, widths = widths, [(0, 0)] * np.ndim(array)
        for axis, width in by_axis.items():
            widths[axis] = np.broadcast_to(width, 2)
    return _pad(array, widths, *arguments, **options)


def random_bits(shape, dtype, seed=0):
    """An array of arbitrary bit patterns: NaN payloads, subnormals and all."""
    dtype = np.dtype(dtype)
    count = int(np.prod(shape)) * dtype.itemsize
    top = 2 if dtype.kind == "b" else 256
    return np.random.default_rng(seed).integers(0, top, count, np.uint8).view(dtype).reshape(shape)


def assert_same_bytes(got, want):
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    bits = f"V{got.itemsize}"
    assert got.view(bits).tobytes() == want.view(bits).tobytes()


def run_python(code, *, env=None, timeout=120, prefix=()):
    """Run `code` in a fresh interpreter with a time limit; it must succeed. Returns the process."""
    env = env or {}
    path = os.pathsep.join(filter(None, (env.get("PYTHONPATH"), SEARCH_PATH)))
    # A pytest in the child would take itself for one of this run's workers.
    inherited = {name: value for name, value in os.environ.items() if "PYTEST_" not in name}
    done = subprocess.run(
        [*prefix, sys.executable, "-c", textwrap.dedent(code)],
        env={**inherited, **env, "PYTHONPATH": path},
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert done.returncode == 0, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def call_of(shape, dtype, widths, mode):
    """The call that pads a row-major array."""
    return _read(
        Outline(shape, np.dtype(dtype)), "pad", c_order(len(shape)), widths, mode, None, None
    )


def own_call(box, mode, x):
    """A row-major call that is built as another package would build it."""
    api, box = pe.backend, tuple(pe.backend.Span(*span) for span in box)
    border = api.Border(x.dtype, ((mode, mode),) * x.ndim, api.Border.zeros(x.dtype, x.ndim).fills)
    target = api.Target.row_major(tuple(span.length for span in box))
    return api.Call(api.Padding(box, border), x.strides, target)


def forget_plans():
    """Empty the cache, and with it what backends derived under other settings."""
    plans.clear()


def run_isolated(function, *args, is_warm=True, **options):
    """Call a test module's `function` in a fresh interpreter, where it may abort or hang."""
    module, start = function.__module__, "import padengine; padengine.warm_up()" * is_warm
    call = f"import tests.conftest, {module}; {module}.{function.__name__}(*{args!r})"
    return run_python(f"{start}\n{call}", **options)


def counts():
    info = pe.memory()
    return info.num_tensors, info.num_data_buffers, info.num_bytes


@contextmanager
def temporary_backend(factory, name="temporary"):
    """Make `factory`'s backend active for a block; the value is the backend object."""
    pe.register_backend(name, factory)
    try:
        with pe.use_backend(name):
            yield pe.find_backend(name)
    finally:
        pe.remove_backend(name)
