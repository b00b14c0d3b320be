"""Reading a TIFF a frame at a time, so that a stack need not fit in memory."""

import logging
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.dom import minidom

import imagecodecs
import numpy as np
import tifffile
from PIL.ExifTags import Base
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT, TiffFile, TiffPage

from padengine import ArgumentError
from padengine._files.images import rules
from padengine._files.images.metadata import Metadata
from padengine._files.images.picture import OPAQUE, Model, Picture, Pixels
from padengine._files.images.pillow import Loaded
from padengine._files.images.tags import Exif, Layout, as_fraction, bytes_after_note, find
from padengine._files.job import Fate, FileJob, notify
from padengine._places import MALFORMED

_MODELS = {
    PHOTOMETRIC.MINISWHITE: Model.GREY,
    PHOTOMETRIC.MINISBLACK: Model.GREY,
    PHOTOMETRIC.RGB: Model.RGB,
    PHOTOMETRIC.YCBCR: Model.RGB,
    PHOTOMETRIC.PALETTE: Model.PALETTE,
    PHOTOMETRIC.SEPARATED: Model.CMYK,
    PHOTOMETRIC.CIELAB: Model.CIELAB,
    PHOTOMETRIC.ICCLAB: Model.ICCLAB,
    PHOTOMETRIC.ITULAB: Model.NUMBERS,
}
# Their sizes and planes are in binary headers of their own.
_VENDORS = {"stk": "MetaMorph", "lsm": "Zeiss LSM", "fluoview": "FluoView", "nih": "NIH Image"}
_SAMPLES = tifffile.TIFF.PHOTOMETRIC_SAMPLES
_MOST_SPARE_BYTES = 4096
RESOLUTION = (Base.XResolution, Base.YResolution, Base.ResolutionUnit)
IMAGEJ_TAGS = (50838, 50839)
_UNITS_PER_INCH: dict[int, float] = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}

# Silence the log. Serious faults raise an error, which the command prints as one line.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def is_map(source: Path) -> bool:
    """Whether the file has GDAL's tags or a mask, or is stored in a way that tifffile misreads."""
    with open_tiff(source) as tiff:
        if not len(tiff.pages):
            return False
        page = tiff.pages.first
        has_plain_bands = page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 1
        return (
            not rules.GDAL_TAGS.isdisjoint(page.tags.keys())
            or any(other.aspage().is_mask for other in tiff.pages[1:2])
            or page.compression == COMPRESSION.LERC
            or page.sampleformat == tifffile.SAMPLEFORMAT.COMPLEXINT
            or (page.compression == COMPRESSION.JPEG and has_plain_bands)
        )


def orientation_of(page: TiffPage) -> int:
    """EXIF's number for the turn to give the page. ImageJ and Bio-Formats ignore the tag."""
    stated, file = page.tags.valueof(Base.Orientation), page.parent
    return int(stated) if stated in range(2, 9) and not (file.is_imagej or file.is_ome) else 1


def read(job: FileJob, *, is_turned: bool) -> Loaded:
    """The one frame of a TIFF that is to be saved in another format."""
    with open_tiff(job.source) as tiff:
        if (count := count_frames(tiff, job.source)) > 1:
            raise ArgumentError(f"{job.source} has {count} frames, and {job.kind} keeps one")
        page = tiff.pages.first
        turn = orientation_of(page) if is_turned else 1
        picture = next(frames(page, count)).upright(turn)
        return Loaded(picture, metadata_of(page), turn)


def open_tiff(source: Path) -> TiffFile:
    """The file, with every page read in full and as it is stored."""
    return TiffFile(source, is_scanimage=False, is_lsm=False, is_ndpi=False)


def count_frames(tiff: TiffFile, source: Path) -> int:
    """The number of frames. Raise if the file is damaged, or padding would lose something."""
    try:
        pages = list(pages_of(tiff))
    except tifffile.TiffFileError as error:
        raise ArgumentError(f"{source} is truncated or damaged: {error}") from error
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if not pages or any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise ArgumentError(f"{source} is truncated or damaged after {len(pages)} pages")
    count, first = sum(map(_frames_of, pages)), pages[0]
    if loss := _loss(pages):
        raise ArgumentError(f"{source} {loss}")
    for flag, name in _VENDORS.items():
        if getattr(first, f"is_{flag}") and (count > 1 or tiff.series[0].size > first.size):
            raise ArgumentError(f"{source} is a {name} stack; export it as OME-TIFF or for ImageJ")
    return count


