"""GDAL's access to files.

GDAL opens the overviews and masks beside an image with any of its drivers, and some of those fetch
other paths and URLs. So it reads a virtual folder, which holds only files that we have checked.
It can lose the error of a full disk when it closes a file, so it writes through Python.
"""

import io
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.sax.saxutils import escape

import rasterio
import rasterio.shutil
from rasterio.io import MemoryFile

_SETTINGS = {
    "GDAL_CACHEMAX": 96 * 2**20,
    "GDAL_NUM_THREADS": min(os.cpu_count() or 1, 4),
    "GTIFF_DIRECT_IO": True,  # Uncompressed pixels skip the cache, and are read twice as fast.
    # The user's own settings must not hide a sidecar or a mask.
    "GDAL_TIFF_INTERNAL_MASK": True,
    "GDAL_PAM_ENABLED": True,
    "GDAL_DISABLE_READDIR_ON_OPEN": False,
}
# GDAL's /vsisparse/ reads a file that lists such regions as if it held their bytes.
_REGION = (
    "<SubfileRegion><Filename>{0}</Filename><RegionLength>{1}</RegionLength>"
    "<SourceOffset>0</SourceOffset><DestinationOffset>0</DestinationOffset></SubfileRegion>"
)
# rasterio's openers are not safe to register from two threads. And one map's tiles
# are in memory at a time.
_LOCK = threading.Lock()

# Silence the log. Serious faults raise an error, which the command prints as one line.
logging.getLogger("rasterio").addHandler(logging.NullHandler())


@contextmanager
def using_gdal() -> Iterator[None]:
    """The `with` in which GDAL is used, by one thread at a time."""
    with _LOCK, rasterio.Env(**_SETTINGS):
        yield


@contextmanager
def reading(image: Path, driver: str, beside: dict[str, Any], header: bytes = b"") -> Iterator[Any]:
    """Yield `image`, opened by `driver` alone, in a folder whose other files are `beside`.

    Those are paths or bytes. `header` takes the place of the image's first bytes.
    """
    folder = os.urandom(8).hex()
    with ExitStack() as stack:

        def region(part: Path | bytes) -> str:
            if isinstance(part, Path):
                return _REGION.format(escape(os.path.abspath(part)), part.stat().st_size)
            return _REGION.format(stack.enter_context(MemoryFile(part)).name, len(part))

        def show(name: str, *parts: Path | bytes) -> str:
            """Where the `parts` overlap, the first counts."""
            link = os.fsencode(f"<VSISparseFile>{''.join(map(region, parts))}</VSISparseFile>")
            return f"/vsisparse/{stack.enter_context(MemoryFile(link, folder, _plain(name))).name}"

        for name, file in beside.items():
            show(name, file)
        shown = show(image.name, header, image) if header else show(image.name, image)
        yield stack.enter_context(rasterio.open(shown, driver=driver))


def _plain(name: str) -> str:
    """`name` without the characters that GDAL or rasterio would read as syntax."""
    return quote(os.fsencode(name)).replace("%", "_")


@contextmanager
def writing(path: Path, mode: str, **options: Any) -> Iterator[tuple[Any, list[OSError]]]:
    """Yield the GeoTIFF at `path`, and the errors of its writes, which are raised at the end."""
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


def copy(path: Path, name: str, driver: str, **options: Any) -> None:
    """Copy the GeoTIFF at `path` to a file called `name` beside it, in another format or page."""
    with writing(path, "r") as (dataset, _):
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
