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

from padengine._files.images import maker_notes, photoshop, rules, tiff_descriptions, xmp
from padengine._files.images.exif import main_tags
from padengine._files.images.exif_changes import LAYOUT_TAGS, UNDERSTOOD, tag_changes
from padengine._files.images.metadata import Metadata, credit_for, options_for
from padengine._files.images.picture import Picture
from padengine._files.notices import Fate, notify
from padengine._places import Change

_RESOLUTION = (Tag.XResolution, Tag.YResolution)
_IMAGEJ_TAGS = (50838, 50839)
_POINTERS = {IFD.Exif, IFD.GPSInfo, IFD.Interop}
_NOT_COPIED = {*LAYOUT_TAGS, *_RESOLUTION, Tag.ResolutionUnit, *_POINTERS, *rules.GDAL_TAGS}
_FIRST_PRIVATE_TAG = 32768
_UNDERSTOOD = {*UNDERSTOOD, *_IMAGEJ_TAGS, *range(50706, 50982)}  # The last are DNG's.
_UNITS_PER_INCH: dict[int, float] = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}


class ExtraTag(NamedTuple):
    """A tag as tifffile's writer takes it."""

    code: int | str
    dtype: int
    length: int
    value: Any
    is_for_one_page: bool = True


def copied(page: TiffPage, picture: Picture, file_name: str) -> Iterator[ExtraTag]:
    """The tags of `page` that apply to the padded `picture`, updated where they must be."""
    lost = _lost_codes(page, picture.change)
    codes = {*page.tags.keys()} - lost - {*LAYOUT_TAGS, *rules.GDAL_TAGS, *_IMAGEJ_TAGS}
    new = tag_changes({c: _value(page.tags[c], page) for c in codes}, picture.change, _label)
    for tag in page.tags.values():
        code = tag.code
        if code == Tag.ColorMap and page.photometric != PHOTOMETRIC.PALETTE:
            yield raw(tag)  # ImageJ's lookup table for deep data.
        elif code in _NOT_COPIED or code in lost:
            continue
        elif code in new:
            yield from _with_value(code, new[code])
        elif code == Tag.Orientation and picture.orientation != 1:
            yield ExtraTag(code, DATATYPE.SHORT, 1, 1)
        elif code == Tag.ImageDescription:
            text = tiff_descriptions.updated(_bytes(tag).rstrip(b"\0"), page, picture, file_name)
            yield ExtraTag(code, DATATYPE.ASCII, 0, text)
        elif code == Tag.XMLPacket:
            yield from _with_value(code, xmp.updated(_bytes(tag), picture.change) or None)
        elif code in _IMAGEJ_TAGS:
            yield from _without_regions(tag, page, picture)
        else:
            yield raw(tag)


def _value(tag: TiffTag, page: TiffPage) -> Any:
    if tag.dtype == DATATYPE.ASCII:
        return _bytes(tag).rstrip(b"\0").decode("latin-1")
    if tag.dtype in (DATATYPE.BYTE, DATATYPE.UNDEFINED) or tag.code == Tag.IPTCNAA:
        return _bytes(tag)
    if not rules.rule_for(tag.code) and tag.code not in _RESOLUTION:
        return None  # No update needs it, and tifffile would parse a maker's whole table.
    return _fraction(page, tag.code) if tag.dtype == DATATYPE.RATIONAL else tag.value


def _with_value(code: int, value: Any) -> Iterator[ExtraTag]:
    if isinstance(value, str):
        yield ExtraTag(code, DATATYPE.ASCII, 0, value.encode("latin-1"))
    elif isinstance(value, bytes):
        yield ExtraTag(code, DATATYPE.BYTE, len(value), value)
    elif isinstance(value, Fraction):
        yield ExtraTag(code, DATATYPE.RATIONAL, 1, value.as_integer_ratio())
    elif isinstance(value, int):
        yield ExtraTag(code, DATATYPE.LONG, 1, value)


def _label(code: int) -> str:
    return f"tag {code} {TIFF.TAGS.get(code, '')}".strip()


def _lost_codes(page: TiffPage, change: Change) -> set[int]:
    """The codes of the tags to drop because they point into the file, among those not in `rules`.

    Each gets a notice, as does each unknown private tag, which a pad copies.
    """
    lost = set()
    for tag in (tag for tag in page.tags.values() if not rules.rule_for(tag.code)):
        if _points_into_file(tag):
            notify(Fate.DROPPED, _label(tag.code))
            lost.add(tag.code)
        elif (
            tag.code >= _FIRST_PRIVATE_TAG and tag.code not in _UNDERSTOOD and not change.is_cropped
        ):
            notify(Fate.COPIED, _label(tag.code))
    return lost


