"""From slices to machine code: when it happens, the compiling child, and the cache."""

import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from helpers import ROOT, run_python
from padengine_cpu._cache import CacheFile

PRELUDE = """
import os, sys, time
import numpy as np, padengine as pe, psutil
from padengine_cpu import _stage
X = np.arange(1e6).reshape(1000, 1000)
def stage():
    run = pe.profile(lambda: pe.numpy.pad(X, 2, "wrap"))
    assert np.array_equal(run.result[2:-2, -2:], X[:, :2]) and run.kernels[0].backend == "cpu"
    return run.kernels[0].stage
def pad_for(seconds):
    while _stage.STAGE.seconds_on_slices < seconds:
        assert stage() == "slices"
def pad_until_fast():
    while stage() == "slices":
        time.sleep(0.002)
def children():
    return psutil.Process().children()
def compiles():
    return os.path.exists(os.environ["NOTES"] + "/compiles")
def use_the_quick_compiler(event, arguments):
    if event == "subprocess.Popen" and "-P" in arguments[1]:
        arguments[1].insert(2, os.environ["NOTES"] + "/quick.py")
        started.append(arguments[1][4])
started = []
sys.addaudithook(use_the_quick_compiler)
"""
# It takes numba's place in the child, so that these tests need not each wait for a real compile.
QUICK_COMPILER = """
import os, runpy, sys, time, types
from pathlib import Path

def object_file():
    import timeit
    from padengine_cpu._cache import CacheFile
    notes = Path(os.environ["NOTES"])
    streams = [os.readlink(f"/proc/self/fd/{n}") for n in range(3)]
    with open(notes / "compiles", "a") as file:
        print(os.getpid(), os.nice(0), *streams, file=file)
    print("noise"), print("noise", file=sys.stderr)
    while (notes / "hold").exists() and os.nice(0) == 19:
        time.sleep(0.02)
    exec(os.environ.get("FATE", ""))
    return CacheFile(Path(os.environ["REAL_CACHE"])).read()

if os.environ.get("FATE") == "real":
    os.nice = int  # At its low priority the child would starve beside the other tests.
else:
    sys.modules["padengine_cpu._native.emit"] = types.SimpleNamespace(object_file=object_file)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


class Cache:
    """A cache folder of a test's own, and processes that use it."""

    def __init__(self, folder):
        self.notes, self.folder = folder, folder / "cache/padengine"
        self.file = self.folder / CacheFile().path.name
        (folder / "quick.py").write_text(QUICK_COMPILER)
        self.env = {
            "NUMBA_CACHE_DIR": str(folder / "cache"),
            "NOTES": str(folder),
            "REAL_CACHE": str(CacheFile().path.parent),
            "PADENGINE_BACKEND": "",
        }

    def fill(self):
        self.folder.mkdir(0o755, parents=True)
        shutil.copy(CacheFile().path, self.file)

    def run(self, code, **env):
        return run_python(PRELUDE + textwrap.dedent(code), env=self.env | env)

    def compiles(self):
        log = self.notes / "compiles"
        return [line.split() for line in log.read_text().splitlines()] if log.exists() else []

    def refuses(self, reason, setup="", **env):
        """The pads stay right on the slices, and both ways of asking give `reason`."""
        code = f"""
            {setup}
            pad_for(_stage.COMPILE_AFTER + 0.2)
            from padengine._cli import main
            assert main(["warm-up"]) == 1
            for name in ("opencl", "webgpu"):
                pe.remove_backend(name)
            main(["devices"])
            assert stage() == "slices" and not started
        """
        done = self.run(code, **env)
        assert reason in done.stderr and "pads with NumPy instead" in done.stderr
        assert reason in done.stdout.partition("stage: slices: ")[2]


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path)


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("it never happened")


@pytest.mark.parametrize("is_full", [False, True])
def test_a_little_padding_starts_and_imports_nothing(cache, is_full):
    if is_full:
        cache.fill()
    cache.run("""
        threads, modules = psutil.Process().num_threads(), set(sys.modules)
        small = np.ones((9, 9), "f4")
        assert pe.profile(lambda: pe.numpy.pad(small, 1)).kernels[0].stage == "slices"
        assert pe.grad(lambda t: t.pad(1, "edge"))(small).numpy().sum() == 121
        assert set(sys.modules) == modules and not {"numba", "llvmlite"} & modules
        assert not children() and psutil.Process().num_threads() == threads
    """)
    assert cache.folder.exists() == is_full


def test_a_full_cache_is_loaded_unaided_and_without_numba(cache):
    cache.fill()
    cache.run("""
        pad_until_fast()
        assert _stage.STAGE.seconds_on_slices > _stage.LOAD_AFTER / 2
        assert "numba" not in sys.modules and not children()
    """)
    assert not cache.compiles()


