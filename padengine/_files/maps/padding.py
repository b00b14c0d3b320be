"""Padding a map.

GDAL reads the pixels of a TIFF or a JPEG 2000 file, a tile at a time, and writes them if the result
is one too. Other formats hold their place in sidecars. Their pixels take the way of any picture,
which keeps the metadata and colours that GDAL would drop.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import rasterio
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPage

from padengine._errors import ArgumentError
from padengine._files import images
from padengine._files.destination import Staged
from padengine._files.image_formats import LOSSY, format_of
from padengine._files.images import jpeg2000, pillow_reading, rules, tiff, tiff_reading, tiff_tags
from padengine._files.images.metadata import Metadata, check_carried
from padengine._files.images.padding import padded_array
from padengine._files.images.picture import Picture, changed
from padengine._files.images.pillow_images import cannot_keep
from padengine._files.maps import access, description, fills, pixels, result, tags
from padengine._files.maps.source import aux_xml, driver_for, later_page, mask_bands, opened
from padengine._files.output import Output
from padengine._files.request import FileJob
from padengine._files.sidecars import MAKE_A_MAP, WORLD_FILES, Sidecars
from padengine._places import Change

_COLOURS = {"MINISWHITE", "MINISBLACK", "RGB", "PALETTE", "SEPARATED", "YCBCR"}
_SCRATCH = "page.tif"  # GDAL adds a page, and writes JPEG 2000, only as a copy of a finished file.
_LOSSLESS_JPEG2000 = {"quality": 100, "reversible": True, "ycbcr420": False, "write_metadata": True}


class _Page(NamedTuple):
    """One image of the source, and what it is to become."""

    dataset: Any
    tiff: TiffPage | None
    tree: Element
    change: Change
    border: fills.Border


def pad_file(job: FileJob, staged: Staged, beside: Sidecars) -> None:
    """Write the padded map and its sidecars."""
    kind = format_of(job.destination)
    container = images.container_of(job.source)
    has_more = beside.own.keys() & {*MAKE_A_MAP} - {*WORLD_FILES} or images.is_map(job.source)
    if not has_more and (container != "TIFF" or kind != "TIFF" or tiff.is_stack(job.source)):
        change = images.pad_file(job, staged.path, is_turned=False)  # It has only a world file.
    else:
        if not job.request.strip:
            driver_for(kind, job.destination)
        change = (_pad_by_gdal if container else _pad_picture)(job, staged, beside)
    with access.using_gdal():
        result.copy_sidecars(staged, beside, change)


def _pad_by_gdal(job: FileJob, staged: Staged, beside: Sidecars) -> Change:
    kind = format_of(job.destination)
    with access.using_gdal(), opened(job.source, beside) as dataset, ExitStack() as stack:
        if images.container_of(job.source) == "TIFF":
            pages = [*_tiff_pages(job, dataset, stack)]
        else:
            pages = [_page(job, dataset, None)]
        first = pages[0]
        if kind == "TIFF":
            _write_tiff(job, staged.path, pages)
        elif len(pages) > 1:
            raise ArgumentError(f"{job.source} has {len(pages)} pages, and {kind} keeps one")
        elif kind in ("JPEG2000", "J2K"):
            _write_jpeg2000(job, staged.path, first)
        else:
            _write_picture(job, staged.path, first)
        if not job.request.strip:
            if _has_mask(job, first) and not (kind == "TIFF" and _has_one_mask(first)):
                result.write_mask_file(job, first.dataset, staged.path, first.change)
            result.finish(job, staged, first.tree)
    return first.change


def _pad_picture(job: FileJob, staged: Staged, beside: Sidecars) -> Change:
    """Pad a map whose pixels GDAL need not read. Other threads may use GDAL meanwhile."""
    with access.using_gdal(), opened(job.source, beside) as dataset:
        change = job.request.change(dataset.shape, format_of(job.destination))
        tree, has_mask = description.described(dataset, change), mask_bands(dataset)
    # GDAL also lists the picture's EXIF and texts, which the result holds itself.
    stated = {item.get("key") for item in aux_xml(beside).iter("MDI")}
    description.keep_items(tree, lambda key: key in stated and key[:5] != "EXIF_", change)
    # GDAL ignores EXIF's orientation. But an .aux.xml of statistics makes no photograph a map.
    positions = ("GeoTransform", "GCPList", "Metadata[@domain]", "*/NoDataValue")
    is_placed = (
        has_mask
        or beside.own.keys() & WORLD_FILES
        or any(tree.find(path) is not None for path in positions)
    )
    loaded = pillow_reading.read(job.source, is_turned=not is_placed)
    picture, request = fills.with_nodata(loaded.picture, tree), job.request
    if fills.is_transparent(request) and (has_mask or picture.nodata is not None):
        request = request._replace(value=None)
    images.pad_picture(job._replace(request=request), staged.path, loaded._replace(picture=picture))
    with access.using_gdal(), opened(job.source, beside) as dataset:
        if (_is_lossy(job) and description.drop_nodata(tree)) or has_mask:
            result.write_mask_file(job, dataset, staged.path, change)
        result.finish(job, staged, tree)
    return change


def _is_lossy(job: FileJob) -> bool:
    """Whether the result's pixels are inexact. Then a mask takes the place of nodata."""
    kind = format_of(job.destination)
    return kind == "JPEG" or bool(job.request.quality and kind in LOSSY)


