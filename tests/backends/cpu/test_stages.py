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
from padengine_cpu._cache import Entry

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
"""
# It takes numba's place in the child, so that these tests need not each wait for a real compile.
QUICK_COMPILER = """
import os, sys, time, types
from pathlib import Path

def object_file():
    from padengine_cpu._cache import Entry
    notes = Path(os.environ["NOTES"])
    streams = [os.readlink(f"/proc/self/fd/{n}") for n in range(3)]
    with open(notes / "compiles", "a") as file:
        print(os.getpid(), os.nice(0), *streams, file=file)
    print("noise"), print("noise", file=sys.stderr)
    while (notes / "hold").exists():
        time.sleep(0.02)
    exec(os.environ.get("FATE", ""))
    return Entry(Path(os.environ["REAL_CACHE"])).read()

sys.modules["padengine_cpu._native.emit"] = types.SimpleNamespace(object_file=object_file)
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


class Cache:
    """A cache folder of a test's own, and processes that use it."""

    def __init__(self, folder):
        self.notes, self.folder = folder, folder / "cache/padengine"
        self.file = self.folder / Entry().path.name
        (folder / "sitecustomize.py").write_text(QUICK_COMPILER)
        self.env = {
            "NUMBA_CACHE_DIR": str(folder / "cache"),
            "NOTES": str(folder),
            "REAL_CACHE": str(Entry().path.parent),
            "PYTHONPATH": str(folder),
            "PADENGINE_BACKEND": "",
        }

    def fill(self):
        self.folder.mkdir(0o755, parents=True)
        shutil.copy(Entry().path, self.file)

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
            assert stage() == "slices" and not children()
        """
        done = self.run(code, **env)
        assert reason in done.stderr and "stays on slices" in done.stderr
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


@pytest.mark.slow
@pytest.mark.compiles
def test_an_empty_cache_is_filled_unaided_by_the_real_compiler(cache):
    code = """
        pad_until_fast()
        assert "numba" not in sys.modules
        assert pe.grad(lambda t: t.pad(1, "edge"))(X).numpy().sum() == 1002**2
    """
    # At its low priority the child would starve beside the other tests.
    (cache.notes / "sitecustomize.py").write_text("import os; os.nice = int")
    code = PRELUDE.replace("0.002", "0.2") + "pad_for(_stage.COMPILE_AFTER)" + textwrap.dedent(code)
    run_python(code, env=cache.env | {"NUMBA_DISABLE_JIT": "1"}, timeout=280)
    assert cache.file.exists()


def test_the_child_is_a_good_guest(cache):
    (cache.notes / "hold").touch()
    # `run` returns only once every holder of the host's pipes has closed them.
    done = cache.run("""
        while not os.path.exists(os.environ["NOTES"] + "/compiles"):
            assert stage() == "slices"
        (child,) = children()
        assert os.getpgid(child.pid) != os.getpgid(0)
    """, PYTHONWARNINGS="error")  # fmt: skip
    assert (done.stdout, done.stderr) == ("", "")
    cache.run("pad_for(_stage.COMPILE_AFTER + 0.3); assert not children()")
    ((pid, niceness, *files),) = cache.compiles()
    assert (niceness, files) == ("19", ["/dev/null"] * 3)
    assert psutil.pid_exists(int(pid)) and not cache.file.exists()
    (cache.notes / "hold").unlink()
    wait_until(cache.file.exists)


def test_the_child_is_reaped_while_the_host_is_idle(cache):
    cache.run("""
        while not children():
            stage()
        while children():  # A zombie would stay listed.
            time.sleep(0.02)
        pad_until_fast()
    """)


def test_many_processes_compile_once(cache):
    command = [sys.executable, "-m", "padengine", "warm-up"]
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
    assert len(cache.compiles()) == 1 and cache.file.read_bytes() == Entry().path.read_bytes()


def test_the_key_follows_the_source_and_the_cpu(tmp_path):
    shutil.copytree(ROOT / "backends/padengine_cpu", tmp_path / "padengine_cpu")

    def key(**env):
        code = "from padengine_cpu._cache import Entry; print(Entry().path.name)"
        return run_python(code, env={"PYTHONPATH": str(tmp_path), **env}).stdout.strip()

    assert key() == Entry().path.name != key(NUMBA_CPU_NAME="other")
    with (tmp_path / "padengine_cpu/_native/fold.py").open("a") as file:
        file.write("# changed\n")
    assert key() != Entry().path.name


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


@pytest.mark.parametrize(
    ("fate", "reason"), [("1 / 0", "ZeroDivisionError"), ("os.kill(os.getpid(), 9)", "was stopped")]
)
def test_a_failed_compile_is_not_repeated_until_someone_asks(cache, fate, reason):
    assert (
        reason in cache.run("from padengine._cli import main; main(['warm-up'])", FATE=fate).stderr
    )
    cache.run("pad_for(_stage.COMPILE_AFTER + 0.3); assert not children()")
    assert len(cache.compiles()) == 1
    cache.run("pe.warm_up()")
    assert [path.name for path in cache.folder.glob("cpu-*")] == [cache.file.name]


def test_ctrl_c_while_the_code_loads_breaks_nothing(cache):
    cache.fill()
    cache.run("""
        import signal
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


def test_a_fork_while_the_code_loads_hangs_nobody(cache):
    cache.fill()
    cache.run("""
        import logging, threading
        loading, forked = threading.Event(), threading.Event()
        def pause(event, arguments):
            if event == "import" and arguments[0] == "llvmlite.binding.targets":
                loading.set()
                forked.wait()
        sys.addaudithook(pause)
        threading.Thread(target=pe.warm_up).start()
        loading.wait()
        if not (pid := os.fork()):
            pad_for(0.3)
            try:
                pe.warm_up()
            except pe.BackendError as error:
                os._exit("forked while" not in str(error))
            os._exit(1)
        forked.set()
        assert os.waitpid(pid, 0)[1] == 0
        pad_until_fast()
    """)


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
    assert {name for name in Entry().read().imports if not name.startswith("Py")} <= allowed
    assert Path(Entry().path).stat().st_mode & 0o022 == 0
