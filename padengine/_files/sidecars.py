"""The files beside an image that GDAL and other map readers take to be part of it.

This module knows their names. What they hold is GDAL's to read: see `maps`.
"""

import filecmp
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from padengine._files.job import FileJob

# File endings. For a .tiff image {0} is "tiff", {1} is "tf" and {2} is "tif". Readers use the first
# world file that they find, in this order.
WORLD_FILES = (".{1}w", ".{0}w", ".wld", ".{2}w", ".{0}.wld")
AUX_XML, MASK, MAPINFO = ".{0}.aux.xml", ".{0}.msk", ".tab"
RPC_FILES = (".rpb", ".rpc", "_rpc.txt")
UNSUPPORTED = (".aux", ".{0}.aux", ".map", ".{0}.points", ".{1}wx")  # They may hold the place.
OVERVIEWS = (".{0}.ovr", ".{0}.msk.ovr", ".rrd")
COPIED = (".prj", ".imd", ".{0}.vat.dbf", ".{0}.vat.cpg")  # They hold no pixel positions.
MAKE_A_MAP = (*WORLD_FILES, AUX_XML, MASK, MAPINFO, *RPC_FILES, *UNSUPPORTED)
_ALL = (*MAKE_A_MAP, *OVERVIEWS, *COPIED)
# LaTeX, spreadsheets and compilers use these endings too, so the first bytes must match.
_STARTS = {".aux": b"ehfa_header_tag", MAPINFO: b"!table", ".map": b"oziexplorer"}


class Sidecars(NamedTuple):
    """The sidecars of one job."""

    own: dict[str, Path]  # The source's, by ending.
    hints: list[Path]  # A satellite's product files, in which GDAL may find RPCs.
    new: dict[str, Path]  # Where the result's go, by the ending of the source's.
    older: list[Path]  # The destination's, which the result's replace.
    conflict: str | None  # Why the result cannot go there.


def sidecar(image: Path, ending: str, like: Path = Path()) -> Path:
    """The path of the file beside `image` that has this `ending`, in the case of `like`."""
    case = str.upper if like.suffix.isupper() else str.lower
    letters = image.suffix[1:]
    short = (letters[:length] + letters[-1:] for length in (1, 2))
    own = ending.removeprefix(".{0}.")  # GDAL adds these to the whole name, whatever its case.
    rest = case(ending.format(letters, *short)) if own == ending else f".{letters}.{own}"
    return image.parent / (image.stem + rest)


class Finder:
    """Finds sidecars in upper or lower case, as GDAL does. It lists each folder once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[Path]]] = {}

    def with_stem(self, path: Path) -> list[Path]:
        """The files whose name differs from that of `path` only in case and in its extension."""
        if path.parent not in self._folders:
            listing = self._folders[path.parent] = defaultdict(list)
            with suppress(OSError):
                for file in sorted(path.parent.iterdir()):
                    listing[file.stem.lower()].append(file)
        return [*filter(Path.is_file, self._folders[path.parent].get(path.stem.lower(), ()))]

    def named(self, path: Path) -> list[Path]:
        """The files whose name is that of `path`, in any case."""
        return [file for file in self.with_stem(path) if file.suffix.lower() == path.suffix.lower()]

    def all_beside(self, image: Path) -> list[tuple[str, Path]]:
        """Each sidecar with its ending, in the order in which readers prefer them."""
        found: dict[Path, str] = {}
        for ending in _ALL:
            paths = self.named(sidecar(image, ending))
            for path in sorted(paths, key=lambda path: not path.name.startswith(image.stem)):
                if _starts_with(path, _STARTS.get(ending, b"")):
                    found.setdefault(path, ending)
        return [(ending, path) for path, ending in found.items()]


def _starts_with(path: Path, start: bytes) -> bool:
    if not start:
        return True
    with path.open("rb") as file:
        return start in file.read(len(start) + 8).lower()


def planned(jobs: list[FileJob]) -> dict[Path, Sidecars]:
    """The sidecars of each job, by its source."""
    finder, results = Finder(), defaultdict(set)
    for job in jobs:
        results[_key(job.destination.parent / job.destination.stem)].add(job.destination)
    plans = {}
    for job in jobs:
        result = job.destination
        itself = {_key(sidecar(result, ending)) for ending in _ALL}
        present = (path for path in finder.with_stem(result) if _key(path) not in itself)
        others = {path for path in present if not (result.exists() and result.samefile(path))}
        others |= results[_key(result.parent / result.stem)] - {result}
        plans[job.source] = _plan(job, finder, others)
    return plans


def _key(path: Path) -> str:
    return os.path.abspath(path).lower()


def _plan(job: FileJob, finder: Finder, neighbours: Iterable[Path]) -> Sidecars:
    """`neighbours` have the destination's stem, so some of its sidecars' names are theirs too."""
    source, result = job.source, job.destination
    found = finder.all_beside(source)
    own = {} if job.request.strip else dict(reversed(found))
    owners = {_key(sidecar(other, ending)): other for other in neighbours for ending in _ALL}
    new = {e: sidecar(result, e, own[e]) for e in COPIED if e in own}
    present = finder.all_beside(result)
    outranked: tuple[str, ...] = ()
    if world := next((ending for ending in WORLD_FILES if ending in own), None):
        # Keep the style of the ending, unless a neighbour has sidecars there or would read it too.
        paths = [sidecar(result, world), *(path for _, path in present)]
        free = [ending for ending in WORLD_FILES if _key(sidecar(result, ending)) not in owners]
        chosen = free[0] if free and any(_key(path) in owners for path in paths) else world
        new[world] = sidecar(result, chosen, own[world])
        outranked = WORLD_FILES[WORLD_FILES.index(chosen) + 1 :]  # Readers will never reach these.
    older, conflict = [], None
    linked = finder.all_beside(result.resolve()) if result.is_symlink() else []
    for ending, path in present + linked:
        owner = source if any(path.samefile(p) for _, p in found) else owners.get(_key(path))
        is_copy = ending in new.keys() & COPIED and (ending, path) in present
        if is_copy and filecmp.cmp(path, own[ending], shallow=False):
            del new[ending]
        elif not owner:
            older.append(path)
        elif is_copy or ending not in (*COPIED, *outranked):
            conflict = f"{path} belongs to {owner}, but readers would apply it to {result} too"
    return Sidecars(own, _hints(source, finder), new, older, conflict)


def _hints(image: Path, finder: Finder) -> list[Path]:
    """DigitalGlobe's file beside `image`, and those of Pleiades and SPOT for it or its tile."""
    product = image.stem[len("IMG_") :]
    stems = (product, product.rpartition("_")[0])
    names = [f"{kind}_{stem}" for kind in ("RPC", "DIM") for stem in stems]
    return [p for name in (image.stem, *names) for p in finder.named(image.parent / f"{name}.xml")]
