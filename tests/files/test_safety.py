"""The destination appears whole or not at all, and the source is never harmed."""

import os
import pty
import signal
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image

from cli_helpers import pad_command, snapshot  # noqa: F401
from helpers import random_bits
from padengine._files import job

X = random_bits((64, 64), "u1")
SUFFIXES = ("npy", "zarr", "png")
LOAD = {"npy": np.load, "zarr": zarr.load, "png": lambda name: np.asarray(Image.open(name))}


@pytest.fixture(autouse=True)
def _files(pad):
    for name, x in {"a": X, "old": X[:2, :2]}.items():
        np.save(f"{name}.npy", x)
        zarr.create_array(f"{name}.zarr", data=x, chunks=x.shape)
        Image.fromarray(x).save(f"{name}.png")


def run(line, setup, **streams):
    """The command in a process of its own, after `setup`."""
    code = f"import sys\n{setup}\nfrom padengine._cli import main\nsys.exit(main())"
    command = [sys.executable, "-B", "-c", code, "pad", *line.split(), "--backend", "reference"]
    streams = streams or {"stderr": subprocess.PIPE}
    return subprocess.run(command, text=True, timeout=120, check=False, **streams)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_replacing_needs_force(pad, suffix):
    os.chmod(f"old.{suffix}", 0o750)
    pad.refuses(f"a.{suffix} old.{suffix} --width 1", "--force")
    pad.refuses(f"a.{suffix} old.{suffix} --width 1 --value 300 --force", "300")
    pad(f"a.{suffix} old.{suffix} --width 1 --force")
    assert np.array_equal(LOAD[suffix](f"old.{suffix}"), np.pad(X, 1))
    assert os.stat(f"old.{suffix}").st_mode & 0o777 == 0o750
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_source_under_any_name_is_not_a_destination(pad, suffix):
    os.symlink(f"a.{suffix}", f"link.{suffix}")
    for name in ("a", "link", "old.zarr/../a"):
        pad.refuses(f"a.{suffix} {name}.{suffix} --width 1 --force", "is the source")


def test_force_replaces_only_the_same_kind_of_thing(pad):
    os.mkdir("folder")
    os.mkfifo("pipe.npy")
    zarr.create_group("group.zarr")
    pad.refuses("a.zarr folder --width 1 --force", "not a Zarr array")
    pad.refuses("a.zarr group.zarr --width 1 --force", "not a Zarr array")
    pad.refuses("a.zarr . --width 1 --force", "holds it")
    pad.refuses("a.zarr a.zarr/c --width 1 --force", "inside the source")
    pad.refuses("a.npy folder --width 1 --force", "not a regular file")
    pad.refuses("a.npy pipe.npy --width 1 --force", "not a regular file")


def test_a_failed_swap_puts_the_old_array_back(pad, monkeypatch):
    def interrupt(path, target):
        if path.is_dir():
            raise KeyboardInterrupt
        os.replace(path, target)

    monkeypatch.setattr(Path, "replace", interrupt)
    pad.refuses("a.zarr old.zarr --width 1 --force", "interrupted")


SIGNAL_AFTER_ONE_TILE = """
import contextlib, os, signal
from padengine._cli import pad
from padengine._files import npy, job
signal.signal(signal.SIGINT, signal.default_int_handler)
npy.TILE_BYTES = job.TILE_BYTES = 512
pad.progress_bar = lambda files: contextlib.nullcontext(lambda *args: os.kill(os.getpid(), {}))
"""
SIGNAL_AGAIN_IN_THE_CLEAN_UP = """
import shutil
def rmtree(*args, remove=shutil.rmtree, **options):
    os.kill(os.getpid(), signal.SIGINT)
    print("again", file=sys.stderr)
    remove(*args, **options)
shutil.rmtree = rmtree
"""
SIGNAL_IN_A_CODEC_THAT_NEVER_ENDS = """
import os, signal, threading
from PIL import Image
signal.signal(signal.SIGINT, signal.default_int_handler)
Image.Image.save = lambda *args: (os.kill(os.getpid(), signal.SIGINT), threading.Event().wait())
"""


