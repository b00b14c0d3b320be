"""A destination that appears whole or not at all."""

import json
import os
import shutil
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from padengine._errors import ArgumentError, PadEngineError

_NEW, _OLD = "new", "old"
_REMOVAL_TRIES, _REMOVAL_PAUSE_SECONDS = 200, 0.05


class Staging:
    """The hidden folders in which a command's results are written, by any of its threads."""

    def __init__(self, force: bool) -> None:
        self._force = force
        self._targets: dict[Path, Path] = {}
        self._lock = threading.Lock()
        self._is_closed = False

    @contextmanager
    def staged(self, source: Path, destination: Path, force: bool = False) -> Iterator[Path]:
        """Yield a path to write to. It becomes `destination` if the `with` raises no error."""
        target, force = Path(os.path.realpath(destination)), force or self._force
        _check(source, destination, target, force)
        # Beside the target: on one file system, the last step is a rename.
        folder = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.partial")
        new = folder / _NEW
        try:
            with self._lock:
                self._check_open()
                self._targets[folder] = target
                # The result inherits access rights from this folder, and cluster workers must be
                # able to enter it. So it is private only if the file that it replaces is.
                is_private = target.exists() and not target.stat().st_mode & 0o077
                folder.mkdir(0o700 if is_private else 0o777)
            yield new
            if new.is_file():
                with new.open("rb+") as file:
                    os.fsync(file.fileno())
            with self._lock:
                self._check_open()
                _check(source, destination, target, force)  # Again: it may have appeared since.
                if target.exists():
                    shutil.copymode(target, new)
                if target.is_dir():
                    target.rename(folder / _OLD)
                new.replace(target)
        except BaseException as error:
            _release_frames(error)
            raise
        finally:
            _remove(folder, target)
            self._targets.pop(folder, None)

    def close(self) -> None:
        """Remove the folders of unfinished jobs, and let no thread start or finish one."""
        with self._lock:
            self._is_closed = True
        for folder, target in self._targets.copy().items():
            # Its thread may be adding a file, or on Windows holding one open.
            for _ in range(_REMOVAL_TRIES):
                _remove(folder, target)
                if not folder.exists():
                    break
                time.sleep(_REMOVAL_PAUSE_SECONDS)

    def _check_open(self) -> None:
        if self._is_closed:
            raise PadEngineError("interrupted")


def _remove(folder: Path, target: Path) -> None:
    if (folder / _OLD).exists() and not target.exists():
        (folder / _OLD).rename(target)
    shutil.rmtree(folder, ignore_errors=True)


def _release_frames(error: BaseException | None) -> None:
    """Clear the local variables in the tracebacks of `error` and of the errors before it.

    They keep the result's memory map open, and Windows cannot delete a mapped file.
    """
    while error:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _check(source: Path, name: Path, target: Path, force: bool) -> None:
    source = source.resolve()
    if not target.parent.is_dir():
        raise ArgumentError(f"cannot write {name}: there is no folder {target.parent}")
    if source.is_dir() and any(map(source.samefile, target.parents)):
        raise ArgumentError(f"{name} lies inside the source; choose another destination")
    if not target.exists():
        return
    if any(map(target.samefile, (source, *source.parents) if target.is_dir() else [source])):
        raise ArgumentError(f"{name} is the source, or holds it; choose another destination")
    if not source.is_dir() and not target.is_file():
        raise ArgumentError(f"{name} exists and is not a regular file; name a file to write")
    if source.is_dir() and not is_zarr_array(target):
        raise ArgumentError(f"{name} exists and is not a Zarr array, so it will not be replaced")
    if not force:
        raise ArgumentError(f"{name} exists; pass --force to replace it")


def is_zarr_array(path: Path) -> bool:
    """Whether `path` is a Zarr array: the only kind of folder that --force may replace."""
    try:
        if not (path / "zarr.json").is_file():
            return (path / ".zarray").is_file()
        return bool(json.loads((path / "zarr.json").read_bytes())["node_type"] == "array")
    except (OSError, ValueError, KeyError, TypeError):
        return False
