"""What goes beside a map's result, and the check that GDAL finds everything in it."""

import codecs
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import affine

from padengine import ArgumentError
from padengine._files import sidecars
from padengine._files.destination import Staged
from padengine._files.job import Fate, FileJob, notify
from padengine._files.maps import description
from padengine._files.maps.access import reading
from padengine._files.maps.source import DRIVERS, unusable
from padengine._files.sidecars import Sidecars, sidecar
from padengine._places import Change

# A line of a world file. GDAL would read a word as 0, and stop at the second comma of 1,000,000.
_NUMBER = rb"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_LINE = rb"\s*(%b)(?:[ \t]+[^\d\s][^\r\n]*)?[ \t\x1a]*(?:[\r\n]|$)" % _NUMBER


def copy_sidecars(staged: Staged, beside: Sidecars, change: Change) -> None:
    """Write the result's world file, and the sidecars that are only copied."""
    for ending, destination in beside.new.items():
        if ending in sidecars.WORLD_FILES:
            staged.add(destination, _moved_world_file(beside.own[ending], change))
        else:
            staged.add(destination, beside.own[ending].read_bytes())
            if ending != ".prj":
                notify(Fate.COPIED, f"the {destination.suffix} file")


def _moved_world_file(path: Path, change: Change) -> bytes:
    lines = re.match(_LINE * 6, path.read_bytes().removeprefix(codecs.BOM_UTF8))
    place = lines and affine.loadsw(b" ".join(lines.groups()).decode().replace(",", "."))
    if not place or place.is_degenerate:
        raise unusable(path, "a world file is six lines of one plain number, in UTF-8 encoding")
    return str(affine.dumpsw(place * affine.Affine.translation(-change.left, -change.top))).encode()


def finish(job: FileJob, staged: Staged, tree: Element) -> None:
    """Check that the result has all that `tree` describes, with an .aux.xml if it needs one."""
    kind, path = job.kind, staged.path
    written = {ending: sidecar(path, ending) for ending in (sidecars.AUX_XML, sidecars.MASK)}

    def missing() -> str | None:
        files: Any = {file.name: file for file in written.values() if file.exists()}
        with reading(path, DRIVERS[kind], files) as result:
            return description.difference(tree, result)

    if missing():
        written[sidecars.AUX_XML].write_bytes(description.as_aux_xml(tree))
        if name := missing():
            raise ArgumentError(f"{kind} cannot keep this map's {name}; try .tif, or pass --strip")
    staged.others.update({sidecar(job.destination, e): f for e, f in written.items() if f.exists()})
