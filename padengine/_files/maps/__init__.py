"""Maps: images with a place, nodata, a mask or a sidecar of GDAL's.

GDAL reads all that and moves it. From TIFF or JPEG 2000 to one of those, it reads and writes the
pixels too, a tile at a time. Otherwise the pixels are padded like any picture's, which keeps the
metadata and colours that GDAL would drop, and the place goes in sidecars.
"""

import codecs
import re
import threading
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from padengine import ArgumentError
from padengine._extras import needs_extra
from padengine._files import images
from padengine._files.destination import Staged
from padengine._files.images.pillow import Loaded
from padengine._files.job import FileJob
from padengine._files.sidecars import AUX_XML, MAKE_A_MAP, MASK, WORLD_FILES, Sidecars, sidecar
from padengine._places import Change

with needs_extra("images"):
    import affine
    import rasterio

    from padengine._files.maps import description, source, writing

# One map at a time: that bounds the memory, and rasterio's openers are not safe on two threads.
_LOCK = threading.Lock()
# If the description has one of these, it refers to the rows and columns as they are stored.
_POSITIONS = ("GeoTransform", "GCPList", "Metadata[@domain]", "*/NoDataValue")
# A line of a world file. GDAL would read a word as 0, and stop at the second comma of 1,000,000.
_NUMBER = rb"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_LINE = rb"\s*(%b)(?:[ \t]+[^\d\s][^\r\n]*)?[ \t\x1a]*(?:[\r\n]|$)" % _NUMBER


def pad_file(job: FileJob, staged: Staged, beside: Sidecars) -> None:
    """Write the padded map and its sidecars."""
    has_more = beside.own.keys() & {*MAKE_A_MAP} - {*WORLD_FILES} or images.is_map(job, beside)
    if has_more or images.container_of(job.source) == "TIFF" == job.kind:
        change = _pad_by_gdal(job, staged, beside)
    else:  # It has only a world file.
        change = images.pad_picture(job, staged.path, images.load(job, is_turned=False))
    for ending in beside.new.keys() & WORLD_FILES:
        staged.add(beside.new[ending], _moved_world_file(beside.own[ending], change))


def _pad_by_gdal(job: FileJob, staged: Staged, beside: Sidecars) -> Change:
    if not job.request.strip:
        source.driver_for(job.kind, job.destination)
    with _LOCK, rasterio.Env(**source.SETTINGS), ExitStack() as stack:
        first, *rest = source.pages(job, beside, stack)
        if rest and job.kind != "TIFF":
            raise ArgumentError(f"{job.source} has {1 + len(rest)} pages, and {job.kind} keeps one")
        if not (images.container_of(job.source) and job.kind in ("TIFF", "JPEG2000", "J2K")):
            needs_mask = _pad_picture(job, staged.path, first, beside)
        elif job.kind == "TIFF":
            writing.write_tiff(job, staged.path, [first, *rest])
            needs_mask = False  # A TIFF holds its mask inside.
        else:
            needs_mask = writing.write_jpeg2000(job, staged.path, first)
        if not job.request.strip:
            if needs_mask:
                writing.write_mask_file(job, staged.path, first)
            _finish(job, staged, first.tree)
    return first.change


def _pad_picture(job: FileJob, path: Path, page: source.Page, beside: Sidecars) -> bool:
    """Pad a map in memory. Returns whether the result needs a mask."""
    dataset, _, tree, _ = page
    if images.container_of(job.source):
        picture = replace(writing.sample_of(page), pixels=np.moveaxis(dataset.read(), 0, -1))
        loaded = Loaded(picture, source.metadata_of(job, page))
    else:  # GDAL ignores EXIF's orientation.
        is_placed = beside.own.keys() & WORLD_FILES or source.has_mask(dataset)
        is_placed = is_placed or any(tree.find(place) is not None for place in _POSITIONS)
        loaded = images.load(job, is_turned=not is_placed)
        picture = writing.with_nodata(loaded.picture, tree)
    value, needs_mask = writing.value_for(job, picture, dataset)
    job = job._replace(request=job.request._replace(value=value))
    images.pad_picture(job, path, loaded._replace(picture=picture))
    # Lossy compression would change the nodata pixels, so a mask marks them instead.
    return (job.is_lossy and description.remove(tree, description.NODATA)) or needs_mask


def _moved_world_file(path: Path, change: Change) -> bytes:
    lines = re.match(_LINE * 6, path.read_bytes().removeprefix(codecs.BOM_UTF8))
    place = lines and affine.loadsw(b" ".join(lines.groups()).decode().replace(",", "."))
    if not place or place.is_degenerate:
        raise source.unusable(path, "a world file is six lines of one plain number, in UTF-8")
    return str(affine.dumpsw(place * affine.Affine.translation(-change.left, -change.top))).encode()


def _finish(job: FileJob, staged: Staged, tree: Element) -> None:
    """Check that the result has all that `tree` describes, with an .aux.xml if it needs one."""
    kind, path = job.kind, staged.path
    written = {ending: sidecar(path, ending) for ending in (AUX_XML, MASK)}

    def missing() -> str | None:
        files: Any = {file.name: file for file in written.values() if file.exists()}
        with source.reading(path, source.DRIVERS[kind], files) as result:
            return description.difference(tree, result)

    if missing():
        written[AUX_XML].write_bytes(description.as_aux_xml(tree))
        if name := missing():
            raise ArgumentError(f"{kind} cannot keep this map's {name}; try .tif, or pass --strip")
    staged.others.update({sidecar(job.destination, e): f for e, f in written.items() if f.exists()})
