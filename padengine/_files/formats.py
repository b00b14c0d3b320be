"""Padding a file: telling its format, and handing it to that format's module."""

from contextlib import suppress
from pathlib import Path

from numpy.lib.format import MAGIC_PREFIX

from padengine import ArgumentError
from padengine._files import npy
from padengine._files.destination import Staged, Staging
from padengine._files.notices import Fate, notify
from padengine._files.request import FileJob
from padengine._files.sidecars import MAKE_A_MAP, OVERVIEWS, Sidecars


def pad_file(job: FileJob, staging: Staging, beside: Sidecars | None) -> None:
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
            _pad_image(job, staged, beside)
        elif kind == ".npy":
            npy.pad_file(job, staged.path)
        else:
            from padengine._files import zarr

            zarr.pad_file(job, staged)


def _pad_image(job: FileJob, staged: Staged, beside: Sidecars) -> None:
    from padengine._files import images

    if beside.own.keys() & OVERVIEWS:
        notify(Fate.DROPPED, "the overviews")
    if beside.own.keys() & MAKE_A_MAP or images.is_map(job.source):
        from padengine._files import maps

        maps.pad_file(job, staged, beside)
    else:
        images.pad_file(job, staged.path)


def is_image(source: Path) -> bool:
    """Whether `source` would be read as an image."""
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
