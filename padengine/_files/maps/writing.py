"""Writing a map's pixels, border and mask through GDAL, a tile at a time."""

import io
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.enums import ColorInterp
from rasterio.io import MemoryFile
from rasterio.windows import Window
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from padengine import ArgumentError
from padengine._call.layout import tiles
from padengine._files import sidecars
from padengine._files.images import boxes, container_of, tiff_writing
from padengine._files.images.metadata import carried
from padengine._files.images.picture import (
    OPAQUE,
    TRANSPARENT,
    Model,
    Picture,
    Pixels,
    cannot_keep,
    fill_for,
)
from padengine._files.images.tags import Exif, Layout, find, place_note
from padengine._files.images.tiff import open_tiff
from padengine._files.job import FileJob, Padding, Reader, Region, Request, Shape, numbers
from padengine._files.maps import description
from padengine._files.maps.description import BAND
from padengine._files.maps.source import Page, has_mask, metadata_of

_MODELS = {
    (ColorInterp.red, ColorInterp.green, ColorInterp.blue): Model.RGB,
    (ColorInterp.cyan, ColorInterp.magenta, ColorInterp.yellow): Model.CMYK,
}
_LOSSLESS = ("NONE", "LZW", "DEFLATE", "PACKBITS", "LZMA", "ZSTD")
_LOSSLESS_JPEG2000 = {"quality": 100, "reversible": True, "ycbcr420": False, "write_metadata": True}
_PHOTOMETRICS = {Model.GREY: "MINISBLACK", Model.RGB: "RGB", Model.CMYK: "CMYK"}
_SCRATCH = "page.tif"  # GDAL adds a page, and writes JPEG 2000, only as a copy of a finished file.
_BLOCK = 256
_VALID = 255
# GDAL's mark of a mask that serves all bands, for as many as a picture has.
_SHARED_MASK, _MOST_PICTURE_BANDS = 2, 4


class _Border(NamedTuple):
    picture: Picture  # One pixel of the result, which may have gained alpha or a palette entry.
    value: Any  # The number in each band.
    needs_mask: bool