def _tiff_pages(job: FileJob, main: Any, stack: ExitStack) -> Iterator[_Page]:
    file = stack.enter_context(tiff_reading.open_tiff(job.source))
    pages = [page for page in tiff_reading.pages_of(file) if not page.is_mask]
    if tiff_reading.is_unusual_stack(pages):
        raise ArgumentError(f"{job.source} is a map with unlike pages, or an ImageJ stack")
    for page in pages:
        # GDAL would read the missing rows of an uncompressed file as whatever was in memory.
        if np.add(page.dataoffsets, page.databytecounts).max(initial=0) > file.filehandle.size:
            raise ArgumentError(f"cannot pad {job.source}: it is truncated")
        colours = getattr(page.photometric, "name", "unknown")
        if colours not in _COLOURS:
            raise ArgumentError(f"{job.source} is a map in {colours} colours; convert it to RGB")
        dataset = main if page is pages[0] else stack.enter_context(later_page(job.source, page))
        if page.photometric == PHOTOMETRIC.SEPARATED:  # GDAL would convert the inks to RGB.
            dataset = stack.enter_context(
                rasterio.open(f"GTIFF_RAW:{dataset.name}", driver="GTiff")
            )
        read = _page(job, dataset, page)
        is_placed = any(read.tree.find(tag) is not None for tag in ("GeoTransform", "GCPList"))
        if not (is_placed or job.request.strip or rules.PLACE_TAGS.isdisjoint(page.tags.keys())):
            raise ArgumentError(f"GDAL cannot read the georeferencing of {job.source}; try --strip")
        yield read


def _page(job: FileJob, dataset: Any, page: TiffPage | None) -> _Page:
    change = job.request.change(dataset.shape, format_of(job.destination))
    tree = description.described(dataset, change)
    # A TIFF's own tags are carried as tags, by the rules for any image.
    description.keep_items(tree, lambda key: not (page and key.startswith("TIFFTAG_")), change)
    picture = fills.sample_of(dataset, tree)
    if page and page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):
        picture = replace(picture, is_premultiplied=picture.has_alpha)
    border = fills.border_for(picture, dataset, job.request)
    fills.add_to_description(tree, border.picture)
    if _is_lossy(job) and description.drop_nodata(tree):
        border = border._replace(needs_mask=True)
    if job.request.strip:
        description.strip(tree)
    return _Page(dataset, page, tree, change, border)


