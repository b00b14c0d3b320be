"""Opening a map, and refusing one of whose sidecars GDAL would silently ignore."""

import codecs
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from PIL import Image
from rasterio.enums import MaskFlags
from tifffile import TiffPage

from padengine._errors import ArgumentError
from padengine._files import sidecars
from padengine._files.images import container_of
from padengine._files.maps.access import reading
from padengine._files.sidecars import Sidecars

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


def driver_for(kind: str | None, path: Path) -> str:
    """GDAL's driver for format `kind`. It is the only one that may open the file."""
    if kind not in DRIVERS:
        raise ArgumentError(
            f"{path}: GDAL cannot open a map in {kind} format; convert it, {_WAY_OUT}"
        )
    return DRIVERS[kind]


def mask_bands(dataset: Any) -> list[int]:
    """The bands whose masks are stored: the first if all share one, or all, or none."""
    flags = dataset.mask_flag_enums
    if all(_MADE_BY_GDAL.intersection(own) for own in flags):
        return []
    return [1] if MaskFlags.per_dataset in flags[0] else [*dataset.indexes]


@contextmanager
def opened(path: Path, beside: Sidecars) -> Iterator[Any]:
    """Yield the map at `path`. Raise if GDAL cannot read a sidecar that gives it meaning."""
    own, driver = beside.own, _driver_of(path)
    if unread := next((own[e] for e in sidecars.UNSUPPORTED if e in own), None):
        raise unusable(unread, "it may hold the place, in a format that is not supported")
    # GDAL would take a byte order mark for text, and ignores XML that has a declaration.
    texts = {e: own[e].read_bytes().removeprefix(codecs.BOM_UTF8) for e in own.keys() & _TEXTS}
    files: dict[str, Any] = texts | {e: own[e] for e in own.keys() & {sidecars.MASK}}
    stated = aux_xml(beside)
    if sidecars.AUX_XML in own:
        files[sidecars.AUX_XML] = ElementTree.tostring(stated, "unicode").encode()
    if sidecars.MASK in own:
        _check_mask(own[sidecars.MASK])
    shown = {sidecars.sidecar(path, ending).name: file for ending, file in files.items()}
    with reading(path, driver, shown | {hint.name: hint for hint in beside.hints}) as dataset:
        _check_no_other_path(dataset, path)
        transform = stated.findtext("GeoTransform", "0,1,0,0,0,1").split(",")
        is_read = {
            sidecars.AUX_XML: len(transform) == 6
            and bool(dataset.crs or not stated.findtext("SRS", "").strip()),
            sidecars.MASK: bool(mask_bands(dataset)),
            sidecars.MAPINFO: not dataset.transform.is_identity or bool(dataset.gcps[0]),
            **dict.fromkeys(sidecars.RPC_FILES, "LINE_OFF" in dataset.tags(ns="RPC")),
        }
        if unread := next((own[e] for e in own if not is_read.get(e, True)), None):
            raise unusable(unread, f"it is damaged, or is not read beside a {driver} file")
        yield dataset


@contextmanager
def later_page(path: Path, page: TiffPage) -> Iterator[Any]:
    """Yield a page of a TIFF, which GDAL is shown under a header that points to it."""
    layout = page.parent.tiff
    with path.open("rb") as file:
        header = file.read(layout.offsetsize) + struct.pack(layout.offsetformat, page.offset)
    with reading(path, "GTiff", {}, header) as dataset:
        _check_no_other_path(dataset, path)
        yield dataset


def aux_xml(beside: Sidecars) -> ElementTree.Element:
    """The tree of the map's .aux.xml, which is empty if there is none."""
    if not (path := beside.own.get(sidecars.AUX_XML)):
        return ElementTree.Element("PAMDataset")
    try:
        return ElementTree.fromstring(path.read_bytes().decode("utf-8-sig", "replace"))
    except ElementTree.ParseError as error:
        raise unusable(path, f"it is not XML in UTF-8 encoding ({error})") from None


def _driver_of(path: Path) -> str:
    if kind := container_of(path):
        return DRIVERS[kind]
    with Image.open(path) as image:
        return driver_for(image.format, path)


def unusable(path: Path, cause: str) -> ArgumentError:
    """The error for a sidecar that GDAL would ignore or misread."""
    return ArgumentError(f"GDAL cannot use {path}: {cause}; mend it or move it away, {_WAY_OUT}")


def _check_mask(path: Path) -> None:
    if container_of(path) != "TIFF":
        raise unusable(path, "it is not a TIFF file")
    with reading(path, "GTiff", {}) as mask:
        _check_no_other_path(mask, path)


def _check_no_other_path(dataset: Any, path: Path) -> None:
    """GDAL would open this file as soon as it looked for a mask."""
    if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
        raise ArgumentError(
            f"{path} names another file as its OVERVIEW_FILE, which is never opened"
        )