def test_kernels_that_another_backend_borrows_reach_the_machine_code(cache):
    cache.fill()
    cache.run("""
        from padengine_cpu import CpuBackend
        borrower = pe.backend.HostBackend()
        borrower.kernels = CpuBackend().kernels
        pe.register_backend("borrower", lambda: borrower, priority=0)
        pe.set_backend("borrower")
        _stage.STAGE.warm_up(compiles=True, waits=True)
        assert pe.profile(lambda: pe.numpy.pad(X, 1)).kernels[0].stage == "machine code"
    """)


@pytest.mark.soak
def test_an_empty_cache_is_filled_unaided_by_the_real_compiler(cache):
    code = """
        pad_until_fast()
        assert "numba" not in sys.modules
        assert pe.grad(lambda t: t.pad(1, "edge"))(X).numpy().sum() == 1002**2
    """
    code = PRELUDE.replace("0.002", "0.2") + "pad_for(_stage.COMPILE_AFTER)" + textwrap.dedent(code)
    run_python(code, env=cache.env | {"NUMBA_DISABLE_JIT": "1", "FATE": "real"}, timeout=280)
    assert cache.file.exists()


def test_an_empty_cache_is_filled_unaided_whatever_numba_was_told(cache):
    fate = "assert 'NUMBA_DISABLE_JIT' not in os.environ"
    code = "pad_until_fast(); assert started == ['background'] and 'numba' not in sys.modules"
    cache.run(code, NUMBA_DISABLE_JIT="1", FATE=fate)
    assert cache.file.exists()


def test_the_child_is_a_good_guest(cache):
    (cache.notes / "hold").touch()
    # `run` returns only once every holder of the host's pipes has closed them.
    done = cache.run("""
        while not compiles():
            assert stage() == "slices"
        assert started == ["background"] and not children()  # So `os.wait()` cannot block on it.
    """, PYTHONWARNINGS="error")  # fmt: skip
    assert (done.stdout, done.stderr) == ("", "")
    cache.run("pad_for(_stage.COMPILE_AFTER + 0.3); assert not started")
    ((pid, niceness, *files),) = cache.compiles()
    assert (niceness, files) == ("19", ["/dev/null"] * 3)
    assert os.getpgid(int(pid)) != os.getpgid(0) and not cache.file.exists()
    (cache.notes / "hold").unlink()
    wait_until(cache.file.exists)


def start_a_held_compiler(cache):
    (cache.notes / "hold").touch()
    cache.run("while not compiles(): stage()")
    wait_until(cache.compiles)
    return psutil.Process(int(cache.compiles()[0][0]))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_warm_up_overtakes_a_background_compiler_and_ends_it(cache):
    background = start_a_held_compiler(cache)
    cache.run("pe.warm_up(); assert stage() == 'machine code'")
    assert [int(niceness) for _, niceness, *_ in cache.compiles()] == [19, os.nice(0)]
    wait_until(lambda: has_ended(background))


def test_a_compiler_that_was_stopped_is_started_again(cache):
    background = start_a_held_compiler(cache)
    background.kill()
    wait_until(lambda: has_ended(background))
    (cache.notes / "hold").unlink()
    cache.run("pad_until_fast(); assert started == ['background']")


def test_the_child_runs_none_of_the_users_modules(cache):
    mine = cache.notes / "project"
    shutil.copytree(ROOT / "backends/padengine_cpu", mine / "padengine_cpu")
    (mine / "timeit.py").write_text("raise SystemExit(9)")
    fate = f"assert sys.modules['padengine_cpu'].__file__.startswith({str(mine)!r})"
    cache.run("pe.warm_up(); assert started", PYTHONPATH=str(mine), FATE=fate)


def test_many_processes_compile_once(cache):
    command = [sys.executable, "-c", PRELUDE + "pe.warm_up()"]
    started = [subprocess.Popen(command, env=os.environ | cache.env) for _ in range(3)]
    assert [process.wait() for process in started] == [0, 0, 0]
    assert len(cache.compiles()) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: os.truncate(file, file.stat().st_size // 2),
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:-900] + bytes([0xCC] * 900)),
        lambda file: file.chmod(0o666),
    ],
    ids=["cut short", "empty", "changed", "open to others"],
)
def test_a_damaged_entry_is_replaced(cache, damage):
    cache.fill()
    damage(cache.file)
    cache.run("pe.warm_up(); assert stage() == 'machine code'")
    assert len(cache.compiles()) == 1 and cache.file.read_bytes() == CacheFile().path.read_bytes()


def test_the_key_follows_the_source_and_the_cpu(tmp_path):
    shutil.copytree(ROOT / "backends/padengine_cpu", tmp_path / "padengine_cpu")

    def key(**env):
        code = "from padengine_cpu._cache import CacheFile; print(CacheFile().path.name)"
        return run_python(code, env={"PYTHONPATH": str(tmp_path), **env}).stdout.strip()

    assert key() == CacheFile().path.name != key(NUMBA_CPU_NAME="other")
    with (tmp_path / "padengine_cpu/_native/fold.py").open("a") as file:
        file.write("# changed\n")
    assert key() != CacheFile().path.name


