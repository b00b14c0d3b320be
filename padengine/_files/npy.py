"""`.npy` files, from one memory map to another."""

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
    out: np.memmap[Any, Any] = open_memmap(target, "w+", array.dtype, shape, array.flags.fnc)
    _reserve(target, out.offset, out.offset + total)
    # Tiles follow the file's own order, so that each is contiguous in the file.
    for cells in tiles(shape[::step], slab(shape[::step], array.itemsize, TILE_BYTES)):
        region = cells[::step]
        tile = padding.of(array.__getitem__, region, out[region])
        out.flush()  # Ctrl-C could not interrupt one flush of gigabytes at the end.
        job.progress(tile.nbytes, total)


def _reserve(target: Path, start: int, end: int) -> None:
    """Take the disk space now. Writing to the map of a sparse file on a full disk is a SIGBUS."""
    with target.open("rb+") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, end)
        else:  # macOS and Windows
            for at in range(file.seek(start), end, TILE_BYTES):
                file.write(bytes(min(TILE_BYTES, end - at)))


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
