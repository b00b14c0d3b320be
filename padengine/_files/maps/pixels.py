"""Writing a map's pixels and mask through GDAL, a tile at a time."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.io import MemoryFile
from rasterio.windows import Window
from tifffile import PHOTOMETRIC, TiffPage

from padengine._arguments.lazy import narrowed
from padengine._call.layout import Shape, tiles
from padengine._call.pieces import padding_over
from padengine._files import tile_sizes
from padengine._files.images.padding import gathered
from padengine._files.images.picture import Model, Picture, Pixels
from padengine._files.images.tiff_writing import CLASSIC_BYTES
from padengine._files.maps.description import BAND, HOW_TO_SHOW, as_dataset
from padengine._files.maps.fills import is_transparent
from padengine._files.maps.source import mask_bands
from padengine._files.request import Request

_LOSSLESS = (
    None,
    "LZW",
    "DEFLATE",
    "PACKBITS",
    "LZMA",
    "ZSTD",
    "CCITTRLE",
    "CCITTFAX3",
    "CCITTFAX4",
)
_STRIP_BYTES = 2**18
_BLOCK = 256
_VALID = 255


class Bands(NamedTuple):
    """Bands or masks that are still in their file, as an array of bands, rows and columns."""

    read: Callable[..., Pixels]
    shape: Shape
    dtype: np.dtype[Any]

    def __getitem__(self, region: Any) -> Pixels:  # type: ignore[override]
        return self.read(window=Window.from_slices(*region[1:]))


def bands_of(dataset: Any, picture: Picture) -> Bands:
    """The bands of `dataset`, and an opaque one if `picture` has gained alpha."""

    def read(window: Window) -> Any:
        cells = dataset.read(window=window)
        return (
            cells
            if len(cells) == picture.channels
            else np.insert(cells, len(cells), picture.top, 0)
        )

    return Bands(read, (picture.channels, *dataset.shape), picture.pixels.dtype)


def padded_tiles(
    bands: Bands, request: Request, value: Any, block: Shape
) -> Iterator[tuple[Pixels, Window]]:
    """Each tile of the padded `bands`, with its place. A tile is whole blocks of shape `block`."""
    fill = None if value is None else np.reshape(np.array(value, object), (-1, 1, 1)).tolist()
    padding = request.of_image(bands, (1, 2), fill)
    shape = tuple(span.length for span in padding.box)
    tile = tile_sizes.of_whole_chunks(shape, (shape[0], *block), bands.dtype.itemsize)
    for region in tiles(shape, tile):
        yield (
            gathered(*narrowed(bands, padding_over(padding, region))),
            Window.from_slices(*region[1:]),
        )


def mask_tiles(dataset: Any, request: Request, block: Shape) -> Iterator[tuple[Pixels, Window]]:
    """Each tile of the padded masks of `dataset`: one for each band, or one for them all.

    A constant border counts as data only if the user chose a visible `--value`.
    """
    indexes = mask_bands(dataset)

    def read(window: Window) -> Any:
        if indexes:
            return dataset.read_masks(indexes, window=window)
        return dataset.dataset_mask(window=window)[None]

    masks = Bands(read, (len(indexes) or 1, *dataset.shape), np.dtype(np.uint8))
    is_data = request.value is not None and not is_transparent(request)
    return padded_tiles(masks, request, _VALID * is_data if request.has_fill else None, block)


def create_tiff(
    path: Path, tree: Element, dataset: Any, picture: Picture, page: TiffPage | None, byteorder: str
) -> dict[str, Any]:
    """Create a GeoTIFF with no pixels yet, laid out as `dataset` is, and return the options.

    `page` is the dataset's page, if it is a TIFF.
    """
    stored = dataset.tags(ns="IMAGE_STRUCTURE") | dataset.tags(1, ns="IMAGE_STRUCTURE")
    compression = stored.get("COMPRESSION") if page else "DEFLATE"
    is_exact = compression in _LOSSLESS and not (
        str(compression).startswith("CCITT") and picture.channels > 1
    )
    options: dict[str, Any] = {
        "COPY_SRC_MDD": True,
        "ENDIANNESS": {"<": "LITTLE", ">": "BIG"}[byteorder],
    }
    options |= {key: stored[key] for key in ("NBITS", "INTERLEAVE") if key in stored}
    if picture.channels == 1:  # GDAL would mark it as planar, which Pillow cannot read.
        options["INTERLEAVE"] = "PIXEL"
    options["COMPRESS"] = (compression or "NONE") if is_exact else "DEFLATE"
    if is_exact and "PREDICTOR" in stored:
        options["PREDICTOR"] = stored["PREDICTOR"]
    height, width = int(tree.attrib["rasterYSize"]), int(tree.attrib["rasterXSize"])
    row_bytes = width * picture.channels * picture.pixels.itemsize
    if page and not page.is_tiled:
        options["BLOCKYSIZE"] = min(max(_STRIP_BYTES // row_bytes, 1), height)
    else:
        rows, columns = (n if page and not n % 16 else _BLOCK for n in dataset.block_shapes[0])
        options |= {"TILED": True, "BLOCKYSIZE": rows, "BLOCKXSIZE": columns}
    is_large = height * row_bytes * (1.5 if compression else 1.2) > CLASSIC_BYTES
    options["BIGTIFF"] = "YES" if is_large or (page and page.parent.is_bigtiff) else "IF_NEEDED"
    if picture.model in (Model.GREY, Model.RGB, Model.CMYK):
        options["PHOTOMETRIC"] = (
            "MINISBLACK" if picture.model is Model.GREY else picture.model.value
        )
    if page:
        if picture.is_premultiplied:
            options["ALPHA"] = "PREMULTIPLIED"
        if page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
            options["PHOTOMETRIC"] = PHOTOMETRIC(page.photometric).name
            tree = deepcopy(tree)  # GDAL shows these as having a palette, which they must not gain.
            for band in tree.findall(BAND)[:1] if picture.palette is not None else ():
                band[:] = [node for node in band if node.tag not in HOW_TO_SHOW]
    # What a TIFF cannot hold is added later, by `result.finish`.
    with as_dataset(tree) as empty, MemoryFile() as file, rasterio.Env(GDAL_PAM_ENABLED=False):
        rasterio.shutil.copy(empty, file.name, driver="GTiff", sparse_ok=True, **options)
        path.write_bytes(file.read())
    return options