def _points_into_file(tag: TiffTag) -> bool:
    if tag.code == Tag.MakerNote:  # Outside the camera's table, a note cannot keep its offset.
        return bool(maker_notes.reach(_bytes(tag), tag.valueoffset))
    return tag.dtype in (DATATYPE.IFD, DATATYPE.IFD8) and tag.code not in _POINTERS


def _bytes(tag: TiffTag) -> bytes:
    tag.parent.filehandle.seek(tag.valueoffset)
    return tag.parent.filehandle.read(tag.valuebytecount)


def raw(tag: TiffTag) -> ExtraTag:
    """`tag` as it is stored, for a file of the same byte order."""
    value: Any = _bytes(tag)
    if tag.dtype in (DATATYPE.RATIONAL, DATATYPE.SRATIONAL):  # tifffile miscounts them as bytes.
        kind = "u4" if tag.dtype == DATATYPE.RATIONAL else "i4"
        value = np.frombuffer(value, tag.parent.tiff.byteorder + kind).tolist()
    return ExtraTag(tag.code, tag.dtype, tag.count, value)


def _without_regions(tag: TiffTag, page: TiffPage, picture: Picture) -> Iterator[ExtraTag]:
    """ImageJ's labels, ranges and lookup tables, without any regions that are now false."""
    fields = page.tags.valueof(_IMAGEJ_TAGS[-1])
    names = [f"ImageJ {name}" for name in fields] if isinstance(fields, dict) else []
    if not (gone := rules.dropped(names, picture.change)):
        yield raw(tag)
        return
    kept = {name: value for name, value in fields.items() if f"ImageJ {name}" not in gone}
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


def has_nested(page: TiffPage) -> bool:
    """Whether the page points to a camera or GPS table."""
    return not _POINTERS.isdisjoint(page.tags.keys())


def exif_of(page: TiffPage) -> Image.Exif:
    """The page's tags as Pillow reads them. The file must stay open."""
    exif, file = Image.Exif(), page.parent
    exif.endian, exif.bigtiff = file.byteorder, file.is_bigtiff
    exif.load_from_fp(file.filehandle, page.offset)  # type: ignore[arg-type]
    return exif


def metadata_of(page: TiffPage, change: Change) -> Metadata:
    """What other formats can hold of the page's tags."""
    exif = exif_of(page)
    for code in exif.keys() & {*_lost_codes(page, change), *_IMAGEJ_TAGS, *rules.GDAL_TAGS}:
        del exif[code]
    x, y = (_fraction(page, code) for code in _RESOLUTION)
    scale = _UNITS_PER_INCH.get(page.resolutionunit)
    dpi = (float(x * scale), float(y * scale)) if x and y and scale else None
    packet = page.tags.get(Tag.XMLPacket)
    metadata = Metadata("TIFF", exif, page.iccprofile, dpi, packet and _bytes(packet))
    for tag in filter(None, map(page.tags.get, (Tag.ImageResources, Tag.IPTCNAA))):
        metadata.copyright = photoshop.copyright_in(_bytes(tag)) or metadata.copyright
    return metadata


def page_for(picture: Picture, metadata: Metadata) -> TiffPage:
    """A page with no pixels, whose tags hold another format's metadata.

    It is built as EXIF, whose bytes are a TIFF file with no pixels.
    """
    options, exif = options_for(picture, metadata, "TIFF"), Image.Exif()
    exif.endian = metadata.exif.endian or "<"  # A maker note is read in its file's byte order.
    exif.update(main_tags(picture, metadata.exif, credit_for(metadata, "TIFF")))
    exif.update({Tag.ImageWidth: picture.width, Tag.ImageLength: picture.height})
    for name, code in {"icc_profile": Tag.InterColorProfile, "xmp": Tag.XMLPacket}.items():
        if name in options:
            exif[code] = options[name]
    if "dpi" in options:
        exif.update(zip(_RESOLUTION, options["dpi"], strict=True))
        exif[Tag.ResolutionUnit] = int(RESUNIT.INCH)
    return TiffFile(io.BytesIO(exif.tobytes().removeprefix(b"Exif\0\0"))).pages.first
