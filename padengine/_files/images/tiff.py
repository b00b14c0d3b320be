"""Padding an image whose source or destination is a TIFF."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from tifffile import COMPRESSION, PHOTOMETRIC, SAMPLEFORMAT, TiffFile, imwrite

from padengine._errors import ArgumentError
from padengine._files.images import rules, tiff_descriptions, tiff_reading, tiff_tags, tiff_writing
from padengine._files.images.exif import nested_tags
from padengine._files.images.metadata import Metadata
from padengine._files.images.padding import padded, padded_array
from padengine._files.images.picture import Picture, changed
from padengine._files.images.tiff_reading import Frame
from padengine._files.request import FileJob, numbers
from padengine._places import Change


def is_map(source: Path) -> bool:
    """Whether the file has GDAL's tags or a mask, or is stored in a way that tifffile misreads."""
    with tiff_reading.open_tiff(source) as tiff:
        if not len(tiff.pages):
            return False
        page = tiff.pages.first
        is_plain_jpeg = (page.compression, page.photometric) == (
            COMPRESSION.JPEG,
            PHOTOMETRIC.MINISBLACK,
        )
        return (
            not rules.GDAL_TAGS.isdisjoint(page.tags.keys())
            or any(other.aspage().is_mask for other in tiff.pages[1:2])
            or page.compression == COMPRESSION.LERC
            or page.sampleformat == SAMPLEFORMAT.COMPLEXINT
            or (is_plain_jpeg and page.samplesperpixel > 1)
        )


def is_stack(source: Path) -> bool:
    """Whether the file has several frames."""
    with tiff_reading.open_tiff(source) as tiff:
        return tiff_reading.count_frames(tiff, source) > 1


def pad_stack(job: FileJob, target: IO[bytes], is_turned: bool) -> Change:
    """From one TIFF to another, with any number of frames."""
    with tiff_reading.open_tiff(job.source) as tiff:
        count = tiff_reading.count_frames(tiff, job.source)
        if axes := _axes_across_pages(tiff):
            return _pad_across_pages(job, target, tiff, axes)

        def frames() -> Iterator[Frame]:
            for frame in tiff_reading.frames(tiff, count, is_turned):
                picture = padded(frame.picture, job.request, "TIFF")
                yield frame._replace(
                    picture=picture, has_tags=frame.has_tags and not job.request.strip
                )
                job.progress(picture.pixels.nbytes, count * picture.pixels.nbytes)

        return tiff_writing.write(target, job.destination.name, frames(), count)


@contextmanager
def only_frame(job: FileJob, kind: str, is_turned: bool) -> Iterator[tuple[Picture, Metadata]]:
    """Yield the frame of a TIFF that is to be saved in format `kind`, while its file is open."""
    with tiff_reading.open_tiff(job.source) as tiff:
        if (count := tiff_reading.count_frames(tiff, job.source)) > 1:
            raise ArgumentError(
                f"{job.source} is a multi-page TIFF of {count} frames, and {kind} keeps one"
            )
        picture, page, *_ = next(tiff_reading.frames(tiff, count, is_turned))
        change = job.request.change(picture.pixels.shape[:2], kind)
        yield picture, Metadata() if job.request.strip else tiff_tags.metadata_of(page, change)


def write(target: IO[bytes], picture: Picture, metadata: Metadata) -> None:
    """Save a picture that came from another format."""
    tiff_writing.write(target, "", iter([frame_for(picture, metadata)]), 1)


def frame_for(picture: Picture, metadata: Metadata) -> Frame:
    """A padded picture from another format, with a page that holds its metadata as tags."""
    page = tiff_tags.page_for(picture, metadata)
    # The page's tags already allow for the turn and the borders.
    settled = replace(picture, borders=(0, 0, 0, 0), orientation=1)
    return Frame(settled, page, nested=nested_tags(picture, metadata.exif))


def _axes_across_pages(tiff: TiffFile) -> tuple[int, int] | None:
    """The positions of Y and X in an array that tifffile saved, or None if they are a page's axes.

    For example, a YXC array may be stored as one page of shape XC for each Y.
    """
    page = tiff.pages.first
    if not page.is_shaped:
        return None
    names, rows = str(tiff_descriptions.shaped(page).get("axes")), tiff_descriptions.row_axis(page)
    axes = names.find("Y"), names.find("X")
    return None if rows is None or -1 in axes or axes == (rows, rows + 1) else axes


def _pad_across_pages(
    job: FileJob, target: IO[bytes], tiff: TiffFile, axes: tuple[int, int]
) -> Change:
    page, request = tiff.pages.first, job.request
    if len(tiff.series) > 1:
        raise ArgumentError(f"{job.source} holds several arrays whose Y and X lie across pages")
    value = None if request.value is None else numbers(request.value)
    source = tiff.asarray()
    change = request.change(tuple(source.shape[axis] for axis in axes), "TIFF")
    array = padded_array(source, axes, request, value)
    frame = changed(next(tiff_reading.frames(tiff, 1)).picture, change)
    fields = tiff_descriptions.shaped(page) | {"shape": array.shape, "truncated": False}
    copied = [] if request.strip else tiff_tags.copied(page, frame, "")
    imwrite(
        target,
        array,
        byteorder=tiff.byteorder,
        photometric=PHOTOMETRIC.MINISBLACK,
        compression=page.compression > 1,
        description=json.dumps(fields),
        metadata=None,
        software=False,
        extratags=[tag for tag in copied if b'"shape":' not in _text(tag)],
        **tiff_tags.resolution(page, frame),
    )
    return change


def _text(tag: tiff_tags.ExtraTag) -> bytes:
    return tag.value if isinstance(tag.value, bytes) else b""