@pytest.mark.parametrize(
    ("suffix", "number"),
    [("npy", "SIGINT"), ("npy", "SIGTERM"), ("npy", "SIGKILL"), ("zarr", "SIGINT")],
)
def test_a_signal_part_way(suffix, number):
    number, before = signal.Signals[number], snapshot()
    done = run(
        f"a.{suffix} old.{suffix} --width 200 --force", SIGNAL_AFTER_ONE_TILE.format(+number)
    )
    assert "Traceback" not in done.stderr
    after = snapshot()
    if number == signal.SIGKILL:
        assert done.returncode == -number
        after = {path: data for path, data in after.items() if ".partial" not in str(path)}
    else:
        assert done.returncode == 128 + number
    assert after == before


@pytest.mark.parametrize("suffix", ["npy", "zarr"])
def test_a_second_ctrl_c_leaves_nothing(suffix):
    before = snapshot()
    setup = SIGNAL_AFTER_ONE_TILE.format(+signal.SIGINT) + SIGNAL_AGAIN_IN_THE_CLEAN_UP
    done = run(f"a.{suffix} old.{suffix} --width 200 --force", setup)
    assert (done.returncode, done.stderr) == (130, "again\npadengine: interrupted\n")
    assert snapshot() == before


def test_ctrl_c_does_not_wait_for_a_codec():
    before = snapshot()
    done = run("a.png b.png --width 1", SIGNAL_IN_A_CODEC_THAT_NEVER_ENDS)
    assert (done.returncode, done.stderr) == (130, "padengine: interrupted\n")
    assert snapshot() == before


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("mask", [0o002, 0o077])
def test_permissions_are_those_of_any_new_file(pad, monkeypatch, suffix, mask):
    folders, rename = [], Path.replace

    def look(path, target):
        if path.parent.suffix == ".partial":
            folders.append(path.parent.stat().st_mode & 0o777)
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", look)
    previous = os.umask(mask)
    try:
        pad(f"a.{suffix} b.{suffix} --width 1")
    finally:
        os.umask(previous)
    assert folders == [0o777 & ~mask]
    for path in (Path(f"b.{suffix}"), *Path(f"b.{suffix}").rglob("*")):
        assert path.stat().st_mode & 0o777 == (0o777 if path.is_dir() else 0o666) & ~mask


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_write_that_the_system_refuses(suffix):
    before = snapshot()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    done = run(f"a.{suffix} old.{suffix} --width 100 --mode wrap --force", limit)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert f"old.{suffix}: File too large" in done.stderr
    assert snapshot() == before


@pytest.mark.parametrize("is_like_macos", [False, True])
def test_space_is_reserved_before_the_cells_are_written(is_like_macos, pad, monkeypatch):
    if is_like_macos:
        monkeypatch.delattr(os, "posix_fallocate", raising=False)

    def look(*args, out, window=job.window):
        seen.extend(path.stat() for path in Path().glob(".*.partial/*"))
        return window(*args, out=out)

    seen = []
    monkeypatch.setattr(job, "window", look)
    pad("a.npy b.npy --width 500")
    assert seen[0].st_blocks * 512 >= seen[0].st_size > 10**6


@pytest.mark.parametrize(("suffix", "extra"), [("npy", None), ("zarr", "zarr"), ("png", "images")])
def test_with_no_extras(suffix, extra):
    hide = "sys.modules.update(dask=None, distributed=None, zarr=None, PIL=None)"
    done = run(f"a.{suffix} b.{suffix} --width 1", hide)
    assert (done.returncode, done.stderr.count("\n")) == ((1, 1) if extra else (0, 0))
    assert not extra or f'pip install ".[{extra}]"' in done.stderr


@pytest.mark.parametrize("names", ["a.npy b.npy", "a.npy a.png --out-dir out"])
def test_a_terminal_gets_a_progress_bar(names):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        at_once = "from padengine._cli import pad; pad.QUIET_SECONDS = 0"
        assert run(f"{names} --width 1", at_once, stderr=stderr).returncode == 0
        os.set_blocking(screen, False)
        assert b"100%" in shown.read(4096)
