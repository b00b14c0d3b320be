"""Cutting a result into tiles that each fit in memory."""

import math
from collections.abc import Iterator
from itertools import product

from padengine._planning.layout import Shape

Region = tuple[slice, ...]

TILE_BYTES = 32 * 2**20
_MOST_CHUNKS_IN_A_TILE = 1024


def slab(shape: Shape, itemsize: int) -> Shape:
    """The largest tile that is one run of bytes in a row-major array."""
    room, tile = TILE_BYTES // itemsize, []
    for length in reversed(shape):
        tile.append(max(min(length, room), 1))
        room //= max(length, 1)
    return tuple(reversed(tile))


def block(shape: Shape, chunk: Shape, itemsize: int) -> Shape:
    """A tile of whole chunks, near to a cube: chunks on its faces are read by two tiles."""
    most = min(TILE_BYTES // (math.prod(chunk) * itemsize), _MOST_CHUNKS_IN_A_TILE)
    counts = [1] * len(shape)
    while short := [a for a, length in enumerate(shape) if counts[a] * chunk[a] < length]:
        axis = min(short, key=counts.__getitem__)
        if math.prod(counts) // counts[axis] * (counts[axis] + 1) > most:
            break
        counts[axis] += 1
    return tuple(count * length for count, length in zip(counts, chunk, strict=True))


def regions(shape: Shape, tile: Shape) -> Iterator[Region]:
    """The tiles that cover `shape`, in row-major order."""
    axes = (
        [slice(low, min(low + step, length)) for low in range(0, length, step)]
        for length, step in zip(shape, tile, strict=True)
    )
    return product(*axes) if all(shape) else iter(())
