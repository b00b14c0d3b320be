"""Fork, spawn and interpreter exit."""

import ctypes
import multiprocessing
import os
import sys
import threading

import numpy as np
import pytest

import padengine as pe
from helpers import GPU_BACKENDS, require_backend, run_isolated, run_python


def _pad_on_many_threads(width=3):
    x = np.arange(1e6).reshape(1000, 1000)
    with pe.use_backend("cpu"):
        assert np.array_equal(pe.numpy.pad(x, width, "reflect"), np.pad(x, width, "reflect"))


def _children(method):
    _pad_on_many_threads()
    with multiprocessing.get_context(method).Pool(2) as pool:
        pool.map(_pad_on_many_threads, range(4))
    _pad_on_many_threads()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_cpu_works_in_children(method):
    run_isolated(_children, method)


def _fork_while_another_thread_loads_kernels():
    def first_uses():
        _pad_on_many_threads()
        for dtype in ("f2", "f4", "f8"):
            pe.grad(lambda t: t.pad(1, "edge"))(np.ones(3, dtype))

    thread = threading.Thread(target=first_uses)
    thread.start()
    children = []
    while not children or (thread.is_alive() and len(children) < 8):
        children.append(multiprocessing.get_context("fork").Process(target=first_uses))
        children[-1].start()
        thread.join(0.05)
    for child in children:
        child.join()
        assert child.exitcode == 0


def test_a_fork_never_inherits_a_held_lock():
    run_isolated(_fork_while_another_thread_loads_kernels, is_warm=False)


def test_a_fork_during_a_backends_import_hangs_nobody(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import __main__; __main__.importing.set(); __main__.forked.wait()\n"
        "from padengine_reference import ReferenceBackend"
    )
    code = """
        import logging, os, threading, padengine as pe
        importing, forked = threading.Event(), threading.Event()
        registry = pe._runtime.backends
        registry._entries["slow"] = ("slow:ReferenceBackend", 0)
        threading.Thread(target=pe.find_backend, args=["slow"]).start()
        importing.wait()
        if not (pid := os.fork()):
            os._exit(pe.pad([1], 1).backend != "cpu" or pe.find_backend("slow") is not None)
        forked.set()
        assert os.waitpid(pid, 0)[1] == 0 and pe.find_backend("slow")
    """
    run_python(code, env={"PYTHONPATH": str(tmp_path), "PADENGINE_BACKEND": ""})


@pytest.mark.parametrize("first", ["pe.warm_up(); pad()", "pe.warm_up()", ""])
def test_cpu_works_at_interpreter_exit(first):
    code = f"""
        import atexit, padengine as pe
        from tests.runtime.test_processes import _pad_on_many_threads as pad
        {first}
        atexit.register(lambda: print(pad() or "padded"))
    """
    done = run_python(code)
    assert (done.stdout, done.stderr) == ("padded\n", "")


def test_exit_with_live_tensors_and_work_in_flight(backend):
    code = "import padengine as pe; kept = [pe.pad([[1]], 300, 'edge') for _ in range(9)]"
    assert "Exception" not in run_python(code, env={"PADENGINE_BACKEND": backend}).stderr


def _fork_after_starting(name):
    pe.set_backend(name)
    kept, dropped = pe.pad([1], 1), pe.pad([2], 1)
    pe.pad([3], 5).dispose()
    factory = type(pe.find_backend(name))
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0
        assert kept.pad(1).tolist() == [0, 0, 1, 0, 0]
        return
    uses = [kept.numpy, pe.synchronize, factory, lambda: pe.pad([1], 1), lambda: pe.tensor([1])]
    for use in [*uses, lambda: pe.set_backend(name), lambda: pe.numpy.pad([1], 1)]:
        with pytest.raises(pe.BackendError, match="'spawn'"):
            use()
    dropped.dispose()
    pe.empty_pool()
    pe.remove_backend(name)
    _pad_on_many_threads()
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)  # Mesa's own exit handler joins threads that the child lacks.
    sys.exit(0)  # An orderly exit finalises every object that came through the fork.


@pytest.mark.parametrize("name", GPU_BACKENDS)
def test_an_inherited_gpu_names_the_remedy_and_never_hangs(name):
    require_backend(name)
    run_isolated(_fork_after_starting, name)
