"""A TIFF page's tags: for another TIFF byte for byte, and for other formats as metadata."""

import io
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from tifffile import DATATYPE, PHOTOMETRIC, RESUNIT, TIFF, TiffFile, TiffPage, TiffTag
from tifffile import imagej_metadata_tag as imagej_tags

from padengine._files.images import maker_notes, tiff_descriptions
from padengine._files.images.exif import main_tags
from padengine._files.images.exif_changes import FILE_BOUND_TAGS, LAYOUT_TAGS
from padengine._files.images.metadata import Metadata, options_for, xmp_for
from padengine._files.images.picture import Picture
from padengine._files.notices import Fate, notify

_RESOLUTION = (Tag.XResolution, Tag.YResolution)
_POSITION = (286, 287)
_IMAGEJ_TAGS = (50838, 50839)
_POINTERS = {IFD.Exif, IFD.GPSInfo, IFD.Interop}
_NOT_COPIED = {*LAYOUT_TAGS, *_RESOLUTION, Tag.ResolutionUnit, *_POINTERS}
_FIRST_PRIVATE_TAG, _FIRST_REUSABLE_TAG = 32768, 65000
_UNITS_PER_INCH: dict[int, float] = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}


class ExtraTag(NamedTuple):
    """A tag as tifffile's writer takes it."""

    code: int | str
    dtype: int
    length: int
    value: Any
    is_for_one_page: bool = True


def copied(page: TiffPage, picture: Picture, file_name: str) -> Iterator[ExtraTag]:
    """The tags of `page` that say something of the padded `picture`."""
    lost = _lost_codes(page)
    for tag in page.tags.values():
        code = tag.code
        if code == Tag.ColorMap and page.photometric != PHOTOMETRIC.PALETTE:
            yield _raw(tag)  # ImageJ's lookup table for deep data.
        elif code in _NOT_COPIED or code in lost:
            continue
        elif code == Tag.Orientation and picture.orientation != 1:
            yield ExtraTag(code, DATATYPE.SHORT, 1, 1)
        elif code == Tag.ImageDescription:
            text = tiff_descriptions.updated(_bytes(tag).rstrip(b"\0"), page, picture, file_name)
            yield ExtraTag(code, DATATYPE.ASCII, 0, text)
        elif code == Tag.XMLPacket:
            yield _raw(tag)._replace(value=xmp_for(picture, _bytes(tag)))
        elif code in _POSITION and picture.has_moved:
            yield from _position(tag, page, picture)
        elif code in _IMAGEJ_TAGS and picture.has_moved:
            yield from _without_regions(tag, page)
        else:
            yield _raw(tag)


def _lost_codes(page: TiffPage) -> set[int]:
    """The tags that point into the page's file. The user is told of them, and of any that may."""
    lost = set()
    for tag in page.tags.values():
        if _is_bound_to_file(tag):
            notify(Fate.DROPPED, f"tag {tag.code} {TIFF.TAGS.get(tag.code, '')}".strip())
            lost.add(tag.code)
        elif _may_be_offset(tag):
            notify(Fate.COPIED, f"tag {tag.code}")
    return lost


def _is_bound_to_file(tag: TiffTag) -> bool:
    if tag.code == Tag.MakerNote:  # Outside the camera's table, a note cannot keep its offset.
        return bool(maker_notes.reach(_bytes(tag), tag.valueoffset))
    is_pointer = tag.dtype in (DATATYPE.IFD, DATATYPE.IFD8) and tag.code not in _POINTERS
    return is_pointer or tag.code in FILE_BOUND_TAGS


def _may_be_offset(tag: TiffTag) -> bool:
    is_known = tag.code < _FIRST_PRIVATE_TAG or (
        tag.code < _FIRST_REUSABLE_TAG and tag.code in TIFF.TAGS
    )
    if is_known or tag.dtype not in (DATATYPE.LONG, DATATYPE.LONG8):
        return False
    return any(8 <= value < tag.parent.filehandle.size for value in np.ravel(tag.value))


def _bytes(tag: TiffTag) -> bytes:
    tag.parent.filehandle.seek(tag.valueoffset)
    return tag.parent.filehandle.read(tag.valuebytecount)