def _has_mask(job: FileJob, page: _Page) -> bool:
    return page.border.needs_mask or (bool(mask_bands(page.dataset)) and not job.request.strip)


def _has_one_mask(page: _Page) -> bool:
    """Whether all bands share their mask. Only then does it fit inside a TIFF."""
    return len(mask_bands(page.dataset)) < 2


def _metadata(job: FileJob, page: _Page) -> Metadata:
    """What the source holds that is not GDAL's, if the result's format can keep it."""
    if job.request.strip:
        return Metadata()
    if page.tiff:
        metadata = tiff_tags.metadata_of(page.tiff, page.change)
    else:
        metadata = jpeg2000.metadata_of(job.source)
    check_carried(metadata, format_of(job.destination))
    return metadata


def _write_pixels(job: FileJob, path: Path, page: _Page, has_mask: bool, byteorder: str) -> Any:
    """Write `page` as a GeoTIFF. Returns the options that it was created with."""
    dataset, request, picture = page.dataset, job.request, page.border.picture
    options = pixels.create_tiff(path, page.tree, dataset, picture, page.tiff, byteorder)
    bands, total = pixels.bands_of(dataset, picture), changed(picture, page.change).pixels.nbytes
    with access.writing(path, "r+") as (file, writes):
        block = file.block_shapes[0]
        for tile, window in pixels.padded_tiles(bands, request, page.border.value, block):
            file.write(tile, window=window)
            writes.check()
            job.progress(tile.nbytes, total)
        for tile, window in pixels.mask_tiles(dataset, request, block) if has_mask else ():
            file.write_mask(tile[0], window=window)
    return options


def _write_tiff(job: FileJob, path: Path, pages: list[_Page]) -> None:
    frames, scratch = [_frame(job, page) for page in pages], path.with_name(_SCRATCH)
    byteorder = frames[0].page.parent.byteorder  # The tags are copied as bytes.
    for number, page in enumerate(pages):
        has_mask = _has_mask(job, page) and _has_one_mask(page)
        options = _write_pixels(job, scratch if number else path, page, has_mask, byteorder)
        if number:
            access.copy(scratch, path.name, "GTiff", append_subdataset=True, **options)
            scratch.unlink()
    if not job.request.strip:
        tags.add(path, job.destination.name, frames)


def _frame(job: FileJob, page: _Page) -> tiff_reading.Frame:
    """The tags that are not GDAL's, with a picture of the result's size."""
    picture = changed(page.border.picture, page.change)
    if page.tiff:
        return tiff_reading.Frame(picture, page.tiff)
    return tiff.frame_for(picture, _metadata(job, page))


def _write_jpeg2000(job: FileJob, path: Path, page: _Page) -> None:
    kind, metadata = format_of(job.destination), _metadata(job, page)
    picture: Picture = changed(page.border.picture, page.change)
    if picture.pixels.dtype.kind not in "iu" or picture.pixels.itemsize > 2:
        raise cannot_keep(kind, "sample type")
    if metadata.icc_profile:
        raise cannot_keep(kind, "colour profile")
    _write_pixels(job, scratch := path.with_name(_SCRATCH), page, has_mask=False, byteorder="<")
    codec = "J2K" if kind == "J2K" else "JP2"
    access.copy(scratch, path.name, "JP2OpenJPEG", codec=codec, **_LOSSLESS_JPEG2000)
    scratch.unlink()
    with path.open("ab") as file:
        file.write(b"" if kind == "J2K" else jpeg2000.metadata_boxes(picture, metadata))


def _write_picture(job: FileJob, path: Path, page: _Page) -> None:
    metadata, picture = _metadata(job, page), page.border.picture
    cells = pixels.bands_of(page.dataset, picture).read(window=None)
    cells = padded_array(np.moveaxis(cells, 0, -1), (0, 1), job.request, page.border.value)
    with Output(path) as output:
        images.write(job, output, replace(changed(picture, page.change), pixels=cells), metadata)
