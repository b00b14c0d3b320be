"""Images, padded in height and width as a viewer shows them."""

import logging
from pathlib import Path
from types import ModuleType
from typing import IO, cast

from padengine._extras import needs_extra
from padengine._files.image_formats import format_of
from padengine._files.output import Output
from padengine._files.request import FileJob
from padengine._places import Change

with needs_extra("images"):
    from PIL import Image, ImageFile

    from padengine._files.images import jpeg2000, pillow_reading, pillow_writing, png, pnm
    from padengine._files.images.metadata import Metadata, check_carried
    from padengine._files.images.padding import padded
    from padengine._files.images.picture import Picture

_MAGIC = {
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "JPEG2000": (jpeg2000.SIGNATURE, jpeg2000.CODESTREAM),
}

# Pillow's size limit is meant for untrusted uploads. It would refuse the user's own large scan.
Image.MAX_IMAGE_PIXELS = None
# With Pillow's default, pixels reach NumPy 64 KB at a time, and are then copied once more.
ImageFile.MAXBLOCK = 2**22
# Silence the log. Serious faults raise an error, which the command prints as one line.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def container_of(source: Path) -> str | None:
    """The source's format if it is one of the two that can state a place: TIFF or JPEG2000."""
    with source.open("rb") as file:
        start = file.read(len(jpeg2000.SIGNATURE))
    return next((kind for kind, magic in _MAGIC.items() if start.startswith(magic)), None)


def is_map(source: Path) -> bool:
    """Whether the file itself holds something that only GDAL reads rightly."""
    kind = container_of(source)
    return bool(kind and (_tiff() if kind == "TIFF" else jpeg2000).is_map(source))


def pad_file(job: FileJob, target: Path, *, is_turned: bool = True) -> Change:
    """Write the padded image to `target`, in the format that the job's destination names.

    With `is_turned`, EXIF's orientation is applied first.
    """
    kind, container = format_of(job.destination), container_of(job.source)
    if container == "TIFF" == kind:
        with Output(target) as output:
            return cast(Change, _tiff().pad_stack(job, output, is_turned))
    if container == "TIFF":
        with _tiff().only_frame(job, kind, is_turned) as (picture, metadata):
            return pad_picture(job, target, pillow_reading.Loaded(picture, metadata))
    if container:
        loaded = pillow_reading.Loaded(jpeg2000.read(job.source), jpeg2000.metadata_of(job.source))
        return pad_picture(job, target, loaded)
    return pad_picture(job, target, pillow_reading.read(job.source, is_turned=is_turned))


def pad_picture(job: FileJob, target: Path, loaded: pillow_reading.Loaded) -> Change:
    """Pad a picture or an animation that is in memory, and write it to `target`."""
    kind, metadata = (
        format_of(job.destination),
        Metadata() if job.request.strip else loaded.metadata,
    )
    change = job.request.change(loaded.picture.pixels.shape[:2], kind)
    check_carried(metadata, kind)
    with Output(target) as output:
        if loaded.animation:
            from padengine._files.images import animations

            animations.pad(job, output, kind, loaded._replace(metadata=metadata))
        else:
            write(job, output, padded(loaded.picture, job.request, kind), metadata)
    return change


def write(job: FileJob, target: IO[bytes], picture: Picture, metadata: Metadata) -> None:
    """Save a padded picture in the format that the job's destination names."""
    kind = format_of(job.destination)
    if kind == "TIFF":
        _tiff().write(target, picture, metadata)
    elif kind == "PNG":
        png.write(target, picture, metadata)
    elif kind in ("JPEG2000", "J2K"):
        jpeg2000.write(target, kind, picture, metadata)
    elif kind == "PPM" and pnm.takes(picture):
        pnm.write(target, picture)
    else:
        pillow_writing.write(target, kind, picture, metadata, job.request.quality)


def _tiff() -> ModuleType:
    """The `tiff` module, imported late: tifffile takes as long to load as a photo does to pad."""
    with needs_extra("images"):
        from padengine._files.images import tiff
    return tiff
