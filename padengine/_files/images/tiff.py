"""Padding an image whose source or destination is a TIFF."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, imwrite

from padengine._errors import ArgumentError
from padengine._files.images import tiff_descriptions, tiff_reading, tiff_tags, tiff_writing
from padengine._files.images.exif import nested_tags
from padengine._files.images.metadata import Metadata
from padengine._files.images.padding import padded, padded_array
from padengine._files.images.picture import Picture
from padengine._files.images.tiff_reading import Frame
from padengine._files.request import FileJob, numbers


def pad_stack(job: FileJob, target: IO[bytes]) -> Picture:
    """From one TIFF to another, with any number of frames. Returns the first, padded."""
    with tiff_reading.open_tiff(job.source) as tiff:
        count = tiff_reading.count_frames(tiff, job.source)
        if axes := _axes_across_pages(tiff):
            return _pad_across_pages(job, target, tiff, axes)
        # In a mask, a border is valid only if the user chose a visible fill.
        is_valid = job.request.value not in (None, "transparent")
        mask_request = job.request._replace(value="white" if is_valid else None)

        def frames() -> Iterator[Frame]:
            for frame in tiff_reading.frames(tiff, count):
                picture = padded(frame.picture, mask_request if frame.page.is_mask else job.request)
                yield frame._replace(picture=picture)
                job.progress(picture.pixels.nbytes, count * picture.pixels.nbytes)

        return tiff_writing.write(target, job.destination.name, frames(), count)


def only_frame(tiff: TiffFile, source: Path, kind: str) -> Frame:
    """The frame of a TIFF that is to be saved in format `kind`."""
    if (count := tiff_reading.count_frames(tiff, source)) > 1:
        raise ArgumentError(
            f"{source} is a multi-page TIFF of {count} frames, and {kind} keeps one; try .tif"
        )
    return next(tiff_reading.frames(tiff, count))


def write(target: IO[bytes], picture: Picture, metadata: Metadata) -> None:
    """Save a picture that came from another format."""
    page = tiff_tags.page_for(picture, metadata)
    # The page's tags already allow for the turn and the borders.
    settled = replace(picture, borders=(0, 0, 0, 0), orientation=1)
    frame = Frame(settled, page, nested=nested_tags(picture, metadata.exif))
    tiff_writing.write(target, "", iter([frame]), 1)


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
) -> Picture:
    page, request = tiff.pages.first, job.request
    if len(tiff.series) > 1:
        raise ArgumentError(f"{job.source} holds several arrays whose Y and X lie across pages")
    value = None if request.value is None else numbers(request.value)
    array, borders = padded_array(tiff.asarray(), axes, request, value)
    # It stands for the result's height and width, and holds no pixels.
    pixels = np.empty((array.shape[axes[0]], array.shape[axes[1]], 0))
    frame = replace(next(tiff_reading.frames(tiff, 1)).picture, pixels=pixels, borders=borders)
    fields = tiff_descriptions.shaped(page) | {"shape": array.shape, "truncated": False}
    tags = [tag for tag in tiff_tags.copied(page, frame, "") if b'"shape":' not in _text(tag)]
    imwrite(
        target,
        array,
        byteorder=tiff.byteorder,
        photometric=PHOTOMETRIC.MINISBLACK,
        compression=page.compression > 1,
        description=json.dumps(fields),
        metadata=None,
        software=False,
        extratags=tags,
        **tiff_tags.resolution(page, frame),
    )
    return frame


def _text(tag: tiff_tags.ExtraTag) -> bytes:
    return tag.value if isinstance(tag.value, bytes) else b""
