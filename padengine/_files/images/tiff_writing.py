"""Writing a TIFF a frame at a time, each stored as its source page was."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any, NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import Base
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, RESUNIT, TIFF, TiffPage

from padengine import ArgumentError
from padengine._files.images import maker_notes, tags, tiff_tags
from padengine._files.images.exif import Exif
from padengine._files.images.metadata import Metadata
from padengine._files.images.picture import Model, Picture, Pixels, with_alpha
from padengine._files.images.tiff_reading import negative, palette_of

CLASSIC_BYTES = 2**32
_LOSSLESS = {"NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "LZMA", "ZSTD"}
_FAX = {
    COMPRESSION.CCITTRLE: "tiff_ccitt",
    COMPRESSION.CCITTFAX3: "group3",
    COMPRESSION.CCITTFAX4: "group4",
}
_PHOTOMETRICS = {
    Model.GREY: PHOTOMETRIC.MINISBLACK,
    Model.RGB: PHOTOMETRIC.RGB,
    Model.CMYK: PHOTOMETRIC.SEPARATED,
    Model.PALETTE: PHOTOMETRIC.PALETTE,
}
_BUFFER_BYTES = 2**24  # How much tifffile compresses at once. An exit must wait for that.
_PART_BYTES = 2**20


class Frame(NamedTuple):
    """A padded picture, the page whose layout it takes, and its tags."""

    picture: Picture
    page: TiffPage
    exif: Exif


def write_picture(target: IO[bytes], picture: Picture, metadata: Metadata) -> None:
    """Save a picture that came from another format, in strips under Deflate."""
    order: Any = metadata.exif.byteorder
    tifffile.imwrite(plain := io.BytesIO(), [[0]], byteorder=order, compression="zlib")
    page = tifffile.TiffFile(plain, offset=0).pages.first
    write(target, iter([Frame(picture, page, tiff_tags.as_tags(metadata))]), 1)


def write(target: IO[bytes], frames: Iterator[Frame], count: int) -> None:
    """Save `count` frames that are alike."""
    first = next(frames)
    source, is_compressed = first.page.parent, first.page.compression != COMPRESSION.NONE
    most_bytes = count * first.picture.pixels.nbytes * (1.5 if is_compressed else 1.02)
    # ImageJ reads no BigTIFF. It takes one page header, and the frames end to end.
    is_one_run = source.is_imagej and not is_compressed and bool(first.exif.tags)
    is_large = most_bytes > CLASSIC_BYTES
    is_big = source.is_bigtiff or (is_large and not is_one_run)
    corrections, previous = [], None
    with tifffile.TiffWriter(
        target, bigtiff=is_big, byteorder=source.byteorder, ome=False
    ) as writer:
        for frame in chain([first], frames):
            picture, page = _storable(frame), frame.page
            options = _layout(picture, page)
            corrections.append(_add_pixels(options, picture, page) | _hide_unknown_extras(options))
            is_plain = options["compression"] == COMPRESSION.NONE and "bitspersample" not in options
            is_plain = is_plain and picture.bits != 1 and "tile" not in options
            settings = {key: repr(value) for key, value in options.items() if key != "data"}
            settings["resolution"] = repr(tiff_tags.resolution(frame.exif.tags))
            is_bare = all(tag.code in tiff_tags.RESOLUTION for tag in frame.exif.tags)
            follows = is_plain and previous and (is_one_run or (is_bare and settings == previous))
            if is_plain and not follows:
                options |= _in_parts(options["data"])
            writer.write(
                **options,
                **tag_options(target, Exif() if follows else frame.exif, is_big),
                contiguous=bool(follows),
                truncate=is_plain and is_large and not is_big and previous is None,
                buffersize=_BUFFER_BYTES,
            )
            previous = settings
    _correct(target, corrections)


def tag_options(target: IO[bytes], exif: Exif, is_big: bool) -> dict[str, Any]:
    """The writer's options for a page's tags. It cannot write nested tables, so this does."""
    layout, extra = tags.Layout(exif.byteorder, is_big), []
    for tag in maker_notes.place(target, exif.tags, exif.after_note):
        code, kind, value, *_ = layout.linked(target, tag)
        # By name, as tifffile leaves out a pointer that is given by number.
        name = TIFF.TAGS[code] if code in tags.POINTERS else code
        flat = value if isinstance(value, bytes) else np.ravel(value).tolist()
        extra.append((name, tags.ASCII if kind == tags.UTF8 else kind, len(value), flat, True))
    options: dict[str, Any] = {"extratags": extra, "metadata": None, "software": False}
    if densities := tiff_tags.resolution(exif.tags):
        unit = tags.find(exif.tags, Base.ResolutionUnit)
        unit = RESUNIT.INCH if unit is None else int(unit[0])
        options["resolution"] = [density.as_integer_ratio() for density in densities]
        options["resolutionunit"] = unit if unit in [*RESUNIT] else RESUNIT.NONE
    return options


def _storable(frame: Frame) -> Picture:
    """The frame's picture in the form that its page stores.

    TIFF has no colour keys and no alpha in a palette, and some pages store white as zero.
    """
    picture, page = frame.picture, frame.page
    if picture.has_transparency:
        picture = with_alpha(picture)
    if (page.parent.is_imagej or page.parent.is_ome) and picture.channels != page.samplesperpixel:
        raise ArgumentError("an ImageJ or OME file cannot gain an alpha channel; choose a colour")
    return negative(picture) if _is_negative(page) else picture


def _is_negative(page: TiffPage) -> bool:
    return bool(page.tags.valueof(Base.PhotometricInterpretation) == PHOTOMETRIC.MINISWHITE)


def _layout(picture: Picture, page: TiffPage) -> dict[str, Any]:
    keeps_meaning = picture.model not in _PHOTOMETRICS or _is_negative(page)
    photometric = page.photometric if keeps_meaning else _PHOTOMETRICS[picture.model]
    options: dict[str, Any] = {"photometric": photometric, "compression": COMPRESSION.ADOBE_DEFLATE}
    if photometric == PHOTOMETRIC.PALETTE:
        palette = palette_of(page) if picture.palette is None else picture.palette
        options["colormap"] = np.zeros((3, picture.top + 1), np.uint16)
        options["colormap"][:, : len(palette)] = palette[:, :3].T
    if picture.channels > 1:
        is_planar = page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1
        options["planarconfig"] = PLANARCONFIG.SEPARATE if is_planar else PLANARCONFIG.CONTIG
    if spare := picture.channels - TIFF.PHOTOMETRIC_SAMPLES[photometric]:
        extras = list(page.extrasamples) or [EXTRASAMPLE.UNSPECIFIED] * spare
        if picture.has_alpha and not extras[0]:
            extras.insert(0, EXTRASAMPLE.UNASSALPHA)
        options["extrasamples"] = extras[:spare]
    can_predict = not picture.bits % 8 and picture.pixels.dtype.kind in "iuf"
    if getattr(page.compression, "name", None) in _LOSSLESS:
        options["compression"] = page.compression
        if page.compression != COMPRESSION.NONE and page.predictor > 1 and can_predict:
            options["predictor"] = True  # tifffile takes the kind that suits the dtype.
    is_whole_bytes = not picture.bits % 8 and not page.parent.is_imagej
    if page.is_tiled and is_whole_bytes and not (page.tilelength % 16 or page.tilewidth % 16):
        options["tile"] = (page.tilelength, page.tilewidth)
    return options


def _add_pixels(options: dict[str, Any], picture: Picture, page: TiffPage) -> dict[int, Any]:
    """Give the writer its data. Returns the tags that it will get wrong, with their true values.

    tifffile takes no fax compression, and packs bits only without any. Such strips are encoded
    here, and written under tags that it accepts.
    """
    pixels = picture.pixels
    is_planar = options.get("planarconfig") == PLANARCONFIG.SEPARATE
    data = pixels if picture.channels > 1 else pixels[..., 0]
    data = np.moveaxis(data, 2, 0) if is_planar else data
    options["data"] = data = data != 0 if picture.bits == 1 else data
    encoded = {"shape": data.shape, "dtype": data.dtype, "rowsperstrip": len(pixels)}
    if picture.bits == 1 and page.compression in _FAX:
        options |= encoded | {"data": iter([_fax_strip(data, COMPRESSION(page.compression))])}
        return {Base.Compression: int(page.compression)}
    if picture.bits in (1, 8 * pixels.itemsize):
        return {}
    if options["compression"] == COMPRESSION.NONE:
        options["bitspersample"] = picture.bits
        return {}
    compress = TIFF.COMPRESSORS[options["compression"]]
    planes = np.ascontiguousarray(data).reshape(len(data) if is_planar else 1, len(pixels), -1)
    strips = (imagecodecs.packints_encode(p, picture.bits, runlen=p.shape[1]) for p in planes)
    options |= encoded | {"data": iter([bytes(compress(strip)) for strip in strips])}
    return {Base.BitsPerSample: (picture.bits,) * picture.channels}


def _hide_unknown_extras(options: dict[str, Any]) -> dict[int, Any]:
    """Hide kinds of extra channel that tifffile would refuse. Returns the tag to put back."""
    extras = options.get("extrasamples", [])
    if {*extras} <= {*EXTRASAMPLE}:
        return {}
    options["extrasamples"] = [EXTRASAMPLE.UNSPECIFIED] * len(extras)
    return {Base.ExtraSamples: extras}


def _in_parts(data: Pixels) -> dict[str, Any]:
    """Options that pass `data` in small parts: with no file descriptor, tifffile copies each."""
    parts = np.array_split(data, min(len(data), data.nbytes // _PART_BYTES + 1))
    return {"data": iter(parts), "shape": data.shape, "dtype": data.dtype}


def _fax_strip(bits: Pixels, compression: COMPRESSION) -> bytes:
    file = io.BytesIO()
    Image.fromarray(bits).save(file, "TIFF", compression=_FAX[compression], strip_size=2**31 - 1)
    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        (start,), (length,) = tiff.pages.first.dataoffsets, tiff.pages.first.databytecounts
    return file.getvalue()[start : start + length]


def _correct(target: IO[bytes], corrections: list[dict[int, Any]]) -> None:
    if any(corrections):
        with tifffile.TiffFile(target, offset=0) as tiff:
            # A very large ImageJ stack has one page for all its frames.
            for page, values in zip(tiff.pages, corrections, strict=False):
                for code, value in values.items():
                    page.aspage().tags[code].overwrite(value)