def pages_of(tiff: TiffFile) -> Iterator[TiffPage]:
    """Each page but the overviews.

    It goes by index, since tifffile notices a circular chain of pages only when it counts them.
    """
    layout = Layout(tiff.byteorder, tiff.is_bigtiff)
    for index in range(len(tiff.pages)):
        page, first = tiff.pages[index].aspage(), tiff.pages.first
        nested = (layout.read(tiff.filehandle, offset)[0] for offset in page.subifds or ())
        if any(np.max(find(tags, Base.ImageWidth) or 0) >= page.imagewidth > 1 for tags in nested):
            cause = "has a full-size image in a SubIFD, as camera raw files do"
            raise ArgumentError(f"{tiff.filehandle.path} {cause}; export it as a plain TIFF")
        if page.is_reduced and page.size < first.size:
            notify(Fate.DROPPED, "the overviews")
        else:
            yield page


def is_unusual_stack(pages: list[TiffPage]) -> bool:
    """Whether the pages differ, are not the frames, or must lie in the file as ImageJ wants."""
    if (pages[0].is_imagej and len(pages) > 1) or axes_across_pages(pages[0]):
        return True
    return len({*map(_outline, pages)}) > 1 or max(map(_frames_of, pages)) > 1


def _loss(pages: list[TiffPage]) -> str | None:
    first = pages[0]
    first.parent.filehandle.seek(8)
    if first.parent.filehandle.read(8) in (b"IIIICwaR", b"MMMMRawC"):
        return "is a Phase One raw file, whose page is only a preview"
    for number, page in enumerate(pages, 1):
        if min(page.shaped[:2]) > 1:  # Saved as pages, the two axes would change places.
            return "is a volume with a plane for each channel; save it as a stack of pages"
        if page.photometric not in _MODELS or page.is_dng:
            return f"holds raw or unusual data ({getattr(page.photometric, 'name', 'unknown')})"
        if page.dtype is None or not isinstance(page.bitspersample, int):
            return f"has samples of {page.bitspersample} bits, which cannot be kept"
        if page.photometric == PHOTOMETRIC.PALETTE and page.samplesperpixel > 1:
            return "has both a palette and an alpha or other channel; save it as RGBA"
        if _outline(page) != _outline(first):
            return f"has unlike pages: page 1 is {_outline(first)}, page {number} {_outline(page)}"
    if first.is_ome and _names_other_files(first.description):
        return "is one file of an OME-TIFF set, whose others would no longer match"
    return None


def _outline(page: TiffPage) -> str:
    channels = f"{page.samplesperpixel} channel{'s' * (page.samplesperpixel > 1)}"
    return f"{page.imagewidth}x{page.imagelength} with {channels} of {page.dtype}"


def _frames_of(page: TiffPage) -> int:
    """How many frames `page` describes.

    ImageJ and tifffile can leave out page headers. Those frames follow the last page's pixels.
    """
    tiff, stated = page.parent, 1
    if tiff.is_imagej and page.index == len(tiff.pages) - 1:
        stated = (tiff.imagej_metadata or {}).get("images", 1) - page.index
    elif page.is_shaped and (fields := shaped(page)).get("truncated"):
        stated = math.prod(fields["shape"]) // page.size
    if stated <= 1 or not page.is_contiguous:
        return int(page.imagedepth)
    spare = tiff.filehandle.size - page.dataoffsets[0] - page.nbytes
    # Editors copy a stack's description to the one frame that they save.
    is_edited = not page.index and page.offset > page.dataoffsets[0]
    is_stale = is_edited or spare < min(page.nbytes, _MOST_SPARE_BYTES)
    if not is_stale and spare < (stated - 1) * page.nbytes:
        raise ArgumentError(f"{tiff.filename} is truncated: some of its frames are missing")
    return 1 if is_stale else int(stated)


