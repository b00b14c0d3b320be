"""Writing a map's pixels and mask through GDAL, a tile at a time."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.io import MemoryFile
from rasterio.windows import Window
from tifffile import PHOTOMETRIC

from padengine._call.layout import tiles
from padengine._files import sidecars
from padengine._files.images import jpeg2000, maker_notes, tiff_reading, tiff_tags, tiff_writing
from padengine._files.images.exif import Exif
from padengine._files.images.metadata import carried
from padengine._files.images.picture import Model, Picture, Pixels, cannot_keep
from padengine._files.images.tags import Layout, find
from padengine._files.job import FileJob
from padengine._files.maps import access, description, fills
from padengine._files.maps.source import Page, metadata_of
from padengine._files.padding import Padding, Reader, Region, Shape

_LOSSLESS = ("NONE", "LZW", "DEFLATE", "PACKBITS", "LZMA", "ZSTD")
_LOSSLESS_JPEG2000 = {"quality": 100, "reversible": True, "ycbcr420": False, "write_metadata": True}
_PHOTOMETRICS = {Model.GREY: "MINISBLACK", Model.RGB: "RGB", Model.CMYK: "CMYK"}
_SCRATCH = "page.tif"  # GDAL adds a page, and writes JPEG 2000, only as a copy of a finished file.
_STRIP_BYTES = 2**18
_BLOCK = 256
_VALID = 255
# GDAL's mark of a mask that serves all bands, for as many as a picture has.
_SHARED_MASK, _MOST_PICTURE_BANDS = 2, 4


def write_tiff(job: FileJob, path: Path, pages: list[Page]) -> None:
    """Write `pages` as one GeoTIFF, with their masks, and the tags that GDAL does not carry."""
    scratch, tables = path.with_name(_SCRATCH), []
    for number, page in enumerate(pages):
        border = fills.border_for(job, page)
        if page.tiff:
            tables.append(tiff_tags.copied(job, page.tiff, border.picture, page.change))
        else:
            tables.append(tiff_tags.as_tags(carried(metadata_of(job, page), job, page.change)))
        options = _layout(page, border.picture, tables[0].byteorder)
        _write_page(job, scratch if number else path, page, border, options)
        if number:
            access.copy(scratch, path.name, "GTiff", append_subdataset=True, **options)
            scratch.unlink()
    if any(exif.tags for exif in tables):
        _add_tags(path, iter(tables))


def write_jpeg2000(job: FileJob, path: Path, page: Page) -> bool:
    """Write `page` without loss. Returns whether it needs a mask beside it."""
    border = fills.border_for(job, page)
    metadata = carried(metadata_of(job, page), job, page.change)
    if border.picture.pixels.dtype.kind not in "iu" or border.picture.pixels.itemsize > 2:
        raise cannot_keep(job.kind, "sample type")
    if metadata.icc_profile:
        raise cannot_keep(job.kind, "colour profile")
    scratch, options = path.with_name(_SCRATCH), _layout(page, border.picture, "<")
    _write_page(job, scratch, page, border._replace(needs_mask=False), options)
    codec = "J2K" if job.kind == "J2K" else "JP2"
    access.copy(scratch, path.name, "JP2OpenJPEG", codec=codec, **_LOSSLESS_JPEG2000)
    scratch.unlink()
    with path.open("ab") as file:
        file.write(jpeg2000.metadata_boxes(metadata, page.change))
    return border.needs_mask


def write_mask_file(job: FileJob, path: Path, page: Page) -> None:
    """Write the padded mask beside the result `path`, as a TIFF that GDAL takes for one."""
    bands = range(1, max(page.dataset.count, _MOST_PICTURE_BANDS) + 1)
    options: dict[str, Any] = {"width": page.change.width, "height": page.change.height}
    options |= {"count": 1, "dtype": "uint8", "bigtiff": "if_safer"}
    options |= {"tiled": True, "compress": "deflate"}
    with access.writing(sidecars.sidecar(path, sidecars.MASK), "w", **options) as (file, _):
        file.update_tags(**{f"INTERNAL_MASK_FLAGS_{band}": _SHARED_MASK for band in bands})
        for tile, window in _mask_tiles(job, page.dataset, file.block_shapes[0]):
            file.write(tile, 1, window=window)


def _write_page(
    job: FileJob, path: Path, page: Page, border: fills.Border, options: dict[str, Any]
) -> None:
    """Write `page` as a GeoTIFF that is created with `options`."""
    dataset, picture, tree = page.dataset, border.picture, deepcopy(page.tree)
    if "MINIS" in options.get("PHOTOMETRIC", "") and picture.palette is not None:
        description.remove(tree, description.HOW_TO_SHOW)  # GDAL only shows these with a palette.
    # What a TIFF cannot hold is added later, by `result.finish`.
    with (
        description.as_dataset(tree) as empty,
        MemoryFile() as file,
        rasterio.Env(GDAL_PAM_ENABLED=False),
    ):
        rasterio.shutil.copy(empty, file.name, driver="GTiff", sparse_ok=True, **options)
        path.write_bytes(file.read())

    def read(region: Region) -> Any:
        cells = dataset.read(window=Window.from_slices(*region[1:]))
        gains_alpha = len(cells) < picture.channels
        return np.insert(cells, len(cells), picture.top, 0) if gains_alpha else cells

    fill = np.reshape(np.array(border.value, object), (-1, 1, 1)).tolist()
    shape, dtype = (picture.channels, *dataset.shape), picture.pixels.dtype
    padding = job.request.along((1, 2), shape, dtype, None if border.value is None else fill)
    with (
        path.open("rb+") as written,
        ThreadPoolExecutor(1) as disk,  # It syncs while GDAL works, and not all at the end.
        access.writing(path, "r+") as (file, errors),
    ):
        syncs = []
        block = file.block_shapes[0]
        for tile, window in _tiles(padding, read, (picture.channels, *block)):
            file.write(tile, window=window)
            if errors:
                return
            syncs.append(disk.submit(os.fsync, written.fileno()))
            job.progress(tile.nbytes, int(np.prod(padding.shape)) * tile.itemsize)
        for tile, window in _mask_tiles(job, dataset, block) if border.needs_mask else ():
            file.write_mask(tile, window=window)
    for sync in syncs:
        sync.result()


def _tiles(padding: Padding, read: Reader, block: Shape) -> Iterator[tuple[Pixels, Window]]:
    """Each tile of the result, with its place. A tile is whole blocks of shape `block`."""
    for region in tiles(padding.shape, padding.tile_of(block)):
        yield padding.of(read, region), Window.from_slices(*region[-2:])


def _mask_tiles(job: FileJob, dataset: Any, block: Shape) -> Iterator[tuple[Pixels, Window]]:
    """Each tile of the padded mask. A constant border is data only with a visible `--value`."""

    def read(region: Region) -> Any:
        return dataset.dataset_mask(window=Window.from_slices(*region))

    is_data = job.request.value is not None and not fills.is_transparent(job.request)
    value = _VALID * is_data if job.request.has_fill else None
    return _tiles(job.request.along((0, 1), dataset.shape, np.dtype("u1"), value), read, block)


def _layout(page: Page, picture: Picture, byteorder: str) -> dict[str, Any]:
    """GDAL's options for a GeoTIFF that is laid out as `page` is."""
    dataset, tiff, _, change = page
    stored = dataset.tags(ns="IMAGE_STRUCTURE") | dataset.tags(1, ns="IMAGE_STRUCTURE")
    compression = stored.get("COMPRESSION", "NONE") if tiff else "DEFLATE"
    is_fax = compression.startswith("CCITT") and picture.channels == 1
    options = {key: stored[key] for key in ("NBITS", "INTERLEAVE", "PREDICTOR") if key in stored}
    options["COMPRESS"] = compression if compression in _LOSSLESS or is_fax else "DEFLATE"
    options |= {"ENDIANNESS": {"<": "LITTLE", ">": "BIG"}[byteorder], "COPY_SRC_MDD": True}
    if picture.channels == 1:  # GDAL would mark it as planar, which Pillow cannot read.
        options["INTERLEAVE"] = "PIXEL"
    row_bytes = change.width * picture.channels * picture.pixels.itemsize
    if tiff and not tiff.is_tiled:
        options["BLOCKYSIZE"] = min(max(_STRIP_BYTES // row_bytes, 1), change.height)
    else:
        rows, columns = (n if tiff and not n % 16 else _BLOCK for n in dataset.block_shapes[0])
        options |= {"TILED": True, "BLOCKYSIZE": rows, "BLOCKXSIZE": columns}
    most_bytes = change.height * row_bytes * (1.2 if compression == "NONE" else 1.5)
    is_big = most_bytes > tiff_writing.CLASSIC_BYTES or (tiff and tiff.parent.is_bigtiff)
    options["BIGTIFF"] = "YES" if is_big else "IF_NEEDED"
    if tiff and tiff.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
        options["PHOTOMETRIC"] = PHOTOMETRIC(tiff.photometric).name
    elif picture.model in _PHOTOMETRICS:
        options["PHOTOMETRIC"] = _PHOTOMETRICS[picture.model]
    if picture.is_premultiplied:
        options["ALPHA"] = "PREMULTIPLIED"
    return options


def _add_tags(path: Path, tables: Iterator[Exif]) -> None:
    """Add a table's tags to each page. One cannot grow where it is, so all move to the end."""
    with tiff_reading.open_tiff(path) as tiff, path.open("rb+") as file:
        layout, pages = Layout(tiff.byteorder, tiff.is_bigtiff), []
        for page in tiff.pages:
            exif = Exif() if page.aspage().is_mask else next(tables)
            added = maker_notes.place(file, exif.tags, exif.after_note)
            own, _ = layout.read(file, page.offset)
            pages.append([tag for tag in own if find(added, tag.code) is None] + added)
        layout.chain(file, pages)
