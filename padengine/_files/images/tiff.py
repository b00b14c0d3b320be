"""Padding an image whose source is a TIFF."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from PIL.ExifTags import Base
from tifffile import COMPRESSION, PHOTOMETRIC, SAMPLEFORMAT, TiffFile, TiffPage, TiffWriter

from padengine import ArgumentError
from padengine._files.images import rules, tiff_descriptions, tiff_reading, tiff_tags, tiff_writing
from padengine._files.images.colours import padded
from padengine._files.images.exif import Exif
from padengine._files.images.picture import upright
from padengine._files.images.pillow_reading import Loaded
from padengine._files.images.tags import ASCII
from padengine._files.job import FileJob, numbers
from padengine._files.padding import Shape


def is_map(source: Path) -> bool:
    """Whether the file has GDAL's tags or a mask, or is stored in a way that tifffile misreads."""
    with tiff_reading.open_tiff(source) as tiff:
        if not len(tiff.pages):
            return False
        page = tiff.pages.first
        has_plain_bands = page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 1
        return (
            not rules.GDAL_TAGS.isdisjoint(page.tags.keys())
            or any(other.aspage().is_mask for other in tiff.pages[1:2])
            or page.compression == COMPRESSION.LERC
            or page.sampleformat == SAMPLEFORMAT.COMPLEXINT
            or (page.compression == COMPRESSION.JPEG and has_plain_bands)
        )


def _orientation(page: TiffPage) -> int:
    """EXIF's number for the turn to give the page. ImageJ and Bio-Formats ignore the tag."""
    stated, file = page.tags.valueof(Base.Orientation), page.parent
    return int(stated) if stated in range(2, 9) and not (file.is_imagej or file.is_ome) else 1


def read(job: FileJob, is_turned: bool) -> Loaded:
    """The one frame of a TIFF that is to be saved in another format."""
    with tiff_reading.open_tiff(job.source) as tiff:
        if (count := tiff_reading.count_frames(tiff, job.source)) > 1:
            raise ArgumentError(
                f"{job.source} is a multi-page TIFF of {count} frames, and {job.kind} keeps one"
            )
        page = tiff.pages.first
        turn = _orientation(page) if is_turned else 1
        picture = upright(next(tiff_reading.frames(page, count)), turn)
        return Loaded(picture, tiff_tags.metadata_of(page), turn)


def pad_stack(job: FileJob, target: IO[bytes]) -> None:
    """From one TIFF to another, with any number of frames."""
    with tiff_reading.open_tiff(job.source) as tiff:
        count = tiff_reading.count_frames(tiff, job.source)
        if axes := tiff_descriptions.axes_across_pages(tiff.pages.first):
            _pad_across_pages(job, target, tiff, axes)
        else:
            tiff_writing.write(target, _padded_frames(job, tiff, count), count)


def _padded_frames(job: FileJob, tiff: TiffFile, count: int) -> Iterator[tiff_writing.Frame]:
    for page in tiff_reading.pages_of(tiff):
        turn = _orientation(page)
        for number, stored in enumerate(tiff_reading.frames(page, count)):
            picture = upright(stored, turn)
            change = job.change(picture.pixels.shape[:2], turn)
            picture = padded(picture, job.request)
            if not number:
                exif = tiff_tags.copied(job, page, picture, change)
            yield tiff_writing.Frame(picture, page, exif)
            # The page's tags go with its first frame, and the others share its resolution.
            exif = Exif([tag for tag in exif.tags if tag.code in tiff_tags.RESOLUTION])
            job.progress(picture.pixels.nbytes, count * picture.pixels.nbytes)


def _pad_across_pages(job: FileJob, target: IO[bytes], tiff: TiffFile, axes: Shape) -> None:
    page, request = tiff.pages.first, job.request
    if len(tiff.series) > 1:
        raise ArgumentError(f"{job.source} holds several arrays whose Y and X lie across pages")
    source, value = tiff.asarray(), None if request.value is None else numbers(request.value)
    change = job.change(tuple(source.shape[axis] for axis in axes))
    array = request.along(axes, source.shape, source.dtype, value).of(source.__getitem__)
    exif = tiff_tags.copied(job, page, next(tiff_reading.frames(page, 1)), change)
    exif.tags[:] = [tag for tag in exif.tags if tag.kind != ASCII or b'"shape":' not in tag.data]
    fields = tiff_descriptions.shaped(page) | {"shape": array.shape, "truncated": False}
    is_big = array.nbytes * 1.5 > tiff_writing.CLASSIC_BYTES
    with TiffWriter(target, bigtiff=is_big, byteorder=tiff.byteorder, ome=False) as writer:
        writer.write(
            array,
            photometric=PHOTOMETRIC.MINISBLACK,
            compression=page.compression > 1,
            description=json.dumps(fields),
            **tiff_writing.tag_options(target, exif, is_big),
        )
