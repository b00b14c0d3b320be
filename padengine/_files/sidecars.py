"""The files beside an image that place it on a map."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from padengine._errors import ArgumentError
from padengine._files import places
from padengine._files.destination import Staging
from padengine._files.notices import Fate, notify
from padengine._files.places import Change

# Endings, in which {0} is the image's extension and {1} its first and last letters.
_WORLD_FILES = (".{1}w", ".{0}w", ".wld", ".{0}.wld")
_PROJECTION = ".prj"
_NOT_FOLLOWED = (".{0}.aux.xml", ".{0}.ovr", ".{0}.msk", ".rpb", "_rpc.txt", ".tab")


def beside(image: Path) -> list[Path]:
    """All of the image's sidecars."""
    return list(_found(image, *_WORLD_FILES, _PROJECTION, *_NOT_FOLLOWED).values())


@contextmanager
def following(source: Path, result: Path, staging: Staging) -> Iterator[Callable[[Change], None]]:
    """A function that writes the result's sidecars. They appear if the block ends well."""
    for path in _found(source, *_NOT_FOLLOWED).values():
        notify(Fate.DROPPED, f"the {path.name.removeprefix(source.stem)} file")
    older = _found(result, *_WORLD_FILES, *_NOT_FOLLOWED)
    worlds = _found(source, *_WORLD_FILES)
    with ExitStack() as stack:
        if not worlds:
            yield lambda change: None
        else:
            ending, world = next(iter(worlds.items()))
            numbers = _read_world(world)
            # Or a.tif and a.png would share one a.wld.
            ending = ending if source.suffix == result.suffix else _WORLD_FILES[0]
            name = older.pop(ending, None) or Path(_names(result, ending)[world.suffix.isupper()])
            target = stack.enter_context(staging.staged(world, name))
            for projection in _found(source, _PROJECTION).values():
                copy, text = result.with_suffix(projection.suffix), projection.read_bytes()
                if not (copy.is_file() and copy.read_bytes() == text):
                    stack.enter_context(staging.staged(projection, copy)).write_bytes(text)

            def write(change: Change) -> None:
                target.write_text("".join(f"{n!r}\n" for n in places.world(numbers, change)))

            yield write
    for path in (path for path in older.values() if path not in beside(source)):
        notify(Fate.LEFT, f"the destination's older {path.name.removeprefix(result.stem)} file")


def _names(image: Path, ending: str) -> list[str]:
    """In lower case, in upper case, and with the case of the image's own extension."""
    stem, suffix = os.path.splitext(image)
    text = ending.format(suffix[1:], suffix[1:2] + suffix[-1:])
    return [stem + each for each in (text.lower(), text.upper(), text)]


def _found(image: Path, *endings: str) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for ending in endings:
        for name in filter(os.path.isfile, dict.fromkeys(_names(image, ending))):
            found.setdefault(ending, Path(name))
    return found


def _read_world(path: Path) -> list[float]:
    try:
        # As in GDAL, a comma is a decimal point.
        numbers = [float(word.replace(",", ".")) for word in path.read_text("utf-8-sig").split()]
    except ValueError as error:
        raise ArgumentError(f"{path} is not a world file of six numbers: {error}") from None
    if len(numbers) != 6 or not all(map(math.isfinite, numbers)):
        raise ArgumentError(f"{path} is not a world file of six numbers: it holds {numbers[:8]}")
    return numbers
