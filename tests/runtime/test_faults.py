"""Each fault leaves the engine usable and the counts right."""

import gc
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import padengine as pe
from helpers import ROOT, counts, run_isolated, run_python

X = np.arange(250_000, dtype=np.float32).reshape(500, 500)
CALLS = {
    "tensor": lambda t: t.pad(2, "reflect"),
    "array": lambda t: pe.pad(X, 2, "reflect"),
    "numpy": lambda t: pe.numpy.pad(X, 2, "reflect"),
    "gradient": lambda t: pe.grad(lambda u: u.pad(2, "reflect"))(t),
}


def _fail_allocations(monkeypatch, backend, allowed, failures):
    """Let `allowed` allocations through, then fail the next `failures`."""
    found = pe.find_backend(backend)
    owner, name = (pe._runtime.devices, "_host_block")
    if isinstance(found, pe.backend.DeviceBackend):
        owner, name = found, "allocate"
    real, fates = getattr(owner, name), iter([False] * allowed + [True] * failures)

    def allocate(nbytes):
        if next(fates, False):
            raise MemoryError("planted")
        return real(nbytes)

    pe.empty_pool()
    monkeypatch.setattr(owner, name, allocate)


@pytest.mark.parametrize(
    ("call", "allowed"), [*((call, 0) for call in CALLS), ("gradient", 1), ("gradient", 2)]
)
def test_a_failed_allocation(backend, call, allowed, monkeypatch):
    t = pe.tensor(X)
    want, before = np.array(CALLS[call](t)), counts()
    _fail_allocations(monkeypatch, backend, allowed, 2)
    with pytest.raises(pe.OutOfMemoryError, match="planted") as _held:
        CALLS[call](t)
    assert counts() == before
    assert np.array_equal(CALLS[call](t), want)


def test_a_full_device_empties_the_pool_and_tries_again(backend, monkeypatch):
    t = pe.tensor(X)
    _fail_allocations(monkeypatch, backend, 1, 1)
    t.pad(200).dispose()
    assert pe.memory().pooled_bytes > 0
    y = t.pad(1)
    assert pe.memory().pooled_bytes == 0
    assert np.array_equal(y, np.pad(X, 1))


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize("call", CALLS)
def test_a_failing_kernel(backend, call, error):
    def broken(backend, *args):
        with pe.backend.scratch(backend, 100):
            raise error

    t, name = pe.tensor(X), "PadGrad" if call == "gradient" else "Pad"
    want, before, kernel = np.array(CALLS[call](t)), counts(), pe.get_kernel(name, backend)
    pe.register_kernel(name, backend, broken)
    try:
        with pytest.raises(error) as _held:
            CALLS[call](t)
    finally:
        pe.register_kernel(name, backend, kernel)
    assert counts() == before
    assert np.array_equal(CALLS[call](t), want)


def _interrupted_again_and_again(name):
    pe.set_backend(name)
    t = pe.tensor(X)
    wants = {call: np.array(run(t)) for call, run in CALLS.items()}
    before = counts()
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for step, delay in enumerate(np.random.default_rng(0).uniform(1e-5, 4e-3, 120)):
        call = list(CALLS)[step % len(CALLS)]
        try:
            # It repeats, since Python drops an interrupt that lands in a finaliser.
            signal.setitimer(signal.ITIMER_REAL, delay, 0.5)
            while True:
                np.asarray(CALLS[call](t))
        except KeyboardInterrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
        assert np.array_equal(CALLS[call](t), wants[call])
    gc.collect()
    assert counts() == before


def test_ctrl_c_at_any_moment(backend):
    run_isolated(_interrupted_again_and_again, backend)


PAD_EVERYWHERE = """
    import numpy as np, padengine as pe
    for name in {names}:
        with pe.use_backend(name):
            assert pe.pad([1, 2], 1, "wrap").tolist() == [2, 1, 2, 1]
"""


@pytest.mark.slow
def test_a_read_only_install_and_home(tmp_path):
    # Root can write anywhere, except below a plain file.
    package, nowhere = tmp_path / "padengine_cpu", tmp_path / "file"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "backends/padengine_cpu", package, ignore=ignore)
    (package / "__pycache__").touch()
    nowhere.touch()
    env = {"PYTHONPATH": str(tmp_path), "HOME": str(nowhere), "XDG_CACHE_HOME": str(nowhere)}
    code = PAD_EVERYWHERE.format(names=pe.available_backends())
    code += f"    import padengine_cpu; assert padengine_cpu.__path__ == [{str(package)!r}]"
    run_python(code, env=env | {"NUMBA_CACHE_DIR": ""})
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.slow
def test_two_processes_fill_the_compile_cache_at_once(tmp_path):
    def stamps():
        return {path: os.stat(path).st_mtime_ns for path in tmp_path.rglob("*.nb?")}

    def pad(_):
        run_python(PAD_EVERYWHERE.format(names=["cpu"]), env={"NUMBA_CACHE_DIR": str(tmp_path)})

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(pad, range(2)))
    filled = stamps()
    pad(None)
    assert filled and stamps() == filled


def test_a_new_shape_compiles_nothing(backend):
    from padengine_cpu._compile import _dispatchers

    def programs():
        queue = getattr(pe.find_backend(backend), "_queue", None)
        return len(_dispatchers), len(getattr(queue, "_pipelines", getattr(queue, "_kernels", ())))

    pe.pad(np.ones((40, 40), "f4"), 1)
    before = programs()
    for shape in [(5,), (900, 3), (70, 7, 7), (2, 3, 4, 5, 6), (600, 600)]:
        pe.pad(np.ones(shape, "f4"), 2, "reflect")
    assert programs() == before
