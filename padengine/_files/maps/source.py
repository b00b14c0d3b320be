"""Opening a map, and refusing one of which GDAL would silently ignore or misread a part."""

import codecs
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import rasterio
from PIL import Image
from rasterio.enums import MaskFlags
from tifffile import PHOTOMETRIC, TiffPage

from padengine import ArgumentError
from padengine._files import sidecars
from padengine._files.images import container_of, jpeg2000, rules, tiff_reading, tiff_tags
from padengine._files.images.metadata import Metadata
from padengine._files.job import FileJob
from padengine._files.maps import description
from padengine._files.maps.access import reading
from padengine._files.sidecars import Sidecars
from padengine._places import Change

DRIVERS = {
    "TIFF": "GTiff",
    "JPEG2000": "JP2OpenJPEG",
    "J2K": "JP2OpenJPEG",
    "PPM": "PNM",
    "MPO": "JPEG",
    **{kind: kind for kind in ("PNG", "JPEG", "GIF", "BMP", "WEBP")},
}
_TEXTS = (sidecars.MAPINFO, *sidecars.RPC_FILES, ".imd")
_WAY_OUT = "or pass --strip to write the pixels alone"
_MADE_BY_GDAL = {MaskFlags.all_valid, MaskFlags.alpha, MaskFlags.nodata}
_COLOURS = {"MINISWHITE", "MINISBLACK", "RGB", "PALETTE", "SEPARATED", "YCBCR"}


class Page(NamedTuple):
    """One image of the source, with the description of what it is to become."""

    dataset: Any
    tiff: TiffPage | None
    tree: ElementTree.Element
    change: Change


def driver_for(kind: str | None, path: Path) -> str:
    """GDAL's driver for format `kind`. It is the only one that may open the file."""
    if kind not in DRIVERS:
        raise ArgumentError(
            f"{path}: GDAL cannot open a map in {kind} format; convert it, {_WAY_OUT}"
        )
    return DRIVERS[kind]


def has_mask(dataset: Any) -> bool:
    """Whether a mask is stored, and does not just follow from nodata or alpha."""
    return not all(_MADE_BY_GDAL.intersection(flags) for flags in dataset.mask_flag_enums)


def metadata_of(job: FileJob, page: Page) -> Metadata:
    """What a TIFF or a JPEG 2000 file holds that is not GDAL's."""
    if page.tiff:
        return tiff_tags.metadata_of(page.tiff, left_out=rules.GDAL_TAGS)
    return jpeg2000.metadata_of(job.source)


def pages(job: FileJob, beside: Sidecars, stack: ExitStack) -> Iterator[Page]:
    """The pages of the job's source, which stay open until `stack` is closed."""
    stated, container = _aux_xml(beside), container_of(job.source)
    main = _opened(job.source, beside, stated, stack)
    found = _tiff_pages(job.source, main, stack) if container == "TIFF" else [(main, None)]
    for dataset, tiff in found:
        change = job.change(dataset.shape)
        tree = description.described(dataset, change)
        is_placed = any(tree.find(tag) is not None for tag in ("GeoTransform", "GCPList"))
        if tiff and rules.PLACE_TAGS & {*tiff.tags.keys()} and not (is_placed or job.request.strip):
            raise ArgumentError(f"GDAL cannot read the georeferencing of {job.source}; try --strip")
        # GDAL also lists a TIFF's tags, and a picture's EXIF and texts. Those take their own way.
        keys = {item.get("key", "") for item in (tree if container else stated).iter("MDI")}
        copies = "TIFFTAG_" if tiff else () if container else "EXIF_"
        description.keep_items(tree, {key for key in keys if not key.startswith(copies)}, change)
        yield Page(dataset, tiff, tree, change)