def test_a_folder_that_others_can_write_is_not_used(cache):
    cache.fill()
    cache.folder.chmod(0o777)
    cache.run("pe.warm_up()")
    assert (cache.folder.with_name(f"padengine-{os.geteuid()}") / cache.file.name).exists()


def test_it_can_be_turned_off(cache):
    cache.fill()
    cache.refuses("PADENGINE_MACHINE_CODE", PADENGINE_MACHINE_CODE="off")


@pytest.mark.parametrize(
    ("setup", "reason"),
    [("sys.frozen = True", "frozen"), ("sys.executable = '/usr/bin/uwsgi'", "is not a Python")],
)
def test_a_program_with_no_interpreter(cache, setup, reason):
    cache.refuses(reason, setup)


def test_nowhere_to_write(cache):
    (cache.notes / "cache").touch()  # Root can write anywhere, except below a plain file.
    cache.refuses("set NUMBA_CACHE_DIR")


def test_too_little_memory_for_llvm(cache):
    cache.fill()
    cap = "psutil.Process().memory_info().vms + 2**28"
    cache.refuses("memory", f"import resource; resource.setrlimit(resource.RLIMIT_AS, [{cap}] * 2)")


def test_no_executable_memory(cache):
    forbid = "import ctypes; assert not ctypes.CDLL(None).prctl(65, 1, 0, 0, 0)"  # PR_SET_MDWE
    if subprocess.run([sys.executable, "-c", forbid], capture_output=True).returncode:
        pytest.skip("this needs Linux 6.3")
    cache.fill()
    cache.refuses("may not make memory executable", forbid)


def test_a_failed_compile_is_not_repeated_until_someone_asks(cache):
    warm_up = "from padengine._cli import main; main(['warm-up'])"
    assert "stopped by signal 9" in cache.run(warm_up, FATE="os.kill(os.getpid(), 9)").stderr
    assert "ZeroDivisionError" in cache.run(warm_up, FATE="1 / 0").stderr
    cache.run("pad_for(_stage.COMPILE_AFTER + 0.3); assert not started")
    cache.run("pe.warm_up()")
    assert [path.name for path in cache.folder.glob("cpu-*")] == [cache.file.name]


def test_ctrl_c_while_the_code_loads_breaks_nothing(cache):
    cache.fill()
    cache.run("""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        class Interrupter:
            def find_spec(self, name, *_):
                if name == "llvmlite.binding.targets":
                    os.kill(os.getpid(), signal.SIGINT)
        sys.meta_path.insert(0, Interrupter())
        try:
            pad_until_fast()
            time.sleep(60)
        except KeyboardInterrupt:
            pad_until_fast()
        else:
            raise AssertionError("the interrupt was lost")
        import numba
        assert numba.njit(lambda: 7)() == 7
    """)


@pytest.mark.parametrize("is_stuck", [False, True])
def test_a_fork_waits_for_the_code_to_load_but_not_for_ever(cache, is_stuck):
    cache.fill()
    cache.run(f"""
        import logging, threading
        loading, resume = threading.Event(), threading.Event()
        def pause(event, arguments):
            if event == "import" and arguments[0] == "llvmlite.binding.targets":
                loading.set()
                resume.wait()
        sys.addaudithook(pause)
        stage._LONGEST_FORK_WAIT = 0.1 if {is_stuck} else 100
        os.register_at_fork(**{{"after_in_parent" if {is_stuck} else "before": resume.set}})
        threading.Thread(target=pe.warm_up).start()
        loading.wait()
        if not (pid := os.fork()):
            try:
                pe.warm_up()
            except pe.BackendError as error:
                os._exit(not ({is_stuck} and "forked while" in str(error) and stage() == "slices"))
            os._exit({is_stuck} or stage() != "machine code")
        assert os.waitpid(pid, 0)[1] == 0
        pad_until_fast()
    """)


def test_warm_up_tries_again_once_an_obstacle_has_gone(cache):
    cache.fill()
    cache.run("""
        pad_for(_stage.LOAD_AFTER + 0.1)
        del os.environ["PADENGINE_MACHINE_CODE"]
        pe.warm_up()
    """, PADENGINE_MACHINE_CODE="off")  # fmt: skip


def test_a_child_forked_on_slices_reaches_the_machine_code(cache):
    cache.fill()
    cache.run("""
        assert stage() == "slices"
        if not (pid := os.fork()):
            pad_until_fast()
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0
    """)


def test_the_machine_code_needs_only_python_and_the_c_library():
    allowed = {"malloc", "free", "memcpy", "fegetenv", "fesetenv"}
    assert {name for name in CacheFile().read().imports if not name.startswith("Py")} <= allowed
    assert Path(CacheFile().path).stat().st_mode & 0o022 == 0


def test_code_for_the_generic_cpu_is_found_on_another(monkeypatch):
    def paths():
        found = [CacheFile().path]
        with monkeypatch.context() as patch:
            patch.setattr("llvmlite.binding.get_host_cpu_name", lambda: "another")
            return {*found, CacheFile().path}

    assert len(paths()) == 2
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert len(paths()) == 1
