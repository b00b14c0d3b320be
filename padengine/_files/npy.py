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

from padengine._errors import ArgumentError
from padengine._files import tiles
from padengine._files.request import Progress, Request
from padengine.numpy import window


def pad_file(source: Path, target: Path, request: Request, progress: Progress) -> None:
    """Write the padded array to `target`, with the same dtype and memory order."""
    array = _open(source)
    box, fill = request.resolve(array.shape, array.dtype)
    shape = tuple(span.length for span in box)
    out = _create(target, shape, array.dtype, array.flags.fnc)
    if not out.size:
        return
    kept = array[tuple(slice(span.crop, span.crop + span.size) for span in box)]
    values = np.frombuffer(fill.data, array.dtype).reshape(fill.shape or (1,) * len(shape))
    if array.flags.fnc:
        kept, values, out, box = kept.T, values.T, out.T, box[::-1]
    for region in tiles.regions(out.shape, tiles.slab(out.shape, out.itemsize)):
        tile = out[region]
        start = [span.start + cells.start for span, cells in zip(box, region, strict=True)]
        over = (c if n > 1 else slice(None) for c, n in zip(region, values.shape, strict=True))
        window(kept, start, tile.shape, request.mode, values[tuple(over)], out=tile)
        progress(tile.nbytes, out.nbytes)
    out.flush()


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
    """A map whose blocks are reserved: a full disk under a sparse one is SIGBUS, not an error."""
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
            for at in range(file.seek(out.offset), end, tiles.TILE_BYTES):
                file.write(bytes(min(tiles.TILE_BYTES, end - at)))
    return out
