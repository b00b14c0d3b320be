"""Many threads at once, and the thread settings that the library owes its host."""

import contextvars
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
from padengine._runtime.threads import cpu_quota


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
        ("", {"OMP_NUM_THREADS": "1,4"}, False),
        ("pe.set_num_threads(2)", {"OMP_NUM_THREADS": "1"}, True),
        ("pe.set_num_threads(1)", {}, False),
        ("import numba; numba.set_num_threads(1)", {}, False),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {}, False),
        ("pe._runtime.threads.cpu_quota = lambda *_: 1", {}, False),
    ],
)
def test_thread_settings_are_respected_and_idle_workers_sleep(setting, env, has_workers):
    code = f"""
        import os, pathlib, time
        import numpy as np, padengine as pe
        {setting}
        pe.set_backend("cpu")
        pe.warm_up()
        tasks = pathlib.Path("/proc/self/task")
        before = set(tasks.iterdir())
        pe.numpy.pad(np.ones((2000, 2000)), 1)
        workers = set(tasks.iterdir()) - before
        assert bool(workers) == {has_workers}
        for worker in workers:
            while "sleeping" not in (worker / "status").read_text():
                time.sleep(0.01)
            status = (worker / "status").read_text().partition("voluntary")[2]
            time.sleep(0.3)
            assert (worker / "status").read_text().endswith(status)  # It has not woken once.
    """
    run_python(code, env={"OMP_NUM_THREADS": "", **env})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has an affinity to fake")
def test_a_large_machine_uses_sixteen_threads_unless_asked_for_more():
    code = """
        import os, padengine as pe
        os.sched_getaffinity, pe._runtime.threads.cpu_quota = lambda _: range(128), lambda *_: 128
        assert pe.get_num_threads() == 16
        pe.set_num_threads(100)
        assert pe.get_num_threads() == 100
        pe.set_num_threads(None)
        os.environ["OMP_NUM_THREADS"] = "200"
        assert pe.get_num_threads() == 128
    """
    run_python(code, env={"OMP_NUM_THREADS": "", "NUMBA_NUM_THREADS": ""})


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ("0::/seen/from/outside", {"cpu.max": "10000 100000"}, 1),
        ("2:memory:/\n1:cpu,cpuacct:/docker/1", {"cpu,cpuacct/cpu.cfs_quota_us": "400"}, 4),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1"}, None),
        ("nonsense", {}, None),
    ],
)
def test_a_containers_quota(tmp_path, membership, files, cores):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
        (tmp_path / name).with_name("cpu.cfs_period_us").write_text("100\n")
    assert cpu_quota(tmp_path / "membership", tmp_path) == (cores or sys.maxsize)


def _threads_that_inherit_context():
    """Where threads do not inherit by themselves, copying the context does the same."""
    made, pool = [], ThreadPoolExecutor(1)

    def elsewhere(function):
        return pool.submit(contextvars.copy_context().run, function).result()

    pe.tidy(lambda: made.append(elsewhere(lambda: pe.tensor([1]))))
    assert not made[0].is_disposed
    with pe.use_backend("reference"):
        assert (elsewhere(pe.get_backend), pe.get_backend()) == ("cpu", "reference")
    assert not pe.profile(lambda: elsewhere(lambda: made[0].pad(1))).kernels


def test_a_new_thread_inherits_no_scope_or_backend():
    code = """
        import sys, types
        flags, sys.flags = sys.flags, types.SimpleNamespace(
            **{name: getattr(sys.flags, name) for name in dir(sys.flags) if name[0] != "_"}
        )
        sys.flags.thread_inherit_context = 1
        import padengine
        sys.flags = flags
        from tests.runtime.test_threads import _threads_that_inherit_context as check
        check()
    """
    run_python(code, env={"PADENGINE_BACKEND": ""})
