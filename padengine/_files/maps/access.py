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
from rasterio.abc import FileContainer
from rasterio.io import MemoryFile

_SYNC_BYTES = 2**26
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
    "<SubfileRegion><Filename>{0}</Filename><SourceOffset>{1}</SourceOffset>"
    "<DestinationOffset>{1}</DestinationOffset><RegionLength>{2}</RegionLength></SubfileRegion>"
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
def reading(
    image: Path, driver: str, beside: dict[str, Path | bytes], header: bytes = b""
) -> Iterator[Any]:
    """Yield `image`, opened by `driver` alone, in a folder whose other files are `beside`.

    `header` takes the place of the image's first bytes.
    """
    folder = os.urandom(8).hex()
    with ExitStack() as stack:

        def show(name: str, start: bytes, rest: Path | None) -> str:
            size = rest.stat().st_size if rest else len(start)
            regions = _REGION.format(stack.enter_context(MemoryFile(start)).name, 0, len(start))
            regions *= bool(start)
            if rest:
                regions += _REGION.format(
                    escape(os.path.abspath(rest)), len(start), size - len(start)
                )
            link = os.fsencode(f"<VSISparseFile><Length>{size}</Length>{regions}</VSISparseFile>")
            return f"/vsisparse/{stack.enter_context(MemoryFile(link, folder, _plain(name))).name}"

        for name, file in beside.items():
            show(name, b"", file) if isinstance(file, Path) else show(name, file, None)
        yield stack.enter_context(rasterio.open(show(image.name, header, image), driver=driver))


def _plain(name: str) -> str:
    """`name` without the characters that GDAL or rasterio would read as syntax."""
    return quote(os.fsencode(name)).replace("%", "_")


@contextmanager
def writing(path: Path, mode: str, **options: Any) -> Iterator[tuple[Any, "Writes"]]:
    """Yield the GeoTIFF at `path`, and its writes, whose errors are raised at the end."""
    writes = Writes(path.parent)
    try:
        with (
            rasterio.Env(GTIFF_DIRECT_IO=False),  # It reads many ranges at once; openers cannot.
            rasterio.open(path.name, mode, driver="GTiff", opener=writes, **options) as dataset,
        ):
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
        self._writes, self._unsynced, self._syncing = writes, 0, threading.Thread()
        super().__init__(path, mode)

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._writes.error = OSError(error.errno, error.strerror)
            self.seek(len(rest), io.SEEK_CUR)
        self._unsynced += len(whole)
        if self._unsynced > _SYNC_BYTES and not self._syncing.is_alive():
            self._unsynced, self._syncing = 0, threading.Thread(target=self._sync, daemon=True)
            self._syncing.start()
        return len(whole)

    def _sync(self) -> None:
        """Let the disk work while GDAL does. Otherwise the job would wait for it all at the end."""
        try:
            with open(self.name, "rb+") as file:
                os.fsync(file.fileno())
        except OSError as error:
            self._writes.error = error

    def close(self) -> None:
        if self._syncing.is_alive():
            self._syncing.join()
        super().close()

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._writes.error = OSError(error.errno, error.strerror)
            return 0