def frames(page: TiffPage, count: int) -> Iterator[Picture]:
    """Each frame that `page` describes, in a file of `count` frames."""
    file = page.parent.filehandle
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression != COMPRESSION.JPEG:
        file.seek(0)  # Only libtiff converts these to RGB.
        rgba = imagecodecs.tiff_decode(file.read(), index=page.index, asrgb=True)
        yield _picture(page, rgba[..., :3], count)
        return
    assert page.dtype is not None
    stored = page.dtype.newbyteorder(page.parent.byteorder)
    for number in range(_frames_of(page) // page.imagedepth):
        if number:
            file.seek(page.dataoffsets[0] + number * page.nbytes)
        data = file.read_array(stored, page.size) if number else page.asarray()
        for plane in np.moveaxis(data.reshape(page.shaped), 0, -1):
            yield _picture(page, plane.reshape(page.imagelength, page.imagewidth, -1), count)


def _picture(page: TiffPage, pixels: Pixels, count: int) -> Picture:
    model, bits = _MODELS[PHOTOMETRIC(page.photometric)], page.bitspersample
    is_unsigned = pixels.dtype.kind in "bu"
    is_negative = page.photometric == PHOTOMETRIC.MINISWHITE
    if pixels.shape[2] < model.channels or ((is_negative or model.is_lab) and not is_unsigned):
        model = Model.NUMBERS
    if model is Model.PALETTE:
        pixels, bits = pixels.view(np.uint8) if bits == 1 else pixels, 8 * pixels.itemsize
        # In an ImageJ or OME stack, pixels are measurements, and a palette is only for display.
        if count > 1 and (page.parent.is_imagej or page.parent.is_ome):
            return Picture(pixels, Model.NUMBERS, bits)
        return Picture(pixels, model, bits, palette=palette_of(page))
    maximum = None
    if bits == 1 and pixels.shape[2] == 1:
        pixels = pixels.view(np.uint8) * np.uint8(255)
    elif bits == 1:
        pixels, bits, maximum = pixels.view(np.uint8), 8, 1
    elif not is_unsigned:
        bits = 8 * pixels.itemsize
    extra: Any = page.extrasamples[0] if page.extrasamples else None
    if extra is None and page.photometric == PHOTOMETRIC.RGB and pixels.shape[2] == 4:
        extra = EXTRASAMPLE.UNASSALPHA
    is_next = pixels.shape[2] > model.channels == _SAMPLES[page.photometric]
    has_alpha = is_next and bool(extra) and model is not Model.NUMBERS
    is_premultiplied = has_alpha and extra == EXTRASAMPLE.ASSOCALPHA
    picture = Picture(pixels, model, bits, has_alpha, is_premultiplied, maximum=maximum)
    return negative(picture) if is_negative else picture


def palette_of(page: TiffPage) -> Any:
    """The page's colour map, as a picture's palette."""
    colours = np.asarray(page.tags[Base.ColorMap].value, np.uint16).reshape(3, -1)
    return np.insert(colours.T, 3, OPAQUE, axis=1)


def negative(picture: Picture) -> Picture:
    """From grey levels with white as zero to those with black as zero, or back."""
    if picture.model is not Model.GREY:
        return picture
    flipped = np.zeros(picture.channels, picture.pixels.dtype)
    flipped[0] = picture.top
    return replace(picture, pixels=picture.pixels ^ flipped)


def metadata_of(page: TiffPage, left_out: Collection[int] = ()) -> Metadata:
    """What the page's tags hold, apart from those that are `left_out`."""
    file, only_for_tiff = page.parent, {*IMAGEJ_TAGS}
    if page.photometric != PHOTOMETRIC.PALETTE:
        only_for_tiff.add(Base.ColorMap)  # ImageJ's lookup table for deep data.
    tags, _ = Layout(file.byteorder, file.is_bigtiff).read(file.filehandle, page.offset)
    shared = [tag for tag in tags if tag.code not in only_for_tiff and tag.code not in left_out]
    after_note = bytes_after_note(file.filehandle, tags, page.dataoffsets)
    metadata = Metadata("TIFF", Exif(shared, file.byteorder, after_note))
    metadata.settings["tags"] = [tag for tag in tags if tag.code in only_for_tiff]
    metadata.icc_profile, metadata.xmp = page.iccprofile, find(tags, Base.XMLPacket)
    with suppress(*MALFORMED):
        densities = (as_fraction(find(tags, code)) for code in RESOLUTION[:2])
        x, y = (float(n * _UNITS_PER_INCH[page.resolutionunit]) for n in densities)
        metadata.dpi = (x, y) if x and y else None
    for tag in (tag for tag in tags if tag.code in (Base.ImageResources, Base.IPTCNAA)):
        metadata.copyright = rules.copyright_in(tag.data) or metadata.copyright
    return metadata


def shaped(page: TiffPage) -> dict[str, Any]:
    """The fields of a description in tifffile's own format."""
    return tifffile.tifffile.shaped_description_metadata(page.shaped_description or "")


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


def elements(document: minidom.Document, name: str) -> list[Any]:
    """The elements called `name`, in any namespace."""
    return list(document.getElementsByTagNameNS("*", name))


def _names_other_files(description: str) -> bool:
    """Whether some of an OME description's planes, or the description itself, lie elsewhere."""
    document = minidom.parseString(description)
    files = {node.firstChild.data.strip() for node in elements(document, "UUID") if node.firstChild}
    files |= {root.getAttribute("UUID") for root in elements(document, "OME")} - {""}
    return len(files) > 1 or bool(elements(document, "BinaryOnly"))
