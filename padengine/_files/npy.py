"""`.npy` files, from a memory map to a file that is written from start to end."""

import errno
import math
import os
import shutil
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from padengine import ArgumentError
from padengine._call.layout import slab, tiles
from padengine._files.job import TILE_BYTES, FileJob


def pad_file(job: FileJob, target: Path) -> None:
    """Write the padded array to `target`, with the same dtype and memory order."""
    array = _open(job.source)
    padding = job.request.of_array(array.shape, array.dtype)
    shape, step = padding.shape, -1 if array.flags.fnc else 1
    total = math.prod(shape) * array.itemsize
    free = shutil.disk_usage(target.parent).free
    if total > free or math.prod(filter(None, shape)) * array.itemsize > 2**62:
        raise OSError(errno.ENOSPC, f"the result needs {total:,} bytes, and {free:,} are free")
    start = open_memmap(target, "w+", array.dtype, shape, array.flags.fnc).offset
    with target.open("rb+") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, start + total)
        file.seek(start)
        # Tiles follow the file's own order, so that each is contiguous in the file.
        for cells in tiles(shape[::step], slab(shape[::step], array.itemsize, TILE_BYTES)):
            tile = np.empty([part.stop - part.start for part in cells], array.dtype)
            padding.of(array.__getitem__, cells[::step], tile.T if array.flags.fnc else tile)
            file.write(tile.view(np.uint8).data)
            os.fsync(file.fileno())  # Ctrl-C could not interrupt one sync of gigabytes at the end.
            job.progress(tile.nbytes, total)


def _open(source: Path) -> NDArray[Any]:
    try:
        return open_memmap(source, "r")
    except (ValueError, SyntaxError, TokenError, OverflowError) as error:
        if "Python objects" in str(error):
            raise ArgumentError(
                f"{source} holds pickled Python objects, which are never loaded; "
                "save it with a fixed-size dtype"
            ) from None
        raise ArgumentError(f"{source} is cut short or is not a .npy file: {error}") from None
