"""All that GDAL knows of a map but its pixels, as the XML of a virtual dataset (VRT).

GDAL itself moves the place, the control points and the RPCs, and drops the statistics: a pad is
a window that reaches past the edges.
"""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import ColorInterp
from rasterio.io import MemoryFile

from padengine._files.images import rules
from padengine._files.job import Fate, notify
from padengine._places import Change

BAND = "VRTRasterBand"
_PIXELS = ("SimpleSource", "ComplexSource", "MaskBand", "OverviewList")
# Domains of metadata that describe the file, or that pass into the result as its own tags.
_NOT_CARRIED = ("IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "COLOR_PROFILE", "EXIF")
HOW_TO_SHOW = ("ColorInterp", "ColorTable")
NODATA = ("NoDataValue", "MDI[@key='NODATA_VALUES']")
_FROM_THE_SOURCE = ("NoDataValue", "UnitType", "Description")
_PER_BAND = {
    "NoDataValue": "nodata",
    "Scale": "scale",
    "Offset": "offset",
    "UnitType": "unit",
    "Description": "band names",
    "CategoryNames": "class names",
    "GDALRasterAttributeTable": "attribute table",
}


def described(dataset: Any, change: Change) -> Element:
    """The description of `dataset` after `change`."""
    window = f"{-change.left},{-change.top},{change.width},{change.height}"
    with rasterio.open(f"vrt://{dataset.name}?if={dataset.driver}&srcwin={window}") as moved:
        tree = _as_xml(moved)
        # The XML has these to fewer digits than the dataset.
        for node, point in zip(tree.iter("GCP"), moved.gcps[0], strict=True):
            exact = map(repr, (point.col, point.row, point.x, point.y, point.z))
            node.attrib.update(zip(("Pixel", "Line", "X", "Y", "Z"), exact, strict=True))
    remove(tree, [*_PIXELS, "*[@domain][@domain!='RPC']"])
    # A window loses the unit, and rounds a nodata that no pixel could hold to one that some do.
    for band, original in zip(tree.findall(BAND), _as_xml(dataset).findall(BAND), strict=True):
        restored = [node for node in original if node.tag in _FROM_THE_SOURCE]
        band[:] = [node for node in band if node.tag not in _FROM_THE_SOURCE] + restored
    for number, node in enumerate([tree, *tree.findall(BAND)]):
        for name, values in {"Scale": dataset.scales, "Offset": dataset.offsets}.items():
            for stated in node.findall(name):
                stated.text = repr(values[number - 1])
        _add_domains(node, dataset, number, change)
    return tree


def _as_xml(dataset: Any) -> Element:
    with MemoryFile(ext="vrt") as file:
        rasterio.shutil.copy(dataset, file.name, driver="VRT")
        return ElementTree.fromstring(file.read().decode(errors="replace"))


def _add_domains(node: Element, dataset: Any, band: int, change: Change) -> None:
    """Add the metadata that GDAL leaves out of a window. Band 0 is the dataset."""
    for domain in {*dataset.tag_namespaces(band)} - {"", "RPC", "xml:XMP", *_NOT_CARRIED}:
        if domain.startswith(("xml:", "json:")):
            if dataset.driver != "JP2OpenJPEG":  # There they are its boxes, which are carried.
                notify(Fate.DROPPED, f"GDAL's {domain} metadata")
            continue
        items, parent = dataset.tags(band, ns=domain), SubElement(node, "Metadata", domain=domain)
        if domain == "GEOLOCATION":  # These say which pixel the first cell of its arrays places.
            for key, added in {"PIXEL_OFFSET": change.left, "LINE_OFFSET": change.top}.items():
                items[key] = repr(float(items.get(key, 0)) + added)
        for key, text in items.items():
            SubElement(parent, "MDI", key=key).text = text
    if any(key.startswith("STATISTICS_") for key in dataset.tags(band)) and change.is_reframed:
        notify(Fate.DROPPED, "the stored statistics")


def keep_items(tree: Element, keys: set[str], change: Change) -> None:
    """Keep the plain items of metadata that have these `keys`, unless they may show too much."""
    for parent in tree.iter("Metadata"):
        for item in [*parent]:
            is_wanted = (key := item.get("key")) in keys or parent.get("domain")
            if not is_wanted or rules.shows_too_much(f"GDAL's {key}", item.text, change):
                parent.remove(item)


def remove(tree: Element, paths: Iterable[str]) -> bool:
    """Remove the nodes that match `paths`, at any depth. Returns whether there were any."""
    found = {node for path in paths for node in tree.iterfind(f".//{path}")}
    for node in [*tree.iter()]:
        node[:] = [child for child in node if child not in found]
    return bool(found)


def as_dataset(tree: Element) -> Any:
    """An open dataset with this description. It has no pixels, and names no file."""
    return rasterio.open(ElementTree.tostring(tree, "unicode"), driver="VRT")


def as_aux_xml(tree: Element) -> bytes:
    """The description as an .aux.xml file, which has the same elements under two other names."""
    tree = deepcopy(tree)
    tree.tag, tree.attrib = "PAMDataset", {}
    for number, band in enumerate(tree.findall(BAND), 1):
        band.tag, band.attrib = "PAMRasterBand", {"band": str(number)}
    remove(tree, HOW_TO_SHOW)
    return bytes(ElementTree.tostring(tree, "utf-8"))


def difference(tree: Element, result: Any) -> str | None:
    """The name of something in the description that GDAL does not find in the dataset `result`."""
    with as_dataset(tree) as wanted:
        want, got = _facts(tree, wanted), _facts(described(result, Change(*result.shape)), result)
    if not any(want[name] for name in _PER_BAND.values()):
        del want["bands"]  # With nothing said of any band, a palette may become RGB.
    for name in (name for name in ("colours", "CRS") if not want[name]):
        del want[name]  # WebP has no grey, and JPEG 2000 gives a map with no CRS an unnamed one.
    for name, value in want.items():
        if isinstance(value, np.ndarray):
            is_same = value.shape == got[name].shape and np.allclose(value, got[name], 1e-12, 1e-15)
        else:
            is_same = value <= got[name] if isinstance(value, set) else value == got[name]
        if not is_same:
            return name
    return None


def _facts(tree: Element, dataset: Any) -> dict[str, Any]:
    """What gives the pixels their meaning. A result may add to the sets."""
    bands, rpcs = tree.findall(BAND), dataset.tags(ns="RPC")
    points, their_crs = dataset.gcps
    model = (rpcs[key] for key in sorted(rpcs) if key.endswith(("_OFF", "_SCALE", "_COEFF")))
    colours = [colour for colour in dataset.colorinterp if colour != ColorInterp.alpha]
    has_palette = bands[0].find("ColorTable") is not None
    facts: dict[str, Any] = {
        "sample type": bands[0].get("dataType"),
        "place": np.array(tree.findtext("GeoTransform", "0,1,0,0,0,1").split(","), float),
        "CRS": [crs for crs in (dataset.crs, points and their_crs) if crs],
        "control points": np.array([(p.row, p.col, p.x, p.y, p.z) for p in points]),
        "RPCs": np.array([float(w) for text in model for w in text.split() if not w.isalpha()]),
        "bands": (len(colours), has_palette),
        "colours": len(colours) > 2 or has_palette,
        "metadata": {
            (number, parent.get("domain"), item.get("key"), (item.text or "").strip())
            for number, node in enumerate([tree, *bands])
            for parent in node.findall("Metadata")
            for item in parent
            if parent.get("domain") != "RPC"
        },
    }
    for tag, name in _PER_BAND.items():
        nodes = ((n, node) for n, band in enumerate(bands) for node in band.findall(tag))
        facts[name] = {(n, *"".join(node.itertext()).split()) for n, node in nodes}
    return facts
