"""Each fault leaves the engine usable and the counts right."""

import gc
import signal
import sys
from contextlib import suppress

import numpy as np
import pytest

import padengine as pe
from gpu_paths import launching
from helpers import BACKENDS, GPU_BACKENDS, counts, require_backend, run_isolated, run_python

X = np.arange(270_400, dtype=np.float32).reshape(520, 520)  # large enough for the pool
CALLS = {
    "tensor": lambda t: t.pad(2, "reflect"),
    "array": lambda t: pe.pad(X, 2, "reflect"),
    "numpy": lambda t: pe.numpy.pad(X, 2, "reflect"),
    "gradient": lambda t: pe.grad(lambda u: u.pad(2, "reflect"))(t),
}


def _fail_allocations(monkeypatch, backend, allowed, failures):
    """Let `allowed` allocations through, then fail the next `failures`."""
    found = pe.find_backend(backend)
    owner, name = (pe._runtime.pool, "_host_allocation")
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


def _interrupted_again_and_again(name, is_warm):
    pe.set_backend(name)
    t = pe.tensor(X)
    wants = {call: np.array(run(t)) for call, run in CALLS.items()}
    before, swallowed = counts(), []
    sys.unraisablehook = swallowed.append
    signal.signal(signal.SIGALRM, signal.default_int_handler)

    def repeat(run):  # Python 3.13 can take an interrupt at a loop's end outside the `with`.
        while not swallowed:
            np.asarray(run(t))

    for step, delay in enumerate(np.random.default_rng(0).uniform(1e-5, 4e-3, 200)):
        call = list(CALLS)[step % len(CALLS)]
        with suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, delay)
            repeat(CALLS[call])
        assert not swallowed, (swallowed[0].object, swallowed[0].exc_value)
        assert np.array_equal(CALLS[call](t), wants[call])
    gc.collect()
    assert counts() == before
    assert pe.profile(lambda: CALLS["numpy"](t)).kernels[0].stage != "slices" or not is_warm


@pytest.mark.parametrize(
    ("name", "is_warm"), [*((name, True) for name in BACKENDS), ("cpu", False)]
)
def test_ctrl_c_at_any_moment_arrives_and_breaks_nothing(name, is_warm):
    require_backend(name)
    env = {} if is_warm else {"PADENGINE_MACHINE_CODE": "off"}
    run_isolated(_interrupted_again_and_again, name, is_warm, is_warm=is_warm, env=env)


@pytest.mark.parametrize("call", CALLS)
def test_no_python_runs_when_a_result_dies(backend, call):
    """Python drops an interrupt that lands in a finaliser or in a weak reference's callback."""
    ran = []
    held = [pe.tidy(lambda: CALLS[call](pe.tensor(X)))]
    sys.setprofile(lambda frame, event, _: event == "call" and ran.append(frame.f_code))
    held.clear()
    sys.setprofile(None)
    assert not ran


PAD_EVERYWHERE = """
    import numpy as np, padengine as pe
    for name in {names}:
        with pe.use_backend(name):
            assert pe.pad([1, 2], 1, "wrap").tolist() == [2, 1, 2, 1]
"""


@pytest.mark.slow
def test_a_read_only_home(tmp_path):
    nowhere = tmp_path / "file"  # Root can write anywhere, except below a plain file.
    nowhere.touch()
    env = {"HOME": str(nowhere), "XDG_CACHE_HOME": str(nowhere), "NUMBA_CACHE_DIR": ""}
    run_python(PAD_EVERYWHERE.format(names=pe.available_backends()), env=env)


def test_a_shortage_of_memory_never_changes_the_default():
    run_python(
        """
        import padengine as pe, padengine_cpu, pytest
        def short(self):
            raise MemoryError
        with pytest.MonkeyPatch.context() as patch, pytest.raises(pe.BackendError, match="'cpu'"):
            patch.setattr(padengine_cpu.CpuBackend, "__init__", short)
            pe.pad([1], 1)
        assert pe.pad([1], 1).backend == "cpu"
        """,
        env={"PADENGINE_BACKEND": ""},
    )


@pytest.mark.parametrize("name", GPU_BACKENDS)
@pytest.mark.parametrize("kind", ["gpu", "cpu"])
def test_a_new_shape_compiles_nothing(name, kind):
    with launching(name, kind):
        _check_that_new_shapes_compile_nothing(pe.find_backend("temporary")._launcher.built)


def _check_that_new_shapes_compile_nothing(programs):
    pe.pad(np.ones((40, 40), "f4"), 1)
    before = len(programs)
    for shape in [(5,), (900, 3), (70, 7, 7), (2, 3, 4, 5, 6), (600, 600)]:
        pe.pad(np.ones(shape, "f4"), 2, "reflect")
        pe.pad(np.ones(shape, "u1"), 3)
    assert len(programs) == before
