"""Opening a map, and refusing one of which GDAL would silently ignore or misread a part.

GDAL opens the overviews and masks beside an image with any of its drivers, and some of those fetch
other paths and URLs. So it reads a virtual folder, which holds only files that we have checked.
"""

import codecs
import logging
import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
import rasterio
from PIL import Image
from rasterio.enums import MaskFlags
from rasterio.io import MemoryFile
from tifffile import PHOTOMETRIC, TiffPage

from padengine import ArgumentError
from padengine._files import sidecars
from padengine._files.images import boxes, container_of, rules, tiff
from padengine._files.images.metadata import Metadata
from padengine._files.job import FileJob
from padengine._files.maps import description
from padengine._files.sidecars import Sidecars
from padengine._places import Change

SETTINGS = {
    "GDAL_CACHEMAX": 96 * 2**20,
    "GDAL_NUM_THREADS": min(os.cpu_count() or 1, 4),
    "GTIFF_DIRECT_IO": True,  # Uncompressed pixels skip the cache, and are read twice as fast.
    # The user's own settings must not hide a sidecar or a mask.
    "GDAL_TIFF_INTERNAL_MASK": True,
    "GDAL_PAM_ENABLED": True,
    "GDAL_DISABLE_READDIR_ON_OPEN": False,
}
# GDAL's /vsisparse/ reads a file that lists such regions as if it held their bytes.
_REGION = (
    "<SubfileRegion><Filename>{0}</Filename><RegionLength>{1}</RegionLength>"
    "<SourceOffset>0</SourceOffset><DestinationOffset>0</DestinationOffset></SubfileRegion>"
)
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

# Silence the log. Serious faults raise an error, which the command prints as one line.
logging.getLogger("rasterio").addHandler(logging.NullHandler())


@contextmanager
def reading(image: Path, driver: str, beside: dict[str, Any], header: bytes = b"") -> Iterator[Any]:
    """Yield `image`, opened by `driver` alone, in a folder whose other files are `beside`.

    Those are paths or bytes. `header` takes the place of the image's first bytes.
    """
    folder = os.urandom(8).hex()
    with ExitStack() as stack:

        def region(part: Path | bytes) -> str:
            if isinstance(part, Path):
                return _REGION.format(escape(os.path.abspath(part)), part.stat().st_size)
            return _REGION.format(stack.enter_context(MemoryFile(part)).name, len(part))

        def show(name: str, *parts: Path | bytes) -> str:
            """Add a file made of `parts`, and return its path. The first part covers the rest."""
            link = os.fsencode(f"<VSISparseFile>{''.join(map(region, parts))}</VSISparseFile>")
            name = quote(os.fsencode(name)).replace("%", "_")  # GDAL reads some signs as syntax.
            return f"/vsisparse/{stack.enter_context(MemoryFile(link, folder, name)).name}"

        for name, file in beside.items():
            show(name, file)
        shown = show(image.name, header, image) if header else show(image.name, image)
        yield stack.enter_context(rasterio.open(shown, driver=driver))


class Page(NamedTuple):
    """One image of the source, with the description of what it is to become."""

    dataset: Any
    tiff: TiffPage | None
    tree: ElementTree.Element
    change: Change


def driver_for(kind: str | None, path: Path) -> str:
    """GDAL's driver for format `kind`. It is the only one that may open the file."""
    if kind not in DRIVERS:
        raise ArgumentError(f"GDAL cannot open a map in {kind} format; convert {path}, {_WAY_OUT}")
    return DRIVERS[kind]


def has_mask(dataset: Any) -> bool:
    """Whether a mask is stored, and does not just follow from nodata or alpha."""
    return not all(_MADE_BY_GDAL.intersection(flags) for flags in dataset.mask_flag_enums)


def metadata_of(job: FileJob, page: Page) -> Metadata:
    """What a TIFF or a JPEG 2000 file holds that is not GDAL's."""
    if page.tiff:
        return tiff.metadata_of(page.tiff, left_out=rules.GDAL_TAGS)
    return boxes.jpeg2000_metadata(job.source)


def pages(job: FileJob, beside: Sidecars, stack: ExitStack) -> Iterator[Page]:
    """The pages of the job's source, which stay open until `stack` is closed."""
    stated, container = _aux_xml(beside), container_of(job.source)
    main = _opened(job.source, beside, stated, stack)
    found = _tiff_pages(job.source, main, stack) if container == "TIFF" else [(main, None)]
    for dataset, page in found:
        change = job.change(dataset.shape)
        tree = description.described(dataset, change)
        is_placed = any(tree.find(tag) is not None for tag in ("GeoTransform", "GCPList"))
        if page and rules.PLACE_TAGS & {*page.tags.keys()} and not (is_placed or job.request.strip):
            raise ArgumentError(f"GDAL cannot read the georeferencing of {job.source}; try --strip")
        # GDAL also lists a TIFF's tags, and a picture's EXIF and texts. Those are carried apart.
        keys = {item.get("key", "") for item in (tree if container else stated).iter("MDI")}
        copies = "TIFFTAG_" if page else () if container else "EXIF_"
        description.keep_items(tree, {key for key in keys if not key.startswith(copies)}, change)
        yield Page(dataset, page, tree, change)


def _tiff_pages(path: Path, main: Any, stack: ExitStack) -> Iterator[tuple[Any, TiffPage | None]]:
    file = stack.enter_context(tiff.open_tiff(path))
    images = [page for page in tiff.pages_of(file) if not page.is_mask]
    if tiff.is_unusual_stack(images):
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
    if not (kind := container_of(path)):
        with Image.open(path) as image:
            kind = image.format
    own, driver = beside.own, driver_for(kind, path)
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
    has_place = stated.findtext("GeoTransform", "0,1,0,0,0,1").count(",") == 5
    is_placed = not dataset.transform.is_identity or bool(dataset.gcps[0])
    is_read = {
        sidecars.AUX_XML: has_place and (dataset.crs or not stated.findtext("SRS", "").strip()),
        sidecars.MASK: has_mask(dataset),
        sidecars.MAPINFO: is_placed and driver != "PNM",  # Its transform is uninitialised memory.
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


def unusable(path: Path, cause: str) -> ArgumentError:
    """The error for a sidecar that GDAL would ignore or misread."""
    return ArgumentError(f"GDAL cannot use {path}: {cause}; mend it or move it away, {_WAY_OUT}")


def _checked(dataset: Any, path: Path) -> Any:
    """`dataset`, unless it names a file that GDAL would open as soon as it looked for a mask."""
    if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
        raise ArgumentError(f"{path} names another file as its OVERVIEW_FILE, which is never read")
    return dataset
