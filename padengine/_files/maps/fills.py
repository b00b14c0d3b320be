"""The numbers in a map's constant border."""

from dataclasses import replace
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from rasterio.enums import ColorInterp

from padengine._errors import ArgumentError
from padengine._files.images.colours import TRANSPARENT, fill_for
from padengine._files.images.picture import OPAQUE, Model, Picture
from padengine._files.maps.description import BAND
from padengine._files.maps.source import mask_bands
from padengine._files.request import Request, numbers

_MODELS = {
    (ColorInterp.red, ColorInterp.green, ColorInterp.blue): Model.RGB,
    (ColorInterp.cyan, ColorInterp.magenta, ColorInterp.yellow): Model.CMYK,
}


class Border(NamedTuple):
    picture: Picture  # One pixel of the result, which may have gained alpha or a palette entry.
    value: Any  # The number in each band.
    needs_mask: bool = False  # Whether nothing but a mask can show that it is transparent.


def sample_of(dataset: Any, tree: Element) -> Picture:
    """One pixel of the map, as a picture that says what its numbers mean."""
    if tree.findall(BAND)[0].get("dataType") == "CInt32":
        raise ArgumentError("samples of type CInt32 would be rounded; convert them to CFloat64")
    pixels, colours = dataset.read(window=((0, 1), (0, 1))).T, dataset.colorinterp
    model = _MODELS.get(colours[:3], Model.GREY)
    model = Model.PALETTE if tree.find(f"{BAND}[1]/ColorTable") is not None else model
    stated = (
        dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS") if pixels.dtype.kind == "u" else None
    )
    bits = int(stated or 8 * pixels.itemsize)
    has_alpha = colours[model.channels :][:1] == (ColorInterp.alpha,)
    picture = Picture(pixels, model, 8 * pixels.itemsize, has_alpha)
    picture = replace(picture, maximum=1) if bits == 1 else replace(picture, bits=bits)
    if model is Model.PALETTE:
        palette = np.array([*dataset.colormap(1).values()], np.uint16) * np.uint16(OPAQUE // 255)
        picture = replace(picture, palette=palette)
    return with_nodata(picture, tree)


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


def border_for(picture: Picture, dataset: Any, request: Request) -> Border:
    """The border that `request` asks for around `dataset`, of which `picture` is a sample."""
    text, is_clear = request.value, is_transparent(request)
    if not request.has_fill:
        return Border(picture, None)
    can_gain_alpha = picture.is_plain and picture.model in (Model.GREY, Model.RGB)
    is_hidden = picture.nodata is not None or picture.has_transparency or mask_bands(dataset)
    if is_clear and (is_hidden or not can_gain_alpha):
        text = None
    if picture.palette is None or (text is None and picture.nodata is not None):
        picture, value = fill_for(picture, text)
    else:
        picture, value = _palette_entry(picture, dataset, text)
    needs_mask = is_clear and not is_hidden and not can_gain_alpha
    return Border(picture, value, needs_mask)


def _palette_entry(picture: Picture, dataset: Any, text: str | None) -> tuple[Picture, Any]:
    """A map's indices are classes, so a number is an index and the palette stays a palette."""
    assert picture.palette is not None
    if text is not None and text.strip().isdecimal() and len(text.strip()) < 6:
        text = f"index:{text.strip()}"
    # A colour may take an entry only if no pixel uses it. The default takes none.
    is_used = np.full(len(picture.palette), text is None or text.lower().startswith("index:"))
    for _, window in () if is_used.all() else dataset.block_windows(1):
        is_used[np.minimum(dataset.read(1, window=window), len(is_used) - 1)] = True
    filled, value = fill_for(replace(picture, pixels=np.flatnonzero(is_used)[None, :, None]), text)
    if filled.palette is None:
        raise ArgumentError(f"--value is {text}, but a map's palette cannot be partly transparent")
    return replace(picture, palette=filled.palette), value


def add_to_description(tree: Element, picture: Picture) -> None:
    """Add the alpha band or the palette entry that `picture` gained for its border."""
    first, *rest = tree.findall(BAND)
    if picture.channels > 1 + len(rest):
        alpha = SubElement(
            tree, BAND, dataType=first.attrib["dataType"], band=str(picture.channels)
        )
        SubElement(alpha, "ColorInterp").text = "Alpha"
    for table in first.findall("ColorTable") if picture.palette is not None else ():
        assert picture.palette is not None
        names = ("c1", "c2", "c3", "c4")
        entries = (dict(zip(names, map(str, row), strict=True)) for row in picture.palette >> 8)
        table[:] = [Element("Entry", entry) for entry in entries]
