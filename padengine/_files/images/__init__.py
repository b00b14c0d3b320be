"""Images, padded in height and width as a viewer shows them."""

import logging
from pathlib import Path
from types import ModuleType
from typing import IO, cast

from padengine._errors import ArgumentError, PadEngineError
from padengine._extras import needs_extra
from padengine._files.output import Output
from padengine._files.request import FileJob
from padengine._places import Change

with needs_extra("images"):
    from PIL import Image, ImageFile

    from padengine._files.images import pillow_reading, pillow_writing, png
    from padengine._files.images.metadata import Metadata
    from padengine._files.images.padding import padded
    from padengine._files.images.picture import Picture

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

# Pillow's size limit is meant for untrusted uploads. It would refuse the user's own large scan.
Image.MAX_IMAGE_PIXELS = None
# With Pillow's default, pixels reach NumPy 64 KB at a time, and are then copied once more.
ImageFile.MAXBLOCK = 2**22
# Silence the log. Serious faults raise an error, which the command prints as one line.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def pad_file(job: FileJob, target: Path) -> Change:
    """Write the padded image to `target`, in the format that the job's destination names."""
    with job.source.open("rb") as file:
        is_tiff = file.read(4) in _TIFF_MAGIC
    try:
        with Output(target) as output:
            return (_pad_tiff if is_tiff else _pad_other)(job, output).change
    except (PadEngineError, MemoryError):
        raise
    except Exception as error:  # Codecs raise anything from OSError to SyntaxError.
        if getattr(error, "errno", None):
            raise
        raise ArgumentError(f"cannot pad {job.source}: {error}") from error


def _pad_tiff(job: FileJob, target: IO[bytes]) -> Picture:
    if (kind := _format_of(job.destination)) == "TIFF":
        return cast(Picture, _tiff().pad_stack(job, target))
    with _tiff().tiff_reading.open_tiff(job.source) as opened:
        frame = _tiff().only_frame(opened, job.source, kind)
        return _pad_picture(job, target, frame.picture, _tiff().tiff_tags.metadata_of(frame.page))


def _pad_other(job: FileJob, target: IO[bytes]) -> Picture:
    loaded = pillow_reading.read(job.source)
    if not loaded.animation:
        return _pad_picture(job, target, loaded.picture, loaded.metadata)
    from padengine._files.images import animations

    return animations.pad(job, target, _format_of(job.destination), loaded)


def _pad_picture(job: FileJob, target: IO[bytes], picture: Picture, metadata: Metadata) -> Picture:
    kind = _format_of(job.destination)
    picture = padded(picture, job.request)
    if kind == "TIFF":
        _tiff().write(target, picture, metadata)
    elif kind == "PNG":
        png.write(target, picture, metadata)
    else:
        pillow_writing.write(target, kind, picture, metadata, job.destination.suffix)
    return picture


def _tiff() -> ModuleType:
    """The `tiff` module, imported late: tifffile takes as long to load as a photo does to pad."""
    with needs_extra("images"):
        from padengine._files.images import tiff
    return tiff


def _format_of(destination: Path) -> str:
    """The format that the extension names, in either case."""
    suffix = destination.suffix.lower()
    Image.preinit()
    # The commonest first, as the full list loads every plugin.
    name = (Image.EXTENSION | {".tif": "TIFF", ".tiff": "TIFF"}).get(suffix)
    name = name or Image.registered_extensions().get(suffix)
    if name not in pillow_reading.FORMATS:
        raise ArgumentError(
            f"{destination} needs the extension of an image format: "
            f"{', '.join(pillow_reading.FORMATS)}"
        )
    return name
