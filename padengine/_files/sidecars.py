"""The files beside an image that place it on a map."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from padengine import _places as places
from padengine._errors import ArgumentError
from padengine._files.destination import Staging
from padengine._files.notices import Fate, Notice, notify
from padengine._files.request import FileJob

# File endings. For a .tiff image {0} is "tiff", {1} is "tf" and {2} is "tif". Readers use the first
# world file that they find, in this order.
_WORLD_FILES = (".{1}w", ".{0}w", ".wld", ".{2}w", ".{0}.wld")
_PROJECTION = ".prj"
_NOT_FOLLOWED = (
    *(".{0}.aux.xml", ".aux", ".{0}.ovr", ".{0}.msk", ".{0}.points", ".{1}wx"),
    *(".rpb", ".rpc", "_rpc.txt", ".tab", ".map"),
)


class Sidecars(NamedTuple):
    """One image's sidecars: a job for each that is written, and a notice for each of the others."""

    world: FileJob | None = None
    projection: FileJob | None = None
    notices: Sequence[Notice] = ()


class Finder:
    """Finds sidecars in upper or lower case, as GDAL does. It lists each folder once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[str]]] = {}

    def beside(self, image: Path) -> list[Path]:
        return list(self.found(image, *_WORLD_FILES, _PROJECTION, *_NOT_FOLLOWED).values())

    def found(self, image: Path, *endings: str) -> dict[str, Path]:
        """The file for each of `endings` that has one."""
        if image.parent not in self._folders:
            listing = self._folders[image.parent] = {}
            with suppress(OSError):
                for name in sorted(os.listdir(image.parent)):
                    listing.setdefault(name.lower(), []).append(name)
        found = {}
        for ending in endings:
            names = self._folders[image.parent].get(_name(image, ending).lower(), [])
            if names := [name for name in names if (image.parent / name).is_file()]:
                found[ending] = image.parent / max(names, key=lambda n: n.startswith(image.stem))
        return found


def _name(image: Path, ending: str, case: Callable[[str], str] = str.lower) -> str:
    letters = image.suffix[1:]
    short = (letters[:length] + letters[-1:] for length in (1, 2))
    return image.stem + case(ending.format(letters, *short))


def planned(jobs: list[FileJob]) -> dict[Path, Sidecars]:
    """The sidecars of each job's source, named so that no two images share a world file."""
    finder = Finder()
    images = {path.absolute() for job in jobs for path in (job.source, job.destination)}
    readers = Counter(key for image in images for key in {_key(image, e) for e in _WORLD_FILES})
    return {job.source: _plan(job, finder, readers) for job in jobs}


def _key(image: Path, ending: str) -> str:
    return os.path.abspath(image.parent / _name(image, ending)).lower()


def _plan(job: FileJob, finder: Finder, readers: Counter[str]) -> Sidecars:
    source, result = job.source, job.destination
    older = finder.found(result, *_WORLD_FILES, *_NOT_FOLLOWED)
    world = projection = None
    if worlds := finder.found(source, *_WORLD_FILES):
        ending, path = next(iter(worlds.items()))
        own = (e for e in (ending, *_WORLD_FILES) if readers[_key(result, e)] == 1)
        ending = next(own, ending)
        name = result.parent / _name(
            result, ending, str.upper if path.suffix.isupper() else str.lower
        )
        # Replace an older one that readers would take in place of this.
        rivals = [older[e] for e in _WORLD_FILES[: _WORLD_FILES.index(ending) + 1] if e in older]
        name = next((rival for rival in rivals if rival.name.startswith(result.stem)), name)
        world = FileJob(path, name, job.request)
        if prj := finder.found(source, _PROJECTION).get(_PROJECTION):
            projection = FileJob(prj, result.parent / (result.stem + prj.suffix), job.request)
    stale = {*older.values()} - {*finder.beside(source), world and world.destination}
    notices = [
        Notice(Fate.DROPPED, f"the {path.name[len(source.stem) :]} file")
        for path in finder.found(source, *_NOT_FOLLOWED).values()
    ] + [
        Notice(Fate.LEFT, f"the destination's older {path.name[len(result.stem) :]} file")
        for path in stale
    ]
    return Sidecars(world, projection, notices)


@contextmanager
def following(sidecars: Sidecars, staging: Staging) -> Iterator[Callable[[places.Change], None]]:
    """Yield a function that writes the result's sidecars. They appear if the `with` succeeds."""
    world, projection, notices = sidecars
    for notice in notices:
        notify(*notice)
    if not world:
        yield lambda change: None
        return
    numbers = _read_world(world.source)
    with ExitStack() as stack:
        target = stack.enter_context(staging.staged(world.source, world.destination))
        if projection:
            source, copy, text = (
                projection.source,
                projection.destination,
                projection.source.read_bytes(),
            )
            # a.png and a.tif share one a.prj, so another job may write it meanwhile.
            is_new = not copy.exists()
            if is_new or copy.read_bytes() != text:
                _write(stack.enter_context(staging.staged(source, copy, force=is_new)), text)

        def write(change: places.Change) -> None:
            _write(target, "".join(f"{n!r}\n" for n in places.world(numbers, change)).encode())

        yield write


def _write(path: Path, text: bytes) -> None:
    """Write and sync `text`, so that a full disk raises before the image is replaced."""
    with path.open("wb") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def _read_world(path: Path) -> list[float]:
    """A world file's six numbers. As in GDAL, each starts a line and may have a decimal comma."""
    lines = map(str.split, path.read_text("utf-8-sig", "replace").splitlines())
    words = [line[0] for line in lines if line][:6]
    with suppress(ValueError):
        numbers = [float(word.replace(",", ".")) for word in words]
        if len(numbers) == 6 and all(map(math.isfinite, numbers)):
            return numbers
    raise ArgumentError(f"{path} is not a world file of six lines that each hold a number")
