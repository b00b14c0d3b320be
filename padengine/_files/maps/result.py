"""What goes beside a map's result, and the check that GDAL finds everything in it."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from padengine._errors import ArgumentError
from padengine._files import sidecars
from padengine._files.destination import Staged
from padengine._files.image_formats import format_of
from padengine._files.maps import description, pixels, world_files
from padengine._files.maps.access import reading, writing
from padengine._files.maps.source import DRIVERS, mask_bands
from padengine._files.notices import Fate, notify
from padengine._files.request import FileJob
from padengine._files.sidecars import Sidecars, sidecar
from padengine._places import Change

_PER_DATASET = 2  # In GDAL's flags of a mask.
_MOST_PICTURE_BANDS = 4


def write_mask_file(job: FileJob, dataset: Any, path: Path, change: Change) -> None:
    """Write the padded masks beside the result `path`, as a TIFF that GDAL takes for them."""
    count, bands = len(mask_bands(dataset)) or 1, max(dataset.count, _MOST_PICTURE_BANDS)
    flags = {f"INTERNAL_MASK_FLAGS_{n + 1}": _PER_DATASET * (count == 1) for n in range(bands)}
    options = {"width": change.width, "height": change.height, "count": count, "dtype": "uint8"}
    options |= {"tiled": True, "compress": "deflate", "bigtiff": "if_safer"}
    with writing(sidecar(path, sidecars.MASK), "w", **options) as (file, _):
        file.update_tags(**flags)
        for tile, window in pixels.mask_tiles(dataset, job.request, file.block_shapes[0]):
            file.write(tile, window=window)


def copy_sidecars(staged: Staged, beside: Sidecars, change: Change) -> None:
    """Write the result's world file, and the sidecars that are only copied."""
    for ending, destination in beside.new.items():
        if ending in sidecars.WORLD_FILES:
            staged.add(destination, world_files.moved(beside.own[ending], change))
        else:
            staged.add(destination, beside.own[ending].read_bytes())
            if ending != ".prj":
                notify(Fate.COPIED, f"the {destination.suffix} file")


def finish(job: FileJob, staged: Staged, tree: Element) -> None:
    """Check that the result has all that `tree` describes, with an .aux.xml if it needs one."""
    kind, path = format_of(job.destination), staged.path
    written = {ending: sidecar(path, ending) for ending in (sidecars.AUX_XML, sidecars.MASK)}

    def missing() -> str | None:
        files: Any = {file.name: file for file in written.values() if file.exists()}
        with reading(path, DRIVERS[kind], files) as result:
            return description.difference(tree, result)

    if missing():
        written[sidecars.AUX_XML].write_bytes(description.as_aux_xml(tree))
        if name := missing():
            raise ArgumentError(f"{kind} cannot keep this map's {name}; try .tif, or pass --strip")
    staged.others.update({sidecar(job.destination, e): f for e, f in written.items() if f.exists()})
