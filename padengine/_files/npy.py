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

from padengine._call.layout import slab, tiles
from padengine._call.pieces import padding_over
from padengine._errors import ArgumentError
from padengine._files import tile_sizes
from padengine._files.request import FileJob
from padengine._ops.arrays import gather


def pad_file(job: FileJob, target: Path) -> None:
    """Write the padded array to `target`, with the same dtype and memory order."""
    array = _open(job.source)
    padding = job.request.resolve(array.shape, array.dtype)
    shape = tuple(span.length for span in padding.box)
    out = _create(target, shape, array.dtype, array.flags.fnc)
    if not out.size:
        return
    # Tiles follow the file's own order, so that each is contiguous in the file.
    step = -1 if array.flags.fnc else 1
    for cells in tiles(shape[::step], slab(shape[::step], out.itemsize, tile_sizes.TILE_BYTES)):
        region = cells[::step]
        tile = out[region]
        gather("pad", array, padding_over(padding, region), tile)
        out.flush()  # Ctrl-C could not interrupt one flush of gigabytes at the end.
        job.progress(tile.nbytes, out.nbytes)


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


def _create(
    target: Path, shape: tuple[int, ...], dtype: np.dtype[Any], is_fortran: bool
) -> np.memmap[Any, Any]:
    """Create the `.npy` file, reserve its disk space, and return its memory map.

    Writing to the map of a sparse file on a full disk would kill the process with SIGBUS.
    """
    needed = math.prod(max(length, 1) for length in shape) * dtype.itemsize
    free = shutil.disk_usage(target.parent).free
    if needed > (free if all(shape) else 2**62):
        raise OSError(errno.ENOSPC, f"the result needs {needed:,} bytes, and {free:,} are free")
    out: np.memmap[Any, Any] = open_memmap(target, "w+", dtype, shape, is_fortran)
    with target.open("rb+") as file:
        end = out.offset + out.nbytes
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, end)
        else:  # macOS and Windows
            for at in range(file.seek(out.offset), end, tile_sizes.TILE_BYTES):
                file.write(bytes(min(tile_sizes.TILE_BYTES, end - at)))
    return out
