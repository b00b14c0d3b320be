"""Many threads at once, and the thread settings that the library owes its host."""

import gc
import os
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import padengine as pe
from helpers import BACKENDS, MODES, counts, require_backend, run_isolated, run_python


def _eight_threads():
    shared_values = np.arange(35, dtype="f4").reshape(5, 7)
    shared = pe.tensor(shared_values)

    def work(seed):
        rng = random.Random(seed)
        for step in range(50):
            mode, width = rng.choice(MODES), rng.randrange(9)
            x = np.random.default_rng(seed).random((600, 600) if step % 10 == 0 else (9, 9), "f4")
            if step % 7 == 0:
                pe.set_backend(rng.choice(BACKENDS))
            assert np.array_equal(pe.numpy.pad(x, width, mode), np.pad(x, width, mode))
            with pe.use_backend(rng.choice(BACKENDS)):
                y = pe.tidy(lambda: pe.tensor(x).pad(width, mode).pad(1))  # noqa: B023
                assert np.array_equal(y.numpy()[1:-1, 1:-1], np.pad(x, width, mode))
                moved = shared.pad(width, mode)
                assert np.array_equal(moved, np.pad(shared_values, width, mode))
                assert pe.grad(lambda t: t.pad(1, "wrap"))(shared).numpy().sum() == 7 * 9
            y.dispose()
            cycle = [moved]
            cycle.append(cycle)  # Only the collector can free this one, in whichever thread.

    sys.setswitchinterval(1e-5)
    gc.set_threshold(20, 2, 5)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    shared.dispose()
    gc.collect()
    assert counts() == (0, 0, 0)


def test_eight_threads_pad_dispose_tidy_and_switch():
    for name in BACKENDS:
        require_backend(name)
    run_isolated(_eight_threads, timeout=280)


def test_scopes_tapes_and_leak_checks_see_only_their_own_thread(backend):
    made = []

    def elsewhere(x):
        def make():
            with pe.use_backend("reference"):
                made.append(x.pad(1))

        thread = threading.Thread(target=make)
        thread.start()
        thread.join()
        assert pe.get_backend() == backend

    def f(x):
        elsewhere(x)
        return made[-1]

    x = pe.tensor([1])
    with pe.assert_no_leaks():
        assert pe.profile(lambda: pe.tidy(lambda: elsewhere(x))).kernels == []
    assert made[0].tolist() == [0, 1, 0]
    with pytest.raises(ValueError, match="does not come from 'x'"):
        pe.grad(f)(x)


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("setting", "env", "has_workers"),
    [
        ("", {}, True),
        ("", {"NUMBA_NUM_THREADS": "1"}, False),
        ("pe.set_num_threads(1)", {}, False),
        ("import numba; numba.set_num_threads(1)", {}, False),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {}, False),
    ],
)
def test_thread_settings_are_respected_and_idle_workers_sleep(setting, env, has_workers):
    code = f"""
        import os, threading, time
        import numpy as np, padengine as pe
        {setting}
        pe.set_backend("cpu")
        pe.numpy.pad(np.ones((2000, 2000)), 1)
        workers = [thread for thread in threading.enumerate() if thread.name == "padengine"]
        assert bool(workers) == {has_workers}
        time.sleep(0.5)
        for worker in workers:
            with open(f"/proc/self/task/{{worker.native_id}}/status") as status:
                assert "sleeping" in status.read()
    """
    run_python(code, env=env)
