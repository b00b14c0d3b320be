"""Writing a TIFF a frame at a time, each stored as its source page was.

tifffile's writer cannot place a maker note, write nested tables or a fax, or compress packed bits.
"""

import io
import json
import os
import re
import uuid
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from fractions import Fraction
from itertools import chain
from typing import IO, Any
from xml.dom import minidom

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import Base
from PIL.TiffTags import ASCII, BYTE, LONG, LONG8, RATIONAL, SHORT, UNDEFINED
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, RESUNIT, TIFF, TiffPage

from padengine import ArgumentError
from padengine._call.layout import tiles
from padengine._files.images import rules, tags, tiff
from padengine._files.images.metadata import OME_NAMESPACE, Metadata, carried
from padengine._files.images.picture import Model, Picture, Pixels, padded
from padengine._files.images.tags import Exif, Tag
from padengine._files.job import FileJob, numbers
from padengine._places import Change

CLASSIC_BYTES = 2**32
STRIP_BYTES = 2**18
_TABLE_BYTES = 2**20  # Enough for the tags that say how a frame is stored.
_LOSSLESS = {"NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "LZMA", "ZSTD"}
_FAX = {"CCITTRLE": "tiff_ccitt", "CCITTFAX3": "group3", "CCITTFAX4": "group4"}
_PHOTOMETRICS = {
    Model.GREY: PHOTOMETRIC.MINISBLACK,
    Model.RGB: PHOTOMETRIC.RGB,
    Model.CMYK: PHOTOMETRIC.SEPARATED,
    Model.PALETTE: PHOTOMETRIC.PALETTE,
}
_SAMPLE_FORMATS = {"i": 2, "f": 3, "c": 6}  # By NumPy's kind. Unsigned is the default.
_Frame = tuple[Picture, TiffPage, Exif]  # A padded picture, a page whose layout it takes, its tags.


def write(job: FileJob, target: IO[bytes], picture: Picture, metadata: Metadata) -> None:
    """Save a picture that came from another format, in strips under Deflate."""
    page = _plain_page(metadata.exif.byteorder, is_compressed=True)
    _write_frames(target, iter([(picture, page, as_tags(metadata))]), 1)


def _plain_page(byteorder: Any, is_compressed: bool) -> TiffPage:
    tifffile.imwrite(file := io.BytesIO(), [[0]], byteorder=byteorder, compression=is_compressed)
    return tifffile.TiffFile(file, offset=0).pages.first


def pad_stack(job: FileJob, target: IO[bytes]) -> None:
    """From one TIFF to another, with any number of frames."""
    with tiff.open_tiff(job.source) as file:
        count = tiff.count_frames(file, job.source)
        if axes := tiff.axes_across_pages(file.pages.first):
            _pad_across_pages(job, target, file, axes)
        else:
            _write_frames(target, _padded_frames(job, file, count), count)


def _padded_frames(job: FileJob, file: tifffile.TiffFile, count: int) -> Iterator[_Frame]:
    for page in tiff.pages_of(file):
        turn = tiff.orientation_of(page)
        for number, stored in enumerate(tiff.frames(page, count)):
            picture = stored.upright(turn)
            change = job.change(picture.pixels.shape[:2], turn)
            picture = padded(picture, job.request)
            if not number:
                exif = copied(job, page, picture, change)
            yield picture, page, exif
            # The page's tags go with its first frame, and the others share its resolution.
            exif = Exif([tag for tag in exif.tags if tag.code in tiff.RESOLUTION])
            job.progress(picture.pixels.nbytes, count * picture.pixels.nbytes)


def _pad_across_pages(job: FileJob, target: IO[bytes], file: tifffile.TiffFile, axes: Any) -> None:
    page, request = file.pages.first, job.request
    if len(file.series) > 1:
        raise ArgumentError(f"{job.source} holds several arrays whose Y and X lie across pages")
    source, value = file.asarray(), None if request.value is None else numbers(request.value)
    change = job.change(tuple(source.shape[axis] for axis in axes))
    array = request.along(axes, source.shape, source.dtype, value).of(source.__getitem__)
    exif = copied(job, page, next(tiff.frames(page, 1)), change)
    text = json.dumps(tiff.shaped(page) | {"shape": array.shape, "truncated": False}).encode()
    rest = (tag for tag in exif.tags if tag.kind != ASCII or b'"shape":' not in tag.data)
    exif = exif._replace(tags=[Tag(Base.ImageDescription, ASCII, text + b"\0"), *rest])
    plain = _plain_page(file.byteorder, page.compression > 1)
    bits = 1 if array.dtype == bool else 8 * array.itemsize
    pictures = [Picture(each, Model.GREY, bits) for each in array.reshape(-1, *array.shape[-2:], 1)]
    frames = ((picture, plain, Exif() if n else exif) for n, picture in enumerate(pictures))
    _write_frames(target, frames, len(pictures))


def _write_frames(target: IO[bytes], frames: Iterator[_Frame], count: int) -> None:
    """Save `count` frames that are alike: first all their pixels, and then their tables."""
    picture, page, exif = first = next(frames)
    source, is_compressed = page.parent, page.compression != COMPRESSION.NONE
    most_bytes = count * picture.pixels.nbytes * (1.5 if is_compressed else 1.02)
    # ImageJ reads no BigTIFF. Its large stacks have one table, and then the frames end to end.
    is_imagej = source.is_imagej and exif.tags and not is_compressed
    is_big = source.is_bigtiff or (most_bytes > CLASSIC_BYTES and not is_imagej)
    has_one_table = most_bytes > CLASSIC_BYTES and not is_big
    layout = tags.Layout(source.byteorder, is_big)
    target.write(layout.header)
    if has_one_table:  # Leave room for it before the pixels.
        target.write(bytes(len(tags.as_block(exif)) + _TABLE_BYTES))
    tables = []
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        for picture, page, exif in chain([first], frames):
            placed = tags.place_note(target, exif)
            # libtiff ignores a tag whose kind it does not know.
            own = [tag._replace(kind=ASCII) if tag.kind == tags.UTF8 else tag for tag in placed]
            if not any(tag.code in tiff.RESOLUTION for tag in own):  # Baseline TIFF must state one.
                own += _resolution((1, 1), RESUNIT.NONE)
            tables.append(own + _write_pixels(target, _storable(picture, page), page, layout, pool))
    if has_one_table:
        layout.chain(head := io.BytesIO(layout.header), tables[:1])
        target.seek(0)
        target.write(head.getvalue())
    else:
        layout.chain(target, tables)


def _write_pixels(
    target: IO[bytes], picture: Picture, page: TiffPage, layout: tags.Layout, pool: Executor
) -> list[Tag]:
    """Add the strips or tiles of `picture` to `target`, and return the tags that describe them."""
    pixels, (height, width, channels) = picture.pixels, picture.pixels.shape
    bits = 8 * pixels.itemsize if pixels.dtype.kind == "i" else picture.bits
    name = getattr(page.compression, "name", "")
    fax = _FAX.get(name) if bits == 1 else None
    compression = page.compression if fax or name in _LOSSLESS else COMPRESSION.ADOBE_DEFLATE
    can_predict = name in _LOSSLESS - {"NONE"} and page.predictor > 1 and not bits % 8
    predictor = {"i": 2, "u": 2, "f": 3}.get(pixels.dtype.kind, 1) if can_predict else 1
    is_planar = page.planarconfig == PLANARCONFIG.SEPARATE and page.samplesperpixel > 1
    is_tiled = page.is_tiled and not (page.tilelength % 16 or page.tilewidth % 16 or bits % 8)
    is_tiled = is_tiled and not page.parent.is_imagej
    strip = height if fax else min(max(STRIP_BYTES // pixels[0].nbytes, 1), height)
    rows, columns = (page.tilelength, page.tilewidth) if is_tiled else (strip, width)

    def encoded(region: tuple[slice, ...]) -> Any:
        block = pixels[region[1], region[2], region[0]]
        if is_tiled:
            block = np.pad(block, [(0, rows - len(block)), (0, columns - block.shape[1]), (0, 0)])
        if fax:
            return _fax_strip(block[..., 0] != 0, fax)
        if bits == 1:
            data: Any = np.packbits(block, axis=1)
        elif bits < 8 * block.itemsize:
            data = imagecodecs.packints_encode(block.flatten(), bits, runlen=block[0].size)
        else:
            block = np.ascontiguousarray(block, block.dtype.newbyteorder(layout.byteorder))
            data = TIFF.PREDICTORS[predictor](block, axis=-2)
        # As rows, since PackBits must start again at each.
        return TIFF.COMPRESSORS[compression](np.frombuffer(data, np.uint8).reshape(len(block), -1))

    regions = tiles((channels, height, width), (1 if is_planar else channels, rows, columns))
    blocks = map(encoded, regions) if name == "NONE" else pool.map(encoded, regions)
    offsets, lengths = zip(*((target.tell(), target.write(b)) for b in blocks), strict=True)
    kind = LONG8 if layout.is_big else LONG
    if is_tiled:
        own = [Tag(Base.TileOffsets, kind, offsets), Tag(Base.TileByteCounts, kind, lengths)]
        own += [Tag(Base.TileLength, LONG, [rows]), Tag(Base.TileWidth, LONG, [columns])]
    else:
        own = [Tag(Base.StripOffsets, kind, offsets), Tag(Base.StripByteCounts, kind, lengths)]
        own += [Tag(Base.RowsPerStrip, LONG, [rows])]
    own += [Tag(Base.ImageLength, LONG, [height]), Tag(Base.ImageWidth, LONG, [width])]
    shorts = _meaning(picture, page) | {
        Base.BitsPerSample: [bits] * channels,
        Base.Compression: [compression],
        Base.SamplesPerPixel: [channels],
        Base.PlanarConfiguration: [1 + is_planar] * (channels > 1),
        Base.Predictor: [predictor] * (predictor > 1),
    }
    return own + [Tag(code, SHORT, values) for code, values in shorts.items() if len(values)]


def _meaning(picture: Picture, page: TiffPage) -> dict[int, Any]:
    """The values of the tags that say what the samples of `picture` mean."""
    keeps_meaning = picture.model not in _PHOTOMETRICS or _is_negative(page)
    photometric = page.photometric if keeps_meaning else _PHOTOMETRICS[picture.model]
    spare = picture.channels - TIFF.PHOTOMETRIC_SAMPLES[photometric]
    extras = list(page.extrasamples) or [EXTRASAMPLE.UNSPECIFIED] * spare
    if picture.has_alpha and not extras[0]:
        extras.insert(0, EXTRASAMPLE.UNASSALPHA)
    fields: dict[int, Any] = {Base.PhotometricInterpretation: [photometric]}
    fields[Base.ExtraSamples] = extras[: max(spare, 0)]
    if sample_format := _SAMPLE_FORMATS.get(picture.pixels.dtype.kind):
        fields[Base.SampleFormat] = [sample_format] * picture.channels
    if photometric == PHOTOMETRIC.PALETTE:
        palette = tiff.palette_of(page) if picture.palette is None else picture.palette
        unused = picture.top + 1 - len(palette)
        fields[Base.ColorMap] = np.pad(palette[:, :3].T, [(0, 0), (0, unused)])
    return fields


def _fax_strip(bits: Pixels, compression: str) -> bytes:
    file = io.BytesIO()
    Image.fromarray(bits).save(file, "TIFF", compression=compression, strip_size=2**31 - 1)
    page = tifffile.TiffFile(file, offset=0).pages.first
    return file.getvalue()[page.dataoffsets[0] :][: page.databytecounts[0]]


def _storable(picture: Picture, page: TiffPage) -> Picture:
    """`picture` in the form that `page` stores.

    TIFF has no colour keys and no alpha in a palette, and some pages store white as zero.
    """
    if picture.has_transparency:
        picture = picture.with_alpha()
    if (page.parent.is_imagej or page.parent.is_ome) and picture.channels != page.samplesperpixel:
        raise ArgumentError("an ImageJ or OME file cannot gain an alpha channel; choose a colour")
    return tiff.negative(picture) if _is_negative(page) else picture


def _is_negative(page: TiffPage) -> bool:
    return bool(page.tags.valueof(Base.PhotometricInterpretation) == PHOTOMETRIC.MINISWHITE)


def as_tags(metadata: Metadata) -> Exif:
    """All of `metadata` as the tags of a page."""
    own = [Tag(Base.InterColorProfile, UNDEFINED, metadata.icc_profile)]
    own.append(Tag(Base.XMLPacket, BYTE, metadata.xmp))
    if metadata.dpi and metadata.format != "TIFF":
        own += _resolution(metadata.dpi, RESUNIT.INCH)
    rest = [tag for tag in metadata.exif.tags if tags.find(own, tag.code) is None]
    return metadata.exif._replace(tags=rest + [tag for tag in own if tag.value])


def _resolution(densities: tuple[float, float], unit: int) -> list[Tag]:
    x, y = (Fraction(float(n)).limit_denominator(10**4).as_integer_ratio() for n in densities)
    return [*map(Tag, tiff.RESOLUTION, (RATIONAL, RATIONAL, SHORT), ([x], [y], [unit]))]


def copied(job: FileJob, page: TiffPage, picture: Picture, change: Change) -> Exif:
    """The tags of `page` for another TIFF, which holds the padded `picture`."""
    if job.request.strip:
        return Exif(byteorder=page.parent.byteorder)
    metadata = tiff.metadata_of(page, left_out=rules.GDAL_TAGS)
    own, rest = [*_without_regions(metadata.settings["tags"], page, change)], metadata.exif.tags
    for tag in (tag for tag in rest if tag.code == Base.ImageDescription):
        text = tag.data.rstrip(b"\0")
        text = _description(text, page, picture, change, job.destination.name)
        own.append(Tag(tag.code, ASCII, text + b"\0"))
    rest[:] = [tag for tag in rest if tag.code != Base.ImageDescription]
    exif = as_tags(carried(metadata, job, change))
    return exif._replace(tags=exif.tags + own)


def _without_regions(own: list[Tag], page: TiffPage, change: Change) -> Iterator[Tag]:
    """ImageJ's labels, ranges and lookup tables, without any regions that are now false."""
    fields = page.tags.valueof(tiff.IMAGEJ_TAGS[-1])
    names = [f"ImageJ {name}" for name in fields] if isinstance(fields, dict) else []
    gone = rules.dropped(names, change)
    yield from (tag for tag in own if not (gone and tag.code in tiff.IMAGEJ_TAGS))
    if gone:
        kept = {name: value for name, value in fields.items() if f"ImageJ {name}" not in gone}
        for code, kind, _, value, _ in tifffile.imagej_metadata_tag(kept, page.parent.byteorder):
            yield Tag(code, kind, value)


def _description(text: bytes, page: TiffPage, picture: Picture, change: Change, name: str) -> bytes:
    """One of `page`'s descriptions, for the padded `picture` in a file called `name`."""
    if page.is_ome and OME_NAMESPACE.encode() in text:
        return rules.without_pictures(_ome(text, change, name), change).encode()
    if text.startswith(b"ImageJ="):
        return _imagej(text, change)
    if page.is_shaped and text.strip().decode("latin-1") == page.shaped_description:
        return _shaped(page, picture, change)
    return rules.description(text.decode("latin-1"), change).encode("latin-1")


def _shaped(page: TiffPage, picture: Picture, change: Change) -> bytes:
    fields, axis = tiff.shaped(page), tiff.row_axis(page)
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


def _ome(text: bytes, change: Change, file_name: str) -> str:
    document = minidom.parseString(text)
    for pixels in tiff.elements(document, "Pixels"):
        pixels.setAttribute("SizeX", str(change.width))
        pixels.setAttribute("SizeY", str(change.height))
    # Readers find planes by UUID and file name. The old ones would send them to the source file.
    identity = uuid.uuid4().urn
    tiff.elements(document, "OME")[0].setAttribute("UUID", identity)
    for reference in tiff.elements(document, "UUID"):
        reference.setAttribute("FileName", file_name)
        reference.childNodes[:] = [document.createTextNode(identity)]
    if tiff.elements(document, "ROI") and rules.dropped(["OME ROI"], change):
        for region in tiff.elements(document, "ROI") + tiff.elements(document, "ROIRef"):
            region.parentNode.removeChild(region)
    return document.toxml("UTF-8").decode()
