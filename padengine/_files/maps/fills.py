"""The numbers in a map's constant border."""

from dataclasses import replace
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from rasterio.enums import ColorInterp
from tifffile import EXTRASAMPLE

from padengine import ArgumentError
from padengine._files.images import container_of
from padengine._files.images.colours import TRANSPARENT, fill_for
from padengine._files.images.picture import OPAQUE, Model, Picture
from padengine._files.job import FileJob, Request, numbers
from padengine._files.maps import description
from padengine._files.maps.description import BAND
from padengine._files.maps.source import Page, has_mask

_MODELS = {
    (ColorInterp.red, ColorInterp.green, ColorInterp.blue): Model.RGB,
    (ColorInterp.cyan, ColorInterp.magenta, ColorInterp.yellow): Model.CMYK,
}


class Border(NamedTuple):
    picture: Picture  # One pixel of the result, which may have gained alpha or a palette entry.
    value: Any  # The number in each band.
    needs_mask: bool


def sample_of(page: Page) -> Picture:
    """One pixel of the map, as a picture that says what its numbers mean."""
    dataset, tiff, tree, _ = page
    if tree.findall(BAND)[0].get("dataType") == "CInt32":
        raise ArgumentError("samples of type CInt32 would be rounded; convert them to CFloat64")
    pixels, colours = dataset.read(window=((0, 1), (0, 1))).T, dataset.colorinterp
    model = _MODELS.get(colours[:3], Model.GREY)
    stated = dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS")
    bits = int(stated) if stated and pixels.dtype.kind == "u" else 8 * pixels.itemsize
    palette = None
    if tree.find(f"{BAND}[1]/ColorTable") is not None:
        model = Model.PALETTE
        palette = np.array([*dataset.colormap(1).values()], np.uint16) * np.uint16(OPAQUE // 255)
    has_alpha = colours[model.channels :][:1] == (ColorInterp.alpha,)
    is_premultiplied = bool(has_alpha and tiff and EXTRASAMPLE.ASSOCALPHA in tiff.extrasamples[:1])
    picture = Picture(pixels, model, bits, has_alpha, is_premultiplied, palette)
    return with_nodata(replace(picture, bits=8, maximum=1) if bits == 1 else picture, tree)


def with_nodata(picture: Picture, tree: Element) -> Picture:
    """`picture` with the nodata in the description, if its samples can hold that."""
    together = tree.findtext("Metadata/MDI[@key='NODATA_VALUES']", "").split()
    texts: list[Any] = together or [band.findtext("NoDataValue") for band in tree.findall(BAND)]
    values: list[Any] = [numbers(text) if text else None for text in texts][: picture.channels]
    if all(value is None for value in values) or len(values) < picture.channels:
        return picture
    values = [value or 0 for value in values]
    if picture.pixels.dtype.kind in "iu":
        least = -picture.top - 1 if picture.pixels.dtype.kind == "i" else 0
        if not all(least <= value <= picture.top and not value % 1 for value in values):
            return picture
        values = [int(value) * (255 if picture.bits == 1 else 1) for value in values]
    else:  # The text of the largest float is often rounded up.
        most = float(np.finfo(picture.pixels.dtype).max)
        values = [min(max(value, -most), most) if np.isfinite(value) else value for value in values]
    if picture.has_alpha:
        values[picture.model.channels] = 0
    return replace(picture, nodata=values)


def is_transparent(request: Request) -> bool:
    """Whether `--value` asks for a border that is not data."""
    return (request.value or "").strip().lower() in TRANSPARENT


def value_for(job: FileJob, picture: Picture, dataset: Any) -> tuple[str | None, bool]:
    """What `--value` means in a map, as a picture's `--value`, and whether a mask is needed."""
    text, is_masked = job.request.value, has_mask(dataset)
    if is_transparent(job.request):
        is_hidden = picture.nodata is not None or picture.has_transparency or is_masked
        has_room = picture.model in (Model.GREY, Model.RGB) or not container_of(job.source)
        if is_hidden or not (picture.is_plain and has_room):  # It gains no alpha.
            return None, not is_hidden or (is_masked and not job.request.strip)
    elif (
        picture.palette is not None and text and text.strip().isdecimal() and len(text.strip()) < 6
    ):
        text = f"index:{text.strip()}"  # A map's indices are classes.
    return text, is_masked and not job.request.strip


def border_for(job: FileJob, page: Page) -> Border:
    """The border around `page`, whose description gains any new alpha band or palette entry."""
    picture, (dataset, _, tree, _), value = sample_of(page), page, None
    text, needs_mask = value_for(job, picture, dataset)
    if picture.palette is not None:
        # A colour may take an entry only if no pixel uses it. The default takes none.
        is_used = np.full(len(picture.palette), text is None or text.lower().startswith("index:"))
        for _, window in () if is_used.all() else dataset.block_windows(1):
            is_used[np.minimum(dataset.read(1, window=window), len(is_used) - 1)] = True
        used = np.flatnonzero(is_used).astype(picture.pixels.dtype)
        picture = replace(picture, pixels=used[None, :, None].repeat(picture.channels, axis=2))
    if job.request.has_fill:
        picture, value = fill_for(picture, text)
    for table in tree.findall(f"{BAND}[1]/ColorTable"):
        if picture.palette is None:
            raise ArgumentError(f"--value is {text}; a map's palette cannot be partly transparent")
        entries = ({f"c{n}": str(c) for n, c in enumerate(row, 1)} for row in picture.palette >> 8)
        table[:] = [Element("Entry", entry) for entry in entries]
    if picture.channels > dataset.count:
        alpha = SubElement(tree, BAND, tree.findall(BAND)[0].attrib, band=str(picture.channels))
        SubElement(alpha, "ColorInterp").text = "Alpha"
    if job.request.strip:
        description.strip(tree)
    return Border(picture, value, needs_mask)