def _tiff_pages(path: Path, main: Any, stack: ExitStack) -> Iterator[tuple[Any, TiffPage | None]]:
    file = stack.enter_context(tiff_reading.open_tiff(path))
    images = [page for page in tiff_reading.pages_of(file) if not page.is_mask]
    if tiff_reading.is_unusual_stack(images):
        raise ArgumentError(f"{path} is a map with unlike pages, or an ImageJ or tifffile stack")
    for page in images:
        # GDAL would read the missing rows of an uncompressed file as whatever was in memory.
        if np.add(page.dataoffsets, page.databytecounts).max(initial=0) > file.filehandle.size:
            raise ArgumentError(f"cannot pad {path}: it is truncated")
        if (colours := getattr(page.photometric, "name", "unknown")) not in _COLOURS:
            raise ArgumentError(f"{path} is a map in {colours} colours; convert it to RGB")
        dataset = main
        if page.index:  # GDAL is shown a header that points to this page.
            file.filehandle.seek(0)
            header = file.filehandle.read(file.tiff.offsetsize)
            header += struct.pack(file.tiff.offsetformat, page.offset)
            dataset = _checked(stack.enter_context(reading(path, "GTiff", {}, header)), path)
        if page.photometric == PHOTOMETRIC.SEPARATED:  # GDAL would convert the inks to RGB.
            raw = rasterio.open(f"GTIFF_RAW:{dataset.name}", driver="GTiff")
            dataset = stack.enter_context(raw)
        yield dataset, page


def _opened(path: Path, beside: Sidecars, stated: ElementTree.Element, stack: ExitStack) -> Any:
    """The map at `path`, whose .aux.xml is `stated`. Raise if GDAL would ignore a sidecar."""
    own, driver = beside.own, driver_for(container_of(path) or _picture_format(path), path)
    if unread := next((own[e] for e in sidecars.UNSUPPORTED if e in own), None):
        raise unusable(unread, "it may hold the place, in a format that is not supported")
    # GDAL would take a byte order mark for text, and ignores XML that has a declaration.
    files: Any = {e: own[e].read_bytes().removeprefix(codecs.BOM_UTF8) for e in own.keys() & _TEXTS}
    if sidecars.AUX_XML in own:
        files[sidecars.AUX_XML] = ElementTree.tostring(stated, "unicode").encode()
    if mask := own.get(sidecars.MASK):
        if container_of(mask) != "TIFF":
            raise unusable(mask, "it is not a TIFF file")
        _checked(stack.enter_context(reading(mask, "GTiff", {})), mask)
        files[sidecars.MASK] = mask
    shown = {sidecars.sidecar(path, ending).name: file for ending, file in files.items()}
    dataset = stack.enter_context(reading(path, driver, shown | {h.name: h for h in beside.hints}))
    _checked(dataset, path)
    transform = stated.findtext("GeoTransform", "0,1,0,0,0,1").split(",")
    is_read = {
        sidecars.AUX_XML: len(transform) == 6
        and bool(dataset.crs or not stated.findtext("SRS", "").strip()),
        sidecars.MASK: has_mask(dataset),
        sidecars.MAPINFO: not dataset.transform.is_identity or bool(dataset.gcps[0]),
        **dict.fromkeys(sidecars.RPC_FILES, "LINE_OFF" in dataset.tags(ns="RPC")),
    }
    if unread := next((own[e] for e in own if not is_read.get(e, True)), None):
        raise unusable(unread, f"it is damaged, or is not read beside a {driver} file")
    if mask and dataset.count > 1 and MaskFlags.per_dataset not in dataset.mask_flag_enums[0]:
        raise unusable(mask, "it has a mask for each band, and only one for all is supported")
    return dataset


def _aux_xml(beside: Sidecars) -> ElementTree.Element:
    """The tree of the map's .aux.xml, which is empty if there is none."""
    if not (path := beside.own.get(sidecars.AUX_XML)):
        return ElementTree.Element("PAMDataset")
    try:
        return ElementTree.fromstring(path.read_bytes().decode("utf-8-sig", "replace"))
    except ElementTree.ParseError as error:
        raise unusable(path, f"it is not XML in UTF-8 encoding ({error})") from None


def _picture_format(path: Path) -> str | None:
    with Image.open(path) as image:
        return image.format


def unusable(path: Path, cause: str) -> ArgumentError:
    """The error for a sidecar that GDAL would ignore or misread."""
    return ArgumentError(f"GDAL cannot use {path}: {cause}; mend it or move it away, {_WAY_OUT}")


def _checked(dataset: Any, path: Path) -> Any:
    """`dataset`, unless it names a file that GDAL would open as soon as it looked for a mask."""
    if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
        raise ArgumentError(f"{path} names another file as its OVERVIEW_FILE, which is never read")
    return dataset
