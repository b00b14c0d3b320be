"""Padding the files of one command, where a bad one does not stop the rest."""

import contextvars
import errno
import os
import threading
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from pathlib import Path

from numpy.lib.format import MAGIC_PREFIX

from padengine import ArgumentError, PadEngineError
from padengine._files import npy
from padengine._files.destination import Staging, is_zarr_array
from padengine._files.job import NOTICES, FileJob, Notices, Progress
from padengine._files.sidecars import Sidecars, planned

# Each thread holds a whole image, so this bounds the memory. It does not depend on the number of
# cores, since some threads are waiting for the disk.
_MOST_THREADS = 4
_POLL_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Batch:
    """The jobs of one command.

    After `run`, `failures` has a message for each source that failed, and `notices` has the notices
    of each of the others.
    """

    def __init__(self, jobs: list[FileJob], force: bool) -> None:
        self._sidecars = planned([job for job in jobs if _is_image(job.source)])
        _check_apart(jobs, self._sidecars, force)
        self.jobs = jobs
        self.failures: dict[Path, str] = {}
        self.notices: dict[Path, Notices] = {}
        self._staging = Staging(force)

    def run(self, progress: Progress) -> None:
        """Run every job. `progress` is given bytes if there is one job, and otherwise files."""
        waiting = deque(job for job in self.jobs if job.source in self._sidecars)

        def work() -> None:
            with suppress(IndexError):
                while True:
                    self._pad(waiting.popleft(), progress)

        # Even one image gets a thread: Ctrl-C cannot interrupt a codec, but can abandon a thread.
        threads = [
            threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
            for _ in range(min(len(waiting), _MOST_THREADS))
        ]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                while thread.is_alive():
                    thread.join(_POLL_SECONDS)
            for job in self.jobs:
                if job.source not in self._sidecars:
                    self._pad(job, progress)
        finally:
            waiting.clear()
            self._staging.close()

    def _pad(self, job: FileJob, progress: Progress) -> None:
        is_alone = len(self.jobs) == 1
        job = job._replace(progress=progress) if is_alone else job
        NOTICES.set(set())
        try:
            _pad_file(job, self._staging, self._sidecars.get(job.source))
            self.notices[job.source] = set() if job.request.strip else NOTICES.get()
        except Exception as error:  # Codecs raise anything from OSError to SyntaxError.
            self.failures[job.source] = _message(job, error)
        if not is_alone:
            progress(1, len(self.jobs))


def _message(job: FileJob, error: Exception) -> str:
    if isinstance(error, PadEngineError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"not enough memory to pad {job.source}. {error}"
    if isinstance(error, OSError) and error.errno:  # Its own text would name the staging folder.
        action = "write" if error.errno in _NO_ROOM else f"pad {job.source} into"
        return f"cannot {action} {job.destination}: {error.strerror}"
    cause = error.__cause__ if "See previous exception" in str(error) else error  # rasterio's.
    return f"cannot pad {job.source}: {cause}"


def _pad_file(job: FileJob, staging: Staging, beside: Sidecars | None) -> None:
    """Pad the job's source into its destination, which appears whole or not at all."""
    source, destination, kind = job.source, job.destination, _kind(job.source)
    if job.request.scheduler and kind != ".zarr":
        raise ArgumentError(f"--scheduler is for Zarr arrays, and {source} is not one")
    if kind != "image" and destination.suffix.lower() not in (kind, source.suffix.lower(), ""):
        raise ArgumentError(f"{destination} must end in {kind}: an array keeps its format")
    if beside and beside.conflict and source.resolve() != destination.resolve():
        raise ArgumentError(f"{beside.conflict}; choose another name or folder")
    with staging.staged(source, destination, beside.older if beside else []) as staged:
        if beside:
            from padengine._files import images

            images.pad_file(job, staged, beside)
        elif kind == ".npy":
            npy.pad_file(job, staged.path)
        else:
            from padengine._files import zarr

            zarr.pad_file(job, staged)


def _is_image(source: Path) -> bool:
    with suppress(ArgumentError, OSError):
        return _kind(source) == "image"
    return False


def _kind(source: Path) -> str:
    """One of ".zarr", ".npy" and "image". Content counts first, as a name can be wrong."""
    if source.is_dir():
        if not any((source / name).exists() for name in ("zarr.json", ".zarray", ".zgroup")):
            raise ArgumentError(
                f"{source} is a folder, and not a readable Zarr array; "
                f"for the files in it, write {source / '*'} --out-dir FOLDER"
            )
        return ".zarr"
    if not source.is_file():
        problem = "is not a regular file" if source.exists() else "does not exist"
        raise ArgumentError(f"{source} {problem}")
    with source.open("rb") as file:
        magic = file.read(len(MAGIC_PREFIX))
    if magic.startswith(b"PK\x03\x04"):
        raise ArgumentError(f"{source} is a zip archive (.npz or zipped Zarr); unpack it first")
    if magic.startswith(b"\x80"):
        raise ArgumentError(f"{source} is a pickle, which is never loaded; save it with numpy.save")
    return ".npy" if magic == MAGIC_PREFIX or source.suffix.lower() == ".npy" else "image"


def _check_apart(jobs: list[FileJob], sidecars: dict[Path, Sidecars], force: bool) -> None:
    """Raise if one job's destination overlaps another's source or destination, sidecars included.

    A job that would replace its own source is not caught here. It fails later, and the rest run.
    """
    readers = {_identity(job.source): job for job in jobs if is_zarr_array(job.source)}
    images = (job for job in jobs if job.source in sidecars)
    writers = {_identity(path): job for job in images for path in sidecars[job.source].older}
    writers |= {_identity(job.destination): job for job in jobs}
    for job in jobs:
        for place in _places(job.destination):
            if (other := writers.get(place, job)) is not job:
                raise _overlap(job, f"the destination {other.destination}")
            if (other := readers.get(place, job)) is not job:
                raise _overlap(job, f"the source {other.source}")
        beside = sidecars.get(job.source)
        for source in (job.source, *(beside.own.values() if beside else ())):
            for place in _places(source):
                if (other := writers.get(place, job)) is not job:
                    raise _overlap(other, f"the source {source}")
        # An array's chunks can be links too. Only --force could replace what they lead to.
        chunks = job.source.rglob("*") if force and is_zarr_array(job.source) else ()
        for link in filter(Path.is_symlink, chunks):
            for place in writers.keys() & _places(link):
                raise _overlap(writers[place], f"the source {link}")


def _overlap(job: FileJob, what: str) -> ArgumentError:
    return ArgumentError(f"{job.destination} and {what} overlap on disk; choose another folder")


def _places(path: Path) -> Iterator[Hashable]:
    """The `_identity` of `path`, with links resolved, and of each Zarr array that contains it."""
    real = Path(os.path.realpath(path))
    return map(_identity, [real, *filter(is_zarr_array, real.parents)])


def _identity(path: Path) -> Hashable:
    """A key that is equal for all names of one file, even if the file does not exist yet."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
