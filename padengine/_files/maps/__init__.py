"""Maps: images with a place, nodata, a mask or a sidecar of GDAL's.

GDAL reads all that and moves it. From TIFF or JPEG 2000 to one of those, it reads and writes the
pixels too, a tile at a time. Otherwise they take the way of any picture, which keeps the metadata
and colours that GDAL would drop, and the place goes in sidecars.
"""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from padengine import ArgumentError
from padengine._extras import needs_extra
from padengine._files import images
from padengine._files.destination import Staged
from padengine._files.images.pillow_reading import Loaded
from padengine._files.job import LOSSY, FileJob
from padengine._files.sidecars import MAKE_A_MAP, WORLD_FILES, Sidecars
from padengine._places import Change

with needs_extra("images"):
    from padengine._files.maps import access, description, fills, result, source, writing

# What shows that GDAL counts a picture's rows and columns. Statistics do not.
_POSITIONS = ("GeoTransform", "GCPList", "Metadata[@domain]", "*/NoDataValue")


def pad_file(job: FileJob, staged: Staged, beside: Sidecars) -> None:
    """Write the padded map and its sidecars."""
    has_more = beside.own.keys() & {*MAKE_A_MAP} - {*WORLD_FILES} or images.is_map(job.source)
    if has_more or images.container_of(job.source) == "TIFF" == job.kind:
        change = _pad_by_gdal(job, staged, beside)
    else:  # It has only a world file.
        change = images.pad_picture(job, staged.path, images.load(job, is_turned=False))
    result.copy_sidecars(staged, beside, change)


def _pad_by_gdal(job: FileJob, staged: Staged, beside: Sidecars) -> Change:
    if not job.request.strip:
        source.driver_for(job.kind, job.destination)
    with access.using_gdal(), ExitStack() as stack:
        first, *rest = source.pages(job, beside, stack)
        if rest and job.kind != "TIFF":
            raise ArgumentError(f"{job.source} has {1 + len(rest)} pages, and {job.kind} keeps one")
        if not (images.container_of(job.source) and job.kind in ("TIFF", "JPEG2000", "J2K")):
            needs_mask = _pad_picture(job, staged.path, first, beside)
        elif job.kind == "TIFF":
            writing.write_tiff(job, staged.path, [first, *rest])
            needs_mask = False  # It holds its own.
        else:
            needs_mask = writing.write_jpeg2000(job, staged.path, first)
        if not job.request.strip:
            if needs_mask:
                writing.write_mask_file(job, staged.path, first)
            result.finish(job, staged, first.tree)
    return first.change


def _pad_picture(job: FileJob, path: Path, page: source.Page, beside: Sidecars) -> bool:
    """Pad a map in memory. Returns whether the result needs a mask."""
    dataset, _, tree, _ = page
    if images.container_of(job.source):
        picture = replace(fills.sample_of(page), pixels=np.moveaxis(dataset.read(), 0, -1))
        loaded = Loaded(picture, source.metadata_of(job, page))
    else:  # GDAL ignores EXIF's orientation.
        is_placed = beside.own.keys() & WORLD_FILES or source.has_mask(dataset)
        is_placed = is_placed or any(tree.find(place) is not None for place in _POSITIONS)
        loaded = images.load(job, is_turned=not is_placed)
        picture = fills.with_nodata(loaded.picture, tree)
    value, needs_mask = fills.value_for(job, picture, dataset)
    job = job._replace(request=job.request._replace(value=value))
    images.pad_picture(job, path, loaded._replace(picture=picture))
    # Among inexact pixels, a mask takes the place of nodata.
    is_lossy = job.kind == "JPEG" or bool(job.request.quality and job.kind in LOSSY)
    return (is_lossy and description.remove(tree, description.NODATA)) or needs_mask
