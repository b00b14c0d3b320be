"""A destination that appears whole or not at all."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from padengine._errors import ArgumentError


@contextmanager
def staged(source: Path, destination: Path, force: bool) -> Iterator[Path]:
    """A path to write to, which becomes `destination` if the block ends well."""
    target = Path(os.path.realpath(destination))
    _check(source, destination, target, force)
    # A folder beside the target: one file system, so the last step is a rename.
    folder = Path(tempfile.mkdtemp(".partial", f".{target.name[:40]}.", target.parent))
    new, old = folder / "new", folder / "old"
    try:
        yield new
        if new.is_file():
            with new.open("rb+") as file:
                os.fsync(file.fileno())
        _check(source, destination, target, force)  # A long job gives others time to write there.
        if target.exists():
            shutil.copymode(target, new)
        if target.is_dir():
            target.rename(old)
        new.replace(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(folder, ignore_errors=True)


def _check(source: Path, name: Path, target: Path, force: bool) -> None:
    source = source.resolve()
    if not target.parent.is_dir():
        raise ArgumentError(f"cannot write {name}: there is no folder {target.parent}")
    if any(map(source.samefile, target.parents)):
        raise ArgumentError(f"{name} lies inside the source; choose another destination")
    if not target.exists():
        return
    if any(map(target.samefile, (source, *source.parents))):
        raise ArgumentError(f"{name} is the source, or holds it; choose another destination")
    if not source.is_dir() and not target.is_file():
        raise ArgumentError(f"{name} exists and is not a regular file; name a file to write")
    if source.is_dir() and not _is_zarr_array(target):
        raise ArgumentError(f"{name} exists and is not a Zarr array, so it will not be replaced")
    if not force:
        raise ArgumentError(f"{name} exists; pass --force to replace it")


def _is_zarr_array(path: Path) -> bool:
    """So that a slip with --force cannot delete a group, or a folder of other things."""
    if not (path / "zarr.json").is_file():
        return (path / ".zarray").is_file()
    try:
        return bool(json.loads((path / "zarr.json").read_bytes())["node_type"] == "array")
    except (ValueError, KeyError, TypeError):
        return False