def _raw(tag: TiffTag) -> ExtraTag:
    value: Any = _bytes(tag)
    if tag.dtype in (DATATYPE.RATIONAL, DATATYPE.SRATIONAL):  # As bytes, they are miscounted.
        kind = "u4" if tag.dtype == DATATYPE.RATIONAL else "i4"
        value = np.frombuffer(value, tag.parent.tiff.byteorder + kind).tolist()
    return ExtraTag(tag.code, tag.dtype, tag.count, value)


def _position(tag: TiffTag, page: TiffPage, picture: Picture) -> Iterator[ExtraTag]:
    """Where the new corner lies on the page, if TIFF's unsigned number can say so."""
    axis, position = _POSITION.index(tag.code), _fraction(page, tag.code)
    density = _fraction(page, _RESOLUTION[axis])
    if density and position is not None and picture.orientation == 1:
        position -= (picture.shift.down if axis else picture.shift.right) / density
        if 0 <= position < 2**32:
            position = position.limit_denominator((2**32 - 1) // (int(position) + 1))
            yield ExtraTag(tag.code, DATATYPE.RATIONAL, 1, position.as_integer_ratio())


def _without_regions(tag: TiffTag, page: TiffPage) -> Iterator[ExtraTag]:
    """ImageJ's labels, ranges and lookup tables, without the regions that are given in pixels."""
    fields = page.tags.valueof(_IMAGEJ_TAGS[-1])
    if not isinstance(fields, dict) or not fields.keys() & {"ROI", "Overlays"}:
        yield _raw(tag)
        return
    kept = {name: value for name, value in fields.items() if name not in ("ROI", "Overlays")}
    for entry in imagej_tags(kept, page.parent.byteorder):
        if (rewritten := ExtraTag._make(entry)).code == tag.code:
            yield rewritten


def _fraction(page: TiffPage, code: int) -> Fraction | None:
    try:
        value = page.tags[code].value
        return Fraction(*value) if isinstance(value, tuple) else Fraction(value)
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None


def resolution(page: TiffPage, picture: Picture) -> dict[str, Any]:
    """The writer's options for the page's resolution."""
    x, y = (_fraction(page, code) for code in _RESOLUTION)
    if x is None or y is None:
        return {}
    pair = (x.as_integer_ratio(), y.as_integer_ratio())
    unit = page.resolutionunit if page.resolutionunit in [*RESUNIT] else RESUNIT.NONE
    return {"resolution": pair[::-1] if picture.is_transposed else pair, "resolutionunit": unit}


def orientation(page: TiffPage) -> Any:
    """EXIF's number for the turn that a viewer gives the page."""
    return page.tags.valueof(Tag.Orientation)


def exif_of(page: TiffPage) -> Image.Exif:
    """The page's tags as Pillow reads them. The file must stay open."""
    exif, file = Image.Exif(), page.parent
    exif.endian, exif.bigtiff = file.byteorder, file.is_bigtiff
    exif.load_from_fp(file.filehandle, page.offset)  # type: ignore[arg-type]
    return exif


def metadata_of(page: TiffPage) -> Metadata:
    """What other formats can hold of the page's tags."""
    exif = exif_of(page)
    for code in exif.keys() & _lost_codes(page).union(_IMAGEJ_TAGS):
        del exif[code]
    x, y = (_fraction(page, code) for code in _RESOLUTION)
    scale = _UNITS_PER_INCH.get(page.resolutionunit)
    dpi = (float(x * scale), float(y * scale)) if x and y and scale else None
    xmp = page.tags.get(Tag.XMLPacket)
    return Metadata("TIFF", exif, page.iccprofile, dpi, xmp and _bytes(xmp))


def page_for(picture: Picture, metadata: Metadata) -> TiffPage:
    """A page with no pixels, whose tags hold another format's metadata. EXIF is such a file."""
    options, exif = options_for(picture, metadata, "TIFF"), Image.Exif()
    exif.endian = metadata.exif.endian or "<"  # A maker note is read in its file's byte order.
    exif.update(main_tags(picture, metadata.exif))
    exif.update({Tag.ImageWidth: picture.width, Tag.ImageLength: picture.height})
    for name, code in {"icc_profile": Tag.InterColorProfile, "xmp": Tag.XMLPacket}.items():
        if name in options:
            exif[code] = options[name]
    if "dpi" in options:
        exif.update(zip(_RESOLUTION, options["dpi"], strict=True))
        exif[Tag.ResolutionUnit] = int(RESUNIT.INCH)
    return TiffFile(io.BytesIO(exif.tobytes().removeprefix(b"Exif\0\0"))).pages.first