def sample_of(page: Page) -> Picture:
    """One pixel of the map, as a picture that says what its numbers mean."""
    dataset, tiff, tree, _ = page
    if tree.findall(BAND)[0].get("dataType") == "CInt32":
        raise ArgumentError("samples of type CInt32 would be rounded; convert them to CFloat64")
    pixels, colours = dataset.read(window=((0, 1), (0, 1))).T, dataset.colorinterp
    model = _MODELS.get(colours[:3], Model.GREY)
    stated = dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS")
    bits = int(stated) if stated and pixels.dtype.kind == "u" else 8 * pixels.itemsize
    palette = None
    if tree.find(f"{BAND}[1]/ColorTable") is not None:
        model = Model.PALETTE
        palette = np.array([*dataset.colormap(1).values()], np.uint16) * np.uint16(OPAQUE // 255)
    has_alpha = colours[model.channels :][:1] == (ColorInterp.alpha,)
    is_premultiplied = bool(has_alpha and tiff and EXTRASAMPLE.ASSOCALPHA in tiff.extrasamples[:1])
    picture = Picture(pixels, model, bits, has_alpha, is_premultiplied, palette)
    return with_nodata(replace(picture, bits=8, maximum=1) if bits == 1 else picture, tree)


def with_nodata(picture: Picture, tree: Element) -> Picture:
    """`picture` with the nodata in the description, if its samples can hold that."""
    together = tree.findtext("Metadata/MDI[@key='NODATA_VALUES']", "").split()
    texts: list[Any] = together or [band.findtext("NoDataValue") for band in tree.findall(BAND)]
    values: list[Any] = [numbers(text) if text else None for text in texts][: picture.channels]
    if all(value is None for value in values) or len(values) < picture.channels:
        return picture
    values = [value or 0 for value in values]
    if picture.pixels.dtype.kind in "iu":
        least = -picture.top - 1 if picture.pixels.dtype.kind == "i" else 0
        if not all(least <= value <= picture.top and not value % 1 for value in values):
            return picture
        values = [int(value) * (255 if picture.bits == 1 else 1) for value in values]
    else:  # The text of the largest float is often rounded up.
        most = float(np.finfo(picture.pixels.dtype).max)
        values = [min(max(value, -most), most) if np.isfinite(value) else value for value in values]
    if picture.has_alpha:
        values[picture.model.channels] = 0
    return replace(picture, nodata=values)


def _is_transparent(request: Request) -> bool:
    """Whether `--value` asks for a border that is not data."""
    return (request.value or "").strip().lower() in TRANSPARENT


def value_for(job: FileJob, picture: Picture, dataset: Any) -> tuple[str | None, bool]:
    """What `--value` means in a map, as a picture's `--value`, and whether a mask is needed."""
    text, is_masked = job.request.value, has_mask(dataset)
    if _is_transparent(job.request):
        is_hidden = picture.nodata is not None or picture.has_transparency or is_masked
        has_room = picture.model in (Model.GREY, Model.RGB) or not container_of(job.source)
        if is_hidden or not (picture.is_plain and has_room):  # It gains no alpha.
            return None, not is_hidden or (is_masked and not job.request.strip)
    elif text and picture.palette is not None and re.fullmatch(r"\s*\d{1,5}\s*", text):
        text = f"index:{text.strip()}"  # A map's indices are classes.
    return text, is_masked and not job.request.strip


def _border_for(job: FileJob, page: Page) -> _Border:
    """The border around `page`, whose description gains any new alpha band or palette entry."""
    picture, (dataset, _, tree, _), value = sample_of(page), page, None
    text, needs_mask = value_for(job, picture, dataset)
    if picture.palette is not None:
        # A colour may take an entry only if no pixel uses it. The default takes none.
        is_used = np.full(len(picture.palette), text is None or text.lower().startswith("index:"))
        for _, window in () if is_used.all() else dataset.block_windows(1):
            is_used[np.minimum(dataset.read(1, window=window), len(is_used) - 1)] = True
        used = np.flatnonzero(is_used).astype(picture.pixels.dtype)
        picture = replace(picture, pixels=used[None, :, None].repeat(picture.channels, axis=2))
    if job.request.has_fill:
        picture, value = fill_for(picture, text)
    for table in tree.findall(f"{BAND}[1]/ColorTable"):
        if picture.palette is None:
            raise ArgumentError(f"--value is {text}; a map's palette cannot be partly transparent")
        entries = ({f"c{n}": str(c) for n, c in enumerate(row, 1)} for row in picture.palette >> 8)
        table[:] = [Element("Entry", entry) for entry in entries]
    if picture.channels > dataset.count:
        alpha = SubElement(tree, BAND, tree.findall(BAND)[0].attrib, band=str(picture.channels))
        SubElement(alpha, "ColorInterp").text = "Alpha"
    if job.request.strip:
        tree[:] = tree.findall(BAND)
        for band in tree:
            band[:] = [node for node in band if node.tag in description.HOW_TO_SHOW]
    return _Border(picture, value, needs_mask)


def write_tiff(job: FileJob, path: Path, pages: list[Page]) -> None:
    """Write `pages` as one GeoTIFF, with their masks, and the tags that GDAL does not carry."""
    scratch, tables = path.with_name(_SCRATCH), []
    for number, page in enumerate(pages):
        border = _border_for(job, page)
        if page.tiff:
            tables.append(tiff_writing.copied(job, page.tiff, border.picture, page.change))
        else:
            tables.append(tiff_writing.as_tags(carried(metadata_of(job, page), job, page.change)))
        options = _layout(page, border.picture, tables[0].byteorder)
        _write_page(job, scratch if number else path, page, border, options)
        if number:
            _copy(scratch, path.name, "GTiff", append_subdataset=True, **options)
            scratch.unlink()
    if any(exif.tags for exif in tables):
        _add_tags(path, iter(tables))


def write_jpeg2000(job: FileJob, path: Path, page: Page) -> bool:
    """Write `page` without loss. Returns whether it needs a mask beside it."""
    border = _border_for(job, page)
    metadata = carried(metadata_of(job, page), job, page.change)
    if border.picture.pixels.dtype.kind not in "iu" or border.picture.pixels.itemsize > 2:
        raise cannot_keep(job.kind, "sample type")
    if metadata.icc_profile:
        raise cannot_keep(job.kind, "colour profile")
    scratch, options = path.with_name(_SCRATCH), _layout(page, border.picture, "<")
    _write_page(job, scratch, page, border._replace(needs_mask=False), options)
    codec = "J2K" if job.kind == "J2K" else "JP2"
    _copy(scratch, path.name, "JP2OpenJPEG", codec=codec, **_LOSSLESS_JPEG2000)
    scratch.unlink()
    with path.open("ab") as file:
        file.write(boxes.metadata_boxes(metadata))
    return border.needs_mask


def write_mask_file(job: FileJob, path: Path, page: Page) -> None:
    """Write the padded mask beside the result `path`, as a TIFF that GDAL takes for one."""
    bands = range(1, max(page.dataset.count, _MOST_PICTURE_BANDS) + 1)
    options: dict[str, Any] = {"width": page.change.width, "height": page.change.height}
    options |= {"count": 1, "dtype": "uint8", "bigtiff": "if_safer"}
    options |= {"tiled": True, "compress": "deflate"}
    with _opened(sidecars.sidecar(path, sidecars.MASK), "w", **options) as (file, _):
        file.update_tags(**{f"INTERNAL_MASK_FLAGS_{band}": _SHARED_MASK for band in bands})
        for tile, window in _mask_tiles(job, page.dataset, file.block_shapes[0]):
            file.write(tile, 1, window=window)


def _write_page(
    job: FileJob, path: Path, page: Page, border: _Border, options: dict[str, Any]
) -> None:
    """Write `page` as a GeoTIFF that is created with `options`."""
    dataset, picture, tree = page.dataset, border.picture, deepcopy(page.tree)
    if "MINIS" in options.get("PHOTOMETRIC", "") and picture.palette is not None:
        description.remove(tree, description.HOW_TO_SHOW)  # GDAL only shows these with a palette.
    # What a TIFF cannot hold is added later, in an .aux.xml file.
    no_sidecar = rasterio.Env(GDAL_PAM_ENABLED=False)
    with description.as_dataset(tree) as empty, MemoryFile() as file, no_sidecar:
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
        _opened(path, "r+") as (file, errors),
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

    is_data = job.request.value is not None and not _is_transparent(job.request)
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
        options["BLOCKYSIZE"] = min(max(tiff_writing.STRIP_BYTES // row_bytes, 1), change.height)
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
    """Add tags to each page. A table has no room to grow, so all move to the file's end."""
    with open_tiff(path) as tiff, path.open("rb+") as file:
        layout, pages = Layout(tiff.byteorder, tiff.is_bigtiff), []
        for page in tiff.pages:
            exif = Exif() if page.aspage().is_mask else next(tables)
            added = place_note(file, exif)
            own, _ = layout.read(file, page.offset)
            pages.append([tag for tag in own if find(added, tag.code) is None] + added)
        layout.chain(file, pages)


@contextmanager
def _opened(path: Path, mode: str, **options: Any) -> Iterator[tuple[Any, list[OSError]]]:
    """Yield the GeoTIFF at `path`, and the errors of its writes, which are raised at the end.

    GDAL can lose the error of a full disk when it closes a file, so it writes through Python.
    """
    errors: list[OSError] = []

    def opener(name: str, mode: str = "r") -> io.FileIO:
        file = _CheckedFile(path.parent / name, mode.replace("t", ""))
        file.errors = errors
        return file

    try:
        with (
            rasterio.Env(GTIFF_DIRECT_IO=False),  # It reads many ranges at once; openers cannot.
            rasterio.open(path.name, mode, driver="GTiff", opener=opener, **options) as dataset,
        ):
            yield dataset, errors
    finally:
        if errors:
            raise errors[0]


def _copy(path: Path, name: str, driver: str, **options: Any) -> None:
    """Copy the GeoTIFF at `path` to a file called `name` beside it, in another format or page."""
    with _opened(path, "r") as (dataset, _):
        target = dataset.name.removesuffix(path.name) + name
        rasterio.shutil.copy(dataset, target, driver=driver, **options)


class _CheckedFile(io.FileIO):
    """Hides an error from GDAL. Told of it, libtiff would print lines of its own."""

    errors: list[OSError]

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.errors.append(OSError(error.errno, error.strerror))
            self.seek(len(rest), io.SEEK_CUR)
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.errors.append(OSError(error.errno, error.strerror))
            return 0
