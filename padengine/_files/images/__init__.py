"""Images, padded in height and width as a viewer shows them."""

import logging
from pathlib import Path
from types import ModuleType
from typing import IO

from padengine._extras import needs_extra
from padengine._files.destination import Output, Staged
from padengine._files.job import Fate, FileJob, notify
from padengine._files.sidecars import MAKE_A_MAP, OVERVIEWS, Sidecars
from padengine._places import Change

with needs_extra("images"):
    from PIL import Image, ImageFile

    from padengine._files.images import animations, avif, jpeg, jpeg2000, pillow_writing, png, pnm
    from padengine._files.images.colours import padded
    from padengine._files.images.metadata import Metadata, carried
    from padengine._files.images.picture import Picture
    from padengine._files.images.pillow_reading import Loaded, read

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


def pad_file(job: FileJob, staged: Staged, beside: Sidecars) -> None:
    """Write the padded image, in the format that the job's destination names."""
    if beside.own.keys() & OVERVIEWS:
        notify(Fate.DROPPED, "the overviews")
    if beside.own.keys() & MAKE_A_MAP or is_map(job.source):
        from padengine._files import maps

        maps.pad_file(job, staged, beside)
    elif container_of(job.source) == "TIFF" == job.kind:
        with Output(staged.path) as output:
            _tiff().pad_stack(job, output)
    else:
        pad_picture(job, staged.path, load(job, is_turned=True))


def load(job: FileJob, *, is_turned: bool) -> Loaded:
    """The job's source. With `is_turned`, EXIF's orientation is applied."""
    if (container := container_of(job.source)) == "JPEG2000":
        return Loaded(jpeg2000.read(job.source), jpeg2000.metadata_of(job.source))
    return _tiff().read(job, is_turned) if container else read(job.source, is_turned=is_turned)


def pad_picture(job: FileJob, target: Path, loaded: Loaded) -> Change:
    """Pad a picture or an animation that is in memory, and write it to `target`."""
    change = job.change(loaded.picture.pixels.shape[:2], loaded.orientation)
    metadata = carried(loaded.metadata, job, change)
    with Output(target) as output:
        if loaded.animation:
            animations.pad(job, output, loaded._replace(metadata=metadata), change)
        else:
            _write(job, output, padded(loaded.picture, job.request), metadata, change)
    return change


def _write(
    job: FileJob, target: IO[bytes], picture: Picture, metadata: Metadata, change: Change
) -> None:
    kind, quality = job.kind, job.request.quality
    if kind == "TIFF":
        _tiff().tiff_writing.write_picture(target, picture, metadata)
    elif kind == "PNG":
        png.write(target, png.encoded(picture), metadata, change)
    elif kind == "JPEG":
        jpeg.write(target, picture, metadata, change, quality)
    elif kind == "AVIF":
        avif.write(target, picture, metadata, quality)
    elif kind in ("JPEG2000", "J2K"):
        jpeg2000.write(target, kind, picture, metadata, change)
    elif kind == "PPM" and pnm.takes(picture):
        pnm.write(target, picture)
    else:
        pillow_writing.write(target, kind, picture, metadata, quality)


def _tiff() -> ModuleType:
    """The `tiff` module, imported late: tifffile takes as long to load as a photo does to pad."""
    with needs_extra("images"):
        from padengine._files.images import tiff
    return tiff
