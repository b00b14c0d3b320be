"""Refusing a command in which one job would write where another reads or writes."""

import os
from collections.abc import Hashable, Iterator
from pathlib import Path

from padengine._errors import ArgumentError
from padengine._files.destination import is_zarr_array
from padengine._files.request import FileJob
from padengine._files.sidecars import Sidecars


def check_apart(jobs: list[FileJob], sidecars: dict[Path, Sidecars], force: bool) -> None:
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
