"""GDAL's access to files.

GDAL opens the overviews and masks beside an image with any of its drivers, and some of those fetch
other paths and URLs. So it reads a virtual folder, which holds only files that we have checked.
It can lose the error of a full disk when it closes a file, so it writes through Python.
"""

import codecs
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
from rasterio.abc import FileContainer
from rasterio.io import MemoryFile

_SETTINGS = {
    "GDAL_CACHEMAX": 96 * 2**20,
    "GDAL_NUM_THREADS": min(os.cpu_count() or 1, 4),
    # The user's own settings must not hide a sidecar or a mask.
    "GDAL_TIFF_INTERNAL_MASK": True,
    "GDAL_PAM_ENABLED": True,
    "GDAL_DISABLE_READDIR_ON_OPEN": False,
}
# A file of GDAL's /vsisparse/ that stands for part of another file, as a link would for all of it.
_LINK = (
    "<VSISparseFile><Length>{size}</Length><SubfileRegion><Filename>{path}</Filename>"
    "<DestinationOffset>0</DestinationOffset><SourceOffset>{start}</SourceOffset>"
    "<RegionLength>{size}</RegionLength></SubfileRegion></VSISparseFile>"
)
# rasterio's openers are not safe to register from two threads. This also bounds the memory.
_LOCK = threading.Lock()

# Silence the log. Serious faults raise an error, which the command prints as one line.
logging.getLogger("rasterio").addHandler(logging.NullHandler())


@contextmanager
def using_gdal() -> Iterator[None]:
    """The `with` in which GDAL is used, by one thread at a time."""
    with _LOCK, rasterio.Env(**_SETTINGS):
        yield


@contextmanager
def reading(image: Path, driver: str, beside: dict[str, Path]) -> Iterator[Any]:
    """Yield `image`, opened by `driver` alone, in a folder whose other files are `beside`."""
    folder = os.urandom(8).hex()
    with ExitStack() as stack:
        for name, path in (beside | {image.name: image}).items():
            with path.open("rb") as file:  # GDAL would take a byte order mark for text.
                start = len(codecs.BOM_UTF8) * file.read(4).startswith(codecs.BOM_UTF8)
            size, real = path.stat().st_size - start, escape(os.path.abspath(path))
            link = os.fsencode(_LINK.format(size=size, path=real, start=start))
            stack.enter_context(MemoryFile(link, folder, _plain(name)))
        name = f"/vsisparse//vsimem/{folder}/{_plain(image.name)}"
        yield stack.enter_context(rasterio.open(name, driver=driver))


def _plain(name: str) -> str:
    """`name` without the characters that GDAL or rasterio would read as syntax."""
    return quote(os.fsencode(name)).replace("%", "_")


@contextmanager
def writing(path: Path, mode: str, **options: Any) -> Iterator[tuple[Any, "Writes"]]:
    """Yield the GeoTIFF at `path`, and its writes, whose errors are raised at the end."""
    writes = Writes(path.parent)
    try:
        with rasterio.open(path.name, mode, driver="GTiff", opener=writes, **options) as dataset:
            yield dataset, writes
    finally:
        writes.check()


def copy(path: Path, name: str, driver: str, **options: Any) -> None:
    """Copy the GeoTIFF at `path` to a file called `name` beside it, in another format or page."""
    with writing(path, "r") as (dataset, _):
        target = dataset.name.removesuffix(path.name) + name
        rasterio.shutil.copy(dataset, target, driver=driver, **options)


class Writes(FileContainer):  # type: ignore[misc]
    """A folder for GDAL to write in, which keeps the error of a write that fails."""

    def __init__(self, folder: Path) -> None:
        self.error: OSError | None = None
        self._folder = folder

    def check(self) -> None:
        """Raise the error of a write that failed."""
        if self.error:
            raise self.error

    def open(self, path: str, mode: str = "r", **options: Any) -> io.FileIO:
        return _CheckedFile(self._folder / path, mode.replace("b", "").replace("t", ""), self)

    def isfile(self, path: str) -> bool:
        return (self._folder / path).is_file()

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return os.listdir(self._folder)

    def mtime(self, path: str) -> int:
        return 0

    def size(self, path: str) -> int:
        return (self._folder / path).stat().st_size

    def rm(self, path: str) -> None:
        (self._folder / path).unlink()


class _CheckedFile(io.FileIO):
    """Hides an error from GDAL. Told of it, libtiff would print lines of its own."""

    def __init__(self, path: Path, mode: str, writes: Writes) -> None:
        super().__init__(path, mode)
        self._writes = writes

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._writes.error = OSError(error.errno, error.strerror)
            self.seek(len(rest), io.SEEK_CUR)
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._writes.error = OSError(error.errno, error.strerror)
            return 0
