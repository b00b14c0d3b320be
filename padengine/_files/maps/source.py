"""Opening a map, and refusing one of whose sidecars GDAL would silently ignore."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import rasterio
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
_READ = (sidecars.AUX_XML, sidecars.MASK, sidecars.MAPINFO, *sidecars.RPC_FILES, ".imd")
_WAY_OUT = "or pass --strip to write the pixels alone"
_SIX_NUMBERS = re.compile(rb"(\xef\xbb\xbf)?(\s*[-+]?[.,]?\d[^\r\n]*([\r\n]|$)){6}")
_MADE_BY_GDAL = {MaskFlags.all_valid, MaskFlags.alpha, MaskFlags.nodata}


def driver_for(kind: str | None, path: Path) -> str:
    """GDAL's driver for format `kind`. It is the only one that may open the file."""
    if kind not in DRIVERS:
        raise ArgumentError(f"{path}: a map cannot be in {kind} format; use .tif, {_WAY_OUT}")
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
        raise _unread(unread, "it may hold the place, in a format that is not supported")
    stated_keys(beside)
    if sidecars.MASK in own:
        _check_mask(own[sidecars.MASK])
    shown = {sidecars.sidecar(path, ending).name: own[ending] for ending in own.keys() & _READ}
    shown |= {hint.name: hint for hint in beside.hints}
    if beside.world:
        with only_world_file(path, beside.world):
            shown[f"{path.stem}.wld"] = beside.world
    with reading(path, driver, shown) as dataset:
        _check_no_other_path(dataset, path)
        is_read = {
            sidecars.MASK: bool(mask_bands(dataset)),
            sidecars.MAPINFO: not dataset.transform.is_identity or bool(dataset.gcps[0]),
            **dict.fromkeys(sidecars.RPC_FILES, "LINE_OFF" in dataset.tags(ns="RPC")),
        }
        if unread := next((own[e] for e in own if not is_read.get(e, True)), None):
            raise _unread(unread, f"it is damaged, or is not read beside a {driver} file")
        yield dataset


@contextmanager
def only_world_file(path: Path, world: Path) -> Iterator[Any]:
    """Yield the map as its world file places it. GDAL prefers any other place that it has."""
    # Every driver looks for this ending.
    with (
        rasterio.Env(GDAL_GEOREF_SOURCES="WORLDFILE"),
        reading(path, _driver_of(path), {f"{path.stem}.wld": world}) as dataset,
    ):
        _check_no_other_path(dataset, path)
        # GDAL would read a word as 0.
        if dataset.transform.is_identity or not _SIX_NUMBERS.match(world.read_bytes()):
            raise _unread(world, "a world file is six lines of one number, in UTF-8 encoding")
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


def stated_keys(beside: Sidecars) -> set[str | None]:
    """The keys of the metadata in the map's .aux.xml. Raise if that is not XML."""
    if not (path := beside.own.get(sidecars.AUX_XML)):
        return set()
    try:
        tree = ElementTree.fromstring(path.read_bytes().decode("utf-8-sig", "replace"))
    except ElementTree.ParseError as error:
        raise _unread(path, f"it is not XML in UTF-8 encoding ({error})") from None
    return {item.get("key") for item in tree.iter("MDI")}


def _driver_of(path: Path) -> str:
    if kind := container_of(path):
        return DRIVERS[kind]
    with Image.open(path) as image:
        return driver_for(image.format, path)


def _unread(path: Path, cause: str) -> ArgumentError:
    return ArgumentError(f"GDAL cannot use {path}: {cause}; mend it or move it away, {_WAY_OUT}")


def _check_mask(path: Path) -> None:
    if container_of(path) != "TIFF":
        raise _unread(path, "it is not a TIFF file")
    with reading(path, "GTiff", {}) as mask:
        _check_no_other_path(mask, path)


def _check_no_other_path(dataset: Any, path: Path) -> None:
    """GDAL would open this file as soon as it looked for a mask."""
    if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
        raise ArgumentError(
            f"{path} names another file as its OVERVIEW_FILE, which is never opened"
        )
