"""A destination that appears whole, with the files that go with it, or not at all."""

import filecmp
import io
import json
import os
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from padengine import ArgumentError

_REMOVAL_TRIES, _REMOVAL_PAUSE_SECONDS = 200, 0.05


class Output(io.BufferedRandom):
    """A new file that hides its file descriptor.

    Given one, Pillow's encoders and `ndarray.tofile` write to it themselves, and can miss that a
    full disk took only some of the bytes. Without one they call `write`, which raises.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(str(path), "w+"))

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


class Staged(NamedTuple):
    """Where a job writes its result, and the other files that change at the same moment."""

    path: Path
    others: dict[Path, Path | None]  # The new file for each path. None only removes the old one.

    def add(self, destination: Path, data: bytes) -> None:
        """Write `data`, which is to become the file `destination`."""
        self.others[destination] = path = self.path.with_name(f"other-{os.urandom(6).hex()}")
        path.write_bytes(data)


class Staging:
    """The hidden folders in which a command's results are written, by any of its threads."""

    def __init__(self, force: bool) -> None:
        self._force = force
        self._folders: set[Path] = set()
        self._lock = threading.Lock()

    @contextmanager
    def staged(self, source: Path, destination: Path, older: Sequence[Path]) -> Iterator[Staged]:
        """Yield where to write. If the `with` raises no error, that becomes `destination`.

        `older` are the destination's sidecars, which go when it is replaced.
        """
        target = Path(os.path.realpath(destination))
        _check(source, destination, target, self._force)
        if older and not self._force:
            raise ArgumentError(f"{older[0]} exists; pass --force to replace or remove it")
        # Beside the target: on one file system, the last step is a rename.
        folder = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.partial")
        staged = Staged(folder / f"new{destination.suffix.lower()}", dict.fromkeys(older))
        try:
            with self._lock:
                self._folders.add(folder)
                # The result inherits access rights from this folder, and cluster workers must be
                # able to enter it. So it is private only if the file that it replaces is.
                is_private = target.exists() and not target.stat().st_mode & 0o077
                folder.mkdir(0o700 if is_private else 0o777)
            yield staged
            for path in filter(Path.is_file, folder.iterdir()):
                with path.open("rb+") as file:
                    os.fsync(file.fileno())
            with self._lock:
                _check(source, destination, target, self._force)  # It may have appeared since.
                self._move_all(_moves(staged, target), folder)
        finally:
            if folder in self._folders:
                shutil.rmtree(folder, ignore_errors=True)
                self._folders.discard(folder)

    def _move_all(self, moves: list[tuple[Path, Path]], folder: Path) -> None:
        """Make every move, or undo those that were made. The last one puts the result in place."""
        *first, (result, target) = moves
        started = []
        try:
            for move in first:
                started.append(move)
                shutil.move(*move)
            result.replace(target)
        except BaseException:
            if result.exists():
                self._folders.remove(folder)  # If the undoing fails too, it holds the old files.
                for start, end in reversed(started):
                    if not os.path.lexists(start):
                        shutil.move(end, start)
                self._folders.add(folder)
            raise

    def close(self) -> None:
        """Remove the folders of unfinished jobs, and let no thread start or finish one."""
        self._lock.acquire()  # It is never released, so an abandoned thread waits until the exit.
        for folder in self._folders.copy():
            # Its thread may be adding a file, or on Windows holding one open.
            for _ in range(_REMOVAL_TRIES):
                shutil.rmtree(folder, ignore_errors=True)
                if not folder.exists():
                    break
                time.sleep(_REMOVAL_PAUSE_SECONDS)


def _moves(staged: Staged, target: Path) -> list[tuple[Path, Path]]:
    """The renames that put a result in place.

    The old result goes first and the new one comes last, so neither is ever seen with the other's
    sidecars. A lone file is replaced in one step.
    """
    others = {}
    for path, new in staged.others.items():
        if path.is_dir():
            raise ArgumentError(f"{path} is a folder, so it will not be replaced")
        if not (new and path.is_file() and filecmp.cmp(path, new, shallow=False)):
            others[path] = new
    for path, new in {**others, target: staged.path}.items():
        if new and path.exists():
            shutil.copymode(path, new)
    old = filter(os.path.lexists, [target, *others] if others or target.is_dir() else [])
    folder = staged.path.parent
    away = [(path, folder / f"old-{n}-{path.name[-40:]}") for n, path in enumerate(old)]
    return [*away, *((new, path) for path, new in others.items() if new), (staged.path, target)]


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
