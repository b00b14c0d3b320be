"""The descriptions in which ImageJ, OME and tifffile state a stack's sizes and origin."""

import json
import math
import re
import uuid
from typing import Any
from xml.dom import minidom

from tifffile import PLANARCONFIG, TiffPage
from tifffile.tifffile import shaped_description_metadata

from padengine._files.images import rules
from padengine._files.images.exif import OME_NAMESPACE
from padengine._files.images.picture import Picture
from padengine._places import Change


def updated(text: bytes, page: TiffPage, picture: Picture, change: Change, file_name: str) -> bytes:
    """One of `page`'s descriptions, for the padded `picture` in a file called `file_name`."""
    if page.is_ome and OME_NAMESPACE.encode() in text:
        return rules.without_pictures(_ome(text, change, file_name), change).encode()
    if text.startswith(b"ImageJ="):
        return _imagej(text, change)
    if page.is_shaped and text.strip().decode("latin-1") == page.shaped_description:
        return _shaped(page, picture, change)
    return rules.description(text.decode("latin-1"), change).encode("latin-1")


def shaped(page: TiffPage) -> dict[str, Any]:
    """The fields of a description in tifffile's own format."""
    return shaped_description_metadata(page.shaped_description or "")


def row_axis(page: TiffPage) -> int | None:
    """The axis of the described shape along which the page's rows follow each other."""
    shape, (*_, height, width, samples) = shaped(page)["shape"], page.shaped
    for axis in range(len(shape) - 1):
        if [*shape[axis : axis + 2], math.prod(shape[axis + 2 :])] == [height, width, samples]:
            return axis
    return None


def axes_across_pages(page: TiffPage) -> tuple[int, int] | None:
    """The positions of Y and X in an array that tifffile saved, or None if they are a page's axes.

    For example, a YXC array may be stored as one page of shape XC for each Y.
    """
    if not page.is_shaped:
        return None
    names, rows = str(shaped(page).get("axes")), row_axis(page)
    axes = names.find("Y"), names.find("X")
    return None if rows is None or -1 in axes or axes == (rows, rows + 1) else axes


def _shaped(page: TiffPage, picture: Picture, change: Change) -> bytes:
    fields, axis = shaped(page), row_axis(page)
    fields.pop("truncated", None)
    shape = list(fields.pop("shape"))
    if axis is None:
        return json.dumps(fields).encode()
    shape[axis : axis + 2] = change.height, change.width
    if picture.channels != page.samplesperpixel:
        if page.samplesperpixel > 1 and page.planarconfig == PLANARCONFIG.SEPARATE:
            shape[axis - 1] = picture.channels
        else:
            shape[axis + 2 :] = [picture.channels]
            if "axes" in fields:
                fields["axes"] = (fields["axes"] + "S")[: axis + 3]
    return json.dumps({"shape": shape, **fields}).encode()


def _imagej(text: bytes, change: Change) -> bytes:
    """ImageJ's description with its origin moved. That is in pixels, and zero if absent."""
    origins = {key: float(at) for key, at in re.findall(rb"(?m)^([xy])origin=(.+)$", text)}
    if not origins or not change.has_moved:
        return text
    x = origins.get(b"x", 0) + change.left
    y = origins.get(b"y", 0) + change.top
    rest = re.sub(rb"(?m)^[xy]origin=.+\n?", b"", text).rstrip(b"\n")
    return rest + f"\nxorigin={x}\nyorigin={y}\n".encode()


def _elements(document: minidom.Document, name: str) -> list[Any]:
    return list(document.getElementsByTagNameNS("*", name))


def names_other_files(description: str) -> bool:
    """Whether some of an OME description's planes, or the description itself, lie elsewhere."""
    document = minidom.parseString(description)
    files = {
        node.firstChild.data.strip() for node in _elements(document, "UUID") if node.firstChild
    }
    files |= {root.getAttribute("UUID") for root in _elements(document, "OME")} - {""}
    return len(files) > 1 or bool(_elements(document, "BinaryOnly"))


def _ome(text: bytes, change: Change, file_name: str) -> str:
    document = minidom.parseString(text)
    for pixels in _elements(document, "Pixels"):
        pixels.setAttribute("SizeX", str(change.width))
        pixels.setAttribute("SizeY", str(change.height))
    # Readers find planes by UUID and file name. The old ones would send them to the source file.
    identity = uuid.uuid4().urn
    _elements(document, "OME")[0].setAttribute("UUID", identity)
    for reference in _elements(document, "UUID"):
        reference.setAttribute("FileName", file_name)
        reference.childNodes[:] = [document.createTextNode(identity)]
    if _elements(document, "ROI") and rules.dropped(["OME ROI"], change):
        for region in _elements(document, "ROI") + _elements(document, "ROIRef"):
            region.parentNode.removeChild(region)
    return document.toxml("UTF-8").decode()
