"""Images, padded in height and width as a viewer shows them."""

import logging
import re
from importlib import import_module
from pathlib import Path
from types import ModuleType

from padengine._extras import needs_extra
from padengine._files.destination import Output, Staged
from padengine._files.job import Fate, FileJob, notify
from padengine._files.sidecars import COPIED, MAKE_A_MAP, OVERVIEWS, Sidecars
from padengine._places import Change

with needs_extra("images"):
    from PIL import Image, ImageFile

    from padengine._files.images import animations, boxes, jpeg, pillow, png
    from padengine._files.images.metadata import carried
    from padengine._files.images.picture import padded
    from padengine._files.images.pillow import Loaded

_MAGIC = {
    "TIFF": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "JPEG2000": (boxes.SIGNATURE, boxes.CODESTREAM),
}
_RPCS = re.compile(rb"<RPB>|<Global_RFM>")  # As DigitalGlobe, and Pleiades and SPOT, state them.
_WRITERS = {"PNG": png.write, "JPEG": jpeg.write, "AVIF": boxes.write_avif}
_WRITERS |= dict.fromkeys(("JPEG2000", "J2K"), boxes.write_jpeg2000)

# Pillow's size limit is meant for untrusted uploads. It would refuse the user's own large scan.
Image.MAX_IMAGE_PIXELS = None
# With Pillow's default, pixels reach NumPy 64 KB at a time, and are then copied once more.
ImageFile.MAXBLOCK = 2**22
# Silence the log. Serious faults raise an error, which the command prints as one line.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def container_of(source: Path) -> str | None:
    """The source's format if it is one of the two that can state a place: TIFF or JPEG2000."""
    with source.open("rb") as file:
        start = file.read(len(boxes.SIGNATURE))
    return next((kind for kind, magic in _MAGIC.items() if start.startswith(magic)), None)


def is_map(job: FileJob, beside: Sidecars) -> bool:
    """Whether the file, or a satellite's product file, holds something that only GDAL reads."""
    kind = container_of(source := job.source)
    test = _late("tiff").is_map if kind == "TIFF" else boxes.is_jpeg2000_map
    return bool(kind and (test(source) or any(_RPCS.search(h.read_bytes()) for h in beside.hints)))


def pad_file(job: FileJob, staged: Staged, beside: Sidecars) -> None:
    """Write the padded image, in the format that the job's destination names."""
    if beside.own.keys() & OVERVIEWS:
        notify(Fate.DROPPED, "the overviews")
    for ending in beside.new.keys() & COPIED:
        staged.add(beside.new[ending], beside.own[ending].read_bytes())
        if ending != ".prj":
            notify(Fate.COPIED, f"the {beside.new[ending].suffix} file")
    if beside.own.keys() & MAKE_A_MAP or is_map(job, beside):
        from padengine._files import maps

        maps.pad_file(job, staged, beside)
    elif container_of(job.source) == "TIFF" == job.kind:
        with Output(staged.path) as output:
            _late("tiff_writing").pad_stack(job, output)
    else:
        pad_picture(job, staged.path, load(job, is_turned=True))


def load(job: FileJob, *, is_turned: bool) -> Loaded:
    """The job's source. With `is_turned`, EXIF's orientation is applied."""
    if (container := container_of(job.source)) == "JPEG2000":
        return Loaded(boxes.read_jpeg2000(job.source), boxes.jpeg2000_metadata(job.source))
    loaded: Loaded = (_late("tiff") if container else pillow).read(job, is_turned=is_turned)
    return loaded


def pad_picture(job: FileJob, target: Path, loaded: Loaded) -> Change:
    """Pad a picture or an animation that is in memory, and write it to `target`."""
    change = job.change(loaded.picture.pixels.shape[:2], loaded.orientation)
    metadata = carried(loaded.metadata, job, change)
    with Output(target) as output:
        if loaded.animation:
            animations.pad(job, output, loaded._replace(metadata=metadata))
        else:
            write = _late("tiff_writing").write if job.kind == "TIFF" else _WRITERS.get(job.kind)
            (write or pillow.write)(job, output, padded(loaded.picture, job.request), metadata)
    return change


def _late(name: str) -> ModuleType:
    """A TIFF module, imported late: tifffile takes as long to load as a photo does to pad."""
    with needs_extra("images"):
        return import_module(f"{__name__}.{name}")
